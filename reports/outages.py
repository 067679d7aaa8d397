"""The errors that mean the database is away, and not that a query is wrong."""

from django.db import InterfaceError, InternalError, OperationalError

# PostgreSQL gives an InternalError to a process that stalled in a transaction, and after a failover.
OUTAGES = (OperationalError, InterfaceError, InternalError)
