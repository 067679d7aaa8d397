"""What a run's items and batches make of its ending."""

from collections.abc import Iterable
from decimal import Decimal

from agents.attempt.outcomes import Outcome
from reports.batch_report import BatchReport
from reports.forecast import forecast
from reports.items import Tally
from reports.models import BatchAnswer, Item, ItemList, Run, Status
from reports.render.wording import counted, dollars, estimate, happened, one_line
from scheduler.batches.queries import drop_late_answers
from scheduler.jobs.spec import JobSpec
from scheduler.runs.verdict import Verdict


def sum_up(verdicts: Iterable[Verdict]) -> None:
    """For runs that have ended, before they are saved. One that was stopped keeps what it has, and is partial."""
    for verdict in verdicts:
        run, sentences = verdict.run, [verdict.run.summary]
        if run.item_count:
            sentences = _with_items(run, verdict.spec)
        elif verdict.spec.each and run.fence:
            Item.objects.filter(run=run.pk).delete()  # a list that was refused halfway
        if verdict.spec.batch and run.reason != "accepted":
            sentences += _of_batches(run)
        run.summary = " ".join(sentences)


def got_further(run: Run) -> bool:
    """Whether the attempt that is being recorded finished an item."""
    return bool(run.item_count) and Item.objects.filter(run=run.pk, run_attempt=run.attempts_made).exists()


def has_failed_items(run: Run) -> bool:
    return bool(run.item_count) and Item.objects.filter(run=run.pk, status=Item.Status.FAILED).exists()


def _with_items(run: Run, spec: JobSpec) -> list[str]:
    tally = Tally.of(run)
    if run.status == Status.FAILED and tally.succeeded and run.reason != Outcome.TOO_MANY_FAILED:
        run.status = Status.PARTIAL
    drop_late_answers(run.pk)
    # A list of runs shows only the beginning, which must not hide that something is missing.
    sentences = [_counts(tally), run.summary] if tally.left or tally.failed else [run.summary, _counts(tally)]
    if earlier := _whose_list(run):
        sentences.append(f"It took over the list of run {earlier}, and did not read its input again.")
    if tally.carried:
        sentences.append(f"An earlier run had done {tally.carried:,} of them.")
    if tally.failed:
        sentences.append(_first_failure(run))
    if tally.is_sample and tally.forecast:
        sentences.append(f"At that price, all {tally.listed:,} would cost {estimate(tally.forecast)} live.")
    elif tally.left and (whole := forecast(run, tally, BatchReport.of(run))) and whole > tally.spent:
        live = " live" if spec.batch else ""
        sentences.append(f"The rest would cost {estimate(whole - tally.spent)}{live}.")
    return sentences


def _whose_list(run: Run) -> int | None:
    return ItemList.objects.filter(run=run.pk).values_list("taken_from", flat=True).first()


def _counts(tally: Tally) -> str:
    items = f"a sample of {counted(tally.total, 'item')}" if tally.is_sample else counted(tally.total, "item")
    parts = [f"{tally.succeeded:,} succeeded"]
    if tally.failed:
        parts.append(f"{tally.failed:,} failed")
    if tally.left:
        parts.append(f"{tally.left:,} {'is' if tally.left == 1 else 'are'} left")
    *others, last = parts
    return f"Of {items}, {', '.join(others)}{' and ' if others else ''}{last}."


def _first_failure(run: Run) -> str:
    failed = Item.objects.filter(run=run.pk, status=Item.Status.FAILED, carried=False).order_by("number")
    key, reason, error = failed.values_list("key", "reason", "error")[0]
    return f"The first that failed is {one_line(key)}: {happened(Outcome(reason), error).rstrip('.')}."


def _of_batches(run: Run) -> list[str]:
    if not (report := BatchReport.of(run)):
        return []
    sentences = []
    if live := sum((batch.live_usd for batch in report.batches), Decimal(0)):
        paid = live - report.saving.usd
        sentences.append(f"It paid {dollars(paid)} in batches, for what would have cost {dollars(live)} live.")
    if report.paid_twice:
        sentences.append(report.paid_twice)
    for why, items in report.went_live[:1]:
        went = f"{counted(items, 'item')} went live" if run.item_count else "It went live"
        sentences.append(f"{went}: {why[0].lower()}{why[1:]}")
    is_out = any(batch.sent_at for batch in report.awaited)
    if is_out:
        sentences.append(f"Its batch had not ended, and {dollars(report.reserved)} was still reserved for that.")
    if run.item_count and run.status != Status.SUCCESS:
        sentences += _of_unread_answers(run, is_out)
    return sentences


def _of_unread_answers(run: Run, is_out: bool) -> list[str]:
    if is_out:
        return ["A retry with the same prompt keeps what that batch has answered."]
    unread = BatchAnswer.objects.filter(run=run.pk).count()
    return [f"A retry with the same prompt keeps {counted(unread, 'answer')} that it had not read."] if unread else []
