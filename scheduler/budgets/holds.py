"""What one job learns about a provider binds them all."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime

from django.db import transaction
from django.db.models import QuerySet

from agents.attempt.outcomes import ACCOUNT_TROUBLE, Failure, Outcome
from agents.meter.budget import Quote
from agents.models.providers import ResolvedProvider, split_model
from reports.db.bulk import save_all
from reports.db.locks import advisory_lock
from reports.incidents import close_incident, open_incident
from reports.models import Incident, Run, Status
from reports.render.wording import CAUSES
from scheduler.db.locks import HOLDS
from scheduler.jobs.memory import note_incident
from scheduler.models import Hold, Installation, Provider
from scheduler.policy.holds import CIRCUIT_CAUSES, HoldState, drip
from scheduler.runs.values import Claim, FinishedAttempt

HELD = "held"
# A probe that ends so may have called in vain. Any other that has no answer lets the next run probe.
IN_VAIN = (Outcome.RATE_LIMITED, Outcome.TIMEOUT, Outcome.DEADLINE)
Scope = tuple[str, str, str]  # a provider, the fingerprint of its key and address, and a model or none


def state_of(hold: Hold) -> HoldState:
    cause = Outcome(hold.cause)
    return HoldState(
        hold.since, hold.until, cause, hold.strikes, hold.probing, hold.resume_at, hold.faults, hold.first_job
    )


def by_scope() -> dict[Scope, Hold]:
    return {(hold.provider, hold.account, hold.model): hold for hold in Hold.objects.all()}


def scopes_of(provider: ResolvedProvider, model: str) -> tuple[Scope, Scope]:
    """The account, and the model on it. Workers may have different keys, and each key stands alone."""
    account = (provider.name, provider.fingerprint)
    return (*account, ""), (*account, model)


def _set_state(hold: Hold, state: HoldState) -> None:
    for name, value in asdict(state).items():
        setattr(hold, name, value)


def take_probe(holds: Sequence[Hold], now: datetime) -> bool:
    """Makes the run that is about to start the only one to test these holds."""
    probing = [hold for hold in holds if hold.probing]
    for hold in probing:
        _set_state(hold, state_of(hold).while_probed(now))
    save_all(probing, "until", "resume_at")
    return bool(probing)


def obstacle(holds: dict[Scope, Hold], claim: Claim, quote: Quote, now: datetime) -> Failure | None:
    """Why a script's call may not be made now. A run that was let start as a hold's probe passes that hold."""
    probed = scopes_of(claim.provider, claim.model) if claim.probe and claim.provider else ()
    for scope in scopes_of(quote.provider, quote.model):
        hold = holds.get(scope)
        if not hold or not state_of(hold).blocks(now) or (hold.probing and scope in probed):
            continue
        cause = Outcome(hold.cause)
        wait = None if cause in ACCOUNT_TROUBLE else (hold.until - now).total_seconds()
        message = f"Calls to {hold} are on hold, so this one was not made. {hold.detail}"
        return Failure(cause, message, retry_after=wait, resume_at=None if wait else hold.resume_at, on_hold=True)
    return None


def learn(finished_attempts: Sequence[FinishedAttempt], now: datetime) -> None:
    """Opens, extends and lifts holds by how attempts ended, or a script's calls."""
    advisory_lock(HOLDS)
    holds = by_scope()
    for finished in finished_attempts:
        claim, result = finished.claim, finished.result
        assert claim.provider
        on_account, on_model = scopes_of(claim.provider, claim.model)
        is_busy = result.met_busy_provider
        if result.outcome in ACCOUNT_TROUBLE:
            holds[on_account] = _hold_account(_current(holds, on_account, finished), finished, now)
        elif is_busy and (result.outcome in CIRCUIT_CAUSES or result.retry_after):
            holds[on_model] = _slow_model(_current(holds, on_model, finished), finished, now)
        elif result.got_answer and not is_busy:
            for key in (on_account, on_model):
                if key in holds and state_of(holds[key]).is_disproved(finished.started_at, claim.probe, now):
                    _lift(holds.pop(key), f"A run of {claim.run.job_name} got an answer.", now)
        elif claim.probe and result.outcome not in IN_VAIN:
            for key in (on_account, on_model):
                if key in holds and holds[key].probing:
                    _pass_probe_on(holds[key], now)


