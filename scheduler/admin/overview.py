"""How jobs are doing, for many at once in a fixed number of queries."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from django import forms
from django.db.models import Prefetch, Q, QuerySet
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html_join
from django.utils.safestring import SafeString

from reports.admin.history import BULKY
from reports.admin.listing import Filters, any_of
from reports.batch_report import reserved_by_run
from reports.models import Run, Spend, Status
from reports.progress import count_items
from reports.render.wording import spend
from scheduler.budgets.totals import spans
from scheduler.models import Heartbeat, Job, State
from scheduler.monitoring import health
from scheduler.runs import rows
from scheduler.runs.approvals import APPROVAL

STRIP = 14
CONDITIONS = [("failing", "Failing"), ("late", "Late"), ("idle", "Idle"), ("no_worker", "No worker"), *State.choices]


class JobFilters(Filters):
    state = forms.ChoiceField(choices=[("", "Any but retired"), *CONDITIONS])
    kind = forms.ChoiceField(choices=any_of((kind, kind.title()) for kind in ("prompt", "function", "command")))

    def jobs(self, now: datetime) -> QuerySet[Job]:
        jobs = self.narrow(with_last_run(), ("name", "definition__text"), "kind")
        return jobs.filter(in_condition(self.asked["state"], now) if "state" in self.asked else ~Q(state=State.RETIRED))


def with_last_run() -> QuerySet[Job]:
    """Last runs come by a query of their own: a join can tempt the database into reading all of history."""
    from_runs = Prefetch("last_run", Run.objects.defer(*BULKY))
    return Job.objects.select_related("definition").prefetch_related(from_runs)


def in_condition(condition: str, now: datetime) -> Q:
    if condition == "no_worker":
        return Q(state=State.ACTIVE) & ~Q(queue__in=Heartbeat.served_queues(now))
    unclaimed = rows.open_runs().filter(status=Status.WAITING, not_before__lt=now - health.LATE).values("job_id")
    of_active = {
        "late": Q(next_due_at__lt=now - health.LATE) | Q(pk__in=unclaimed),
        "failing": Q(failing=True),
        "idle": Q(last_run__idle=True),
    }
    return Q(state=State.ACTIVE) & of_active[condition] if condition in of_active else Q(state=condition)


@dataclass
class JobOverview:
    job: Job
    condition: str
    open_run: Run | None
    next_start: datetime | None
    spent: Spend  # in this UTC month
    reserved: Decimal  # the part of its presumed spend that waits in a batch
    strip: SafeString

    @property
    def spend(self) -> str:
        return spend(self.spent.usd, self.spent.presumed_usd, self.reserved)


def standings(jobs: Sequence[Job], now: datetime) -> list[JobOverview]:
    ids = [job.pk for job in jobs]
    asking = rows.queued_runs(ids).filter(reason=APPROVAL).order_by("-period")
    open_runs = {run.job_id: run for run in asking.defer(*BULKY)}
    open_runs |= {run.job_id: run for run in rows.open_runs().filter(job_id__in=ids).defer(*BULKY)}
    spent = {total.job_id: total for total in Spend.objects.filter(job_id__in=ids, span=spans(now.date())[1])}
    by_run = reserved_by_run(open_runs.values())
    reserved = {pk: min(by_run[run.pk], spent[pk].presumed_usd) for pk, run in open_runs.items() if pk in spent}
    count_items([job.last_run for job in jobs if job.last_run])
    recent = _recent_runs(ids)
    served = Heartbeat.served_queues(now)
    return [
        JobOverview(
            job,
            _condition(job, open_runs.get(job.pk), served, now),
            open_runs.get(job.pk),
            health.next_start(job, open_runs.get(job.pk)),
            spent.get(job.pk, Spend()),
            reserved.get(job.pk, Decimal(0)),
            _strip(recent[job.pk]),
        )
        for job in jobs
    ]


def _condition(job: Job, open_run: Run | None, served: set[str], now: datetime) -> str:
    condition = health.condition(job, open_run, now)
    return "no_worker" if condition == "ok" and job.queue not in served else condition


def _recent_runs(ids: Sequence[int]) -> dict[int, list[Run]]:
    """One short walk of the index for each job, where a window function would read all their runs."""
    of_job = f"SELECT id, job_id, period, status FROM {Run._meta.db_table} WHERE job_id = %s AND replay_id = 0"
    newest = f"{of_job} ORDER BY period DESC"
    query = " UNION ALL ".join([f"SELECT * FROM ({newest}, rerun DESC LIMIT {STRIP}) AS newest"] * len(ids))
    recent = defaultdict(list)
    for run in Run.objects.raw(query, ids) if ids else ():
        recent[run.job_id].append(run)
    return recent


def _strip(runs: list[Run]) -> SafeString:
    """Made here, since a template takes several times as long over hundreds of marks."""
    folder, zone = reverse("admin:reports_run_changelist"), timezone.get_current_timezone()
    return format_html_join(
        "",
        '<a href="{}{}/change/" class="{}" title="{}" tabindex="-1"></a>',
        (
            (folder, run.pk, run.status, f"{run.period.astimezone(zone):%d %b %H:%M}: {run.status}")
            for run in sorted(runs, key=lambda run: (run.period, run.pk))
        ),
    )
