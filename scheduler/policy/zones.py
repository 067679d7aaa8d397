"""Time zones, and where their clocks change. Instants here are whole seconds since 1970."""

from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from difflib import get_close_matches
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

DAY = 86400


@dataclass(frozen=True, slots=True)
class Stretch:
    """Time between two clock changes. `jump` is how far the clock moved at `start`: forwards is positive."""

    start: int
    end: int
    offset: int
    jump: int


def parse_zone(name: str) -> tzinfo:
    if name.upper() == "UTC":
        return UTC
    if name == "localtime":
        raise ValueError("'localtime' differs from machine to machine: name the time zone, such as Europe/Berlin")
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        close = get_close_matches(name.title(), available_timezones(), n=1, cutoff=0.62)
        fix = f"did you mean {close[0]}?" if close else "write a name such as Europe/Berlin or UTC"
        raise ValueError(f"{name[:40]!r} is not a time zone: {fix}") from None


def instants(wall: datetime, zone: tzinfo) -> list[datetime]:
    """When the zone's clocks show this naive time: once, twice (they went back) or never (they jumped over it)."""
    first, second = (wall.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    return sorted({first, second}) if first <= second else []


def jump_over(wall: datetime, zone: tzinfo) -> datetime:
    """When the clocks jumped over a naive time that they never showed."""
    after, before = (int(wall.replace(tzinfo=zone, fold=fold).timestamp()) for fold in (0, 1))
    return datetime.fromtimestamp(_change(zone, before, after), UTC)


@lru_cache(maxsize=4096)
def stretches(zone: tzinfo, year: int) -> tuple[Stretch, ...]:
    """Covers the UTC year and two days before it, as a repeated hour can reach into the new year."""
    start, end = year_start(year) - 2 * DAY, year_start(year + 1)
    found = []
    offset, jump = _offset(zone, start), 0
    for day in range(start, end, DAY):
        if (new := _offset(zone, day + DAY)) != offset:
            change = _change(zone, day, day + DAY)
            found.append(Stretch(start, change, offset, jump))
            start, offset, jump = change, new, new - offset
    return (*found, Stretch(start, end, offset, jump))


@lru_cache(maxsize=256)
def year_start(year: int) -> int:
    return int(datetime(year, 1, 1, tzinfo=UTC).timestamp())


def _offset(zone: tzinfo, instant: int) -> int:
    return int(datetime.fromtimestamp(instant, zone).replace(tzinfo=UTC).timestamp()) - instant


def _change(zone: tzinfo, before: int, after: int) -> int:
    old = _offset(zone, before)
    while after - before > 1:
        middle = (before + after) // 2
        before, after = (middle, after) if _offset(zone, middle) == old else (before, middle)
    return after
