"""Work on many jobs: in batches, with a bar once it takes a while."""

import gc
import sys
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol, TypeVar

T = TypeVar("T")
BATCH = 2000  # well below SQLite's limit on a statement's variables
PATIENCE = 0.5


class Track(Protocol):
    def __call__(self, items: Collection[T], doing: str) -> Iterable[T]: ...


def untracked(items: Collection[T], doing: str) -> Iterable[T]:
    return items


def on_terminal(items: Collection[T], doing: str) -> Iterator[T]:
    rest, show_at = iter(items), time.monotonic() + PATIENCE
    for done, item in enumerate(rest, 1):
        yield item
        if time.monotonic() > show_at and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import track

            yield from track(rest, doing, len(items), done, console=Console(stderr=True), transient=True)
        elif time.monotonic() > show_at:
            show_at = float("inf")


def batches(items: Sequence[T]) -> list[Sequence[T]]:
    return [items[start : start + BATCH] for start in range(0, len(items), BATCH)]


@contextmanager
def without_collection() -> Iterator[None]:
    """A large file is millions of objects that all stay alive, which the cycle collector would walk again and again."""
    threshold = gc.get_threshold()
    gc.set_threshold(200_000, 1000, 1000)
    try:
        yield
    finally:
        gc.set_threshold(*threshold)
