"""What the retry decision is told, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Self

from agents.attempt.outcomes import ACCOUNT_TROUBLE, PROVIDER_BUSY, Outcome
from scheduler.policy.holds import HoldState
from scheduler.policy.load_history import Forecast

USUAL_CAP = timedelta(minutes=10)
# What a last attempt is left before the deadline: so many usual durations, and at least so many seconds.
# In a short window, a part of it stands in for those seconds.
DURATIONS_LEFT = 2.5
LEAST_ROOM = 3 * 60.0
UNMEASURED_ROOM = 10 * 60.0
PART_OF_WINDOW = 1 / 8
SECONDS_PER_ATTEMPT = 60.0


@dataclass(frozen=True, slots=True)
class Bounds:
    base: timedelta
    cap: timedelta | None  # None unless the job sets its own
    max_attempts: int
    retry_on: frozenset[Outcome]
    budget: Decimal | None
    deadline: datetime | None

    @property
    def back_off_cap(self) -> float:
        """The seconds at which a wait that doubles stops growing."""
        return (self.cap or USUAL_CAP).total_seconds()


@dataclass(frozen=True, slots=True)
class Option:
    """An allowed model. It may be blocked by an account's hold, an open circuit or another job's Retry-After."""

    model: str
    provider: str
    expected_cost: Decimal
    blocked_until: datetime | None = None
    blocked_by: Outcome | None = None
    urgent_until: datetime | None = None  # in place of blocked_until, for a run that is near its deadline
    # Overloads in a row, across jobs, and when it last refused a call. An answer clears both.
    overloads: int = 0
    refused_at: datetime | None = None
    circuit_open: bool = False

    @classmethod
    def under(cls, holds: Sequence[HoldState], model: str, provider: str, cost: Decimal, now: datetime) -> Self:
        """`holds` are those on its account and then on the model itself."""
        blocking = [hold for hold in holds if hold.blocks(now)]
        on_model = next((hold for hold in holds if hold.cause not in ACCOUNT_TROUBLE), None)
        return cls(
            model,
            provider,
            cost,
            blocked_until=max((hold.until for hold in blocking), default=None),
            blocked_by=blocking[0].cause if blocking else None,
            urgent_until=max((hold.urgent_until for hold in blocking), default=None),
            overloads=on_model.strikes if on_model else 0,
            refused_at=on_model.since if on_model else None,
            circuit_open=bool(on_model and on_model.probing),
        )


@dataclass(frozen=True, slots=True)
class Tried:
    model: str
    outcome: Outcome


@dataclass(frozen=True, slots=True)
class Situation:
    """A run whose last attempt has `just_failed`, or else one that a worker is about to start."""

    now: datetime
    bounds: Bounds
    tried: tuple[Tried, ...]
    attempts_used: int
    options: tuple[Option, ...]  # in order of preference; none for a function or a command
    spent: Decimal
    quickest_duration: timedelta  # both are zero until the job has succeeded
    usual_duration: timedelta
    due_at: datetime
    presumed: Decimal = Decimal(0)  # of what is spent
    list_duration: timedelta = timedelta()  # what its open items would take live. It starts even with less time
    retry_after: timedelta | None = None
    just_failed: bool = False
    local_fault: bool = False  # that failure was not the provider's
    may_suit_another_model: bool = False  # of the request that has just been rejected
    chosen: str = ""  # the model that the previous decision picked
    hurried: bool = False  # its first attempt is wanted now, so it waits only if it must
    was_held: bool = False
    outlasts_holds: bool = False  # it waits for a held account, even one that has refused it
    met_older_hold: bool = False  # it was turned away by a hold that began before it did, and not by the provider
    forecast: Forecast = field(default_factory=Forecast)  # empty unless the job says start: adaptive

    @property
    def attempts_left(self) -> int:
        return self.bounds.max_attempts - self.attempts_used

    @property
    def slack(self) -> float:
        """Seconds until the last start that has a fair chance of finishing by the deadline."""
        deadline = self.bounds.deadline
        return (deadline - self.now - self.quickest_duration).total_seconds() if deadline else float("inf")

    @property
    def window(self) -> float:
        """The slack that the run had when it fell due."""
        return self.slack + (self.now - self.due_at).total_seconds()

    @property
    def margin(self) -> float:
        """The seconds of slack that the last attempt keeps, in case it is slow."""
        usual = self.usual_duration.total_seconds()
        least = min(LEAST_ROOM if usual else UNMEASURED_ROOM, self.window * PART_OF_WINDOW)
        room = max(DURATIONS_LEFT * usual, least)
        return room - self.quickest_duration.total_seconds()

    @property
    def spare_time(self) -> float:
        """Seconds until the run needs the rest of its window for its own attempts. That is at most half of it."""
        needed = self.margin + SECONDS_PER_ATTEMPT * (self.attempts_left - 1)
        return self.slack - min(needed, self.window / 2)

    @property
    def failure(self) -> Outcome | None:
        return self.tried[-1].outcome if self.just_failed else None

    @property
    def met_busy_provider(self) -> bool:
        return self.failure in PROVIDER_BUSY and not self.local_fault

    @property
    def current_model(self) -> str:
        if self.chosen and not self.just_failed:
            return self.chosen
        return self.tried[-1].model if self.tried else self.options[0].model if self.options else ""


@dataclass(frozen=True, slots=True)
class Decision:
    go_at: datetime | None  # None means stop
    model: str
    reason: str
    why: str
