"""Brings an edit of a job to its runs that have made no attempt."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from reports.models import Run, Status, Trigger
from scheduler.jobs.spec import read_spec
from scheduler.models import Job
from scheduler.policy.missed import INSTANT
from scheduler.policy.schedule import Every
from scheduler.runs.rows import close
from scheduler.runs.starts import Planner


def replan(runs: Sequence[Run], jobs: Mapping[int, Job], now: datetime) -> None:
    """For locked runs that are waiting. The caller saves them, and sees to the jobs of those that it cancels."""
    planner = Planner([(jobs[run.job_id], jobs[run.job_id].spec) for run in runs], now)
    for run in runs:
        job = jobs[run.job_id]
        old, spec = read_spec(run.definition.text), job.spec
        if run.trigger == Trigger.SCHEDULE and old.schedule != spec.schedule and not _still_due(run, job, now):
            close(run, Status.CANCELLED, "rescheduled", "The job's new schedule does not have this period.", now)
            continue

        run.definition, run.version = job.definition, job.version
        run.queue = spec.queue
        run.rank += old.priority - spec.priority
        run.model = ""
        run.progress = ""
        if run.trigger == Trigger.SCHEDULE:
            run.deadline = spec.deadline_after(run.period)
        elif run.not_before:
            run.deadline = spec.deadline_after(run.due_at)

        if run.trigger == Trigger.SCHEDULE and run.due_at > now:
            row = planner.scheduled_run(job, spec, run.period)
            run.due_at, run.plan = row["due_at"], row.get("plan", "")
            if run.not_before:
                run.not_before, run.reason, run.summary = run.due_at, row.get("reason", ""), row["summary"]
        elif run.not_before:
            # What it waited for may be what the edit has put right.
            run.not_before, run.reason, run.summary = min(run.not_before, now), "", "Waiting for a worker."


def _still_due(run: Run, job: Job, now: datetime) -> bool:
    schedule = job.spec.schedule
    if isinstance(schedule, Every):
        return job.next_due_at is None or job.next_due_at <= now
    return schedule.after(run.period - INSTANT) == run.period
