"""The paths that jobs name."""

import os
from pathlib import Path


def home() -> Path:
    return Path(os.environ["CRONWISE_HOME"])


def locate(path: str) -> Path:
    """Relative paths start at the data directory."""
    return home() / os.path.expanduser(path)  # noqa: PTH111 (Path.expanduser raises for a name such as ~draft.txt)
