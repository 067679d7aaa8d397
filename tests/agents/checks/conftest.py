from tests.support.sources import home  # noqa: F401
