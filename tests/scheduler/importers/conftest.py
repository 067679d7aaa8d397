from tests.support.registry import write  # noqa: F401
