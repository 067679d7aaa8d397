"""The sentences in which a report says how a run ended."""

import hashlib
import re
from collections.abc import Sequence
from datetime import timedelta
from decimal import Context, Decimal

from django.template.defaultfilters import pluralize

from agents.attempt.outcomes import Outcome
from agents.text.durations import roughly
from agents.text.values import excerpt
from reports.models import Charge, Run

# For outcomes whose error text is a provider's or a program's, and does not say what kind of trouble it is.
CAUSES = {
    Outcome.OVERLOADED: "the provider was overloaded",
    Outcome.RATE_LIMITED: "the provider's rate limit was reached",
    Outcome.TRANSIENT: "the provider had a passing fault",
    Outcome.SPEND_CAP: "the account has reached its spend cap",
    Outcome.AUTH: "the account's key was not accepted",
    Outcome.BAD_REQUEST: "the provider refused the request",
    Outcome.MODEL_UNAVAILABLE: "the model is not available",
}
MOST_NAMES = 10
LONGEST_QUOTE = 240
LONGEST_ADVICE = 600  # the error about an input begins with its path, and ends with what to do
VARYING = re.compile(r"[0-9a-f]{8,}(?:-[0-9a-f]{4,})*|\breq_\w+|/tmp/\S+|\d+")


def dollars(amount: Decimal) -> str:
    """Cents, and more places for a small amount."""
    if amount >= 1 or amount == round(amount, 2):
        return f"${amount:,.2f}"
    return f"${amount:.{4 if amount >= Decimal('0.001') else 8}f}".rstrip("0")


def estimate(amount: Decimal) -> str:
    """With no more digits than a forecast deserves."""
    return f"about {dollars(Context(prec=3 if amount >= 1 else 2).plus(amount))}"


def spend(usd: Decimal, presumed: Decimal, reserved: Decimal = Decimal(0)) -> str:
    """`presumed` is a part of `usd`, and what is `reserved` for batches is a part of that."""
    unconfirmed = {"reserved": min(reserved, presumed), "presumed": max(presumed - reserved, Decimal(0))}
    more = (f"{dollars(amount)} {word}" for word, amount in unconfirmed.items() if amount)
    return " + ".join([dollars(usd - presumed), *more])


def tokens(call: Charge) -> str:
    counts = {
        "in": call.input_tokens,
        "read from the cache": call.cache_read_tokens,
        "written to the cache": call.cache_write_tokens,
        "out": call.output_tokens,
    }
    text = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    searches = f". {counted(call.searches, 'search', 'es')}" if call.searches else ""
    return f"Tokens: {text}{searches}" if text else ""


def exact_dollars(amount: Decimal) -> str:
    """For a price or a budget, which is shown as it was set."""
    if amount == round(amount, 2):
        return dollars(amount)
    return f"${amount:,.8f}".rstrip("0")


def counted(count: int, noun: str, endings: str = "s") -> str:
    return f"{count:,} {noun}{pluralize(count, endings)}"


def in_a_row(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times in a row"


def name_some(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_NAMES:,} more" if len(names) > MOST_NAMES else ""
    return ", ".join(names[:MOST_NAMES]) + more


def succeeded(outcome: Outcome, run: Run, took: timedelta, fallback: str) -> str:
    if outcome == Outcome.UNCHANGED:
        return "Its inputs held nothing new, so there was nothing to do."
    if outcome == Outcome.PARTIAL:
        return f"It saved its progress after {roughly(took)}, and the next run resumes from there."
    parts = ["It found nothing to report" if outcome == Outcome.NOTHING_TO_REPORT else "It succeeded"]
    parts += [f"on attempt {run.attempts_used}"] * (run.attempts_used > 1)
    parts += [f"with the fallback {fallback}"] * bool(fallback)
    parts += [f"in {roughly(took)}"]
    parts += [f"for {dollars(run.cost_usd)}"] if run.cost_usd and not run.presumed_usd else []
    parts += [f"and covered {run.periods:,} periods"] if run.periods > 1 else []
    return " ".join(parts) + "."


def one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def happened(outcome: Outcome, error: str) -> str:
    longest = LONGEST_ADVICE if outcome == Outcome.BAD_INPUT else LONGEST_QUOTE
    quote = excerpt(one_line(error), longest)
    if cause := CAUSES.get(outcome):
        return f"{cause[0].upper()}{cause[1:]} ({quote.rstrip('.').removeprefix('The provider answered ')})"
    return quote or f"It ended as {outcome}"


def sentence(first: str, then: str) -> str:
    """Joins what happened and what was decided."""
    first, then = first.rstrip(". "), then.rstrip(". ")
    if first and then:
        then = then[0].lower() + then[1:]
    return "; ".join(filter(None, (first, then))) + "."


def fingerprint(reason: str, error: str) -> str:
    """Numbers and ids do not count, so that one fault is one group."""
    return hashlib.sha256(f"{reason} {VARYING.sub('#', error)[:300]}".encode()).hexdigest()[:16]
