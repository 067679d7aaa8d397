"""What follows an attempt at an item: another, its end, or the end of the run's attempt."""

import asyncio
import random
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum

from agents.attempt.outcomes import ACCOUNT_TROUBLE, PROVIDER_BUSY, Failure, Outcome
from agents.each.asking import Connections, ItemAsker, ItemConversation, Route
from agents.each.host import Model, OpenItem
from agents.each.score import Score
from agents.each.shares import LiveShares
from agents.models.rejections import may_suit_another_model

# These would meet every other item too.
OF_THE_MODEL = ACCOUNT_TROUBLE | {Outcome.MODEL_UNAVAILABLE}
OF_THE_WORKER = {Outcome.LOST, Outcome.LOCAL_FAULT}
# These say nothing about the item, and use up none of its attempts.
UNCOUNTED = OF_THE_MODEL | {Outcome.LOCAL_FAULT, Outcome.NEEDS_ROOM, Outcome.OVER_BUDGET, Outcome.SUSPENDED}
FIRST_WAIT, LONGEST_WAIT = 1.0, 30.0  # seconds before an item's next attempt
REPORT_EVERY = 5.0  # seconds. An answer may end a hold that other jobs have brought about
TIME_MARGIN = 1.5  # no item starts with less time left than this many of the usual


class Next(Enum):
    AGAIN, FINISHED, LEFT = range(3)


@dataclass
class Trying:
    item: OpenItem
    conversation: ItemConversation
    model: Model
    route: Route
    attempts_before: int
    answers_at_first_fault: int | None = None
    obstacle: Failure | None = None  # what kept it from being finished


