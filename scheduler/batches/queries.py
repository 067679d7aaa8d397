"""What the transitions of runs need to know about batches and their answers."""

from collections.abc import Iterable, Sequence

from django.db.models import Exists, OuterRef, QuerySet

from agents.meter.stored import StoredAnswer
from reports.db.bulk import among
from reports.models import Batch, BatchAnswer, Item, Run

BATCH = "batch"  # the reason of a run that waits for one


def open_batches() -> QuerySet[Batch]:
    return Batch.objects.filter(next_look_at__isnull=False)


def open_batch_of(run_id: int) -> Batch | None:
    return open_batches().filter(run=run_id).order_by("pk").last()


def with_open_batch(run_ids: Iterable[int]) -> set[int]:
    if not (ids := list(run_ids)):
        return set()
    return set(open_batches().filter(run__in=ids).values_list("run_id", flat=True))


def with_answers(run_ids: Iterable[int]) -> set[int]:
    """The runs that have answers to read."""
    if not (ids := list(run_ids)):
        return set()
    has_answers = Exists(BatchAnswer.objects.filter(run=OuterRef("pk")))
    return set(Run.objects.filter(has_answers, pk__in=ids).values_list("pk", flat=True))


def stored_answers(subjects: Sequence[tuple[int, int]]) -> dict[tuple[int, int], StoredAnswer]:
    """A subject is a run and an item's number, which is zero for a single prompt."""
    if not subjects:
        return {}
    run_ids, numbers = zip(*subjects, strict=True)
    rows = BatchAnswer.objects.filter(run__in=set(run_ids), item__in=among(numbers))
    return {(row.run_id, row.item): _stored(row) for row in rows}


def drop_late_answers(run_id: int) -> None:
    """A cancelled batch may still answer an item that has since been done live."""
    done = Item.objects.filter(run=run_id, number=OuterRef("item")).exclude(status=Item.Status.LEFT)
    BatchAnswer.objects.filter(Exists(done), run=run_id).delete()


def _stored(row: BatchAnswer) -> StoredAnswer:
    return StoredAnswer(row.turn, row.provider, row.model, row.charge_id, row.output_limit, row.body)
