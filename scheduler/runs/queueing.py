"""The runs that wait behind a job's open run. The caller holds the jobs' locks."""

from collections.abc import Collection, Mapping
from datetime import datetime

from agents.attempt.outcomes import Outcome
from reports.db.bulk import among, save_changes
from reports.models import Run, Trigger
from scheduler.batches.queries import BATCH
from scheduler.jobs.spec import read_spec
from scheduler.models import Job
from scheduler.runs.approvals import APPROVAL
from scheduler.runs.planning import since_success
from scheduler.runs.rows import lock_runs, queued_runs

QUEUED = {"reason": "queued", "summary": "Queued behind the job's open run."}
PAUSED = "paused"
RESUMING = "resuming"
SET_ASIDE: dict[str, str] = {
    Trigger.BACKFILL: "Its backfill goes on when the job is resumed.",
    Trigger.EVENT: "This event waits until the job is resumed.",
}
OUTLAST_A_PAUSE = SET_ASIDE.keys()
EVENT_SET_ASIDE = {"reason": PAUSED, "summary": SET_ASIDE[Trigger.EVENT], "deadline": None}


def promote(jobs: Mapping[int, Job], now: datetime) -> None:
    """Opens the next queued run of each job, or replay, that now has none open. A backfill goes last."""
    first: dict[tuple[int, int], int] = {}
    queued = Run.objects.filter(job_id__in=among(jobs), finished_at=None, not_before=None)
    ready = queued.exclude(reason__in=[PAUSED, APPROVAL])
    rows = ready.values_list("trigger", "period", "pk", "job_id", "replay_id")
    for *_, pk, job_id, replay_id in sorted(rows, key=lambda row: (row[0] == Trigger.BACKFILL, tuple(row[1:]))):
        first.setdefault((job_id, replay_id), pk)
    if not first:
        return
    opened = Run.objects.filter(job_id__in=among(job_id for job_id, _ in first), not_before__isnull=False)
    busy = set(opened.values_list("job_id", "replay_id"))
    runs = lock_runs(Run.objects.filter(pk__in=among(pk for line, pk in first.items() if line not in busy)))
    for run in runs:
        if run.reason == RESUMING:  # it has had its turn before, and keeps that window
            run.not_before = now
            continue
        if run.trigger != Trigger.SCHEDULE:
            spec = read_spec(run.definition.text)
            run.due_at = max(run.due_at, now)
            run.deadline = spec.deadline_after(run.due_at)
        if run.trigger != Trigger.BACKFILL and not run.replay_id:
            run.since = since_success(jobs[run.job_id], run.period, run.since)
        # Else a claim that began earlier, and waited for a lock, would date its start before the last run's end.
        run.not_before = max(run.due_at, now)
        run.reason, run.summary = "", "Waiting for a worker."
    save_changes(runs)


def set_aside(run: Run) -> None:
    """Keeps a waiting event, or a run of a backfill, until its job is resumed. The caller saves it."""
    # A hold may be lifted meanwhile, a budget raised or a batch ended, and a request is made again at once.
    if run.reason not in ("held", Outcome.OVER_BUDGET, BATCH, APPROVAL):
        run.due_at = run.not_before or run.due_at  # it may be waiting out a Retry-After
    run.not_before = run.deadline = None
    run.reason, run.summary = PAUSED, SET_ASIDE[run.trigger]


def send_probes(jobs: Mapping[int, Job], now: datetime) -> None:
    """Lets each dead-lettered job try the oldest of its events."""
    for job_id in jobs:
        waiting = queued_runs([job_id]).filter(reason=PAUSED, trigger=Trigger.EVENT)
        Run.objects.filter(pk__in=waiting.order_by("period").values("pk")[:1]).update(**QUEUED)
    promote(jobs, now)


def take_up(jobs: Collection[Job], now: datetime) -> None:
    """Lets the events and backfills that were set aside go on."""
    by_id = {job.pk: job for job in jobs}
    if queued_runs(by_id).filter(reason=PAUSED).update(**QUEUED):
        promote(by_id, now)
