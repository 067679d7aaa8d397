"""The one decision about what a run does next: start, wait, move to another model, or stop."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from random import Random

from agents.attempt.outcomes import ACCOUNT_TROUBLE, PROVIDER_BUSY, Outcome
from scheduler.policy import sentences
from scheduler.policy.backoff import NO_WAIT, back_off, draw_wait, is_in_outage, outage_wait
from scheduler.policy.planner import wait_for_calm
from scheduler.policy.situation import Bounds, Decision, Option, Situation, Tried

__all__ = ["Bounds", "Decision", "Option", "Situation", "Tried", "decide", "recheck_after"]

NO_MODEL = Option("", "", Decimal(0))
MOVES_ON = ACCOUNT_TROUBLE | {Outcome.MODEL_UNAVAILABLE}
DECLINED = frozenset({Outcome.REFUSED, Outcome.BAD_REQUEST})  # by one model, for this run only
PATIENCE = 2  # busy answers from one model before the next gets its turn
LONGEST_WAIT = 24 * 3600.0 + 1  # with no deadline, since the job's later periods are held up meanwhile
LAST_CALL = 1.0  # seconds before its last possible start that a held run looks once more
LOOKS_LEFT = 30  # the pause between looks for an input is at most this part of the time left


def decide(situation: Situation, rng: Random) -> Decision:
    failure = situation.failure
    if failure and not _moves_on(situation) and not _is_retried(failure, situation.bounds):
        return _stop(failure.value, sentences.not_retried(failure))
    allowed = _willing(_not_refused(situation), situation)
    if not allowed:
        refusal = next(each.outcome for each in reversed(situation.tried) if each.outcome in MOVES_ON | DECLINED)
        return _stop(refusal.value, sentences.not_retried(refusal))
    if situation.attempts_left <= 0:
        return _out_of_attempts(situation)
    affordable = [option for option in allowed if _is_affordable(option, situation)]
    if not affordable:
        return _stop("over_budget", sentences.over_budget(situation, allowed))

    held = [option for option in affordable if _block(option, situation) in ACCOUNT_TROUBLE]
    free = [option for option in affordable if option not in held]
    patience = situation.slack if situation.bounds.deadline else LONGEST_WAIT
    if in_time := [option for option in free if _floor(option, situation) < patience]:
        return _go(min(in_time, key=lambda option: _rank(option, situation)), situation, rng)
    if held and (waiting := _wait_for_account(held, situation)):
        return waiting
    if free:
        floor = min(_floor(option, situation) for option in free)
        if situation.bounds.deadline:
            return _stop("deadline", sentences.too_late(situation, floor))
        return _stop(Outcome.RATE_LIMITED.value, sentences.too_long(floor))
    cause = held[0].blocked_by or Outcome.SPEND_CAP
    return _stop(cause.value, sentences.stopped_by_hold(held[0].provider, cause))


def recheck_after(rechecks: int, time_left: timedelta, settles_in: timedelta | None = None) -> timedelta:
    """The pause before looking for a missing input again, or for one that is there and `settles_in` a known time.

    Looks come closer together near the end, so that an input which lands in time is seen in time.
    """
    if settles_in:
        seconds = min(settles_in.total_seconds(), max(time_left.total_seconds() / 2, 1))
    else:
        seconds = min(1.5 ** min(rechecks, 20), 60, max(time_left.total_seconds() / LOOKS_LEFT, 1))
    return min(timedelta(seconds=seconds), time_left)


def _stop(reason: str, why: str) -> Decision:
    return Decision(None, "", reason, why)


def _moves_on(situation: Situation) -> bool:
    """Whether the failure is one that another model may not share."""
    if situation.failure is Outcome.BAD_REQUEST:
        return situation.may_suit_another_model
    return situation.failure in MOVES_ON or situation.failure is Outcome.REFUSED


def _is_retried(outcome: Outcome, bounds: Bounds) -> bool:
    if outcome in MOVES_ON or outcome is Outcome.BAD_REQUEST:
        return False
    return (Outcome.LOST if outcome is Outcome.INTERRUPTED else outcome) in bounds.retry_on


def _out_of_attempts(situation: Situation) -> Decision:
    limit, failure = situation.bounds.max_attempts, situation.failure
    if failure and _moves_on(situation) and not _is_retried(failure, situation.bounds):
        return _stop(failure.value, f"{sentences.not_retried(failure)} No attempt was left for another model.")
    return _stop(failure.value if failure and limit == 1 else "attempts_used_up", sentences.out_of_attempts(limit))


def _not_refused(situation: Situation) -> list[Option]:
    """The options but for accounts and models that have turned this run away."""
    options = situation.options or (NO_MODEL,)
    providers = {option.model: option.provider for option in options}
    may_wait = situation.outlasts_holds or situation.met_older_hold
    final = MOVES_ON - ACCOUNT_TROUBLE if may_wait else MOVES_ON
    refused = [each for each in situation.tried if each.outcome in final]
    if refused and not situation.options:
        return []
    models = {each.model for each in refused}
    accounts = {providers.get(each.model) for each in refused if each.outcome in ACCOUNT_TROUBLE}
    return [option for option in options if option.model not in models and option.provider not in accounts]


def _willing(options: list[Option], situation: Situation) -> list[Option]:
    """Those that have not declined this run. If all have, a job that retries refusals asks those that refused again."""
    declined = {each.model: each.outcome for each in situation.tried if each.outcome in DECLINED}
    willing = [option for option in options if option.model not in declined]
    return willing or [option for option in options if _is_retried(declined[option.model], situation.bounds)]


def _is_affordable(option: Option, situation: Situation) -> bool:
    budget = situation.bounds.budget
    if budget is None or option is NO_MODEL or (not situation.tried and option is situation.options[0]):
        return True  # a first attempt on the first choice is bounded by its reservation
    return situation.spent < budget and situation.spent + option.expected_cost <= budget


def _block(option: Option, situation: Situation) -> Outcome | None:
    return option.blocked_by if option.blocked_until and option.blocked_until > situation.now else None


def _is_down(option: Option, situation: Situation) -> bool:
    block = _block(option, situation)
    return block is Outcome.OVERLOADED or (block is Outcome.TRANSIENT and option.circuit_open)


def _floor(option: Option, situation: Situation) -> float:
    """Seconds until this option may be called."""
    floor = (option.blocked_until - situation.now).total_seconds() if option.blocked_until else 0
    if option.urgent_until:
        floor = min(floor, max((option.urgent_until - situation.now).total_seconds(), situation.spare_time))
    if situation.retry_after and (option is NO_MODEL or option.model == situation.current_model):
        floor = max(floor, situation.retry_after.total_seconds())
    return max(floor, 0)


def _strikes(option: Option, situation: Situation) -> int:
    return sum(each.model == option.model and each.outcome in PROVIDER_BUSY for each in situation.tried)


def _rank(option: Option, situation: Situation) -> tuple[float, int]:
    """Lowest goes next, and ties go by the job's order of preference."""
    floor = _floor(option, situation)
    is_shut = floor > situation.bounds.back_off_cap or _is_down(option, situation)
    is_avoided = _is_avoided(option, situation)
    if option.model == situation.current_model and not situation.met_busy_provider and not is_avoided:
        return floor * is_shut, -1
    is_pressed = situation.attempts_left == 1 or situation.slack < situation.bounds.base.total_seconds()
    strikes = max(_strikes(option, situation), PATIENCE if is_avoided else 0)
    return floor * is_shut, strikes // (1 if is_pressed else PATIENCE)


