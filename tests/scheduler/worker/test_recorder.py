"""What is recorded of a result that does not fit on the database's disk."""

from datetime import timedelta

import pytest
from django.db import OperationalError
from django.utils import timezone
from psycopg.errors import DiskFull

from agents.attempt.context import AttemptResult
from agents.attempt.outcomes import Outcome
from agents.attempt.suspension import Delay
from reports.models import Run, Status
from scheduler.runs import manual
from scheduler.runs.finishing import finish
from scheduler.runs.values import FinishedAttempt
from scheduler.worker import recorder
from tests.support import jobs
from tests.support.batches import on_loop

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def record(monkeypatch):
    def finish_if_short(finished_attempts, now):
        if any(finished.result.log for finished in finished_attempts):
            raise OperationalError("database or disk is full") from DiskFull()
        return finish(finished_attempts, now)

    async def store(finished):
        storing = recorder.Recorder(lambda attempts, runs: None)
        storing.add(finished)
        await storing.committer
        for retry in list(storing.retries):
            await retry

    def record(outcome, keys=None, **result):
        now = timezone.now()
        manual.run_now(jobs.make_job(now=now, on_demand=True, prompt="Go.", **keys or {}).pk, now)
        (claim,) = jobs.claim(now, "agents")
        on_loop(store(FinishedAttempt(claim, AttemptResult(outcome, log="a long log", **result), now, now)))
        return Run.objects.get()

    monkeypatch.setattr(recorder, "finish", finish_if_short)
    monkeypatch.setattr(recorder, "FULL_DISK_PATIENCE", 0)
    return record


@pytest.mark.parametrize("outcome", [Outcome.INTERRUPTED, Outcome.OVERLOADED, Outcome.TRANSIENT])
def test_a_failure_keeps_its_cause_and_is_retried(record, outcome):
    run = record(outcome, error="It broke off.", output="half an answer")
    attempt = run.attempts.get()
    assert (run.status, attempt.outcome, attempt.error) == (Status.WAITING, outcome, "It broke off.")
    assert "the database's disk was full" in run.summary


def test_a_suspended_run_still_waits(record):
    until = timezone.now() + timedelta(minutes=5)
    run = record(Outcome.SUSPENDED, suspension=Delay(until, "Its batch is sent again."))
    assert (run.status, run.not_before, run.attempts_used) == (Status.WAITING, until, 0)


@pytest.mark.parametrize("output", [None, "done", {"rows": 3}])
def test_a_success_with_a_short_output_stays_one(record, output):
    run = record(Outcome.OK, output=output)
    assert (run.status, run.output) == (Status.SUCCESS, output)


@pytest.mark.parametrize(
    ("keys", "status"),
    [({}, Status.WAITING), ({"max_attempts": 1}, Status.FAILED), ({"retry": {"on": "transient"}}, Status.FAILED)],
)
def test_a_long_output_is_lost_as_in_a_crash(record, keys, status):
    run = record(Outcome.OK, keys, output="x" * 10_000)
    assert (run.status, run.attempts.get().outcome) == (status, Outcome.LOST)
    assert "ended as ok, but its result could not be stored: the database's disk is full" in run.summary
