"""Gets the turns of a single prompt from batches, for as long as there is time."""

import time
from dataclasses import replace

from agents.attempt.outcomes import Failure
from agents.attempt.suspension import Held, Suspended
from agents.attempt.work import Work
from agents.batches.desk import Desk, Live
from agents.batches.wave import Wave
from agents.loop.asking import Asker
from agents.loop.conversation import Conversation
from agents.meter.deferring import Deferred, DeferringMeter
from agents.meter.stored import StoredAnswer
from agents.models.providers import ResolvedProvider


class BatchedAsker(Asker):
    meter: DeferringMeter

    def __init__(
        self,
        work: Work,
        meter: DeferringMeter,
        provider: ResolvedProvider,
        model: str,
        conversation: Conversation,
        desk: Desk,
    ) -> None:
        super().__init__(work, meter, provider, model, conversation)
        self.desk = desk
        self.has_gone_live = False

    async def ask(self) -> None:
        """Raises Suspended if the turn is to come from a batch, or has to wait for a hold."""
        try:
            await self._get_turn()
        except Failure as failure:
            if failure.on_hold:
                raise Suspended(Held(str(failure))) from None
            raise

    async def _get_turn(self) -> None:
        if answer := await self.desk.load_answer():
            if answer.serves(self.provider.name, self.model, self._turn):
                return await self._read(answer)
            await self.desk.drop_answer()
        while not isinstance(step := await self.desk.next_step(self.provider, self.model, 1, 1), Live):
            try:
                await self._send(step)
            finally:
                await step.abandon()
        return await self._go_live(step)

    @property
    def _turn(self) -> int:
        return self.conversation.answers

    async def _read(self, answer: StoredAnswer) -> None:
        self.meter.answer = answer
        await self._ask_now()

    async def _go_live(self, step: Live) -> None:
        self.meter.awaited_turn, began_at = self._turn, time.monotonic()
        await self._ask_now()
        if not self.result.answered_earlier:
            await self.desk.note_live(int(not self.has_gone_live), time.monotonic() - began_at, step.why)
            self.has_gone_live = True

    async def _ask_now(self) -> None:
        self.meter.took_answer = False
        try:
            await super().ask()
        except Failure:
            await self._let_go_of_answer()
            raise
        await self._let_go_of_answer()

    async def _let_go_of_answer(self) -> None:
        if self.meter.took_answer:
            await self._save()
            await self.desk.drop_answer()

    async def _send(self, wave: Wave) -> None:
        meter, for_live = self.meter, self.meter.limits
        await self._save()  # the answer will be to this prompt, whatever becomes of the inputs
        meter.defers, meter.limits = True, replace(for_live, batch=wave.number)
        try:
            await super().ask()
        except Deferred as deferred:
            assert deferred.call
            wave.add(deferred.call, self._turn)
        finally:
            meter.defers, meter.limits = False, for_live
        await self.desk.submit(wave)

    async def _save(self) -> None:
        await self.meter.budget.save_progress(self.conversation.dump())
