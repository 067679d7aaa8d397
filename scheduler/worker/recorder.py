"""Records finished attempts, many in one transaction, and keeps those that cannot be stored yet."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from agents.attempt.outcomes import SUCCESSES, Outcome
from agents.text.values import as_text, excerpt
from reports.db.outages import OUTAGES, is_disk_full
from reports.models import Run
from reports.render.logs import log_runs
from scheduler.runs.finishing import finish
from scheduler.runs.values import FinishedAttempt
from scheduler.worker import lifecycle
from scheduler.worker.database import transact

log = logging.getLogger("cronwise.run")
LARGEST_BATCH = 1000
# While a burst lasts, a transaction is put off for up to this long, in seconds, so that it serves more runs.
BURST_DELAY = 0.07
FULL_DISK_PATIENCE = 10  # seconds that a result waits for room, before only its essentials are stored
SHORT_OUTPUT = 2000  # characters, which take little more room than the record of the attempt
STAND_ON_OUTPUT = {*SUCCESSES, Outcome.PARTIAL, Outcome.CHECK_FAILED}

Recorded = Callable[[Sequence[FinishedAttempt], Sequence[Run]], None]


class Recorder:
    def __init__(self, on_recorded: Recorded) -> None:
        """`on_recorded` gets the attempts that are done with, and the runs of those whose claims were still valid."""
        self.on_recorded = on_recorded
        self.burst_ends_at = 0.0
        self.burst_is_over = asyncio.Event()
        self.waiting: list[FinishedAttempt] = []
        self.committer: asyncio.Task[None] | None = None
        self.retries: set[asyncio.Task[None]] = set()

    def expect_more(self, more: bool) -> None:
        """Says whether a burst is under way."""
        if more:
            self.burst_ends_at = time.monotonic() + BURST_DELAY
            self.burst_is_over.clear()
        else:
            self.burst_is_over.set()

    def add(self, finished: FinishedAttempt) -> None:
        self.waiting.append(finished)
        if not self.committer:
            self.committer = asyncio.create_task(self._commit())

    async def _commit(self) -> None:
        while self.waiting:
            if time.monotonic() < self.burst_ends_at and len(self.waiting) < LARGEST_BATCH:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.burst_is_over.wait(), BURST_DELAY)
            batch, self.waiting = self.waiting[:LARGEST_BATCH], self.waiting[LARGEST_BATCH:]
            try:
                await self._store(batch)
            except Exception:  # one that cannot be stored must not take the others with it
                for finished in batch:
                    retry = asyncio.create_task(self._store_alone(finished))
                    self.retries.add(retry)
                    retry.add_done_callback(self.retries.discard)
        self.committer = None

    async def _store(self, batch: list[FinishedAttempt]) -> None:
        runs = await transact(finish, batch)
        log_runs(runs)
        self.on_recorded(batch, runs)

    async def _store_alone(self, finished: FinishedAttempt) -> None:
        run_id = finished.claim.run.pk
        whole_until = time.monotonic() + FULL_DISK_PATIENCE
        shortened = None
        while True:
            try:
                return await self._store([finished])
            except Exception as error:
                problem = error
            if is_disk_full(problem):
                log.warning("The database's disk is full, so run %s is not recorded yet.", run_id)
                if time.monotonic() > whole_until or lifecycle.grace_is_over():
                    shortened = _for_full_disk(finished)
            elif not isinstance(problem, OUTAGES):
                shortened = _not_stored(finished, Outcome.ERROR, excerpt(str(problem)))
            if shortened and await self._try(shortened):
                return None
            if not is_disk_full(problem) or lifecycle.grace_is_over():
                log.error("Run %s could not be recorded.", run_id, exc_info=problem)
                return self.on_recorded([finished], [])
            await asyncio.sleep(1)

    async def _try(self, finished: FinishedAttempt) -> bool:
        try:
            await self._store([finished])
        except Exception:
            return False
        return True


def _for_full_disk(finished: FinishedAttempt) -> FinishedAttempt:
    """It keeps its outcome if it can. Otherwise it is lost as in a crash, and the job's own rule may repeat it."""
    result = finished.result
    is_short = len(as_text(result.output)) <= SHORT_OUTPUT and not result.findings
    if result.outcome in STAND_ON_OUTPUT and not is_short:
        return _not_stored(finished, Outcome.LOST, "the database's disk is full")
    remark = "The attempt's log was not kept, as the database's disk was full."
    return _without_log(finished, output=result.output if is_short else None, remarks=[*result.remarks, remark])


def _not_stored(finished: FinishedAttempt, outcome: Outcome, cause: str) -> FinishedAttempt:
    error = f"It ran and ended as {finished.result.outcome}, but its result could not be stored: {cause}."
    return _without_log(finished, outcome=outcome, error=error, output=None, counters={}, suspension=None)


def _without_log(finished: FinishedAttempt, **changes: Any) -> FinishedAttempt:
    bare = replace(finished.result, log="", transcript=[], **changes)
    return replace(finished, result=bare, given=())
