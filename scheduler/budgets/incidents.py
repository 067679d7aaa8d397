"""Closes the incidents that budgets opened, and wakes the events that wait for money."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from decimal import Decimal

from django.db.models import QuerySet

from reports.db.bulk import among
from reports.incidents import close_incident
from reports.models import Charge, Incident, Run, Spend
from reports.render.wording import dollars
from scheduler.budgets.caps import OF_JOB
from scheduler.budgets.totals import spans
from scheduler.jobs.spec import JobSpec, Settings
from scheduler.models import Installation, Job
from scheduler.runs import budget_waits

NO_LIMIT = Decimal("Infinity")


def close_budget_incidents(now: datetime, before: Settings | None = None) -> None:
    """Those whose day or month is over, and those whose own budget has been raised far enough since `before`."""
    settings = Installation.settings()
    budgets = _budgets(settings, now)
    if before and is_raised(before, settings, now):
        budget_waits.wake(now)
    for incident in _open():
        span, _, job_id = incident.subject.partition(OF_JOB)
        if span not in budgets:
            close_incident(incident.kind, incident.subject, "A new budget period began.", alerts=settings.alerts)
            continue
        if job_id:
            continue
        budget = budgets[incident.subject]
        raised = before and budget > _budgets(before, now)[incident.subject]
        if raised and _would_cover(budget, incident):
            resolution = f"The budget was raised to {dollars(budget)}."
            close_incident(incident.kind, incident.subject, resolution, alerts=settings.alerts)


def note_raised_budgets(jobs: Sequence[Job], now: datetime) -> None:
    """For jobs whose daily or monthly budget has just been raised, or taken away."""
    budget_waits.wake(now, [job.pk for job in jobs])
    by_id, alerts = {str(job.pk): job for job in jobs}, Installation.settings().alerts
    for incident in _open():
        span, _, job_id = incident.subject.partition(OF_JOB)
        job = by_id.get(job_id)
        if job and _budgets(job.spec, now).get(span, NO_LIMIT) >= incident.needed_usd:
            close_incident(incident.kind, incident.subject, "The job's budget was raised.", alerts=alerts)


def is_raised(old: JobSpec | Settings, new: JobSpec | Settings, now: datetime) -> bool:
    before = _budgets(old, now)
    return any(budget > before[span] for span, budget in _budgets(new, now).items())


def give_back(amounts: Sequence[tuple[Charge, Decimal]], resolution: str, now: datetime) -> None:
    """For money that no longer counts as spent. Each amount is a part of that charge."""
    settings = Installation.settings()
    budget_waits.wake(now)
    if not (incidents := list(_open())):
        return
    by_subject = _by_subject(amounts)
    for incident in (each for each in incidents if each.subject in by_subject):
        incident.needed_usd -= by_subject[incident.subject]
        incident.save(update_fields=["needed_usd"])
        span, _, job_id = incident.subject.partition(OF_JOB)
        job = Job.objects.filter(pk=job_id).first() if job_id else None
        budget = _budgets(job.spec if job else settings, now).get(span, NO_LIMIT)
        if _would_cover(budget, incident):
            close_incident(incident.kind, incident.subject, resolution, alerts=settings.alerts)


def _by_subject(amounts: Sequence[tuple[Charge, Decimal]]) -> dict[str, Decimal]:
    """For each day and month, of the installation and of each job."""
    runs = Run.objects.filter(pk__in=among({charge.run_id for charge, _ in amounts}))
    job_ids = dict(runs.values_list("pk", "job_id"))
    totals: dict[str, Decimal] = defaultdict(Decimal)
    for charge, usd in amounts:
        for span in spans(charge.day):
            totals[span] += usd
            totals[f"{span}{OF_JOB}{job_ids[charge.run_id]}"] += usd
    return totals


def _open() -> QuerySet[Incident]:
    return Incident.objects.filter(kind=Incident.Kind.BUDGET, closed_at=None)


def _budgets(owner: JobSpec | Settings, now: datetime) -> dict[str, Decimal]:
    day, month = spans(now.astimezone(UTC).date())
    budgets = {day: owner.daily_budget_usd, month: owner.monthly_budget_usd}
    return {span: NO_LIMIT if budget is None else budget for span, budget in budgets.items()}


def _would_cover(budget: Decimal, incident: Incident) -> bool:
    """What has been spent, and the call that was refused."""
    used_up = Spend.objects.filter(job_id=Spend.EVERYONE, span=incident.subject, usd__gte=budget).exists()
    return budget >= incident.needed_usd and not used_up
