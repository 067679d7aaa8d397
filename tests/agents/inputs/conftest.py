from tests.support.sources import home, site  # noqa: F401
