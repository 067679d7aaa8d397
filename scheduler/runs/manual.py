"""What a person can ask for: a run now, a trial, a retry, a cancellation, and a verdict on an output."""

from collections.abc import Collection, Sequence
from datetime import datetime

from django.db import transaction
from django.db.models import Exists, Max, OuterRef, QuerySet, TextField, Value
from django.db.models.functions import Concat

from agents.attempt.outcomes import Outcome
from reports.db.bulk import Row, save_changes
from reports.models import Run, Status, Trigger
from scheduler.items.ending import has_failed_items
from scheduler.jobs.rights import PRESENT, rights_of
from scheduler.models import Job, State
from scheduler.policy.missed import Gap
from scheduler.policy.schedule import At
from scheduler.policy.sentences import HURRIED
from scheduler.runs import payloads
from scheduler.runs.committing import conclude
from scheduler.runs.planning import since_success, unrun_periods, waiting_run
from scheduler.runs.queries import lock_jobs
from scheduler.runs.queueing import QUEUED
from scheduler.runs.rows import close, lock_runs, open_runs, queued_runs
from scheduler.runs.verdict import Verdict

UNDONE = (Status.FAILED, Status.MISSED, Status.SKIPPED, Status.CANCELLED, Status.PARTIAL)


class NotPossible(ValueError):
    """Its message says why, to the person who asked."""


@transaction.atomic
def run_now(job_id: int, now: datetime, *, trial: bool = False) -> Run:
    """If the job has a run of its own waiting, that is the run. If one is running, the overlap policy applies."""
    job, blocker = lock_job(job_id)
    spec = job.spec
    if blocker and trial:
        raise NotPossible(f"{job.name} has a run open. Try again when it has ended, or cancel it.")
    queued = queued_runs([job.pk]).filter(trigger__in=PRESENT, has_payload=False)
    if blocker and not rights_of(blocker, job).live:
        if next_in_line := queued.order_by("period").first():
            return next_in_line
    elif blocker and blocker.status == Status.WAITING:
        return _hurry(blocker, now)
    elif blocker and (spec.overlap == "skip" or queued.count() >= spec.most_periods):
        row = unrun_periods(job, Gap(now, now, 1), Status.SKIPPED, "overlap", "the job's last run was still open", now)
        return create_run(job, row | {"trigger": Trigger.MANUAL})
    if not trial and isinstance(spec.schedule, At) and job.next_due_at and job.next_due_at <= now:
        Job.objects.filter(pk=job.pk).update(next_due_at=None)  # this is its one run
    row = waiting_run(job, spec, now, Trigger.TRIAL if trial else Trigger.MANUAL, now)
    return create_run(job, row | place(bool(blocker), now))


def _hurry(run: Run, now: datetime) -> Run:
    """A retry keeps its time, which may be a provider's Retry-After."""
    if not run.attempts_made and run.not_before and run.not_before > now:
        run.not_before, run.due_at = now, min(run.due_at, now)
        if run.deadline:
            run.plan = HURRIED
        save_changes([run])
    return run


@transaction.atomic
def retry(run_id: int, now: datetime) -> Run:
    """A new run for the same period, under the job's current definition, with the same idempotency key and payload.

    It takes over the items that have succeeded, so it may follow a success in which some failed.
    """
    old = Run.objects.get(pk=run_id)
    job, blocker = lock_job(old.job_id)
    if objection := _why_not_retry(old):
        raise NotPossible(objection)
    trigger = Trigger.TRIAL if old.trigger == Trigger.TRIAL else Trigger.RETRY
    row = waiting_run(job, job.spec, old.period, trigger, now)
    if old.since < old.period:
        row["since"] = since_success(job, old.period, old.since)
    run = create_run(job, row | place(bool(blocker), now) | {"has_payload": old.has_payload})
    if payload := payloads.payload_of(old):
        payloads.attach(payload, run)
    return run


def may_retry(run: Run) -> bool:
    """Whether it left something undone. A success may have, if some of its items failed."""
    is_undone = run.status in UNDONE or (run.status == Status.SUCCESS and has_failed_items(run))
    return is_undone and not _why_not_retry(run)


def _why_not_retry(run: Run) -> str:
    """Empty if its period may be run again."""
    if run.replay_id:
        return "That run is part of a replay. Replay the draft again instead."
    rivals = done_or_open(run.job_id)
    if run.trigger == Trigger.TRIAL:
        rivals = Run.objects.filter(job_id=run.job_id, replay_id=0).exclude(status__in=UNDONE)
    rival = rivals.filter(period=run.period).order_by("-rerun").first()
    if rival and rival.is_open:
        return f"Run {rival.pk} is still open for that period. Wait for it to end, or cancel it."
    if rival and not has_failed_items(rival):
        return f"Run {rival.pk} has succeeded for that period, so there is nothing to retry."
    return ""


