"""Money is reserved before each model call, and settled after it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from decimal import Decimal

from django.db import transaction
from django.db.models import F, QuerySet

from agents.attempt.outcomes import Failure, Outcome
from agents.meter.budget import Bill, Quote, Reservation
from agents.meter.stored import Answered, StoredAnswer
from agents.system.secrets import redact
from reports.db.bulk import among, insert_all, save_all
from reports.db.locks import advisory_lock
from reports.models import Attempt, Batch, Charge, Item, Run
from scheduler.batches.queries import stored_answers
from scheduler.budgets import holds
from scheduler.budgets.caps import Cap, announce_used_up, caps_of, refusal, remedy
from scheduler.budgets.queries import current_bounds, unsettled
from scheduler.budgets.totals import Totals
from scheduler.db.locks import LEDGER
from scheduler.jobs.spec import JobSpec
from scheduler.runs.rows import lock_valid_claims
from scheduler.runs.values import Claim

CLAIM_LOST = "The run is no longer this worker's."
BILLED = (
    *("usd", "presumed", "settled", "outcome", "answered_by", "request_id"),
    *("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "searches"),
)


@dataclass(frozen=True, slots=True)
class ReservationRequest:
    claim: Claim
    quote: Quote
    heeds_holds: bool = False  # an agent's model was checked when its run was claimed, but a script picks its own
    item: int | None = None

    @property
    def subject(self) -> tuple[int, int]:
        """Its run, and its item's number as a batch's answer has it."""
        return self.claim.run.pk, self.item or 0


@dataclass(frozen=True, slots=True)
class Settlement:
    claim: Claim
    reservation: Reservation | None
    bill: Bill = field(default_factory=Bill)
    progress: str | None = None
    item_id: int | None = None  # of the item whose progress it is


@transaction.atomic
def reserve(requests: Sequence[ReservationRequest], now: datetime) -> list[Reservation | Failure | None]:
    """None means ask again soon: calls in flight hold the money, and will give most of it back."""
    advisory_lock(LEDGER)
    valid = set(lock_valid_claims([request.claim for request in requests]))
    any_heeds = any(request.heeds_holds for request in requests)
    reserving = _Reserving([request.claim for request in requests], now, with_holds=any_heeds)
    # A batch's answers are stored under the same lock, so no call is reserved once its answer is there.
    stored = stored_answers([request.subject for request in requests if request.quote.turn is not None])
    answers = [
        reserving.ask(each, stored.get(each.subject)) if each.claim in valid else Failure(Outcome.LOST, CLAIM_LOST)
        for each in requests
    ]
    insert_all(reserving.charges)
    reserving.totals.save()
    return [answer.reservation() if isinstance(answer, _Grant) else answer for answer in answers]


@transaction.atomic
def settle(settlements: Sequence[Settlement], now: datetime) -> list[bool]:
    """Says which claims still hold. One that does not may record what a call cost, and nothing else."""
    advisory_lock(LEDGER)
    valid = set(lock_valid_claims([settlement.claim for settlement in settlements]))
    bills = {each.reservation.id: each.bill for each in settlements if each.reservation}
    charges = unsettled(bills) if bills else []
    record_bills(charges, bills, [claim.run for claim in valid])

    saved = [each for each in settlements if each.progress is not None and each.claim in valid]
    _save_progress(saved)
    return [each.claim in valid for each in settlements]


@transaction.atomic
def room_for(claim: Claim, now: datetime) -> Decimal:
    """What the tightest of its budgets has left."""
    advisory_lock(LEDGER)
    lock_valid_claims([claim])
    return min(cap.room for cap in _Reserving([claim], now).caps_of(claim))


def record_bills(charges: Sequence[Charge], bills: dict[int, Bill], locked: Sequence[Run] = ()) -> None:
    """For charges that are not yet settled. The caller holds the lock."""
    for charge in charges:
        _describe(charge, bills[charge.pk])
    reprice(charges, {pk: (bill.usd, bill.presumed) for pk, bill in bills.items()}, locked)
    save_all(charges, *BILLED)


def reprice(charges: Sequence[Charge], amounts: dict[int, tuple[Decimal, bool]], locked: Sequence[Run] = ()) -> None:
    """Takes each one's new amount, and whether that is presumed. The caller holds the lock, and saves the charges."""
    by_id = {run.pk: run for run in locked}
    if others := {charge.run_id for charge in charges} - by_id.keys():
        runs = Run.objects.select_for_update(no_key=True).only("job_id", "cost_usd", "presumed_usd", "attempts_made")
        by_id |= {run.pk: run for run in runs.filter(pk__in=among(others)).order_by("pk")}
    totals = Totals((by_id[charge.run_id].job_id, charge.day) for charge in charges)
    of_ended_attempts: dict[tuple[int, int], Decimal] = defaultdict(Decimal)
    for charge in charges:
        run, (usd, presumed) = by_id[charge.run_id], amounts[charge.pk]
        more = totals.change(charge, run, usd, presumed=presumed)
        if charge.attempt <= run.attempts_made:
            of_ended_attempts[run.pk, charge.attempt] += more
    for (run_id, number), more in of_ended_attempts.items():
        attempt = Attempt.objects.only("cost_usd").get(run=run_id, number=number)
        attempt.cost_usd += more
        attempt.save(update_fields=["cost_usd"])
    totals.save()


