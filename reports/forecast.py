"""What a run will cost once its whole list is done."""

from decimal import Decimal

from reports.batch_report import BatchReport
from reports.items import Tally
from reports.models import BatchAnswer, Item, Run, Status, Trigger

USUAL_BATCH_SHARE = Decimal("0.5")  # of the live price
RECENT_RUNS = 20


def forecast(run: Run, tally: Tally, report: BatchReport | None) -> Decimal | None:
    """At its price so far, or else at that of the job's last whole run. None if there is neither."""
    own = _with_batches(run, tally, report) if report and report.batches else tally.forecast
    return _at_earlier_price(run, tally) if own is None and run.is_open else own


def _with_batches(run: Run, tally: Tally, report: BatchReport) -> Decimal | None:
    """A batch's answers are paid for before their items are finished, and at another price than live calls."""
    unread = min(BatchAnswer.objects.filter(run=run.pk).count(), tally.left)
    paid_for = tally.paid_for + unread
    half_done = Item.objects.filter(run=run.pk, status=Item.Status.LEFT).exclude(progress="")
    if not paid_for or half_done[paid_for:].exists():  # most of the spend would be for items that have more turns to go
        return None
    rest_live = report.saving.live * (tally.left - unread) / paid_for
    return tally.spent + rest_live * (_share_of_live_price(report) if run.is_open else 1)


def _share_of_live_price(report: BatchReport) -> Decimal:
    """For the calls that are still to be paid for."""
    if not any(batch.cancelled_at is None for batch in report.awaited):
        return Decimal(1)
    shares = (batch.paid_usd / batch.live_usd for batch in report.batches if batch.live_usd)
    return next(shares, USUAL_BATCH_SHARE)


def _at_earlier_price(run: Run, tally: Tally) -> Decimal | None:
    recent = Run.objects.filter(job_id=run.job_id, replay_id=0).order_by("-period").values("pk")[:RECENT_RUNS]
    whole = Run.objects.filter(pk__in=recent, definition=run.definition_id, status=Status.SUCCESS, item_count__gt=0)
    earlier = whole.filter(trigger__in=[Trigger.SCHEDULE, Trigger.MANUAL, Trigger.EVENT]).order_by("-period")
    if not (last := earlier.only("item_count", "cost_usd", "presumed_usd").first()):
        return None
    then = Tally.of(last)
    return then.spent * (tally.listed - tally.carried) / then.paid_for if then.paid_for else None
