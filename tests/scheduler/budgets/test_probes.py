"""Only what a provider has just said opens, lengthens or lifts a hold."""

import pytest

from agents.attempt.outcomes import Outcome
from agents.attempt.suspension import Delay
from reports.models import Run
from scheduler.budgets import holds
from scheduler.models import Hold, StoredLoadHistory
from scheduler.policy.holds import CIRCUIT_STRIKES
from tests.scheduler.budgets.test_holds import agent, calls, cap_the_account
from tests.support.jobs import T0, at, end

pytestmark = pytest.mark.django_db
FULL_DISK = {"error": "The database's disk is full.", "local_fault": True}


def test_a_fault_of_the_database_is_retried_and_not_blamed_on_the_provider():
    for number in range(CIRCUIT_STRIKES + 5):
        agent(f"job-{number}", deadline="2h", max_attempts=2, models=["claude-haiku-5-5", "claude-opus-5-6"])
    runs = [end(running, T0, Outcome.TRANSIENT, **FULL_DISK) for running in calls(T0)]

    assert {(run.status, run.reason, run.model) for run in runs} == {("waiting", "retry", "claude-haiku-5-5")}
    assert runs[0].summary.startswith("The database's disk is full; retrying")
    assert not Hold.objects.exists()
    assert not any(history.data["slots"] for history in StoredLoadHistory.objects.all())


@pytest.mark.parametrize(
    ("outcome", "result"),
    [
        (Outcome.UNCHANGED, {}),
        (Outcome.OVER_BUDGET, {}),
        (Outcome.TRANSIENT, FULL_DISK),
        (Outcome.SUSPENDED, {"suspension": Delay(at(hours=1), "It waits.")}),
        (Outcome.OK, {"answered_by": "model", "answered_earlier": True}),
    ],
)
def test_a_probe_that_hears_nothing_from_the_provider_passes_to_the_next_run_at_once(outcome, result):
    cap_the_account()
    for number in range(3):
        agent(f"patient-{number}", deadline="2h")
    calls(at(seconds=1))
    now = at(minutes=7)
    (probe,) = calls(now)
    end(probe, now, outcome, **result)

    (following,) = (each for each in calls(now) if each.run.pk != probe.run.pk)
    assert following.probe and Hold.objects.get().strikes == 1


def test_a_probe_that_times_out_keeps_the_others_waiting():
    cap_the_account()
    for number in range(2):
        agent(f"patient-{number}", deadline="2h")
    (probe,) = calls(at(minutes=7))
    end(probe, at(minutes=8), Outcome.TIMEOUT)
    assert calls(at(minutes=8)) == []


def test_an_unused_probe_wakes_no_run_that_waits_for_another_provider(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    cap_the_account()
    agent("patient", deadline="2h")
    (probe,) = calls(at(minutes=7))
    agent("other", at(minutes=7), deadline="2h", models=["openai:gpt-5"])
    calls(at(minutes=7))
    waiting = {"status": "waiting", "reason": holds.HELD, "lease_until": None, "attempt_started_at": None}
    Run.objects.filter(job_name="other").update(**waiting, not_before=at(hours=1))

    end(probe, at(minutes=7), Outcome.UNCHANGED)
    assert Run.objects.get(job_name="other").not_before == at(hours=1)
