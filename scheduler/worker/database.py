"""How workers call the database: through outages, and in threads, since the event loop must not block."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from django.db import connection
from django.utils import timezone

from reports.db.outages import OUTAGES, as_failure, is_disk_full
from scheduler.worker import lifecycle

log = logging.getLogger("cronwise.run")
T = TypeVar("T")
LONGEST_OUTAGE = 600

# One thread has one connection, however many attempts a worker carries. Reads have their own, so that
# an attempt can read while writes wait for a lock that it holds.
writer = ThreadPoolExecutor(1, "database")
reader = ThreadPoolExecutor(1, "database-reads")


def in_database(call: Callable[..., T], *args: Any) -> "asyncio.Future[T]":
    return asyncio.get_running_loop().run_in_executor(writer, call, *args)


def transact(transition: Callable[..., T], *args: Any) -> "asyncio.Future[T]":
    return in_database(retry_on_outage, transition, *args)


def write(transition: Callable[..., T], *args: Any) -> "asyncio.Future[T]":
    """For an attempt, as is `read`."""
    return in_database(within_attempt, transition, *args)


def read(query: Callable[..., T], *args: Any) -> "asyncio.Future[T]":
    return asyncio.get_running_loop().run_in_executor(reader, within_attempt, query, *args)


def retry_on_outage(transition: Callable[..., T], *args: Any) -> T:
    """Calls `transition(*args, now)` until the database answers, so that an outage loses no result.

    A full disk is left to the caller, since smaller writes may still fit and must not wait behind this one.
    """
    give_up = time.monotonic() + LONGEST_OUTAGE
    pause = 0.05
    while True:
        try:
            return transition(*args, timezone.now())
        except OUTAGES as error:
            if is_disk_full(error):
                raise
            connection.close()
            if time.monotonic() > give_up or lifecycle.grace_is_over():
                raise
            log.warning("The database does not answer, so trying again: %s", str(error).partition("\n")[0])
            time.sleep(pause)
            pause = min(pause * 2, lifecycle.renewal_seconds())


def within_attempt(query: Callable[..., T], *args: Any) -> T:
    """An outage ends the attempt as a local fault. Otherwise it would pass for the job's own, and not be retried."""
    try:
        return retry_on_outage(query, *args)
    except OUTAGES as error:
        raise as_failure(error) from error


async def close_connections() -> None:
    for thread in (writer, reader):
        await asyncio.get_running_loop().run_in_executor(thread, lambda: connection.close())