class ItemAttempts:
    """For all the items of one attempt."""

    def __init__(self, asker: ItemAsker, models: list[Model], score: Score) -> None:
        self.asker, self.models, self.score = asker, models, score
        self.host, self.throttle = asker.host, asker.throttle
        self.model = models[0]
        self.shares = LiveShares(asker, self.model)
        self.ends_at = asker.context.spec.ends_at
        self.usual_seconds = self.next_report_at = 0.0
        self.halt: Failure | None = None  # no more calls are to be made
        self._halted = asyncio.Event()

    def stop(self, failure: Failure) -> None:
        """Calls that are under way are finished, since they are paid for."""
        self.halt = self.halt or failure
        self._halted.set()
        self.throttle.close()

    async def work_on(self, item: OpenItem, route: Route, connections: Connections) -> Failure | None:
        """None once it has succeeded or failed. Otherwise what leaves it open: `Deferred`, if it awaits a batch."""
        try:
            conversation = await self.asker.open(item)
        except Failure as failure:
            item.result.fail(failure)
            return None
        trying = Trying(item, conversation, self._first_model(item), route, item.attempts)
        while (step := await self._try(trying, connections)) is Next.AGAIN:
            await self._back_off(item)
        item.turn = conversation.answers
        item.progress = conversation.dump() if step is Next.LEFT and conversation.answered_by else ""
        return trying.obstacle if step is Next.LEFT else None

    def _first_model(self, item: OpenItem) -> Model:
        """An answer is read in its own model's protocol."""
        if not (answer := item.answer):
            return self.model
        alike = (each for each in self.models if (each.provider.name, each.name) == (answer.provider, answer.model))
        if not (model := next(alike, None)):
            item.answer = None
        return model or self.model

    async def _try(self, trying: Trying, connections: Connections) -> Next:
        if not trying.route.is_live:
            return await self._try_without_call(trying, connections)
        async with self.throttle.slot():
            await self._stop_if_it_is_time()
            if self.halt:
                trying.item.attempts = trying.attempts_before  # the fault was not the item's
                trying.obstacle = self.halt
                return Next.LEFT
            trying.route = Route(is_live=True, share=await self.shares.current())
            asked_at = time.monotonic()
            failure = await self._ask(trying, connections)
            if trying.model is self.model:
                await self._note(failure, trying, asked_at)
        return await self._after(failure, trying)

    async def _try_without_call(self, trying: Trying, connections: Connections) -> Next:
        """It reads a batch's answer, or prepares a call for the next batch."""
        has_answer = bool(trying.item.answer)
        failure = await self._ask(trying, connections)
        if failure and failure.outcome in PROVIDER_BUSY and not has_answer:  # such as a hold
            trying.obstacle = failure
            self.stop(failure)
            return Next.LEFT
        return await self._after(failure, trying)

    async def _ask(self, trying: Trying, connections: Connections) -> Failure | None:
        item = trying.item
        item.model = trying.model.reference
        try:
            await self.asker.ask(item, trying.conversation, trying.model, trying.route, connections)
        except Failure as failure:
            item.result.fail(failure)
            # Its frames refer back to it. Left to the collector, a wave's requests would pile up in memory.
            failure.__context__ = None
            return failure.with_traceback(None)
        except Exception as error:  # whatever one item brings about, it must not sink the others
            item.result.fail(fault := Failure(Outcome.ERROR, traceback.format_exception_only(error)[-1].strip()))
            return fault
        finally:
            total = self.asker.context.result
            total.count_tokens(item.result.input_tokens, item.result.output_tokens)
        return None

    async def _stop_if_it_is_time(self) -> None:
        if self.score.has_too_many_failed:
            self.stop(self.score.too_many_failed())
        elif self.host.is_shutting_down():
            self.stop(Failure(Outcome.INTERRUPTED, ""))
        elif await self.host.is_halted():
            self.stop(Failure(Outcome.SUSPENDED, ""))
        elif time.time() + TIME_MARGIN * self.usual_seconds > self.ends_at:
            self.stop(Failure(Outcome.DEADLINE, "Its deadline left no time for another item."))

    async def _note(self, failure: Failure | None, trying: Trying, asked_at: float) -> None:
        throttle = self.throttle
        if failure and failure.outcome in PROVIDER_BUSY:
            if trying.answers_at_first_fault is None:
                trying.answers_at_first_fault = throttle.answers
            if failure.retry_after or not self._may_be_own_fault(failure, trying.answers_at_first_fault):
                throttle.note_failure(failure, asked_at)
            if throttle.is_down or time.time() + (failure.retry_after or 0) > self.ends_at:
                self.stop(failure)
        elif trying.item.result.got_answer:
            seconds = time.monotonic() - asked_at
            self.usual_seconds += (seconds - self.usual_seconds) / min(throttle.answers + 1, 20)
            throttle.note_answer()
            self.asker.context.result.answered_by = trying.item.result.answered_by
            if time.monotonic() >= self.next_report_at:
                self.next_report_at = time.monotonic() + REPORT_EVERY
                await self.host.report(self.model, None, time.time() - seconds)

    def _may_be_own_fault(self, failure: Failure, answers_before: int) -> bool:
        """Others have been answered since the item first failed, or it is among the last and none are left to be."""
        answers = self.throttle.answers
        is_among_last = answers > 0 and self.score.are_few_left
        return failure.outcome is Outcome.TRANSIENT and (answers > answers_before or is_among_last)

    async def _after(self, failure: Failure | None, trying: Trying) -> Next:
        item = trying.item
        if not failure:
            item.attempts += 1
            return Next.FINISHED
        trying.obstacle, outcome = failure, failure.outcome
        is_throttled = outcome is Outcome.RATE_LIMITED and trying.model is self.model
        is_held = failure.on_hold and trying.model is self.model and not is_throttled
        item.attempts += not (outcome in UNCOUNTED or is_throttled or is_held)
        if outcome is Outcome.NEEDS_ROOM and not item.needs_room:
            item.needs_room = True
            return Next.AGAIN
        if outcome in (Outcome.SUSPENDED, Outcome.OVER_BUDGET, Outcome.NEEDS_ROOM):
            return Next.LEFT
        if is_held or outcome in OF_THE_WORKER or (outcome in OF_THE_MODEL and trying.model is self.model):
            self.stop(failure)
            return Next.LEFT
        if outcome in ACCOUNT_TROUBLE and not failure.on_hold:
            await self.host.report(trying.model, failure, time.time())
        return self._after_own_failure(failure, trying)

    def _after_own_failure(self, failure: Failure, trying: Trying) -> Next:
        item, outcome, retries = trying.item, failure.outcome, self.host.retries
        has_attempts = item.attempts < retries.limit
        is_declined = outcome is Outcome.REFUSED or (
            outcome is Outcome.BAD_REQUEST and may_suit_another_model(str(failure))
        )
        later_models = self.models[self.models.index(trying.model) + 1 :]
        if (is_declined or outcome in OF_THE_MODEL) and later_models and has_attempts:
            trying.model = later_models[0]
            if not trying.route.is_live:
                trying.route = Route(is_live=True)
                item.why_live = "The first model declined, and a batch has one model."
            return Next.AGAIN
        if outcome in retries.on and has_attempts:
            return Next.AGAIN
        if outcome in PROVIDER_BUSY and trying.model is self.model and (self.halt or not self.throttle.answers):
            item.attempts = trying.attempts_before  # nothing shows that the provider is up
            return Next.LEFT
        return Next.FINISHED

    async def _back_off(self, item: OpenItem) -> None:
        if item.result.outcome in PROVIDER_BUSY:
            first = min(FIRST_WAIT, self.host.retries.first_wait.total_seconds())
            wait = min(first * 2 ** min(max(item.attempts - 1, 0), 10), LONGEST_WAIT) * random.uniform(0.5, 1)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._halted.wait(), max(wait, min(item.result.retry_after or 0, LONGEST_WAIT)))
