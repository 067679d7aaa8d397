"""The budgets that bind a call: its run's, its job's and the installation's."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import ROUND_CEILING, Decimal

from agents.attempt.outcomes import Failure, Outcome
from agents.meter.budget import Quote
from reports.batch_report import reserved_by_day
from reports.incidents import open_incident
from reports.models import Incident, Run, Spend, Trigger
from reports.render.wording import dollars, exact_dollars
from scheduler.budgets.totals import Totals, spans
from scheduler.jobs.spec import JobSpec, Settings

CENT = Decimal("0.01")
OF_JOB = " of job "  # in an incident's subject, between a day or month and the job's id
NEVER = datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Cap:
    name: str
    key: str
    limit: Decimal
    used: Decimal
    presumed: Decimal
    shared: bool = False  # by all jobs
    span: str = ""
    resets_at: datetime | None = None

    def __str__(self) -> str:
        return f"{self.name} of {dollars(self.limit)}"

    @property
    def room(self) -> Decimal:
        return max(self.limit - self.used, Decimal(0))


def caps_of(run: Run, specs: list[JobSpec], settings: Settings, totals: Totals, day: date) -> list[Cap]:
    """`specs` begins with the run's own. A draft is tried with its own budget for a run, even if that is higher.

    An event may wait for a daily or monthly budget to be raised, so it has those of the job as it is now.
    """
    budgets = [spec.run_budget for spec in (specs[:1] if run.replay_id else specs) if spec.run_budget is not None]
    caps = [Cap("its budget", "budget_usd", budget, run.cost_usd, run.presumed_usd) for budget in budgets]

    midnight = datetime.combine(day, time(), UTC)
    resets = (midnight + timedelta(days=1), (midnight.replace(day=1) + timedelta(days=32)).replace(day=1))
    spanning = specs[-1:] if run.trigger == Trigger.EVENT else specs
    owners: list[tuple[str, int, JobSpec | Settings]] = [("job", run.job_id, spec) for spec in spanning]
    for whose, owner, limits in [*owners, ("installation", Spend.EVERYONE, settings)]:
        for often, span, resets_at in zip(("daily", "monthly"), spans(day), resets, strict=True):
            key, total = f"{often}_budget_usd", totals[owner, span]
            if (limit := getattr(limits, key)) is not None:
                name, shared = f"the {whose}'s {often} budget", owner == Spend.EVERYONE
                caps.append(Cap(name, key, limit, total.usd, total.presumed_usd, shared, span, resets_at))
    return caps


def refusal(cap: Cap, quote: Quote, advice: str) -> Failure:
    amount = exact_dollars if dollars(quote.least) == dollars(cap.room) else dollars
    shortfall = f"The next call could cost {amount(quote.least)} or more, and {amount(cap.room)} is left of {cap}."
    never_fits = cap.resets_at and 0 < cap.limit < quote.least  # zero is a stop, which someone means to lift
    return Failure(
        Outcome.OVER_BUDGET, f"{shortfall} {advice}".rstrip(), resume_at=NEVER if never_fits else cap.resets_at
    )


def remedy(cap: Cap, quote: Quote, *, for_item: bool) -> str:
    """What would cover one item says nothing about its list."""
    enough = (cap.used + quote.most).quantize(CENT, ROUND_CEILING)
    advice = [] if for_item else [f"A {cap.key} of {dollars(enough)} would cover it."]
    if cap.presumed:
        advice.append(f"Of what is used, {dollars(cap.presumed)} is only presumed.")
    return " ".join(advice)


def announce_used_up(cap: Cap, quote: Quote, run: Run, settings: Settings) -> None:
    """A job's own budget is announced only for an event, which may wait. Any other run tells of it by failing."""
    if cap.shared:
        subject, title = cap.span, f"{str(cap).capitalize()} is used up"
    elif cap.span and run.trigger == Trigger.EVENT:
        subject, title = f"{cap.span}{OF_JOB}{run.job_id}", f"{run.job_name}: {cap} is used up"
    else:
        return
    detail = f"Model calls that it cannot cover are refused until {cap.resets_at:%Y-%m-%d} UTC, or until it is raised."
    if reserved := _reserved_for_batches(cap, run):
        detail += f" {dollars(reserved)} of it is reserved for batches, which give back what they do not use."
    if cap.presumed > reserved:
        detail += (
            f" {dollars(cap.presumed - reserved)} of it is only presumed, and can be written off on the Home page."
        )
    needed = cap.used + quote.least
    open_incident(Incident.Kind.BUDGET, subject, title, detail, needed_usd=needed, alerts=settings.alerts)


def _reserved_for_batches(cap: Cap, run: Run) -> Decimal:
    """The ledger counts it as presumed, but it cannot be written off."""
    by_day = reserved_by_day(None if cap.shared else run.job_id) if cap.presumed else {}
    return sum((usd for day, usd in by_day.items() if cap.span in spans(day)), Decimal(0))