@transaction.atomic
def lift(provider: str, actor: str, now: datetime) -> int:
    """Lifts every hold on the provider, and says how many there were."""
    advisory_lock(HOLDS)
    holds = list(Hold.objects.filter(provider=provider))
    for hold in holds:
        _lift(hold, f"Lifted by {actor}.", now)
    return len(holds)


@transaction.atomic
def redate(now: datetime) -> None:
    """After the clock has been set back."""
    advisory_lock(HOLDS)
    holds = list(Hold.objects.all())
    for hold in holds:
        _set_state(hold, state_of(hold).by_true_clock(now))
    save_all(holds, "since", "until", "resume_at")
    _release_runs(now)


def _current(holds: dict[Scope, Hold], scope: Scope, finished: FinishedAttempt) -> Hold:
    if scope in holds:
        return holds[scope]
    provider, account, model = scope
    fresh = Hold(provider=provider, account=account, model=model)
    _set_state(fresh, HoldState(since=finished.finished_at, until=finished.finished_at))
    return fresh


def _hold_account(hold: Hold, finished: FinishedAttempt, now: datetime) -> Hold:
    claim, result, before = finished.claim, finished.result, state_of(hold)
    if result.unconfirmed:
        after = before.after_unconfirmed_refusal(result.outcome, result.resume_at, claim.probe, now, claim.run.job_id)
    else:
        after = before.after_account_refusal(result.outcome, result.resume_at, claim.probe, now)
    if after == before:
        return hold
    _set_state(hold, after)
    hold.detail = result.error
    hold.save()
    if after.probing and not before.probing:
        _announce(hold, claim.run.job_id)
    return hold


def _announce(hold: Hold, job_id: int) -> None:
    # A provider has one open incident, and that of an earlier key must not keep this one quiet.
    close_incident(Incident.Kind.HOLD, hold.provider, "A newer incident, about another key, took its place.", alerts=())
    incident, _ = open_incident(
        Incident.Kind.HOLD,
        hold.provider,
        f"Calls to {hold.provider} are on hold: {CAUSES[Outcome(hold.cause)]}",
        f"{hold.detail} One run will probe now and then. Once it is put right, lift the hold in admin, "
        f"or with: cronwise lift {hold.provider}",
        alerts=Installation.settings().alerts,
    )
    note_incident(job_id, incident)


def _slow_model(hold: Hold, finished: FinishedAttempt, now: datetime) -> Hold:
    claim, result = finished.claim, finished.result
    pause = result.retry_after or 0
    state = state_of(hold).after_busy_answer(result.outcome, pause, claim.probe, now, claim.run.job_id)
    _set_state(hold, state)
    hold.detail = result.error
    hold.save()
    return hold


def _lift(hold: Hold, resolution: str, now: datetime) -> None:
    hold.delete()
    if not hold.model and not Hold.objects.filter(provider=hold.provider, model="", probing=True).exists():
        close_incident(Incident.Kind.HOLD, hold.provider, resolution, alerts=Installation.settings().alerts)
    _release_runs(now)


def _pass_probe_on(hold: Hold, now: datetime) -> None:
    """Wakes one run. Otherwise each that cannot use its probe would keep the others waiting for a whole pause."""
    hold.until = now
    hold.save(update_fields=["until"])
    waiting, providers = _held_runs(now), Provider.specs()

    def may_bind(reference: str) -> bool:
        provider, model = split_model(reference, providers)
        return not reference or (provider == hold.provider and hold.model in ("", model))

    models = filter(may_bind, set(waiting.values_list("model", flat=True)))
    if run := waiting.filter(model__in=list(models)).select_for_update(skip_locked=True).only("pk").first():
        Run.objects.filter(pk=run.pk).update(not_before=now)


def _held_runs(now: datetime) -> QuerySet[Run]:
    return Run.objects.filter(status=Status.WAITING, reason=HELD, not_before__gt=now).order_by("rank", "due_at")


def _release_runs(now: datetime) -> None:
    """Those that a hold still binds will find that out without a call."""
    runs = list(_held_runs(now).select_for_update(skip_locked=True).only("not_before"))
    for run, at in zip(runs, drip(len(runs), now), strict=True):
        run.not_before = min(at, run.not_before or at)
    save_all(runs, "not_before")
