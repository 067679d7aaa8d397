"""What batches cost and saved, and why calls were made live instead."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import NamedTuple

from django.db.models import Count, QuerySet, Sum

from reports.db.bulk import among
from reports.db.sums import from_units, total_usd, units, usd_by
from reports.models import Batch, Charge, Item, LiveStretch, Run
from reports.render.wording import counted

AWAITED = (Batch.State.FILLING, Batch.State.SENDING, Batch.State.OUT)
MOST_REASONS = 20


class Saving(NamedTuple):
    paid: Decimal
    live: Decimal  # what the same calls would have cost

    @property
    def usd(self) -> Decimal:
        """Below zero if more was paid twice than was saved."""
        return self.live - self.paid

    @property
    def loss(self) -> Decimal:
        return max(-self.usd, Decimal(0))

    @property
    def percent(self) -> int:
        return round(100 * self.usd / self.live) if self.live else 0


class WentLive(NamedTuple):
    why: str
    items: int


@dataclass(frozen=True)
class BatchReport:
    batches: list[Batch]  # oldest first
    saving: Saving  # of the whole run, with its live calls
    reserved_by_attempt: dict[int, Decimal]
    went_live: list[WentLive]

    @classmethod
    def of(cls, run: Run) -> "BatchReport | None":
        """None if the run has neither made a batch nor done without one."""
        batches = list(Batch.objects.filter(run=run.pk).order_by("pk"))
        went_live = _went_live(run, has_batches=bool(batches))
        if not batches and not went_live:
            return None
        saved = sum((batch.live_usd - batch.paid_usd for batch in batches), Decimal(0))
        reserved = reservations(batch.pk for batch in batches if batch.state in AWAITED)
        saving = Saving(run.confirmed_usd, run.confirmed_usd + saved)
        return cls(batches, saving, usd_by(reserved, "attempt"), went_live)

    @property
    def reserved(self) -> Decimal:
        return sum(self.reserved_by_attempt.values(), Decimal(0))

    @property
    def paid_twice(self) -> str:
        """A sentence, if any call was."""
        if not (count := sum(batch.duplicates for batch in self.batches)):
            return ""
        were = "was" if count == 1 else "were"
        return f"{counted(count, 'call')} {were} paid for twice: live, and in the batch that had been given up."

    @property
    def awaited(self) -> list[Batch]:
        return [batch for batch in self.batches if batch.state in AWAITED]


def having_batch_report(runs: Iterable[Run]) -> set[int]:
    """Their ids, in at most one query."""
    if not (of_agents := [run.pk for run in runs if run.model]):
        return set()
    batched = Batch.objects.filter(run__in=among(of_agents)).values_list("run", flat=True)
    live = LiveStretch.objects.filter(run__in=among(of_agents), why__gt="").values_list("run", flat=True)
    return set(batched.union(live))


def awaited_batches() -> QuerySet[Batch]:
    return Batch.objects.filter(next_look_at__isnull=False, state__in=AWAITED)


def reservations(batch_ids: Iterable[int]) -> QuerySet[Charge]:
    """The money that is set aside for those batches. The ledger counts it as presumed."""
    return Charge.objects.filter(batch__in=list(batch_ids), settled=False)


def reserved_by_run(runs: Iterable[Run]) -> defaultdict[int, Decimal]:
    """It makes no query unless some run has unconfirmed spend."""
    batches = awaited_batches().filter(run__in=[run.pk for run in runs if run.presumed_usd])
    reserved: defaultdict[int, Decimal] = defaultdict(Decimal)
    for batch_id, run_id in batches.values_list("pk", "run"):
        reserved[run_id] += total_usd(reservations([batch_id]))
    return reserved


def reserved_by_day(job_id: int | None = None) -> dict[date, Decimal]:
    """For one job, or else for all."""
    batches = awaited_batches().filter(run__job_id=job_id) if job_id else awaited_batches()
    return usd_by(reservations(batches.values_list("pk", flat=True)), "day")


def saving_since(start: datetime) -> Saving:
    sums = Batch.objects.filter(ended_at__gte=start).aggregate(paid=units("paid_usd"), live=units("live_usd"))
    return Saving(from_units(sums["paid"]), from_units(sums["live"]))


def _went_live(run: Run, has_batches: bool) -> list[WentLive]:
    """A stretch is counted only at its end, and so not at all if its worker dies. Each item has its reason too."""
    stretches = LiveStretch.objects.filter(run=run.pk, why__gt="").values_list("why").annotate(Sum("items")).order_by()
    counts = Counter({why: items for why, items in stretches if items or run.is_open})
    if run.item_count and (has_batches or stretches):
        items = Item.objects.filter(run=run.pk, why_live__gt="").values_list("why_live").annotate(count=Count("*"))
        for why, count in items.order_by("-count")[:MOST_REASONS]:
            counts[why] = max(counts[why], count)
    return [WentLive(*reason) for reason in counts.most_common(MOST_REASONS)]
