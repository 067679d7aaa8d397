"""One attempt of a job that has `each`: it reads what batches have brought, and sends the rest live or in a batch."""

import asyncio
import math
import time
from dataclasses import replace

from agents.attempt.context import AttemptContext
from agents.attempt.outcomes import Failure, Outcome
from agents.attempt.suspension import Held, JobHalted, Suspended
from agents.attempt.work import Work
from agents.batches.desk import Desk, Live
from agents.batches.wave import Wave
from agents.each.asking import ItemAsker, Route
from agents.each.attempts import ItemAttempts
from agents.each.host import ItemHost
from agents.each.listing import open_list
from agents.each.score import Score
from agents.each.spec import Each
from agents.each.sweep import Sweep
from agents.loop import own_tools
from agents.tools import open_tools

SPARE_LANES = 1.3  # so that a slot is not idle while an item is prepared or recorded
WAVE_LANES = 64  # their reservations share a transaction


async def do_each(work: Work, context: AttemptContext, host: ItemHost, desk: Desk) -> None:
    """Raises Failure or Suspended, unless the list is done with no more failures than the job allows."""
    assert work.each
    result = context.result
    if settled := await open_list(work, work.each, context, host):
        result.outcome = settled
        return
    score = Score(work.each, await host.counts())
    if not score.total:
        result.outcome = Outcome.NOTHING_TO_REPORT
        return
    models = await host.models()
    async with open_tools(work.tools, context, own_tools.NAMES) as tools:
        asker = await asyncio.to_thread(ItemAsker, work, context, host, tools)
        result.transcript.append({"role": "system", "text": asker.prompts.system})
        if asker.is_cached(models[0]):  # the others can read the cache only once the first call has written it
            asker.throttle.start_alone()
        await _Items(work.each, ItemAttempts(asker, models, score), desk).finish()


class _Items:
    def __init__(self, each: Each, attempts: ItemAttempts, desk: Desk) -> None:
        self.each, self.attempts, self.desk = each, attempts, desk
        self.host, self.score = attempts.host, attempts.score

    async def finish(self) -> None:
        score, model = self.score, self.attempts.model
        await self._read_answers()
        while self._goes_on():
            step = await self.desk.next_step(model.provider, model.name, score.total, score.left)
            if isinstance(step, Live):
                await self._go_live(step)
                continue
            try:
                await self._send(step)
            finally:
                await step.abandon()

    def _goes_on(self) -> bool:
        halt = self.attempts.halt
        if self.score.has_too_many_failed:
            raise self.score.too_many_failed()
        if not (halt and self.score.left):
            return bool(self.score.left)
        if halt.on_hold:
            raise Suspended(Held(str(halt)))
        raise Suspended(JobHalted()) if halt.outcome is Outcome.SUSPENDED else halt

    async def _read_answers(self) -> None:
        sweep = Sweep(self.attempts, Route(is_live=False), most=self.score.left, only_answered=True)
        await sweep.run(self._offline_lanes)

    async def _go_live(self, step: Live) -> None:
        calls = min(self.each.concurrency, step.items)
        sweep = Sweep(self.attempts, Route(is_live=True, why_live=step.why), most=step.items)
        await self.attempts.shares.current()  # it says how many may start
        await self.desk.note_live(0, 0, step.why)  # so that the report has the reason, even after a crash
        began_at = time.monotonic()
        try:
            await sweep.run(math.ceil(calls * SPARE_LANES))
        finally:  # also if the deadline stops it, since the next run must know how slow it was
            if sweep.finished_live:
                await self.desk.note_live(sweep.finished_live, time.monotonic() - began_at, step.why)
        if not sweep.finished:
            self._stop_at(sweep)

    async def _send(self, wave: Wave) -> None:
        """Each call has its share of the money. If not even one fits so, one goes with all that is left."""
        share, spare = await self.host.share_in_batch(self.score.left)
        route = Route(is_live=False, share=share, batch=wave.number, spare=spare, may_shrink=False)
        sweep = Sweep(self.attempts, route, most=self.score.left, wave=wave)
        await sweep.run(self._offline_lanes)
        if not (wave.size or sweep.finished):
            sweep = Sweep(self.attempts, replace(route, may_shrink=True), most=1, wave=wave)
            await sweep.run(1)
        if wave.size and self._goes_on():
            await self.desk.submit(wave)
        elif not sweep.finished:
            self._stop_at(sweep)

    @property
    def _offline_lanes(self) -> int:
        """An answer may call tools, and those are bound by the job's concurrency as live items are."""
        return min(self.each.concurrency, WAVE_LANES) if self.attempts.asker.tools else WAVE_LANES

    def _stop_at(self, sweep: Sweep) -> None:
        """For one that got nowhere. Another would meet the same."""
        obstacle = sweep.obstacle or Failure(Outcome.ERROR, "Some of its items are no longer stored.")
        if obstacle.outcome is Outcome.NEEDS_ROOM:
            obstacle = Failure(Outcome.OVER_BUDGET, str(obstacle))
        self.attempts.stop(obstacle)
