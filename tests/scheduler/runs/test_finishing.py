from datetime import timedelta

import pytest

from agents.attempt.outcomes import Outcome
from reports.models import Incident, Run
from scheduler.jobs import editing
from scheduler.models import Job, Note, StoredJobState
from scheduler.runs import manual
from scheduler.runs.claiming import claim_due, renew
from scheduler.runs.recovery import expire_overdue, recover_lost
from tests.support.jobs import T0, at, attempt, claim, end, history, make_job, tick

pytestmark = pytest.mark.django_db


def test_an_overload_is_retried_no_sooner_than_retry_after_until_the_attempts_are_used_up():
    make_job(every="1d", max_attempts=2)
    run = attempt(T0, Outcome.OVERLOADED, retry_after=900)
    assert (run.status, run.not_before >= at(seconds=900)) == ("waiting", True)
    assert claim(at(seconds=899)) == []
    run = attempt(run.not_before, Outcome.OVERLOADED)
    assert (run.status, run.reason) == ("failed", "attempts_used_up")
    assert all(each.decision for each in run.attempts.all())


@pytest.mark.parametrize("outcome", [Outcome.SPEND_CAP, Outcome.AUTH, Outcome.BAD_REQUEST, Outcome.ERROR])
def test_what_waiting_cannot_mend_is_not_retried(outcome):
    make_job(every="1d")
    run = attempt(T0, outcome, error="The cause")
    assert (run.status, run.reason, run.attempts.count()) == ("failed", outcome, 1)
    assert "The cause" in run.summary


def test_a_missing_input_costs_no_attempt_and_is_named_at_the_deadline():
    make_job(every="1d", deadline="1h")
    now, gaps = T0, []
    for _ in range(14):
        run = attempt(now, Outcome.INPUT_MISSING, error="The input export is not there.")
        gaps.append((run.not_before - now).total_seconds())
        now = run.not_before
    assert (gaps[0], gaps[-1], run.attempts.count(), run.started_at) == (1, 60, 0, None)
    assert run.summary == "The input export is not there; it waits for up to 1h in all, which costs nothing."
    (run,) = expire_overdue(at(hours=1))
    assert (run.status, run.reason) == ("failed", "input_missing")
    assert "export" in run.summary


def test_a_missing_input_never_holds_up_the_next_period():
    job = make_job(cron="*/5 * * * *")
    run = attempt(job.next_due_at, Outcome.INPUT_MISSING)
    while run.is_open:
        run = attempt(run.not_before, Outcome.INPUT_MISSING)
    assert run.finished_at < job.next_due_at + timedelta(minutes=5)


def test_no_attempt_starts_that_history_says_would_finish_too_late():
    job = make_job(cron="@hourly", deadline="10m")
    tick(job.next_due_at)
    end(claim(job.next_due_at)[0], job.next_due_at + timedelta(minutes=5), took=300)
    late = job.next_due_at + timedelta(hours=1, minutes=7)
    tick(late)
    assert claim(late) == []
    assert history(job) == [("success", "done"), ("failed", "deadline")]


def test_cursors_notes_and_the_last_output_move_only_with_a_success():
    make_job(every="1m")
    kept = {"cursors": {"page": "v1"}, "notes": {"seen": "one"}, "output": "first"}
    attempt(T0, Outcome.ERROR, **kept)
    assert (StoredJobState.objects.count(), Note.objects.count()) == (0, 0)
    attempt(at(minutes=1), **kept)
    attempt(at(minutes=2), Outcome.ERROR, cursors={"page": "v2"}, notes={"seen": None}, output="second")
    assert StoredJobState.objects.values_list("cursors", "last_output").get() == ({"page": "v1"}, "first")
    assert Note.objects.get().text == "one"


def test_a_trial_changes_nothing_about_the_job():
    job = make_job(cron="@daily", deliver=[{"file": "out.txt"}])
    manual.run_now(job.pk, T0, trial=True)
    run = attempt(T0, output="text", cursors={"page": "v1"}, notes={"seen": "one"})
    job.refresh_from_db()
    assert (run.output, job.last_success) == ("text", None)
    assert not (run.deliveries.exists() or StoredJobState.objects.exists() or Note.objects.exists())


