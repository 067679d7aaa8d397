"""The database, as the attempt of a job with `each` uses it."""

import asyncio
import time
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from agents.attempt.outcomes import Failure, Outcome
from agents.each.host import Counts, Model, NewItem, OpenItem, Retries
from agents.meter.allowance import Share
from agents.models.providers import split_model
from scheduler.batches.queries import drop_late_answers
from scheduler.budgets import ledger
from scheduler.items import lists, pace, results
from scheduler.policy.batches import spare_share
from scheduler.runs import halting
from scheduler.worker import lifecycle
from scheduler.worker.accounts import RunAccounts
from scheduler.worker.budget import RunBudget
from scheduler.worker.database import read, write

LOOK_AT_JOB = 1  # seconds between looks at whether it has been paused


class RunItems:
    def __init__(self, accounts: RunAccounts) -> None:
        self.accounts = accounts
        self.claim = accounts.claim
        self.budget = accounts.budget()
        spec = self.claim.spec
        self.retries = Retries(spec.attempt_limit, spec.retry_on, spec.retry.base)
        self.halted: asyncio.Future[bool] | None = None
        self.next_look_at = 0.0

    async def load_shared(self) -> dict[str, Any] | None:
        return await write(lists.load_shared, self.claim)

    async def add(self, items: Sequence[NewItem]) -> None:
        await write(lists.add, self.claim, items)

    async def seal(self, count: int, shared: dict[str, Any], *, is_news: bool) -> None:
        await write(lists.seal, self.claim, count, shared, is_news)

    async def sample(self) -> list[Any]:
        return await read(lists.sample, self.claim)

    async def counts(self) -> Counts:
        return await read(results.counts, self.claim)

    async def open_items(self, after: int, *, answered: bool) -> list[OpenItem]:
        if answered and not after:
            await write(lambda now: drop_late_answers(self.claim.run.pk))
        return await read(results.open_items, self.claim, after, answered)

    async def record(self, item: OpenItem, *, finished: bool) -> None:
        if not await self.accounts.ledger.record_item(results.Record(self.claim, item, finished)):
            raise Failure(Outcome.LOST, ledger.CLAIM_LOST)

    def budget_for(self, item: OpenItem) -> RunBudget:
        return self.budget.for_item(item.number, item.id)

    async def share(self, parts: int) -> Share:
        room = await write(ledger.room_for, self.claim)
        return Share(room / parts, await read(pace.least_output, self.claim))

    async def share_in_batch(self, left: int) -> tuple[Share, Decimal]:
        room, least_output = await self.share(1)
        price = await read(pace.live_price, self.claim)
        spare = room * Decimal(spare_share(float(room), None if price is None else float(price * left)))
        # Answers of unknown length need all the room that they can get. The batch then has fewer items instead.
        usd = room if price is None else room - spare
        return Share(usd / left, least_output), spare

    async def models(self) -> list[Model]:
        claim, providers = self.claim, await self.accounts.providers()
        assert claim.provider
        models = [Model(claim.run.model, claim.provider, claim.model)]
        for reference in claim.spec.allowed_models:
            if reference != claim.run.model:
                provider_name, name = split_model(reference, providers)
                models.append(Model(reference, providers[provider_name], name))
        return models

    async def report(self, model: Model, failure: Failure | None, sent_at: float) -> None:
        await self.accounts.report(model.provider, model.name, failure, sent_at)

    def is_shutting_down(self) -> bool:
        return lifecycle.shutting_down()

    async def is_halted(self) -> bool:
        if not self.halted or time.monotonic() >= self.next_look_at:
            self.next_look_at = time.monotonic() + LOOK_AT_JOB
            self.halted = read(halting.is_halted, self.claim.run)
        return await asyncio.shield(self.halted)  # the items share it
