"""The paths that jobs name."""

import os
import re
import stat
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote_plus, urlsplit

# In the data directory.
OWN_NAME = re.compile(r"cronwise\.sqlite3.*|\w+-(key|password|token)|\.env|watchdog-.*|(up|migrate)\.lock|broker|demo")
MAY_BE_LINKS = ("django-key", "first-password", ".env", "broker", "demo")


def home() -> Path:
    return Path(os.environ["CRONWISE_HOME"])


def listed_modules() -> tuple[str, ...]:
    """Those that the operator offers to jobs, beside the functions folder."""
    return tuple(os.environ.get("CRONWISE_FUNCTIONS", "").replace(",", " ").split())


def installation_id() -> str:
    """Marks the processes of commands. The inode tells apart containers that have one path."""
    folder = home().stat()
    return f"{folder.st_dev}:{folder.st_ino}:{home()}"


def locate(path: str) -> Path:
    """Relative paths start at the data directory."""
    return home() / os.path.expanduser(path)  # noqa: PTH111 (Path.expanduser raises for a name such as ~draft.txt)


def real_path(path: Path) -> Path:
    """Where it leads. Unlike Path.resolve, this does not raise for a loop of links."""
    return Path(os.path.realpath(path))


class OwnFiles:
    """Keys, passwords, the database, the broker and processes' environments, which no job may read or write."""

    def __init__(self) -> None:
        self.home = str(real_path(home())).casefold().rstrip("/") + "/"
        elsewhere = [real_path(home() / name) for name in MAY_BE_LINKS]
        for database in map(real_path, _sqlite_files()):
            elsewhere += [Path(f"{database}{suffix}") for suffix in ("", "-wal", "-shm", "-journal")]
        self.elsewhere = tuple(f"{path}/".casefold() for path in (*elsewhere, "/proc"))

    def include(self, real: Path) -> bool:
        """For a path whose links are resolved. Case is ignored, as it is by some disks."""
        text = f"{real}/".casefold()
        if text.startswith(self.home) and OWN_NAME.fullmatch(text.removeprefix(self.home).partition("/")[0]):
            return True
        return text.startswith(self.elsewhere)


def _sqlite_files() -> list[Path]:
    url = urlsplit(os.environ.get("CRONWISE_DATABASE_URL", "").strip())
    named = [Path(unquote_plus(url.path[1:]))] if url.scheme == "sqlite" and url.path[1:] else []
    return [home() / "cronwise.sqlite3", *named]


def open_regular(path: Path) -> BinaryIO:
    """Opens a resolved path. Raises OSError for a folder, a device, or a pipe, which could block for ever."""
    if not stat.S_ISREG(path.lstat().st_mode):
        raise OSError("it is not a regular file")
    return os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb")
