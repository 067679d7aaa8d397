"""Deletes old history in batches. Open runs, outputs that await review and the ledger's totals are never touched."""

from datetime import UTC, datetime, timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet, Subquery

from reports.models import Delivery, Incident, Run
from scheduler.batches.queries import open_batches
from scheduler.models import Effect, Heartbeat, Installation, PeriodCheckpoint, Replay
from scheduler.runs import given
from scheduler.runs.manual import awaiting_review

BATCH = 2000
MOST_ITEMS = 50_000  # in a transaction, since SQLite keeps every other writer waiting meanwhile
LONGEST_MONTH = timedelta(days=31)


def prune(now: datetime) -> int:
    """Gives the number of runs deleted."""
    settings = Installation.settings()
    cutoff, keep = now - settings.keep_runs_for, settings.keep_runs_per_job
    oldest_kept = (
        Run.objects.filter(job_id=OuterRef("job_id"), replay_id=0).order_by("-period").values("period")[keep - 1 : keep]
    )
    pending = Delivery.objects.filter(run=OuterRef("pk"), state=Delivery.State.PENDING)
    old = Run.objects.filter(~Exists(pending), finished_at__lt=cutoff, period__lt=Subquery(oldest_kept))
    old = old.exclude(pk__in=awaiting_review().values("pk"))
    old = old.exclude(pk__in=open_batches().values("run"))
    old = old.exclude(presumed_usd__gt=0, finished_at__gt=now - LONGEST_MONTH)  # it may yet be written off

    deleted, reached = 0, datetime.min.replace(tzinfo=UTC)
    while batch := _next_batch(old.filter(finished_at__gte=reached)):
        with transaction.atomic():
            Run.objects.filter(pk__in=batch).only("pk").delete()
        deleted, reached = deleted + len(batch), max(batch.values())

    while keys := list(Effect.objects.filter(at__lt=cutoff).exclude(_on_record()).values_list("pk", flat=True)[:BATCH]):
        Effect.objects.filter(pk__in=keys).delete()
    given.sweep()
    Replay.objects.filter(created_at__lt=cutoff).delete()
    PeriodCheckpoint.objects.exclude(_on_record()).delete()
    Incident.objects.filter(closed_at__lt=cutoff).exclude(deliveries__state=Delivery.State.PENDING).delete()
    Heartbeat.objects.filter(seen_at__lt=now - timedelta(days=1)).delete()
    return deleted


def _next_batch(old: QuerySet[Run]) -> dict[int, datetime]:
    """The oldest runs, and when each ended. A run goes whole, so one with more than MOST_ITEMS goes alone."""
    batch: dict[int, datetime] = {}
    items = 0
    for pk, finished_at, count in old.order_by("finished_at").values_list("pk", "finished_at", "item_count")[:BATCH]:
        items += count or 0
        if batch and items > MOST_ITEMS:
            break
        assert finished_at
        batch[pk] = finished_at
    return batch


def _on_record() -> Exists:
    """A run that can still be retried must find its effects and its checkpoint."""
    return Exists(Run.objects.filter(job_id=OuterRef("job_id"), period=OuterRef("period")))
