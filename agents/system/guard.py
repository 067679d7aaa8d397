"""The one guard for every path that a job writes or deletes. It keeps Cronwise's own files and all code out of reach.

The paths that only the database knows are listed in `scheduler.jobs.protected`, and come here as `StoredPaths`.
"""

import os
import re
import site
import sys
import sysconfig
import time
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from itertools import accumulate
from pathlib import Path

from agents.schema import Schema
from agents.system.paths import OwnFiles, home, listed_modules, real_path

PACKAGES = ("agents", "config", "reports", "scheduler")
MODULE = r"\.(py[cw]?|pyd|pth|so|dylib)"
# Each pattern is for a path below a folder, in lower case.
PYTHON_CODE = re.compile(rf".*{MODULE}|(.*/)?(__pycache__|[^/]+\.(dist|egg)-info)/.*", re.DOTALL)
TOP_LEVEL_MODULE = re.compile(rf"(\w+|\w+/__init__|(\w+/)?__pycache__/\w+)(\.[\w-]+)*{MODULE}")
SCRIPT_OR_SETUP = re.compile(
    r".*\.(sh|bash|zsh|[cm]?js|ts|rb|pl|php)"
    r"|(.*/)?(\.git|\.venv|node_modules)(/.*)?"
    r"|(.*/)?(\.env(rc|\.[^/]*)?|pyvenv\.cfg|pyproject\.toml|setup\.cfg|requirements[^/]*\.txt|package\.json|makefile)",
    re.DOTALL,
)

OWN_FILE = "is one of Cronwise's own files"
REGISTRY_FILE = "is a registry file that has been applied"
CODE = "is where code is kept or would be imported from"


class StoredPaths(Schema):
    registry_files: tuple[Path, ...] = ()
    project_folders: tuple[Path, ...] = ()  # their code is guarded, and their other files are not
    interpreters: tuple[Path, ...] = ()


NONE_STORED = StoredPaths()


class Guard:
    """Reads the disk as it is made, so make one for each delivery or run."""

    def __init__(self, stored: StoredPaths = NONE_STORED) -> None:
        self.own_files = OwnFiles()
        self.registry_files = _keys(stored.registry_files)
        self.project_folders = _keys(stored.project_folders)
        self.import_folders = _keys([*_import_path(), *_offered_packages(), *stored.project_folders])
        # Celery and `python -m` look in the working directory first.
        self.working_folders = _keys([home(), Path()])
        self.closed = _keys([*_offered_code(), *_installed_code(), *_interpreters(stored.interpreters)])

    def refusal(self, path: Path) -> str | None:
        """Why no job may write or delete it, or None if one may. Each link on the way is judged at both its ends."""
        spellings = (real_path(path), real_path(path.parent) / path.name, Path(os.path.normpath(path)))
        for spelling in dict.fromkeys(spellings):
            if reason := self.reason(spelling):
                return f"{path} {reason}, so no job may write or delete there"
        return None

    def reason(self, path: Path) -> str | None:
        """For an absolute path, taken as it is spelt."""
        key = _key(path)
        if self.own_files.include(path):
            return OWN_FILE
        if key in self.registry_files:
            return REGISTRY_FILE
        return CODE if self._is_code(key, path) else None

    def _is_code(self, key: str, path: Path) -> bool:
        if key.startswith(self.closed):
            return True
        if key in self.import_folders and not path.is_dir():  # Python would import from an archive of this name
            return True
        if any(map(PYTHON_CODE.fullmatch, _below(self.import_folders, key))):
            return True
        if any(map(TOP_LEVEL_MODULE.fullmatch, _below(self.working_folders, key))):
            return True
        if in_projects := _below(self.project_folders, key):
            return any(map(SCRIPT_OR_SETUP.fullmatch, in_projects)) or (path.is_file() and os.access(path, os.X_OK))
        return False


def refuse_on_save(path: Path) -> None:
    """Raises ValueError. It knows no stored paths, and shares a guard between the jobs of a large file."""
    if refusal := _shared_guard(home(), int(time.monotonic())).refusal(path):
        raise ValueError(refusal)


@lru_cache(maxsize=1)
def _shared_guard(data_directory: Path, second: int) -> Guard:
    return Guard()


class StoredPathsReader:
    """Lets deliveries ask for the stored paths. `scheduler`, which they cannot import, supplies `read` as it starts."""

    read: Callable[[], StoredPaths]


stored_paths = StoredPathsReader()


def _import_path() -> list[Path]:
    return [Path(folder) for folder in (*sys.path, *os.environ.get("PYTHONPATH", "").split(os.pathsep)) if folder]


def _offered_code() -> Iterator[Path]:
    """The functions folder, the modules in CRONWISE_FUNCTIONS, and what their links lead to."""
    functions = home() / "functions"
    yield functions
    for folder, subfolders, names in os.walk(functions):
        yield from (path for name in (*subfolders, *names) if (path := Path(folder, name)).is_symlink())
    for module in listed_modules():
        spec = _find(module.partition(".")[0])
        if spec and spec.has_location and spec.origin:
            yield Path(spec.origin)
    for package in _offered_packages():
        yield from filter(Path.is_symlink, package.glob("*.py"))


def _installed_code() -> Iterator[Path]:
    yield from (Path(__file__).parents[2] / package for package in PACKAGES)
    yield from (Path(sysconfig.get_path(name)) for name in ("stdlib", "platstdlib", "purelib", "platlib", "scripts"))
    yield Path(site.getusersitepackages())


def _interpreters(others: Iterable[Path]) -> Iterator[Path]:
    """Each with its environment and libraries. The rest of its prefix, which may be /usr, stays open."""
    for named in (Path(sys.executable), *others):
        for python in (named, real_path(named)):
            yield python
            if python.parent.name == "bin":
                prefix = python.parent.parent
                yield from (python.parent, prefix / "pyvenv.cfg")
                for library in ("lib", "lib64"):
                    yield from (prefix / library).glob("*python3*")


def _offered_packages() -> Iterator[Path]:
    """An editable install or a link may keep an offered module's package off the import path."""
    for module in listed_modules():
        top, *inner = module.split(".")
        spec = _find(top)
        for folder in map(Path, (spec and spec.submodule_search_locations) or ()):
            yield from accumulate(inner, Path.joinpath, initial=folder)


def _find(top_level_name: str) -> ModuleSpec | None:
    """It runs none of the module."""
    try:
        return find_spec(top_level_name)
    except (ImportError, ValueError):
        return None


def _key(path: Path) -> str:
    """In lower case, as some disks ignore case. The last slash keeps /a/bc from counting as below /a/b."""
    return str(path).casefold().rstrip("/") + "/"


def _keys(paths: Iterable[Path]) -> tuple[str, ...]:
    """Both as each is named and where it leads."""
    return tuple({_key(spelling) for path in paths for spelling in (path.absolute(), real_path(path))})


def _below(folders: Iterable[str], key: str) -> list[str]:
    """The path, relative to each of the folders that hold it."""
    return [key[len(folder) : -1] for folder in folders if key.startswith(folder)]
