"""Stores a run's list. Each function is a transaction that holds only for a valid claim."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.db import transaction

from agents.attempt.outcomes import Failure, Outcome
from agents.each.host import NewItem
from agents.each.spec import SAMPLE_SIZE
from agents.text.values import excerpt
from reports.db.bulk import insert_rows, save_all
from reports.models import Item, ItemList, Run, Trigger
from scheduler.budgets.ledger import CLAIM_LOST
from scheduler.items import carrying
from scheduler.jobs.edits import unedited
from scheduler.models import StoredJobState
from scheduler.runs.rows import lock_valid_claims
from scheduler.runs.values import Claim


@transaction.atomic
def load_shared(claim: Claim, now: datetime) -> dict[str, Any] | None:
    """None if the list has yet to be read."""
    run = _lock(claim)
    if own := ItemList.objects.filter(run=run.pk).first():
        return dict(own.value)
    Item.objects.filter(run=run.pk).delete()  # an attempt was stopped halfway through the list
    carrying.wait_for_last_answers(run, now)
    if not (earlier := carrying.list_to_take_up(claim)):
        return None
    count = earlier.run.item_count or 0
    if run.replay_id:
        carrying.copy_afresh(earlier.run, run, sample_numbers(count))
    else:
        carrying.copy_with_results(earlier.run, claim)
    shared = dict(earlier.value)
    shared["cursors"] = _unedited_cursors(shared["cursors"], earlier.run)
    _close_list(run, count, shared, taken_from=None if run.replay_id else earlier.pk)
    return shared


@transaction.atomic
def add(claim: Claim, items: Sequence[NewItem], now: datetime) -> None:
    run = _lock(claim)
    keys = [str(item.key) for item in items]
    numbers = dict(Item.objects.filter(run=run.pk, key__in=keys).values_list("key", "number"))
    rows = []
    for key, item in zip(keys, items, strict=True):
        if numbers.setdefault(key, item.number) != item.number:
            twins = f"Items {numbers[key]:,} and {item.number:,}"
            raise Failure(Outcome.BAD_INPUT, f"{twins} have the same key, {excerpt(key, 80)}. Each needs its own.")
        is_number = isinstance(item.key, int)
        rows.append(
            {"run_id": run.pk, "number": item.number, "key": key, "key_is_number": is_number, "value": item.value}
        )
    insert_rows(Item, rows)


@transaction.atomic
def seal(claim: Claim, count: int, shared: dict[str, Any], is_news: bool, now: datetime) -> None:
    run = _lock(claim)
    if run.trigger == Trigger.TRIAL:
        Item.objects.filter(run=run.pk).exclude(number__in=sample_numbers(count)).delete()
    elif earlier := carrying.run_with_same_items(claim, is_news=is_news):
        carrying.carry_over(earlier, claim, shared)
    _close_list(run, count, shared)


def sample(claim: Claim, now: datetime) -> list[Any]:
    numbers = sample_numbers(claim.run.item_count or 0)
    items = Item.objects.filter(run=claim.run.pk, number__in=numbers)
    return list(items.order_by("number").values_list("value", flat=True))


def sample_numbers(count: int) -> set[int]:
    """The first, the last, and some evenly between."""
    return {1 + (count - 1) * step // (SAMPLE_SIZE - 1) for step in range(SAMPLE_SIZE)} if count else set()


def _unedited_cursors(cursors: dict[str, Any], earlier: Run) -> dict[str, Any]:
    """They are as old as the earlier run, so a person's edit since then wins."""
    edits = StoredJobState.objects.filter(pk=earlier.job_id).values_list("edits", flat=True).first()
    return unedited(cursors, "cursors", edits, earlier.started_at)


def _close_list(run: Run, count: int, shared: dict[str, Any], taken_from: int | None = None) -> None:
    data = ItemList.pack(json.dumps(shared, ensure_ascii=False).encode())
    ItemList.objects.create(run_id=run.pk, data=data, taken_from=taken_from)
    run.set_stored(item_count=count)
    save_all([run], "item_count")


def _lock(claim: Claim) -> Run:
    if not lock_valid_claims([claim]):
        raise Failure(Outcome.LOST, CLAIM_LOST)
    return claim.run
