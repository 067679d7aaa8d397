"""The errors that mean the database is away, and not that a query is wrong."""

from django.db import InterfaceError, InternalError, OperationalError

from agents.attempt.outcomes import Failure, Outcome
from agents.text.values import excerpt

# PostgreSQL gives an InternalError to a process that stalled in a transaction, and after a failover.
OUTAGES = (OperationalError, InterfaceError, InternalError)
POSTGRESQL_DISK_FULL = "53100"


def is_disk_full(error: BaseException) -> bool:
    cause = error.__cause__
    return _sqlite_name(error) == "SQLITE_FULL" or getattr(cause, "sqlstate", "") == POSTGRESQL_DISK_FULL


def as_failure(error: Exception) -> Exception:
    """What to raise within an attempt, so that it is retried. A mistake in the SQL stays as it is."""
    if _sqlite_name(error) == "SQLITE_ERROR":
        return error
    problem = "The database's disk is full" if is_disk_full(error) else "The database did not answer"
    return Failure(Outcome.LOCAL_FAULT, f"{problem}: {excerpt(str(error))}")


def _sqlite_name(error: BaseException) -> str:
    return str(getattr(error.__cause__, "sqlite_errorname", ""))