def done_or_open(job_id: int | OuterRef) -> QuerySet[Run]:
    """The runs that keep their period from being run, or delivered, again."""
    return Run.objects.filter(job_id=job_id).exclude(status__in=UNDONE).exclude(trigger=Trigger.TRIAL)


@transaction.atomic
def cancel(run_id: int, actor: str, now: datetime) -> Run:
    jobs, run = lock_run(run_id)
    if not run.is_open:
        raise NotPossible("That run has already ended.")
    stop([run], jobs, actor, now)
    return run


def stop(runs: Sequence[Run], jobs: dict[int, Job], actor: str, now: datetime) -> None:
    """For locked, open runs. A waiting one ends here. A running one is stopped by its worker, within two seconds."""
    for run in runs:
        if run.status == Status.RUNNING:
            run.cancelling = True
        else:
            close(run, Status.CANCELLED, "cancelled", f"It was cancelled by {actor}.", now)
    conclude([Verdict.of(run) for run in runs], jobs, now)


@transaction.atomic
def accept(run_id: int, actor: str, now: datetime) -> Run:
    """Makes a success of a run that a check stopped, and delivers its output."""
    jobs, run = lock_run(run_id)
    if objection := why_not_accept(run):
        raise NotPossible(objection)
    run.status, run.reason, run.fingerprint = Status.SUCCESS, "accepted", ""
    run.summary = f"Its output failed a check, and was accepted by {actor}."
    run.dismissed_at = None
    conclude([Verdict.of(run)], jobs, now)
    return run


def why_not_accept(run: Run) -> str:
    """Empty if its output may be accepted."""
    if run.status != Status.FAILED or run.reason != Outcome.CHECK_FAILED:
        return "Only an output that failed a check can be accepted."
    if run.trigger == Trigger.TRIAL:
        return "A trial delivers nothing, so its output cannot be accepted."
    if not Job.objects.filter(pk=run.job_id).exists():
        return "Its job has been deleted, so its output cannot be accepted."
    rival = done_or_open(run.job_id).filter(period=run.period).only("finished_at").first()
    if rival and rival.is_open:
        return f"Run {rival.pk} is trying this period again. Cancel it to accept this output."
    if rival:
        return f"Run {rival.pk} has since succeeded for this period, so this output cannot be accepted."
    return ""


def awaiting_review() -> QuerySet[Run]:
    """The outputs that failed a check and that a person has yet to accept or dismiss, unless a retry has succeeded."""
    stopped = Run.objects.filter(reason=Outcome.CHECK_FAILED, status=Status.FAILED, finished_at__isnull=False)
    # Said as well as implied, so that SQLite finds the partial index on reasons.
    stopped = stopped.exclude(reason="done").exclude(trigger=Trigger.TRIAL)
    redone = done_or_open(OuterRef("job_id")).filter(period=OuterRef("period"), status=Status.SUCCESS)
    return stopped.filter(~Exists(redone), Exists(Job.objects.filter(pk=OuterRef("job_id"))), dismissed_at=None)


def dismiss(run_ids: Collection[int], actor: str, now: datetime) -> int:
    """The runs stay failed, and their outputs no longer wait for a person."""
    summary = Concat("summary", Value(f" Its output was dismissed by {actor}."), output_field=TextField())
    return awaiting_review().filter(pk__in=run_ids).update(dismissed_at=now, summary=summary)


def lock_job(job_id: int) -> tuple[Job, Run | None]:
    """The job and its open run."""
    job = lock_jobs([job_id]).get(job_id)
    if not job or job.state == State.RETIRED:
        raise NotPossible("That job has been retired or deleted.")
    return job, next(iter(lock_runs(open_runs().filter(job_id=job_id))), None)


def lock_run(run_id: int) -> tuple[dict[int, Job], Run]:
    jobs = lock_jobs([Run.objects.values_list("job_id", flat=True).get(pk=run_id)])
    return jobs, lock_runs(Run.objects.filter(pk=run_id))[0]


def place(behind: bool, now: datetime) -> Row:
    """A queued run's window opens when its turn comes."""
    return QUEUED | {"deadline": None} if behind else {"not_before": now}


def create_run(job: Job, row: Row) -> Run:
    latest = Run.objects.filter(job_id=job.pk, period=row["period"]).aggregate(rerun=Max("rerun"))["rerun"]
    # Never zero, which is kept for the schedule's own run of a period.
    return Run.objects.create(**row, rerun=(latest or 0) + 1)
