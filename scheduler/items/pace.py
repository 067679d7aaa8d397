"""What a job's calls have shown: how fast it works live, what an item costs, and how long its answers are."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from django.db.models import Count, Max, OuterRef, Q, Subquery, Window
from django.db.models.functions import RowNumber

from agents.attempt.outcomes import PROVIDER_BUSY, Outcome
from reports.batch_report import BatchReport
from reports.items import Tally
from reports.models import Charge, Item, LiveStretch, Run, Trigger
from scheduler.models import Job
from scheduler.policy.batches import LiveRate, output_room
from scheduler.policy.live_rate import KEPT, live_seconds
from scheduler.runs.values import Claim

ANSWERS_SEEN = 1000
# A long list may meet many of these. They count against it only while its attempts get no further.
CUT_SHORT = PROVIDER_BUSY | {Outcome.LOST}


class WorkLeft(NamedTuple):
    duration: timedelta  # with live calls. Zero until those have been measured
    got_further_in: int  # the last attempt that finished an item


def work_left_of(claims: Sequence[Claim]) -> dict[int, WorkLeft]:
    """By run. A list that is not yet read is taken to be as long as the last one."""
    if not claims:
        return {}
    progress = _progress_of([claim.run.pk for claim in claims if claim.run.item_count])
    last_lengths = _last_lengths([claim.run.job_id for claim in claims if claim.spec.each])
    rates = live_rates_by_job([claim.run.job_id for claim in claims])
    work_left = {}
    for claim in claims:
        run, each = claim.run, claim.spec.each
        expected = last_lengths.get(run.job_id, 0) if each and run.trigger != Trigger.TRIAL else 1
        left, attempt = progress.get(run.pk, (expected, 0))
        seconds = live_seconds(left, each.concurrency if each else 1, rates[run.job_id])
        work_left[run.pk] = WorkLeft(timedelta(seconds=seconds or 0), attempt)
    return work_left


def _progress_of(run_ids: list[int]) -> dict[int, tuple[int, int]]:
    """How many items each has left, and the last attempt that finished one."""
    by_run = Item.objects.filter(run__in=run_ids).values_list("run")
    rows = by_run.annotate(left=Count("pk", filter=Q(status=Item.Status.LEFT)), attempt=Max("run_attempt"))
    return {run_id: (left, attempt or 0) for run_id, left, attempt in rows}


def _last_lengths(job_ids: list[int]) -> dict[int, int]:
    listed = Run.objects.filter(job_id=OuterRef("pk"), item_count__gt=0).order_by("-period")
    jobs = Job.objects.filter(pk__in=job_ids).annotate(length=Subquery(listed.values("item_count")[:1]))
    return {job_id: length or 0 for job_id, length in jobs.values_list("pk", "length")}


def live_rates(job_id: int) -> list[LiveRate]:
    return live_rates_by_job([job_id])[job_id]


def live_rates_by_job(job_ids: list[int]) -> dict[int, list[LiveRate]]:
    """Newest first."""
    age = Window(RowNumber(), partition_by="job_id", order_by="-pk")
    stretches = LiveStretch.objects.filter(job_id__in=job_ids, items__gt=0).annotate(age=age)
    rates = defaultdict(list)
    for each in stretches.filter(age__lte=KEPT).order_by("-pk"):
        rates[each.job_id].append(LiveRate(each.items, each.seconds, each.concurrency))
    return rates


def least_output(claim: Claim, now: datetime) -> int:
    """The least output limit worth giving an item. One answer in a hundred that runs on does not set it for all."""
    run = claim.run
    lengths = _answer_lengths(run.pk)
    if not lengths and (earlier := _last_run_like(run)):
        lengths = _answer_lengths(earlier.pk)
    longest = sorted(lengths, reverse=True)[len(lengths) // 100] if lengths else 0
    return output_room(longest, len(lengths), claim.spec.output_limit)


def live_price(claim: Claim, now: datetime) -> Decimal | None:
    """Of one item, in this run or else in the last one like it."""
    price = _live_price_in(claim.run)
    if price is None and (earlier := _last_run_like(claim.run)):
        return _live_price_in(earlier)
    return price


def _live_price_in(run: Run) -> Decimal | None:
    tally, report = Tally.of(run), BatchReport.of(run)
    return (report.saving.live if report else tally.spent) / tally.paid_for if tally.paid_for else None


def _last_run_like(run: Run) -> Run | None:
    same = Run.objects.filter(job_id=run.job_id, definition=run.definition_id, item_count__gt=0, cost_usd__gt=0)
    return same.exclude(pk=run.pk).order_by("-period").first()


def _answer_lengths(run_id: int) -> list[int]:
    answered = Charge.objects.filter(run=run_id, output_tokens__gt=0).order_by("-pk")
    return list(answered.values_list("output_tokens", flat=True)[:ANSWERS_SEEN])
