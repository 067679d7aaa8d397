"""What has been learned about when a provider is busy, and when a job's inputs land."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, time, timedelta, tzinfo
from typing import Any, Self

from scheduler.policy.zones import DAY

SLOT = 900
SLOTS = DAY // SLOT
HALF_LIFE = 7 * DAY
# A crowd of jobs on one bad morning must not take months to forget.
MOST_WEIGHT = 30
RUNS_KEPT = 10


def slot_of(instant: float) -> int:
    """Quarter hours of the UTC day, so that jobs in any zone can share them."""
    return int(instant % DAY // SLOT)


@dataclass(frozen=True, slots=True)
class Lore:
    # By slot: the share of attempts that found the provider busy, their weight, and the instant of the last.
    slots: Mapping[int, tuple[float, float, int]] = field(default_factory=dict)
    # For recent runs, the seconds from the window's opening until the inputs landed; 0 if they were already there.
    arrivals: tuple[int, ...] = ()
    arrival_noted: bool = False

    @classmethod
    def load(cls, data: Mapping[str, Any] | None) -> Self:
        data = data or {}
        slots = {slot_of(at): (rate, weight, at) for rate, weight, at in data.get("slots", ())}
        return cls(slots, tuple(data.get("arrivals", ())), data.get("arrival_noted", False))

    def dump(self) -> dict[str, Any]:
        slots = [list(seen) for seen in self.slots.values()]
        return {"slots": slots, "arrivals": list(self.arrivals), "arrival_noted": self.arrival_noted}

    def observe_attempt(self, at: datetime, busy: bool) -> "Lore":
        instant = int(at.timestamp())
        slot = slot_of(instant)
        rate, weight = self.seen(slot, instant)
        weight = min(weight + 1, MOST_WEIGHT)
        slots = {**self.slots, slot: (round(rate + (busy - rate) / weight, 4), round(weight, 3), instant)}
        if busy or self.arrival_noted or not any(self.arrivals):
            return Lore(slots, self.arrivals, self.arrival_noted and busy)
        # This run did not wait, so its inputs landed at some unknown earlier time. Assuming the best lets the
        # start move earlier again, and a run that then has to wait measures the truth.
        return Lore(slots, (*self.arrivals, 0)[-RUNS_KEPT:])

    def observe_arrival(self, opened_at: datetime, arrived_at: datetime) -> Self:
        delay = max(round(arrived_at.timestamp() - opened_at.timestamp()), 0)
        return replace(self, arrivals=(*self.arrivals, delay)[-RUNS_KEPT:], arrival_noted=True)

    def seen(self, slot: int, now: float) -> tuple[float, float]:
        """The slot's rate of overload, and how many fresh attempts that knowledge is worth."""
        rate, weight, at = self.slots.get(slot, (0, 0, now))
        return rate, weight * 0.5 ** (max(now - at, 0) / HALF_LIFE)

    def overload_by_slot(self, now: datetime, zone: tzinfo) -> list[tuple[time, float, float]]:
        """The slots with any history, in the order of the zone's day."""
        midnight = datetime.min + timedelta(days=1) + (now.astimezone(zone).utcoffset() or timedelta())
        return sorted(
            ((midnight + timedelta(seconds=slot * SLOT)).time(), *self.seen(slot, now.timestamp()))
            for slot in self.slots
        )
