"""The items of a replay's sample, each beside the same item of the earlier run."""

from typing import Any, NamedTuple

from django.db.models import QuerySet

from reports.models import Item, Run
from reports.render.items import output_or_error, records

Record = dict[str, Any]


class ItemPair(NamedTuple):
    before: Record | None  # None if the earlier run had no item with that key
    after: Record

    @property
    def is_same(self) -> bool:
        return bool(self.before and all(self.before[name] == self.after[name] for name in ("status", "output")))

    @property
    def texts(self) -> list[Any]:
        """Old and new."""
        return [output_or_error(record) if record else None for record in self]


def item_pairs(before: Run, after: Run) -> list[ItemPair]:
    new = _by_key(after.items.all())
    old = _by_key(before.items.filter(key__in=list(new)))
    return [ItemPair(old.get(key), record) for key, record in new.items()]


def has_same_output(before: Run, after: Run) -> bool:
    """A run that has items has no output of its own, and neither has a draft that failed before reading its list."""
    return not (after.is_open or before.item_count or after.item_count) and before.output == after.output


def _by_key(items: QuerySet[Item]) -> dict[str, Record]:
    return {str(record["key"]): record for piece in records(items, "run", "number", "carried") for record in piece}
