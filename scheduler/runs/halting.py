"""Whether a run under way is to stop, because its job has been paused or retired."""

from datetime import datetime

from reports.models import Run, Trigger
from scheduler.models import Job, JobEvent, State

HALTED = (State.PAUSED, State.RETIRED)


def is_halted(run: Run, now: datetime) -> bool:
    """A person may run a job that is already paused, and a pause does not concern a replay."""
    jobs = Job.objects.filter(pk=run.job_id, state__in=[State.RETIRED] if run.replay_id else HALTED)
    if run.trigger != Trigger.SCHEDULE:
        halts = (JobEvent.Action.PAUSED, JobEvent.Action.RETIRED)
        jobs = jobs.filter(events__action__in=halts, events__at__gte=run.due_at)
    return jobs.exists()
