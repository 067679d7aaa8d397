"""Sends an attempt's calls where policy says: live, or in a batch."""

from datetime import datetime, timedelta

from django.utils import timezone

from agents.attempt.outcomes import PROVIDER_BUSY, Outcome
from agents.attempt.suspension import BatchWait, Delay, JobHalted, Suspended
from agents.batches.desk import Live
from agents.batches.wave import Wave
from agents.meter.stored import StoredAnswer
from agents.models.providers import ResolvedProvider
from agents.system.secrets import redact_all
from agents.text.durations import roughly
from reports.models import BatchAnswer, LiveStretch, Trigger
from reports.render.wording import happened
from scheduler.batches.queries import stored_answers
from scheduler.items.planning import next_step
from scheduler.policy.batches import GoLive, Submit
from scheduler.runs.halting import is_halted
from scheduler.runs.values import Claim
from scheduler.worker.database import read, write
from scheduler.worker.waves import open_wave

IN_A_TRIAL = "A trial does not wait for a batch."
# After a provider was too busy to take a batch: this share of the time that the batch had, within a limit.
PAUSE_SHARE, LONGEST_PAUSE = 0.1, timedelta(minutes=10)


class RunDesk:
    def __init__(self, claim: Claim) -> None:
        self.claim = claim
        self.refusal = IN_A_TRIAL if claim.run.trigger == Trigger.TRIAL else ""  # why it has no batch
        self.plan: Submit | None = None
        self.stretches: dict[str, LiveStretch] = {}  # by reason

    async def next_step(self, provider: ResolvedProvider, model: str, total: int, left: int) -> Live | Wave:
        if not self.claim.spec.batch:
            return Live(left)
        if self.refusal:
            return Live(left, self.refusal)
        step = await read(next_step, self.claim, total, left)
        if isinstance(step, BatchWait):
            raise Suspended(step)
        if isinstance(step, GoLive):
            return Live(step.items, step.why)
        self.plan = step
        run = self.claim.run
        return await open_wave(run.pk, run.fence, provider, model, step.cancel_at, step.live_at)

    async def submit(self, wave: Wave) -> None:
        assert self.plan
        if await read(is_halted, self.claim.run):
            raise Suspended(JobHalted())
        failure = await wave.submit()
        if not failure:
            raise Suspended(BatchWait(self.plan.live_at, self.plan.why))
        if failure.outcome in PROVIDER_BUSY | {Outcome.LOCAL_FAULT}:
            now = timezone.now()
            until = _after_pause(now, self.plan.cancel_at, failure.retry_after)
            cause = happened(failure.outcome, redact_all(str(failure)))
            raise Suspended(Delay(until, f"{cause}, so its batch is sent again in {roughly(until - now)}."))
        if failure.outcome is not Outcome.BAD_REQUEST:
            raise failure
        self.refusal = redact_all(str(failure))

    async def note_live(self, items: int, seconds: float, why: str) -> None:
        run, each = self.claim.run, self.claim.spec.each
        empty = LiveStretch(run_id=run.pk, job_id=run.job_id, items=0, seconds=0, why=why)
        stretch = self.stretches.setdefault(why, empty)
        stretch.concurrency = each.concurrency if each else 1
        stretch.items += items
        stretch.seconds += seconds
        await write(lambda now: stretch.save())

    async def load_answer(self) -> StoredAnswer | None:
        subject = (self.claim.run.pk, 0)
        return await read(lambda now: stored_answers([subject]).get(subject))

    async def drop_answer(self) -> None:
        run = self.claim.run
        await write(lambda now: BatchAnswer.objects.filter(run=run.pk, run__fence=run.fence).delete())


def _after_pause(now: datetime, cancel_at: datetime, retry_after: float | None) -> datetime:
    pause = max(min((cancel_at - now) * PAUSE_SHARE, LONGEST_PAUSE), timedelta(seconds=retry_after or 0))
    return max(min(now + pause, cancel_at), now)