def test_accepting_an_output_commits_what_its_check_held_back_and_delivers_it():
    make_job(every="1d", deliver=[{"file": "out.txt"}])
    run = attempt(T0, Outcome.CHECK_FAILED, output="close enough", cursors={"page": "v1"})
    assert not (run.deliveries.exists() or StoredJobState.objects.exists())
    run = manual.accept(run.pk, "owner", at(minutes=5))
    assert (run.status, run.deliveries.count(), StoredJobState.objects.get().cursors) == ("success", 1, {"page": "v1"})
    with pytest.raises(manual.NotPossible):
        manual.accept(run.pk, "owner", at(minutes=6))


def test_a_run_that_counts_nothing_where_it_usually_does_stands_out():
    make_job(every="1m")
    runs = [attempt(at(minutes=n), counters={"items": items}) for n, items in enumerate([0, 5, 7, 6, 4, 0])]
    assert [run.idle for run in runs] == [False] * 5 + [True]
    assert "processed nothing" in runs[-1].summary


def test_five_failures_pause_the_job_with_one_incident_until_a_probe_succeeds():
    job = make_job(cron="@hourly", dead_letter={"pause": "1d"})

    def next_run(outcome):
        return attempt(Job.objects.get().next_due_at, outcome, error=f"Row {Run.objects.count()} is bad")

    failures = [next_run(Outcome.ERROR) for _ in range(5)]
    job.refresh_from_db()
    assert (job.state, job.next_due_at >= failures[-1].finished_at + timedelta(days=1)) == ("dead_lettered", True)
    assert len({run.fingerprint for run in failures}) == 1

    next_run(Outcome.ERROR)
    assert (Incident.objects.get().closed_at, Note.objects.count()) == (None, 1)
    next_run(Outcome.OK)
    job.refresh_from_db()
    assert (job.state, job.failures, Incident.objects.get().closed_at is not None) == ("active", 0, True)
    first, last = Run.objects.earliest("period").period, Run.objects.latest("period").period
    assert sum(run.periods for run in Run.objects.all()) == (last - first) // timedelta(hours=1) + 1


def test_pausing_stops_the_retries_of_a_run_under_way():
    job = make_job(every="1d")
    tick(T0)
    (running,) = claim(T0)
    editing.pause([job.pk], "test", T0)
    assert end(running, T0, Outcome.OVERLOADED).status == "cancelled"


def test_history_outlives_a_deleted_job():
    job = make_job(every="1d")
    tick(T0)
    (running,) = claim(T0)
    editing.delete([job.pk], "test", T0)
    assert renew([running], T0) == [running]
    assert end(running, T0, Outcome.CANCELLED).status == "cancelled"


class TestCrashes:
    def test_a_lost_attempt_is_on_record_and_its_worker_cannot_change_the_verdict(self):
        make_job(every="1d")
        tick(T0)
        (frozen,) = claim(T0)
        assert recover_lost(at(seconds=30)) == []
        recover_lost(at(seconds=31))
        (second,) = claim(at(seconds=45), worker="other")
        assert renew([frozen, second], at(seconds=46)) == [frozen]
        assert end(frozen, at(seconds=47), Outcome.ERROR).status == "running"
        run = end(second, at(seconds=48))
        assert [each.outcome for each in run.attempts.all()] == ["lost", "ok"]

    def test_a_healthy_run_outlasts_many_leases(self):
        make_job(every="1d")
        tick(T0)
        (running,) = claim(T0)
        for seconds in range(20, 600, 20):
            assert (renew([running], at(seconds=seconds)), recover_lost(at(seconds=seconds + 19))) == ([], [])

    def test_a_run_that_was_claimed_only_to_be_ended_loses_no_attempt(self):
        make_job(every="1d", max_attempts=1, max_lateness="1s")
        tick(T0)
        assert claim_due("functions", 1, "worker", None, at(seconds=5))[0] == []
        recover_lost(at(seconds=40))
        assert {(run.status, run.attempts_made) for run in Run.objects.all()} == {("waiting", 0)}

    def test_a_job_that_allows_one_attempt_is_not_repeated(self):
        job = make_job(every="1d", command="true")
        tick(T0)
        claim(T0)
        recover_lost(at(seconds=31))
        assert history(job) == [("failed", "lost")]