def _is_avoided(option: Option, situation: Situation) -> bool:
    """Whether the run would rather wait than call this model."""
    return outage_wait(situation, option) != NO_WAIT


def _go(option: Option, situation: Situation, rng: Random) -> Decision:
    is_hop = option is not NO_MODEL and option.model != situation.current_model
    backs_off = situation.just_failed and (not is_hop or _strikes(option, situation) > 0)
    floor = _floor(option, situation)
    usual = back_off(situation, option) if backs_off else outage_wait(situation, option)
    if not is_hop and (calm := wait_for_calm(situation, rng)):
        wait = draw_wait(situation, floor, max((calm, calm), usual), rng)
        return Decision(_later(situation, wait), option.model, "planned", sentences.waiting_for_calm(wait))

    wait = draw_wait(situation, floor, usual, rng)
    go_at = _later(situation, wait)
    # A held run is woken as soon as another gets an answer.
    is_held = _may_return_early(option, situation) if backs_off else wait > 0
    if is_hop:
        left = next((each for each in situation.options if each.model == situation.current_model), NO_MODEL)
        cause = _cause_to_leave(left, situation)
        reason = "held" if is_held else "fallback"
        return Decision(go_at, option.model, reason, sentences.hop(situation, option, cause, wait))
    if situation.just_failed and is_held:
        return Decision(go_at, option.model, "held", sentences.retry_unless_sooner(situation, option, wait))
    if situation.just_failed:
        return Decision(go_at, option.model, "retry", sentences.retry(situation, wait, floor))
    if is_held:
        return Decision(go_at, option.model, "held", sentences.held_back(option, wait))
    return Decision(go_at, option.model, "start", "Starting now.")


def _cause_to_leave(option: Option, situation: Situation) -> Outcome | None:
    if situation.failure in MOVES_ON | DECLINED or situation.met_busy_provider:
        return situation.failure
    return _block(option, situation) or (Outcome.OVERLOADED if _is_avoided(option, situation) else None)


def _may_return_early(option: Option, situation: Situation) -> bool:
    if not situation.met_busy_provider or not is_in_outage(situation, option):
        return False
    if situation.retry_after and _is_down(option, situation):
        return False  # closing the circuit would also end the provider's pause
    # The last attempt keeps its time, so that a provider which answers now and then cannot draw them all out early.
    return situation.attempts_left > 1


def _wait_for_account(held: list[Option], situation: Situation) -> Decision | None:
    was_refused = not situation.met_older_hold and any(each.outcome in ACCOUNT_TROUBLE for each in situation.tried)
    soonest = (situation.retry_after or timedelta(milliseconds=1)).total_seconds()
    last_call = situation.slack - LAST_CALL
    gives_up = was_refused or situation.bounds.deadline is None or last_call < soonest
    if gives_up and not situation.outlasts_holds:
        return None
    wait = max(soonest, min(last_call, *(_floor(option, situation) for option in held)))
    return Decision(_later(situation, wait), held[0].model, "held", sentences.waiting_for_hold(held[0], wait))


def _later(situation: Situation, seconds: float) -> datetime:
    return situation.now.astimezone(UTC) + timedelta(seconds=seconds)
