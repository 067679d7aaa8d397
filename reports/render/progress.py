"""A run's items and batches in words, for a terminal."""

from datetime import datetime

from agents.text.durations import roughly
from reports.batch_report import BatchReport
from reports.items import Tally
from reports.models import Batch, Run
from reports.progress import Progress
from reports.render.wording import counted, dollars, estimate


def progress_line(run: Run, progress: Progress | None, report: BatchReport | None, now: datetime) -> str:
    sentences = [counts(progress.tally), *_money(run, progress, report)] if progress else []
    if progress and progress.time_left is not None:
        sentences.append(f"About {roughly(progress.time_left)} to go.")
    if report and run.is_open:
        sentences += [_awaited(batch, now) for batch in report.awaited]
    return " ".join(sentences)


def batch_lines(report: BatchReport) -> list[str]:
    """What the batches came to."""
    saving, lines = report.saving, []
    if saving.usd:
        result = f"cost {dollars(saving.loss)} more" if saving.loss else f"saved {dollars(saving.usd)}"
        paid, live = dollars(saving.paid), dollars(saving.live)
        lines.append(f"Paid {paid}. Live calls would have cost {live}, so batches {result}.")
    if report.paid_twice:
        lines.append(report.paid_twice)
    lines += [f"{batch}: {batch.note}" for batch in report.batches if batch.note]
    return lines + [f"{items:,} went live. {why}" if items else why for why, items in report.went_live]


def counts(tally: Tally) -> str:
    of = f"A sample of {tally.total:,} of " if tally.is_sample else ""
    figures = f"{tally.succeeded:,} succeeded, {tally.failed:,} failed, {tally.left:,} left"
    return f"{of}{counted(tally.listed, 'item')}: {figures}."


def _money(run: Run, progress: Progress, report: BatchReport | None) -> list[str]:
    tally = progress.tally
    reserved = f", and {dollars(report.reserved)} is reserved" if report and report.reserved else ""
    presumed = f", and {dollars(run.presumed_usd)} is presumed" if run.presumed_usd and not run.is_open else ""
    sentences = [f"Spent {dollars(tally.spent)}{reserved or presumed}."]
    if progress.forecast is not None and (tally.left or tally.is_sample):
        sentences.append(f"Forecast: {estimate(progress.forecast)} in all.")
    return sentences


def _awaited(batch: Batch, now: datetime) -> str:
    if not (batch.sent_at and batch.provider_id):
        return "A batch is being sent."
    state = f"{batch.finished:,} of {batch.size:,} done after {roughly(now - batch.sent_at)}"
    if batch.cancelled_at:
        return f"Batch {batch}: {state}, and it is being cancelled."
    return f"Batch {batch}: {state}, to be given up in {roughly(batch.cancel_at - now)}."


def why_no_items(run: Run) -> str:
    if run.is_open:
        return f"Run {run.pk} has no items yet, or its job has no `each`."
    return f"Run {run.pk} has no items: its job has no `each`, or its list was never read."
