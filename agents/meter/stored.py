"""A call that a batch has already made and paid for. Its answer is read as if it had just come."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING

from agents.attempt.outcomes import Failure, Outcome
from agents.meter.allowance import Allowance
from agents.meter.budget import Reservation
from agents.meter.call import MeteredCall
from agents.meter.protocols.request import ModelRequest
from agents.meter.upstream import Upstream

if TYPE_CHECKING:
    import httpx2


@dataclass(frozen=True, slots=True)
class StoredAnswer:
    turn: int  # how many answers its conversation had before
    provider: str
    model: str
    call: int  # its row in the ledger
    output_limit: int
    body: str

    def serves(self, provider: str, model: str, turn: int | None) -> bool:
        return (self.provider, self.model, self.turn) == (provider, model, turn)


class Answered(Failure):
    """Nothing was reserved for a live call, since a batch that was given up has answered it after all."""

    def __init__(self, answer: StoredAnswer) -> None:
        super().__init__(Outcome.SUSPENDED, "A batch has answered the call.")
        self.answer = answer


class StoredCall(MeteredCall):
    def __init__(self, upstream: Upstream, request: ModelRequest, stored: StoredAnswer, limit: Failure) -> None:
        reservation = Reservation(stored.call, Decimal(0))
        super().__init__(upstream, request, Allowance(reservation, 0, stored.output_limit, 0, limit))
        self.body = stored.body

    async def send(self, query: str, headers: Mapping[str, str]) -> "httpx2.Response":
        import httpx2

        self.response = httpx2.Response(200, text=self.body, headers={"content-type": "application/json"})
        return self.response
