"""One look at a batch: find it, cancel it or collect it, as it needs."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from datetime import datetime, timedelta
from typing import Any

from django.utils import timezone

from agents.attempt.outcomes import Failure, Outcome
from agents.batches import api_of
from agents.batches.api import BatchApi
from agents.batches.collecting import Collection
from agents.batches.values import Refused, Sought, Status
from agents.meter.budget import Bill
from agents.models.providers import ResolvedProvider
from reports.models import Batch
from reports.render.wording import counted
from scheduler.batches import looks, sending, settling
from scheduler.batches.ending import Ending, end, why_cancelled
from scheduler.policy.batches import look_again
from scheduler.policy.lost_batches import is_lost, listed_by
from scheduler.worker.database import transact

log = logging.getLogger("cronwise.run")
State = Batch.State
LONGEST_PAUSE = 300  # seconds, whatever a provider asks for
PRESUMED = Bill(presumed=True, outcome=Outcome.LOST)
UNCONFIRMED = (
    "Its creation had no reply. The provider has a batch like it, which may be somebody else's. "
    "So it is not cancelled, and is read once it has ended."
)


async def close_batch(batch: Batch, ending: Ending, commit: Callable[..., Awaitable[Any]] = transact) -> bool:
    """Settles the charges that no result has, and then ends it."""
    bill = PRESUMED if ending.state == State.LOST else Bill(outcome=ending.outcome)
    after = 0
    while after is not None:
        after = await commit(settling.settle_unanswered, batch, bill, after)
    if not await commit(end, batch, ending):
        return False
    batch.state = ending.state
    return True


class Look:
    def __init__(self, batch: Batch, provider: ResolvedProvider | None) -> None:
        self.batch = batch
        self.provider = provider
        self.final_status: Status | None = None
        self.is_same_account = bool(provider and provider.fingerprint == batch.account)
        self.began_at = timezone.now()

    async def make(self) -> bool:
        """Says whether the batch is over."""
        batch, pause = self.batch, 0.0
        if batch.state == State.FILLING:
            return await close_batch(batch, Ending(State.NOT_MADE, "Its attempt ended before it was sent."))
        try:
            if await self._ask_provider():
                return True
            batch.failing_since = None
        except Failure as failure:
            if await self._give_up(failure):
                return True
            pause = min(failure.retry_after or 0, LONGEST_PAUSE)
        await transact(looks.put_back, batch, self.began_at, self._next_look(timedelta(seconds=pause)))
        return False

    async def erase(self) -> None:
        """For a batch that is over. The results of one that is lost stay, as a person may yet get at them."""
        if self.provider and self.batch.state != State.LOST:
            async with aclosing(api_of(self.provider)) as api:
                await api.erase(self.final_status, self.batch.upload_id)

    async def _ask_provider(self) -> bool:
        if not self.provider:
            raise Failure(Outcome.BAD_REQUEST, f"There is no longer a provider named {self.batch.provider}.")
        async with aclosing(api_of(self.provider)) as api:
            return await (self._seek(api) if self.batch.state == State.SENDING else self._follow(api))

    async def _seek(self, api: BatchApi) -> bool:
        batch = self.batch
        if not batch.doubted_at:
            await transact(sending.doubt, batch, "")
        assert batch.sent_at and batch.doubted_at
        sought = Sought(batch.key, batch.size, batch.sent_at, listed_by(batch.sent_at, batch.doubted_at, batch.size))
        found = await api.find(sought, await transact(looks.known_ids, batch))
        if found.id:
            await transact(sending.confirm, batch, found.id)
            return await self._follow(api)
        batch.note = UNCONFIRMED if found.may_be_there else "Its creation had no reply, so it is being looked for."
        if found.may_be_there or self.began_at < sought.latest:
            return False
        if not self.is_same_account:  # so its list proves nothing
            raise Failure(Outcome.AUTH, "Its creation had no reply, and it is not among this account's batches.")
        return await close_batch(batch, Ending(State.NOT_MADE, "It never reached the provider."))

    async def _follow(self, api: BatchApi) -> bool:
        batch = self.batch
        status = await api.status(batch.provider_id)
        batch.finished, batch.note = min(status.answered, batch.size), ""
        if status.has_ended:
            return await self._collect(api, status)
        if batch.cancel_at <= timezone.now() and not status.is_cancelling:
            if not batch.cancelled_at:
                await transact(looks.note_cancelling, batch)
            await api.cancel(batch.provider_id)
        return False

    async def _collect(self, api: BatchApi, status: Status) -> bool:
        batch = self.batch
        collection = Collection(api, status, batch.key, batch.model)
        async with aclosing(collection.pieces()) as pieces:
            async for piece in pieces:
                await transact(settling.settle, batch, piece)
        note = f"{await self._why_unanswered(collection)} {collection.trouble()}".strip()
        account = self.provider if self.is_same_account else None
        self.final_status = status
        outcome = status.failure.outcome if status.failure else Outcome.CANCELLED
        ending = Ending(State.COLLECTED, note, collection.answered, account, collection.account_trouble, outcome)
        return await close_batch(batch, ending)

    async def _why_unanswered(self, collection: Collection) -> str:
        unanswered = self.batch.size - collection.answered - collection.failed
        if unanswered <= 0 or collection.status.failure:
            return ""
        if self.batch.cancelled_at:
            return await transact(why_cancelled, self.batch)
        return f"The provider ended it with {counted(unanswered, 'call')} unanswered."

    async def _give_up(self, failure: Failure) -> bool:
        batch = self.batch
        assert batch.sent_at
        batch.note = str(failure)
        if not self.is_same_account:
            batch.note += f" The key or address of {batch.provider} has changed since the batch was sent."
        if not batch.failing_since:
            log.warning("The batch of run %s cannot be looked at, so trying again: %s", batch.run_id, batch.note)
            batch.failing_since = self.began_at
        is_gone = isinstance(failure, Refused) and failure.status in (404, 410)
        denied = is_gone and self.is_same_account and batch.state == State.OUT
        if not is_lost(batch.sent_at, batch.failing_since, self.began_at, denied=denied):
            return False
        note = f"Its results cannot be had, so its calls are presumed to have been billed. {batch.note}"
        return await close_batch(batch, Ending(State.LOST, note))

    def _next_look(self, pause: timedelta) -> datetime:
        """Looks come quickly after each event, and then ever more slowly."""
        batch, now = self.batch, timezone.now()
        events = (batch.sent_at, batch.doubted_at, batch.cancelled_at, batch.failing_since)
        return max(look_again(max(filter(None, events)), now), now + pause)
