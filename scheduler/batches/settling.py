"""Settles the charges of a batch, a piece at a time. A charge is settled once, so a piece may come again."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from django.db import transaction

from agents.batches.collecting import Collected
from agents.meter.budget import Bill
from reports.db.bulk import among, insert_rows
from reports.db.locks import advisory_lock
from reports.models import Batch, BatchAnswer, Charge, Item, Run
from scheduler.budgets import ledger
from scheduler.budgets.incidents import give_back
from scheduler.budgets.queries import unsettled
from scheduler.db.locks import LEDGER

PIECE = 1000
TOTALS = ("paid_usd", "live_usd", "duplicates")


@transaction.atomic
def settle(batch: Batch, piece: Sequence[Collected], now: datetime) -> None:
    """An answer is stored in the transaction that pays for it."""
    advisory_lock(LEDGER)
    by_charge = {each.call.charge: each for each in piece}
    charges = [charge for charge in unsettled(by_charge) if charge.batch_id == batch.pk]
    if not charges:
        return
    _record(charges, {charge.pk: by_charge[charge.pk].bill for charge in charges}, now)
    answered = [(charge, by_charge[charge.pk]) for charge in charges if by_charge[charge.pk].answer]
    _store_answers(batch, answered)

    made_live = _made_live_too(batch, [charge for charge, _ in answered])
    totals = Batch.objects.only(*TOTALS).get(pk=batch.pk)
    for charge, collected in answered:
        totals.paid_usd += charge.usd
        if charge.item in made_live:
            totals.duplicates += 1
        else:
            totals.live_usd += max(collected.live_usd, charge.usd)
    totals.save(update_fields=TOTALS)


@transaction.atomic
def settle_unanswered(batch: Batch, bill: Bill, after: int, now: datetime) -> int | None:
    """Gives the next `after`, or None once no charge is left, or the batch is no longer in the caller's state."""
    advisory_lock(LEDGER)
    if not Batch.objects.filter(pk=batch.pk, state=batch.state).exists():
        return None
    charges = list(Charge.objects.filter(batch=batch, settled=False, pk__gt=after).order_by("pk")[:PIECE])
    if charges:
        _record(charges, {charge.pk: bill for charge in charges}, now)
    return charges[-1].pk if len(charges) == PIECE else None


def _record(charges: Sequence[Charge], bills: dict[int, Bill], now: datetime) -> None:
    for charge in charges:
        if bills[charge.pk].presumed:
            bills[charge.pk] = replace(bills[charge.pk], usd=charge.usd)
    unused = [(charge, charge.usd - bills[charge.pk].usd) for charge in charges]
    ledger.record_bills(charges, bills)
    give_back(unused, "A batch has given back the money that it did not use.", now)


def _made_live_too(batch: Batch, charges: Sequence[Charge]) -> set[int | None]:
    """Their items, or None for a single prompt. Once an answer is stored, the ledger allows no such call."""
    if not charges:
        return set()
    live = Charge.objects.filter(run=batch.run_id, batch=None, started_at__gt=batch.sent_at, usd__gt=0)
    if numbers := [charge.item for charge in charges if charge.item]:
        live = live.filter(item__in=among(numbers))
    return set(live.values_list("item", flat=True))


def _store_answers(batch: Batch, answered: Sequence[tuple[Charge, Collected]]) -> None:
    """Only those that somebody may yet read. An item that is left is taken up by a retry, even if its run has ended."""
    numbers = [charge.item or 0 for charge, _ in answered]
    items = Item.objects.filter(run=batch.run_id, number__in=among(numbers)).values_list("number", "status")
    wanted = {number for number, status in items if status == Item.Status.LEFT}
    if Run.objects.filter(pk=batch.run_id, finished_at=None).exists():
        wanted.add(0)
    common = {"run_id": batch.run_id, "provider": batch.provider, "model": batch.model}
    rows = [
        common
        | {"item": number, "charge_id": charge.pk, "body": collected.answer}
        | {"turn": collected.call.turn, "output_limit": collected.call.output_limit}
        for number, (charge, collected) in zip(numbers, answered, strict=True)
        if number in wanted
    ]
    BatchAnswer.objects.filter(run=batch.run_id, item__in=among(numbers)).delete()
    insert_rows(BatchAnswer, rows, unless_same="run_id, item")
