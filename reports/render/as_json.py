"""Runs as the command line, webhooks and the HTTP API give them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any

from agents.text.values import iso_utc
from reports.batch_report import BatchReport, having_batch_report
from reports.db.bulk import among
from reports.items import PIECE, results
from reports.models import Approval, Attempt, Batch, Charge, Delivery, Run
from reports.progress import Progress, keys_of

MOST_ITEMS = 10_000  # of a run whose output and calls are given without being asked for
LONG_PARTS = ("output", "calls")


def timestamp(instant: datetime | None) -> str | None:
    return iso_utc(instant) if instant else None


def _seconds(length: timedelta | None) -> float | None:
    return None if length is None else length.total_seconds()


def outline(run: Run) -> dict[str, Any]:
    """The run without its bulky parts. It makes no query."""
    return {
        "id": run.pk,
        "job": run.job_name,
        "version": run.version,
        "period": timestamp(run.period),
        "periods": run.periods,
        "first_period": timestamp(run.first_period or run.period),
        "trigger": run.trigger,
        "status": run.status,
        "reason": run.reason,
        "summary": run.summary,
        "plan": run.plan,
        "not_before": timestamp(run.not_before),
        "deadline": timestamp(run.deadline),
        "started_at": timestamp(run.started_at),
        "finished_at": timestamp(run.finished_at),
        "lateness_s": _seconds(run.lateness),
        "duration_s": _seconds(run.duration),
        "cost_usd": float(run.cost_usd),
        "presumed_usd": float(run.presumed_usd),
        "counters": run.counters or {},
        "idle": run.idle,
        "error": run.error,
        "fingerprint": run.fingerprint,
    }


def run_json(run: Run) -> dict[str, Any]:
    """A run that has more than MOST_ITEMS comes without its output and calls."""
    (data,) = runs_json([run])
    data = _with_items(run, data, whole=False)
    return {key: list(value) if isinstance(value, Iterator) else value for key, value in data.items()}


def streamed_run(run: Run) -> dict[str, Any]:
    """For `json_pieces`. It is whole, unless the run is still open and may be asked for again and again."""
    return next(streamed_runs([run], whole=not run.is_open))


def streamed_runs(runs: Sequence[Run], *, whole: bool = False) -> Iterator[dict[str, Any]]:
    """For `json_pieces`: items and their calls are read only as they are written."""
    for run, data in zip(runs, runs_json(runs), strict=True):
        yield _with_items(run, data, whole)


def runs_json(runs: Sequence[Run]) -> list[dict[str, Any]]:
    """In a few queries, and a few more for each run that has items or batches. It reads no item, nor an item's call."""
    ids = among(run.pk for run in runs)
    attempts, deliveries, calls = defaultdict(list), defaultdict(list), defaultdict(list)
    for attempt in Attempt.objects.filter(run__in=ids).defer("transcript"):
        attempts[attempt.run_id].append(_attempt(attempt))
    for delivery in Delivery.objects.filter(run__in=ids).defer("message").order_by("pk"):
        deliveries[delivery.run_id].append(_delivery(delivery))
    for charge in Charge.objects.filter(run__in=among(run.pk for run in runs if run.item_count is None)).order_by("pk"):
        calls[charge.run_id].append(_call(charge))
    batched = having_batch_report(runs)
    reports = {run.pk: BatchReport.of(run) for run in runs if run.pk in batched}
    return [
        {
            **outline(run),
            "output": run.output,
            "items": None if run.item_count is None else _items(Progress.of(run, reports.get(run.pk))),
            "batch": _batch_report(reports.get(run.pk)),
            "attempts": attempts[run.pk],
            "calls": calls[run.pk],
            "deliveries": deliveries[run.pk],
            "approvals": _approvals(run),
            "left_out": [] if run.item_count is None else list(LONG_PARTS),
        }
        for run in runs
    ]


def _with_items(run: Run, data: dict[str, Any], whole: bool) -> dict[str, Any]:
    if not data["items"] or (data["items"]["total"] > MOST_ITEMS and not whole):
        return data
    return data | {"output": results(run), "calls": _calls_for_items(run), "left_out": []}


