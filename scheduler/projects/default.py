"""The default project: the functions folder, CRONWISE_FUNCTIONS and the built-in chores, on Cronwise's interpreter."""

import sys
from functools import lru_cache
from pathlib import Path

from django.conf import settings

from agents.runner.project import Project
from agents.system.paths import home, listed_modules

CHORES = "cronwise"


def default_project() -> Project:
    return _default_project(str(home()), listed_modules())


@lru_cache(maxsize=1)
def _default_project(folder: str, listed: tuple[str, ...]) -> Project:
    modules = {name: name for name in listed}
    return Project(
        name="",
        python=sys.executable,
        folder=folder,
        modules={**modules, CHORES: "scheduler.chores"},
        django=settings.RUNNER_SETTINGS,
        scripts=Path(folder, "functions"),
        import_path=tuple(str(Path(entry).absolute()) for entry in sys.path if entry),
        framework="scheduler.projects.framework:Cronwise",
    )


def operators_modules(project: Project) -> list[str]:
    return [name for name in project.module_names() if project.name or name != CHORES]
