"""The retry decision's reasons, in words for the job's owner."""

from datetime import timedelta
from decimal import Decimal

from agents.attempt.outcomes import Outcome
from agents.text.durations import roughly
from scheduler.policy.situation import Option, Situation

# Stands as a run's plan once a person has asked for it at once.
HURRIED = "Started by hand, ahead of its time."

TROUBLE: dict[Outcome | None, str] = {
    Outcome.OVERLOADED: "is overloaded",
    Outcome.RATE_LIMITED: "is rate limited",
    Outcome.TRANSIENT: "keeps failing",
    Outcome.SPEND_CAP: "is out of money",
    Outcome.AUTH: "had its key rejected",
    Outcome.MODEL_UNAVAILABLE: "is not available",
    Outcome.REFUSED: "refused to answer",
    Outcome.BAD_REQUEST: "could not take the request",
}
REMEDY: dict[Outcome | None, str] = {
    Outcome.SPEND_CAP: "Raise the limit or add credit, then lift any hold.",
    Outcome.AUTH: "Replace the key, then lift any hold.",
}
FINAL = {
    Outcome.SPEND_CAP: f"the account is out of money, and waiting does not help. {REMEDY[Outcome.SPEND_CAP]}",
    Outcome.AUTH: f"the key was rejected, and waiting does not help. {REMEDY[Outcome.AUTH]}",
    Outcome.BAD_REQUEST: "the same request would be rejected again. Fix what the error names.",
    Outcome.MODEL_UNAVAILABLE: "no allowed model is available. Check the names in models, or add another.",
    Outcome.BAD_INPUT: "the input would be no better. Fix it, then retry the run.",
    Outcome.INPUT_MISSING: "an input is missing. Provide it, then retry the run.",
    Outcome.CHECK_FAILED: "the output failed a check. Read it, then accept it or retry the run.",
    Outcome.COULD_NOT: "the model said that it could not do the task. Read why, and change the prompt or inputs.",
    Outcome.REFUSED: "the model refused. Change the prompt or the inputs, or allow another model.",
    Outcome.CUT_OFF: "the answer was cut off. Allow more tokens, or ask for less.",
    Outcome.TURN_LIMIT: "the run used all its turns. Raise max_turns, or ask for less.",
    Outcome.TOKEN_LIMIT: "the run used all its tokens. Raise the limit, or ask for less.",
    Outcome.OVER_BUDGET: "a budget is used up. Raise it, or ask for less.",
    Outcome.TIMEOUT: "it ran out of time. Allow it longer, or add timeout to retry.on.",
    Outcome.INTERRUPTED: "its worker shut down. Add lost to retry.on if it is safe to run again.",
    Outcome.ERROR: "the job's own errors usually come back. Fix the cause, or add error to retry.on.",
    Outcome.CANCELLED: "the run was cancelled.",
}


def not_retried(outcome: Outcome) -> str:
    return f"Not retried: {FINAL.get(outcome) or f'add {outcome} to retry.on to change that.'}"


def out_of_attempts(limit: int) -> str:
    used = "Not retried: the job allows one attempt." if limit == 1 else f"Gave up after {limit} attempts."
    return f"{used} Retry the run, or raise max_attempts."


def over_budget(situation: Situation, options: list[Option]) -> str:
    cheapest = min(options, key=lambda option: option.expected_cost)
    budget = situation.bounds.budget or Decimal(0)
    left = budget - situation.spent
    if left <= 0:
        presumed = f", and {_usd(situation.presumed)} of that is only presumed" if situation.presumed else ""
        return f"Stopped: its budget of {_usd(budget)} is used up{presumed}. Raise budget_usd."
    return (
        f"Stopped: an attempt on {cheapest.model} would cost about {_usd(cheapest.expected_cost)}, "
        f"and {_usd(left)} of the budget is left. Raise budget_usd, or allow a cheaper model."
    )


def too_long(floor: float) -> str:
    return f"Stopped: the provider cannot be called for {_length(floor)}, and a run with no deadline waits only a day."


def too_late(situation: Situation, floor: float) -> str:
    if situation.slack > 0:
        return (
            f"Stopped: the provider cannot be called for {_length(floor)}, which is too late for the deadline. "
            "Move the deadline, or allow another model."
        )
    if situation.slack + situation.quickest_duration.total_seconds() > 0:
        return (
            f"Stopped: an attempt takes at least {roughly(situation.quickest_duration)} and would not finish by the "
            "deadline. Start earlier, or move the deadline."
        )
    return "Stopped: the deadline has passed. Start earlier, or move the deadline."


def stopped_by_hold(provider: str, cause: Outcome) -> str:
    return f"Stopped without a call: the {provider} account {TROUBLE[cause]}. {REMEDY[cause]}"


def waiting_for_hold(option: Option, wait: float) -> str:
    return (
        f"Waiting, as the {option.provider} account {TROUBLE[option.blocked_by]}; looking again in {_length(wait)}. "
        f"{REMEDY[option.blocked_by]}"
    )


def held_back(option: Option, wait: float) -> str:
    if option.blocked_by:
        return (
            f"Waiting up to {_length(wait)}, as {option.model} {TROUBLE.get(option.blocked_by, 'asked for a pause')}."
        )
    return f"Waiting up to {_length(wait)}, as {option.model} has just failed to answer. This uses no attempt."


def waiting_for_calm(wait: float) -> str:
    return f"Put off by {_length(wait)}, as the provider has lately been overloaded at this time of day."


def retry_unless_sooner(situation: Situation, option: Option, wait: float) -> str:
    return f"Retrying {_when(wait)}, or sooner if {option.model} answers another run ({_attempt(situation)})."


def retry(situation: Situation, wait: float, floor: float) -> str:
    because = ""
    if floor and wait < 2 * floor:
        because = f", as the provider needs at least {_length(floor)}"
    elif _is_kept_for_the_end(situation, wait):
        because = ", near the deadline, so that the trouble has time to pass"
    return f"Retrying {_when(wait)}{because} ({_attempt(situation)})."


def _is_kept_for_the_end(situation: Situation, wait: float) -> bool:
    return situation.attempts_left == 1 and not situation.bounds.cap and wait > situation.slack / 3


def hop(situation: Situation, option: Option, cause: Outcome | None, wait: float) -> str:
    cost = f" for about {_usd(option.expected_cost)}" if option.expected_cost else ""
    return (
        f"Moving to {option.model} {_when(wait)}{cost}, as {situation.current_model} "
        f"{TROUBLE.get(cause, 'no longer fits the bounds')} ({_attempt(situation)})."
    )


def _attempt(situation: Situation) -> str:
    return f"attempt {situation.attempts_used + 1} of {situation.bounds.max_attempts}"


def _when(wait: float) -> str:
    return f"in {_length(wait)}" if wait else "now"


def _length(seconds: float) -> str:
    return roughly(timedelta(seconds=seconds))


def _usd(amount: Decimal) -> str:
    return f"${amount:.4f}" if 0 < amount < Decimal("0.01") else f"${amount:.2f}"