def _calls_for_items(run: Run) -> Iterator[dict[str, Any]]:
    charges, after = Charge.objects.filter(run=run.pk).order_by("pk"), 0
    while piece := list(charges.filter(pk__gt=after)[:PIECE]):
        keys = keys_of(run, piece)
        yield from (_call(charge, keys.get(charge.item)) for charge in piece)
        after = piece[-1].pk


def _items(progress: Progress) -> dict[str, Any]:
    tally = progress.tally
    return {
        "listed": tally.listed,
        "total": tally.total,
        "succeeded": tally.succeeded,
        "failed": tally.failed,
        "left": tally.left,
        "carried": tally.carried,
        "sample": tally.is_sample,
        "spent_usd": float(tally.spent),
        "forecast_usd": None if progress.forecast is None else float(round(progress.forecast, 8)),
        "time_left_s": _seconds(progress.time_left),
    }


def _batch_report(report: BatchReport | None) -> dict[str, Any] | None:
    if not report:
        return None
    return {
        "paid_usd": float(report.saving.paid),
        "live_usd": float(report.saving.live),
        "saved_usd": float(report.saving.usd),
        "reserved_usd": float(report.reserved),
        "batches": [_batch(batch) for batch in report.batches],
        "went_live": [reason._asdict() for reason in report.went_live],
    }


def _batch(batch: Batch) -> dict[str, Any]:
    return {
        "id": batch.provider_id or None,
        "provider": batch.provider,
        "model": batch.model,
        "state": batch.state,
        "size": batch.size,
        "finished": batch.finished,
        "duplicates": batch.duplicates,
        "sent_at": timestamp(batch.sent_at),
        "cancel_at": timestamp(batch.cancel_at),
        "cancelled_at": timestamp(batch.cancelled_at),
        "ended_at": timestamp(batch.ended_at),
        "paid_usd": float(batch.paid_usd),
        "live_usd": float(batch.live_usd),
        "note": batch.note,
    }


def _attempt(attempt: Attempt) -> dict[str, Any]:
    return {
        "number": attempt.number,
        "model": attempt.model or None,
        "outcome": attempt.outcome,
        "started_at": timestamp(attempt.started_at),
        "finished_at": timestamp(attempt.finished_at),
        "cost_usd": float(attempt.cost_usd),
        "input_tokens": attempt.input_tokens,
        "output_tokens": attempt.output_tokens,
        "exit_status": attempt.exit_status,
        "error": attempt.error,
        "decision": attempt.decision,
        "log": attempt.log,
    }


def _call(charge: Charge, key: str | int | None = None) -> dict[str, Any]:
    return {
        "attempt": charge.attempt,
        "item": key,
        "batch": charge.batch_id is not None,
        "started_at": timestamp(charge.started_at),
        "provider": charge.provider or None,
        "model": charge.model or None,
        "answered_by": charge.answered_by or None,
        "request_id": charge.request_id or None,
        "outcome": charge.outcome or None,
        "input_tokens": charge.input_tokens,
        "cache_read_tokens": charge.cache_read_tokens,
        "cache_write_tokens": charge.cache_write_tokens,
        "output_tokens": charge.output_tokens,
        "searches": charge.searches,
        "cost_usd": float(charge.usd),
        "presumed": charge.presumed,
        "written_off_usd": float(charge.written_off_usd),
    }


def _approvals(run: Run) -> list[dict[str, Any]]:
    """Only a run that has been suspended has made an attempt that it did not use, so most are spared the query."""
    return [_approval(each) for each in run.approvals.all()] if run.attempts_made > run.attempts_used else []


def _approval(approval: Approval) -> dict[str, Any]:
    return {
        "id": approval.pk,
        "tool": approval.tool,
        "arguments": approval.arguments,
        "state": approval.state,
        "asked_at": timestamp(approval.asked_at),
        "expires_at": timestamp(approval.expires_at),
        "answered_by": approval.answered_by or None,
        "answered_at": timestamp(approval.answered_at),
        "note": approval.note,
    }


def _delivery(delivery: Delivery) -> dict[str, Any]:
    return {"to": delivery.destination, "status": delivery.state, "tries": delivery.tries, "error": delivery.error}
