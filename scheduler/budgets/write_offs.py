"""A person who has compared the provider's bill can give back money that is only presumed spent."""

from datetime import datetime
from decimal import Decimal

from django.db import transaction
from django.db.models import QuerySet

from reports.db.bulk import save_all
from reports.db.locks import advisory_lock
from reports.db.sums import total_usd
from reports.models import Charge
from scheduler.batches.queries import open_batches
from scheduler.budgets import ledger
from scheduler.budgets.incidents import give_back
from scheduler.db.locks import LEDGER


def presumed(run_id: int | None = None, provider: str = "") -> QuerySet[Charge]:
    """Not those of calls that are still under way, or in a batch that is open."""
    charges = Charge.objects.filter(presumed=True, usd__gt=0).exclude(pk__in=ledger.in_flight().values("pk"))
    charges = charges.exclude(batch__in=open_batches())
    if run_id:
        charges = charges.filter(run=run_id)
    return charges.filter(provider=provider) if provider else charges


def total(charges: QuerySet[Charge]) -> Decimal:
    return total_usd(charges)


@transaction.atomic
def write_off(charges: QuerySet[Charge], actor: str, now: datetime) -> Decimal:
    """Gives the sum. Each call's row keeps the amount, and who wrote it off."""
    advisory_lock(LEDGER)
    chosen = list(charges)
    for charge in chosen:
        charge.written_off_usd, charge.written_off_by = charge.usd, actor[:200]
    ledger.reprice(chosen, {charge.pk: (Decimal(0), False) for charge in chosen})
    save_all(chosen, "usd", "presumed", "written_off_usd", "written_off_by")
    amounts = [(charge, charge.written_off_usd) for charge in chosen]
    give_back(amounts, f"Presumed spend was written off by {actor}.", now)
    return sum((charge.written_off_usd for charge in chosen), Decimal(0))
