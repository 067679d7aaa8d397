"""A run's items as a person follows them: how many are done, what they cost, and how long the rest will take."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal

from django.db.models import Count, Q, QuerySet
from django.utils import timezone

from reports.batch_report import BatchReport
from reports.db.bulk import among
from reports.forecast import forecast
from reports.items import Tally
from reports.models import Charge, Item, Run, Status
from reports.render.wording import counted

RECENT_CALLS = 2000  # several times as many as can be under way


@dataclass(frozen=True, slots=True)
class Progress:
    tally: Tally
    forecast: Decimal | None
    time_left: timedelta | None  # while it makes live calls

    @classmethod
    def of(cls, run: Run, report: BatchReport | None, now: datetime | None = None) -> "Progress":
        tally = Tally.of(run)
        is_at_work = run.status == Status.RUNNING and tally.left and not (report and report.awaited)
        pace = _pace(run, now or timezone.now()) if is_at_work else None
        return cls(tally, forecast(run, tally, report), pace and pace * tally.left)


def _pace(run: Run, now: datetime) -> timedelta | None:
    """The time for each item of late. Earlier attempts and batches say nothing about it."""
    latest = Charge.objects.filter(run=run.pk).order_by("-pk").values_list("pk", "item", "attempt", "batch")
    this_attempt = run.attempts_made + 1
    live = {
        pk: item for pk, item, attempt, batch in latest[:RECENT_CALLS] if item and attempt == this_attempt and not batch
    }
    if not live:
        return None
    statuses = Item.objects.filter(run=run.pk, number__in=among(set(live.values()))).values_list("status", flat=True)
    finished = sum(status != Item.Status.LEFT for status in statuses)
    began = Charge.objects.values_list("started_at", flat=True).get(pk=min(live))
    return max(now - began, timedelta()) / finished if finished and began else None


def failed_counts(runs: Iterable[Run]) -> dict[int, int]:
    """By run, for those that have failed items. It makes no query unless some run has items."""
    with_items = [run.pk for run in runs if run.item_count]
    failed = Item.objects.filter(run__in=with_items, status=Item.Status.FAILED)
    return dict(failed.values_list("run").annotate(Count("number")).order_by())


def items_done(runs: Iterable[Run]) -> dict[int, str]:
    """A sentence for each open run that has items, in at most one query."""
    items = Item.objects.filter(run__in=[run.pk for run in runs if run.item_count and run.is_open])
    finished = Count("number", filter=~Q(status=Item.Status.LEFT))
    rows = items.values_list("run").annotate(done=finished, total=Count("number")).order_by()
    return {run_id: f"{done:,} of {counted(total, 'item')} done." for run_id, done, total in rows}


def count_items(runs: Sequence[Run]) -> None:
    """Gives each run `failed_items` and `items_done`, for a page."""
    failed, done = failed_counts(runs), items_done(runs)
    for run in runs:
        vars(run).update(failed_items=failed.get(run.pk, 0), items_done=done.get(run.pk, ""))


def keys_of(run: Run, charges: Iterable[Charge]) -> dict[int | None, str | int]:
    """The keys of the items that those calls are for, by number."""
    numbers = {charge.item for charge in charges if charge.item}
    items = Item.objects.filter(run=run.pk, number__in=numbers).only("number", "key", "key_is_number")
    return {item.number: item.key_as_given for item in items}


def first(items: QuerySet[Item], count: int) -> QuerySet[Item]:
    """Unlike a slice, it can be filtered further."""
    last = items.order_by("number").values_list("number", flat=True)[count - 1 : count].first()
    return items.filter(number__lte=last) if last else items
