"""How far a run's items have come, and what they gave."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from django.db.models import Count, QuerySet

from reports.models import Item, Run

PIECE = 500
RESULT_FIELDS = ("key", "key_is_number", "status", "output")


@dataclass(frozen=True, slots=True)
class Tally:
    listed: int  # in the whole list. A trial has only a sample of them
    succeeded: int
    failed: int
    left: int
    carried: int  # of those that succeeded
    spent: Decimal  # confirmed

    @classmethod
    def of(cls, run: Run) -> "Tally":
        rows = Item.objects.filter(run=run.pk).values_list("status", "carried").annotate(Count("number")).order_by()
        counts = {(status, carried): count for status, carried, count in rows}
        succeeded, failed, left = (
            counts.get((status, False), 0) for status in (Item.Status.SUCCESS, Item.Status.FAILED, Item.Status.LEFT)
        )
        carried = counts.get((Item.Status.SUCCESS, True), 0)
        return cls(run.item_count or 0, succeeded + carried, failed, left, carried, run.confirmed_usd)

    @property
    def total(self) -> int:
        return self.succeeded + self.failed + self.left

    @property
    def is_sample(self) -> bool:
        return self.total < self.listed

    @property
    def paid_for(self) -> int:
        """The items that the run itself has finished."""
        return self.succeeded + self.failed - self.carried

    @property
    def forecast(self) -> Decimal | None:
        """What the run would cost for the whole list, at its price so far. None until it has finished an item."""
        return self.spent * (self.listed - self.carried) / self.paid_for if self.paid_for and self.spent else None


def results(run: Run) -> Iterator[dict[str, Any]]:
    """The output of a run whose job has `each`, in the input's order."""
    for piece in in_pieces(Item.objects.filter(run=run.pk), *RESULT_FIELDS):
        yield from map(result_of, piece)


def result_of(row: dict[str, Any]) -> dict[str, Any]:
    """From an item's RESULT_FIELDS. An answer that was not accepted is not an output."""
    key = int(row["key"]) if row["key_is_number"] else row["key"]
    output = row["output"] if row["status"] == Item.Status.SUCCESS else None
    return {"key": key, "status": row["status"], "output": output}


def in_pieces(items: QuerySet[Item], *fields: str) -> Iterator[list[dict[str, Any]]]:
    """Those fields of some items of one run. Each piece is a query of its own, so no cursor waits for a slow reader."""
    piece: list[dict[str, Any]] = []
    while piece := next_piece(items, fields, piece):
        yield piece


def next_piece(items: QuerySet[Item], fields: Sequence[str], previous: list[dict[str, Any]]) -> list[dict[str, Any]]:
    rest = items.filter(number__gt=previous[-1]["number"]) if previous else items
    return list(rest.order_by("number").values("number", *fields)[:PIECE])
