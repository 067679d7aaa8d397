"""A suspended run waits for something outside, with no slot and no lease. The attempt that suspends it is not counted.

It is waiting, with a reason that names what for, and its `not_before` is when to stop waiting.
A run with a payload that waits for a person gives up its turn instead, and so has no `not_before`: other events
must not wait with it.
"""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta

from agents.attempt.suspension import ApprovalRequest, BatchWait, Delay, Held, JobHalted
from reports.db.bulk import save_changes
from reports.models import Run
from reports.render.wording import counted
from scheduler.batches.queries import BATCH, open_batch_of
from scheduler.models import Job
from scheduler.policy.retry import Decision
from scheduler.runs import approvals
from scheduler.runs.queueing import RESUMING, promote
from scheduler.runs.values import FinishedAttempt

AFTER_HOLD = timedelta(seconds=1)


def decide(finished: FinishedAttempt, now: datetime) -> Decision:
    match finished.result.suspension:
        case ApprovalRequest() as request:
            return approvals.wait_for(request, finished.claim.run, finished.claim.spec, now)
        case BatchWait() as wait:
            return _wait_for_batch(wait, finished.claim.run, now)
        case Delay(until, why):
            return Decision(until, "", "retry", why)
        case Held(why):  # its next claim decides whether it waits, moves to another model or stops
            return Decision(now + AFTER_HOLD, "", "retry", why)
        case JobHalted():  # this stands only if the job has been resumed since
            return Decision(now, "", RESUMING, "It stopped for a pause of its job, and goes on.")
    raise NotImplementedError(finished.result.suspension)


def _wait_for_batch(wait: BatchWait, run: Run, now: datetime) -> Decision:
    """A batch is ended under its run's lock. So either it is over by now, or its ending will find the run waiting."""
    batch = open_batch_of(run.pk)
    if not batch:
        return Decision(now, "", RESUMING, "Its batch is over, so it goes on at once.")
    what = f"a batch of {counted(batch.size, 'call')}" if batch.size else "a batch"
    return Decision(wait.until, "", BATCH, f"It waits for {what} at {batch.provider}. {wait.why}".strip())


def begin(finished_attempts: Iterable[FinishedAttempt], now: datetime) -> None:
    """For attempts whose runs have been saved. One that was cancelled or paused meanwhile waits for nothing."""
    for finished in finished_attempts:
        run = finished.claim.run
        match finished.result.suspension:
            case ApprovalRequest() as request if run.reason == approvals.APPROVAL:
                approvals.ask(request, run, finished.claim.spec, now)
                if run.has_payload:
                    run.not_before = None
                    save_changes([run])


def resume(run: Run, jobs: Mapping[int, Job], why: str, now: datetime) -> None:
    """For a locked run and its job. The caller wakes its queue."""
    run.reason = RESUMING
    if run.not_before:
        run.not_before, run.summary = now, f"{why} It goes on."
        save_changes([run])
    else:
        run.summary = f"{why} It goes on as soon as its job is free."
        save_changes([run])
        promote(jobs, now)
