"""The job that every contender runs: it writes down when it started."""

import os
import struct
import time
from functools import cache
from pathlib import Path

STAMP = struct.Struct("qd")


@cache
def _file() -> int:
    return os.open(os.environ["STAMPS"], os.O_WRONLY | os.O_APPEND)


def stamp(number: int) -> None:
    os.write(_file(), STAMP.pack(number, time.time()))


def count(path: Path) -> int:
    return path.stat().st_size // STAMP.size


def read(path: Path) -> list[tuple[int, float]]:
    return list(STAMP.iter_unpack(path.read_bytes()))