def in_flight() -> QuerySet[Charge]:
    """Not the calls of a batch, which may keep their money for a day."""
    running = Charge.objects.filter(run__lease_until__isnull=False, attempt__gt=F("run__attempts_made"))
    return running.filter(presumed=True, settled=False, batch=None)


def _save_progress(settlements: Sequence[Settlement]) -> None:
    runs, items = [], []
    for each in settlements:
        if each.item_id:
            items.append(Item(pk=each.item_id, progress=each.progress or ""))
        else:
            each.claim.run.set_stored(progress=each.progress)
            runs.append(each.claim.run)
    save_all(runs, "progress")
    save_all(items, "progress")


def _describe(charge: Charge, bill: Bill) -> None:
    charge.settled = True
    charge.outcome = bill.outcome
    charge.answered_by = redact(bill.answered_by)[:200]
    charge.request_id = redact(bill.request_id)[:200]
    if usage := bill.usage:
        charge.input_tokens = max(usage.input - usage.cache_read - usage.cache_write, 0)
        charge.cache_read_tokens = usage.cache_read
        charge.cache_write_tokens = usage.cache_write
        charge.output_tokens = usage.output
        charge.searches = usage.searches


@dataclass(frozen=True, slots=True)
class _Grant:
    charge: Charge
    tightest: Cap
    quote: Quote

    def reservation(self) -> Reservation:
        """Once the charge has been inserted."""
        if self.charge.usd == self.quote.most:
            return Reservation(self.charge.pk, self.charge.usd)
        advice = remedy(self.tightest, self.quote, for_item=bool(self.charge.item))
        return Reservation(self.charge.pk, self.charge.usd, str(self.tightest), advice)


class _Reserving:
    def __init__(self, claims: Sequence[Claim], now: datetime, *, with_holds: bool = False) -> None:
        job_ids = {claim.run.job_id for claim in claims}
        self.now = now
        self.day = now.astimezone(UTC).date()
        self.totals = Totals((job_id, self.day) for job_id in job_ids)
        self.current_specs, self.settings, any_holds = current_bounds(job_ids)
        self.holds = holds.by_scope() if any_holds and with_holds else {}
        self.charges: list[Charge] = []
        self._calling: set[int] | None = None

    def ask(self, request: ReservationRequest, answer: StoredAnswer | None) -> _Grant | Failure | None:
        run, quote = request.claim.run, request.quote
        if answer and answer.serves(quote.provider.name, quote.model, quote.turn):
            return Answered(answer)
        if request.heeds_holds and (held := holds.obstacle(self.holds, request.claim, quote, self.now)):
            return held
        caps = self.caps_of(request.claim)
        if quote.batch and not quote.final:
            caps = [_leaving_some(cap, run, quote) for cap in caps]
        cap = min(caps, key=lambda cap: cap.room)
        if cap.room < quote.most and (self._is_partly_reserved(cap, run) or _awaits_batch(cap, run, quote)):
            return None
        if cap.room < quote.least:
            if quote.final:
                announce_used_up(cap, quote, run, self.settings)
            return refusal(cap, quote, remedy(cap, quote, for_item=bool(request.item)))

        charge = Charge(run=run, attempt=run.attempts_made + 1, day=self.day, started_at=self.now, usd=Decimal(0))
        charge.provider, charge.model = quote.provider.name, quote.model
        charge.item, charge.batch_id = request.item, quote.batch
        self.totals.change(charge, run, min(quote.most, cap.room), presumed=True)
        self.charges.append(charge)
        return _Grant(charge, cap, quote)

    def caps_of(self, claim: Claim) -> list[Cap]:
        return caps_of(claim.run, self._binding(claim), self.settings, self.totals, self.day)

    def _binding(self, claim: Claim) -> list[JobSpec]:
        """A run keeps its definition, but a budget that has been lowered since binds it too."""
        current = self.current_specs.get(claim.run.job_id)
        return [claim.spec, current] if current and current.kind == claim.spec.kind else [claim.spec]

    def _is_partly_reserved(self, cap: Cap, run: Run) -> bool:
        if not cap.presumed:
            return False
        if self._calling is None:
            self._calling = set(in_flight().filter(usd__gt=0).values_list("run__job_id", flat=True))
        jobs = self._calling | {charge.run.job_id for charge in self.charges if charge.usd and not charge.batch_id}
        return bool(jobs) if cap.shared else run.job_id in jobs


def _leaving_some(cap: Cap, run: Run, quote: Quote) -> Cap:
    """A batch keeps its money for hours, so it leaves other jobs as much of a shared budget as it takes."""
    return replace(cap, used=cap.used + (run.presumed_usd if cap.shared else quote.spare))


def _awaits_batch(cap: Cap, run: Run, quote: Quote) -> bool:
    """The run has gone live, and its cancelled batch will give money back. That may be late, so half is enough."""
    if quote.batch or not run.presumed_usd or cap.room >= max(quote.least, quote.most / 2):
        return False
    return Batch.objects.filter(run=run.pk, next_look_at__isnull=False, sent_at__isnull=False).exists()
