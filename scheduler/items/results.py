"""Hands an attempt its open items, and records what became of them."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from django.db import transaction
from django.db.models import Exists, OuterRef

from agents.attempt.outcomes import SUCCESSES
from agents.each.host import Counts, OpenItem
from agents.meter.stored import StoredAnswer
from reports.db.bulk import among, save_all
from reports.items import Tally
from reports.models import BatchAnswer, Item
from scheduler.batches.queries import stored_answers
from scheduler.runs.rows import lock_valid_claims
from scheduler.runs.values import Claim

PAGE = 200
LONGEST_ERROR = 2000
RECORDED = (
    *("status", "reason", "attempts", "run_attempt", "model", "needs_room", "why_live"),
    *("error", "output", "transcript", "progress"),
)


class Record(NamedTuple):
    claim: Claim
    item: OpenItem
    finished: bool


def counts(claim: Claim, now: datetime) -> Counts:
    tally = Tally.of(claim.run)
    return Counts(tally.total, tally.failed, tally.left)


def open_items(claim: Claim, after: int, only_answered: bool, now: datetime) -> list[OpenItem]:
    left = Item.objects.filter(run=claim.run.pk, status=Item.Status.LEFT, carried=False, number__gt=after)
    if only_answered:
        left = left.filter(Exists(BatchAnswer.objects.filter(run=claim.run.pk, item=OuterRef("number"))))
    rows = list(left.order_by("number")[:PAGE])
    answers = stored_answers([(claim.run.pk, row.number) for row in rows])
    return [_opened(row, answers.get((claim.run.pk, row.number))) for row in rows]


@transaction.atomic
def record(records: Sequence[Record], now: datetime) -> list[bool]:
    """Says which claims still hold. A batch's answer goes in the same step in which what came of it is stored."""
    valid = set(lock_valid_claims(list({each.claim for each in records})))
    kept = [each for each in records if each.claim in valid]
    save_all([_row(each) for each in kept], *RECORDED)
    for claim in valid:
        if read := [each.item.number for each in kept if each.claim is claim and each.item.has_read_answer]:
            BatchAnswer.objects.filter(run=claim.run.pk, item__in=among(read)).delete()
    return [each.claim in valid for each in records]


def _opened(row: Item, answer: StoredAnswer | None) -> OpenItem:
    item = OpenItem(row.pk, row.number, row.value, row.attempts, row.needs_room, row.progress, answer, bool(answer))
    item.result.transcript, item.why_live = row.transcript or [], row.why_live
    return item


def _row(record: Record) -> Item:
    item, result = record.item, record.item.result
    row = Item(pk=item.id, attempts=item.attempts, model=item.model, needs_room=item.needs_room, why_live=item.why_live)
    row.progress, row.transcript = item.progress, result.transcript or None
    if not record.finished:
        return row
    row.run_attempt = record.claim.run.attempts_made + 1
    row.reason, row.error, row.output = result.outcome, result.error[:LONGEST_ERROR], result.output
    row.status = Item.Status.SUCCESS if result.outcome in SUCCESSES else Item.Status.FAILED
    if row.status == Item.Status.SUCCESS and len(result.transcript) <= 1:
        row.transcript = None  # the output says it all
    return row
