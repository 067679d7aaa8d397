from tests.support.deliveries import github, hooks, set_secret, smtp  # noqa: F401
