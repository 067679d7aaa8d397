"""The meter's own errors, in a form that the SDKs of both families read."""

import math
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

from agents.attempt.outcomes import Failure, Outcome

if TYPE_CHECKING:
    from agents.gateway.connection import Connection

OUTCOME_HEADER = "x-cronwise-outcome"
# A 429, because some agent CLIs repeat a call after a 402.
OUT_OF_MONEY = (429, "billing_error", "insufficient_quota")
FORMS = {
    Outcome.OVER_BUDGET: OUT_OF_MONEY,
    Outcome.SPEND_CAP: OUT_OF_MONEY,
    Outcome.AUTH: (401, "authentication_error", "invalid_api_key"),
    Outcome.MODEL_UNAVAILABLE: (400, "invalid_request_error", "model_not_found"),
    Outcome.RATE_LIMITED: (429, "rate_limit_error", "rate_limit_exceeded"),
    Outcome.OVERLOADED: (529, "overloaded_error", "overloaded"),
    Outcome.TRANSIENT: (502, "api_error", "server_error"),
    Outcome.LOCAL_FAULT: (502, "api_error", "server_error"),
}
OTHER = (400, "invalid_request_error", "invalid_request")


def error_of(failure: Failure) -> dict[str, Any]:
    _, kind, code = FORMS.get(failure.outcome, OTHER)
    return {"type": kind, "code": code, "message": str(failure)}


def refuse(client: "Connection", failure: Failure, status: int | None = None) -> None:
    may_repeat = failure.outcome in (Outcome.TRANSIENT, Outcome.LOCAL_FAULT) and not failure.retry_after
    headers = {
        "content-type": "application/json",
        "x-should-retry": str(may_repeat).lower(),
        OUTCOME_HEADER: failure.outcome,
    }
    if failure.retry_after:
        headers["retry-after"] = str(math.ceil(failure.retry_after))
    client.answer(
        status or FORMS.get(failure.outcome, OTHER)[0],
        [(name.encode(), value.encode()) for name, value in headers.items()],
        to_json({"type": "error", "error": error_of(failure)}),
    )
