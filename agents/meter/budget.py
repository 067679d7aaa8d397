"""What the meter asks of the ledger, and what it tells it."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Protocol

from agents.attempt.outcomes import Outcome
from agents.models.prices import Usage
from agents.models.providers import ResolvedProvider


@dataclass(frozen=True, slots=True)
class Quote:
    """The worst case of a call: with the lowest output limit that is worth asking for, and with the one it wants."""

    provider: ResolvedProvider
    model: str
    least: Decimal
    most: Decimal
    final: bool = True  # if not, a closer count or a later wave will follow a refusal, and so nobody is alerted
    batch: int | None = None  # the host's number for the batch that it goes in
    spare: Decimal = Decimal(0)  # what that batch is to leave of the budget
    turn: int | None = None  # of its conversation, if a batch's answer to that would do in its place


@dataclass(frozen=True, slots=True)
class Reservation:
    id: int
    usd: Decimal
    # If it is less than the quote's most: which budget was short, and what would have been enough.
    budget: str = "the budget"
    remedy: str = ""


@dataclass(frozen=True, slots=True)
class Bill:
    usd: Decimal = Decimal(0)
    presumed: bool = False  # the provider did not say what it billed, and this is the most that it could have
    usage: Usage | None = None
    answered_by: str = ""
    request_id: str = ""
    outcome: Outcome = Outcome.OK


class Budget(Protocol):
    """A run's money and progress. Each call is committed when it returns."""

    async def reserve(self, quote: Quote) -> Reservation:
        """As much as every budget allows, up to the most. Raises Failure(OVER_BUDGET) if that is below the least.

        Raises `Answered` if a batch has made the call meanwhile.
        """

    async def settle(self, reservation: Reservation, bill: Bill, progress: str | None = None) -> None:
        """Replaces the reservation by the bill, and saves progress with it. Left unsettled, it is presumed spent."""

    async def save_progress(self, progress: str) -> None:
        """The run's next attempt is given this text."""
