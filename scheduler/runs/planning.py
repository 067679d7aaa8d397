"""Works out the rows for new runs, with their windows."""

from datetime import datetime
from functools import lru_cache

from reports.db.bulk import Row
from reports.models import Status, Trigger
from scheduler.jobs.spec import JobSpec
from scheduler.models import Job
from scheduler.policy.missed import Gap
from scheduler.policy.schedule import Cron, Every, Schedule

# Added to the rank of late work, so that work which is due now goes first.
BACKLOG = 1000


def job_subject(job_id: int) -> str:
    return f"job:{job_id}"


def provider_subject(provider: str) -> str:
    return f"provider:{provider}"


def _identity(job: Job, period: datetime) -> Row:
    row = {
        "job_id": job.pk,
        "job_name": job.name,
        "definition_id": job.definition_id,
        "version": job.version,
        "period": period,
    }
    if former_name := job.former_name_at(period):
        row["key_name"] = former_name
    return row


def waiting_run(job: Job, spec: JobSpec, period: datetime, trigger: Trigger, due_at: datetime) -> Row:
    """Queued behind the job's open run, until it is given a `not_before`."""
    return {
        **_identity(job, period),
        "trigger": trigger,
        "status": Status.WAITING,
        "since": job.last_success if job.last_success and job.last_success < period else previous(job, spec, period),
        "due_at": due_at,
        "deadline": spec.deadline_after(due_at),
        "queue": spec.queue,
        "rank": -spec.priority,
        "summary": "Waiting for a worker.",
    }


def unrun_periods(job: Job, gap: Gap, status: Status, reason: str, cause: str, now: datetime) -> Row:
    """One record for periods that were not run."""
    what = "This period was" if gap.count == 1 else f"{gap.count:,} periods, from {gap.first:%Y-%m-%d %H:%M} UTC, were"
    return {
        **_identity(job, gap.last),
        "status": status,
        "reason": reason,
        "summary": f"{what} {status} because {cause}.",
        "periods": gap.count,
        "first_period": gap.first,
        "since": gap.first,
        "due_at": gap.last,
        "finished_at": now,
    }


def since_success(job: Job, period: datetime, since: datetime) -> datetime:
    """For a run that was planned earlier: a success in the meantime has covered part of its span."""
    if job.last_success and since < job.last_success < period:
        return job.last_success
    return since


def previous(job: Job, spec: JobSpec, period: datetime) -> datetime:
    return _firing_before(spec.schedule, period) or min(job.created_at, period)


@lru_cache(maxsize=1024)
def _firing_before(schedule: Schedule, period: datetime) -> datetime | None:
    if isinstance(schedule, Every):
        return period - schedule.interval
    return schedule.before(period) if isinstance(schedule, Cron) else None
