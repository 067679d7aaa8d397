"""Runs functions and commands, claimed in slices so that a burst costs few transactions."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache

from agents.attempt import Assignment, Result
from agents.outcomes import Outcome
from agents.perform import TIMED_OUT
from scheduler.transitions.claiming import begin, claim_due, hand_back, renew
from scheduler.transitions.values import Claim, Ending
from scheduler.wake import wake
from scheduler.workers import lifecycle
from scheduler.workers.database import persistently, record
from scheduler.workers.runner import Runner

FIRST_SLICE, LARGEST_SLICE = 64, 256
SLOW = 0.05  # seconds, after which a run's companions are handed back
LONGEST_SLICE = 0.25
LONGEST_TURN = 5  # then the process is free for its other queues
# What can stop itself at its time limit gets this long to hand in its output.
LAST_WORDS = 0.25


def function_worker() -> "FunctionWorker":
    return _worker_of(os.getpid())


@cache
def _worker_of(process: int) -> "FunctionWorker":
    return FunctionWorker()


class FunctionWorker:
    def __init__(self) -> None:
        self._runner: Runner | None = None
        self.size = FIRST_SLICE
        self.ended: list[Ending] = []
        self.shown: list[str] = []

    def get_ready(self) -> Runner:
        if self._runner and not self._runner.alive() and not self._runner.channel.closed:
            self._runner.close()
        if not self._runner or self._runner.channel.closed:
            self._runner = Runner()
        return self._runner

    def close(self) -> None:
        if self._runner and not self._runner.channel.closed:
            self._runner.close()

    def drain(self, queue: str, only: int | None = None) -> list[str]:
        """Works until nothing is due, and says what became of each run."""
        self.shown, turn_ends, called_for_help = [], time.monotonic() + LONGEST_TURN, False
        while not lifecycle.shutting_down() and time.monotonic() < turn_ends:
            self.get_ready()
            claims, self.ended = persistently(claim_due, queue, self.size, lifecycle.worker_name(), only)
            if not claims and not self.ended:
                return self.shown
            if len(claims) == self.size and not called_for_help:
                called_for_help = wake(queue)
            self._run_slice(deque(claims), queue)
        if not only:
            wake(queue)
        return self.shown

    def _run_slice(self, pending: deque[Claim], queue: str) -> None:
        claimed, slice_ends = len(pending), time.monotonic() + LONGEST_SLICE
        performed = 0
        # The clock also stops a worker that was frozen from starting runs that are no longer its own.
        while pending and time.monotonic() < slice_ends and not lifecycle.shutting_down():
            self._perform(pending.popleft(), pending, queue)
            performed += 1
        self._give_up(pending, queue)
        if performed < claimed:
            self.size = max(performed * 2, 2)
        elif claimed == self.size:
            self.size = min(self.size * 2, LARGEST_SLICE)

    def _perform(self, claim: Claim, companions: deque[Claim], queue: str) -> None:
        runner = self._runner if self._runner and not self._runner.channel.closed else self.get_ready()
        careful = not claim.spec.repeatable or claim.run.attempts_made
        if careful:
            self._flush()
            if not persistently(begin, claim, datetime.now(UTC)):
                return
        started_at = datetime.now(UTC)
        task = claim.assignment(started_at)
        runner.start(claim, task)
        result = runner.wait(SLOW)
        if result is None:
            result = self._watch(runner, claim, task, started_at, lambda: self._give_up(companions, queue))
        if result.outcome == Outcome.TIMEOUT:
            self.close()  # whatever it started goes too
        counts = result.outcome != Outcome.INTERRUPTED or not claim.spec.repeatable
        self.ended.append(Ending(claim, result, started_at, datetime.now(UTC), counts))
        if claim.begun:
            self._flush()

    def _watch(
        self, runner: Runner, claim: Claim, task: Assignment, started_at: datetime, shed: Callable[[], None]
    ) -> Result:
        """Keeps a slow run's lease until it ends or must be stopped."""
        # In a thread, so that the limit holds while the database keeps this one waiting.
        limit = threading.Timer(task.seconds_left + LAST_WORDS, runner.kill)
        limit.start()
        try:
            shed()
            wanted = claim.begun or persistently(begin, claim, started_at)
            renew_at = time.monotonic() + lifecycle.renewal_seconds()
            while wanted and not lifecycle.grace_is_over():
                if result := runner.wait(0.2):
                    timed_out = result.outcome == Outcome.LOST and not task.seconds_left
                    return Result(Outcome.TIMEOUT, error=TIMED_OUT, log=result.log) if timed_out else result
                if time.monotonic() >= renew_at:
                    wanted = not persistently(renew, [claim])
                    renew_at = time.monotonic() + lifecycle.renewal_seconds()
        except BaseException:
            self.close()
            raise
        finally:
            limit.cancel()
            limit.join()
        log = runner.close().log
        return (
            Result(Outcome.INTERRUPTED, error=lifecycle.INTERRUPTED, log=log)
            if wanted
            else Result(Outcome.CANCELLED, log=log)
        )

    def _give_up(self, claims: deque[Claim], queue: str) -> None:
        if claims:
            persistently(hand_back, list(claims))
            wake(queue, [claim.run.job_name for claim in claims])
            claims.clear()
        self._flush()

    def _flush(self) -> None:
        endings, self.ended = self.ended, []
        self.shown += [f"{run.job_name}: {run.status}" for run in record(endings)]
