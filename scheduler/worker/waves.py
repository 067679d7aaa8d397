"""A batch, as the attempt that fills and submits it has it."""

import asyncio
import logging
import secrets
from collections.abc import Callable
from datetime import datetime

from django.utils import timezone

from agents.attempt.outcomes import Failure, Outcome
from agents.batches import api_of
from agents.batches.api import explain_refusal
from agents.batches.values import CallId, InDoubt
from agents.batches.wave import Wave
from agents.meter.call import MeteredCall
from agents.models.providers import ResolvedProvider
from reports.models import Batch
from scheduler.batches import sending
from scheduler.batches.ending import Ending
from scheduler.policy.lost_batches import GRACE, LONGEST_SENDING
from scheduler.worker.batch_look import close_batch
from scheduler.worker.database import write

log = logging.getLogger("cronwise.run")
LAST_WAIT = 5  # seconds that an attempt which is being stopped waits for the batch's id


async def open_wave(
    run_id: int, fence: int, provider: ResolvedProvider, model: str, cancel_at: datetime, live_at: datetime
) -> Wave:
    """Raises Failure if the run is no longer this claim's."""
    batch = Batch(run_id=run_id, fence=fence, key=secrets.token_hex(10), cancel_at=cancel_at, live_at=live_at)
    batch.provider, batch.account, batch.model = provider.name, provider.fingerprint, model
    return RunWave(await write(sending.begin_filling, batch), provider)


class RunWave:
    def __init__(self, batch: Batch, provider: ResolvedProvider) -> None:
        self.batch = batch
        self.provider = provider
        self.api = api_of(provider)
        self.spool = self.api.new_spool()
        self.path = ""
        self.can_abandon = True

    @property
    def number(self) -> int:
        return self.batch.pk

    @property
    def size(self) -> int:
        return self.spool.count

    @property
    def is_full(self) -> bool:
        return self.spool.is_full

    def add(self, call: MeteredCall, turn: int) -> None:
        call_id = CallId(self.batch.key, call.allowance.reservation.id, turn, call.allowance.output_tokens)
        self.spool.add(self.api.entry(call_id, call.request))
        self.path = call.request.PATH

    async def submit(self) -> Failure | None:
        assert self.can_abandon and self.size, "a wave is submitted once, with calls in it"
        batch = self.batch
        batch.size = self.size
        try:
            batch.upload_id = await self.api.prepare(self.spool, batch.key)
            await write(sending.begin_sending, batch)
            await self._create_to_its_end()
        except Failure as failure:
            refusal = explain_refusal(failure, self.provider)
            await self._drop(str(refusal))
            return refusal
        finally:
            await self._close()
        return None

    async def abandon(self) -> None:
        try:
            if self.can_abandon:
                await self._drop("")
        finally:
            await self._close()

    async def _create_to_its_end(self) -> None:
        """Without its id, a batch may be impossible to cancel. So a stop first gives the reply a moment to come."""
        self.can_abandon = False
        creating = asyncio.create_task(self._create())
        try:
            await asyncio.shield(creating)
        except asyncio.CancelledError:
            await asyncio.wait([creating], timeout=LAST_WAIT)
            creating.cancel()
            await asyncio.gather(creating, return_exceptions=True)
            raise

    async def _create(self) -> None:
        batch = self.batch
        assert batch.sent_at
        if timezone.now() > batch.sent_at + GRACE / 2:  # another worker may be about to take it for not made
            raise Failure(Outcome.LOCAL_FAULT, "The worker stalled just before it could send the batch.")
        try:
            async with asyncio.timeout(LONGEST_SENDING.total_seconds()):
                provider_id = await self.api.create(self.spool, batch.key, self.path, batch.upload_id)
        except (InDoubt, TimeoutError) as doubt:
            await self._record(sending.doubt, f"Its creation had no clear reply, so it is being looked for. {doubt}")
        else:
            await self._record(sending.confirm, provider_id)

    async def _record(self, step: Callable[..., None], detail: str) -> None:
        """The batch may be out, so this raises no Failure. If it is left `sending`, a watcher looks for it."""
        try:
            await write(step, self.batch, detail.strip())
        except Failure as failure:
            log.warning("Run %s could not record that its batch was sent: %s", self.batch.run_id, failure)

    async def _drop(self, why: str) -> None:
        self.can_abandon = False
        await close_batch(self.batch, Ending(Batch.State.NOT_MADE, why), write)
        await self.api.erase(None, self.batch.upload_id)

    async def _close(self) -> None:
        self.spool.close()
        await self.api.aclose()
