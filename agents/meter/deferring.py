"""The meter for calls that may go in a batch."""

from collections.abc import Mapping
from dataclasses import replace

from agents.attempt.outcomes import Failure, Outcome
from agents.meter.allowance import Limits, cut_off
from agents.meter.budget import Bill
from agents.meter.call import MeteredCall
from agents.meter.meter import Meter
from agents.meter.protocols.request import ModelRequest
from agents.meter.stored import Answered, StoredAnswer, StoredCall
from agents.models.providers import ResolvedProvider


class Deferred(Failure):
    """The call was not made. If it is for a batch, it has been reserved and fitted to its money."""

    def __init__(self, call: MeteredCall | None) -> None:
        super().__init__(Outcome.SUSPENDED, "The call waits for a batch.")
        self.call = call


class DeferringMeter(Meter):
    answer: StoredAnswer | None = None  # to the next call
    awaited_turn: int | None = None  # of the next call, if a batch may yet answer that
    took_answer = False
    defers = False
    # What it means if that answer was cut off below the job's own limit.
    when_cut_short = Outcome.OVER_BUDGET

    async def begin(
        self, provider: ResolvedProvider, request: ModelRequest, headers: Mapping[str, str], limits: Limits
    ) -> MeteredCall:
        if answer := self.answer:
            self.answer = None
            return self._stored_call(provider, request, answer)
        if self.defers:
            raise Deferred(await super().begin(provider, request, headers, limits) if limits.batch else None)
        turn, self.awaited_turn = self.awaited_turn, None
        try:
            return await super().begin(provider, request, headers, replace(limits, turn=turn))
        except Answered as answered:
            return self._stored_call(provider, request, answered.answer)

    def _stored_call(self, provider: ResolvedProvider, request: ModelRequest, answer: StoredAnswer) -> StoredCall:
        self.took_answer = True
        return StoredCall(self.upstream(provider), request, answer, self._limit_of(answer, request))

    def _limit_of(self, answer: StoredAnswer, request: ModelRequest) -> Failure:
        if answer.output_limit < (request.limit or 0):
            return cut_off(self.when_cut_short, answer.output_limit, "all that its budgets had left for it.")
        return cut_off(Outcome.CUT_OFF, answer.output_limit, "the job's max_tokens.")

    async def _settle(self, call: MeteredCall, bill: Bill, progress: str | None) -> None:
        """A stored answer is paid for. It is kept until its reader has saved what follows from it."""
        if not isinstance(call, StoredCall):
            await super()._settle(call, bill, progress)
