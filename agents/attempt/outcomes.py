"""How an attempt can end."""

from datetime import datetime
from enum import StrEnum


class Outcome(StrEnum):
    OK = "ok"
    PARTIAL = "partial"
    NOTHING_TO_REPORT = "nothing_to_report"
    SUSPENDED = "suspended"

    # The inputs settled the matter before an attempt began.
    UNCHANGED = "unchanged"
    INPUT_MISSING = "input_missing"
    BAD_INPUT = "bad_input"

    OVERLOADED = "overloaded"
    RATE_LIMITED = "rate_limited"
    TRANSIENT = "transient"
    SPEND_CAP = "spend_cap"
    AUTH = "auth"
    BAD_REQUEST = "bad_request"
    MODEL_UNAVAILABLE = "model_unavailable"

    CHECK_FAILED = "check_failed"
    COULD_NOT = "could_not"
    REFUSED = "refused"
    CUT_OFF = "cut_off"
    NEEDS_ROOM = "needs_room"  # an item was cut off at a lowered output limit, and is done again with the job's own
    EMPTY = "empty"
    TURN_LIMIT = "turn_limit"
    TOKEN_LIMIT = "token_limit"
    OVER_BUDGET = "over_budget"
    TOO_MANY_FAILED = "too_many_failed"
    DEADLINE = "deadline"  # there is no time for another item

    TIMEOUT = "timeout"
    LOCAL_FAULT = "local_fault"  # of Cronwise's database or the worker's machine. It is recorded as transient
    LOST = "lost"
    INTERRUPTED = "interrupted"
    CANCELLED = "cancelled"
    ERROR = "error"


SUCCESSES = frozenset({Outcome.OK, Outcome.NOTHING_TO_REPORT, Outcome.UNCHANGED})
PROVIDER_BUSY = frozenset({Outcome.OVERLOADED, Outcome.RATE_LIMITED, Outcome.TRANSIENT})
ACCOUNT_TROUBLE = frozenset({Outcome.SPEND_CAP, Outcome.AUTH})


class Failure(Exception):
    """Ends an attempt with a known outcome. The message is for the job's owner."""

    def __init__(
        self,
        outcome: Outcome,
        message: str,
        *,
        retry_after: float | None = None,
        resume_at: datetime | None = None,
        unconfirmed: bool = False,
        on_hold: bool = False,
    ) -> None:
        super().__init__(message)
        self.outcome = outcome
        self.retry_after = retry_after
        self.resume_at = resume_at
        self.unconfirmed = unconfirmed  # account trouble that only the error's wording suggests
        self.on_hold = on_hold  # a hold turned the call away, so the provider was not asked
