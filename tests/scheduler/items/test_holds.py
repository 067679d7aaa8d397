"""A hold that begins, or should end, while a list or a batch is being worked on."""

from datetime import timedelta

import pytest
from django.utils import timezone

from agents.attempt.outcomes import Outcome
from agents.each import attempts
from reports.models import Item, Run, Status
from scheduler.budgets import holds
from scheduler.models import Hold, Provider
from scheduler.policy.holds import CIRCUIT_STRIKES
from scheduler.runs import manual
from scheduler.worker import desk
from tests.support.batches import look
from tests.support.items import asked, label, perform, statuses, ticket_in
from tests.support.jobs import make_job
from tests.support.workers import perform_due

pytestmark = pytest.mark.django_db(transaction=True)
MODEL = "claude-haiku-5-5"
WINDOW = {"deadline": "5h", "models": [MODEL]}


@pytest.fixture(autouse=True)
def other_threads_may_query(monkeypatch):
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")


def hold(cause, minutes=5):
    """As other jobs would have brought it about."""
    now = timezone.now()
    Hold.objects.create(
        provider="anthropic",
        account=Provider.resolved()["anthropic"].fingerprint,
        model="" if cause == Outcome.SPEND_CAP else MODEL,
        cause=cause,
        since=now,
        until=now + timedelta(minutes=minutes),
        probing=True,
        strikes=CIRCUIT_STRIKES,
    )


def attempted(job):
    """Once its worker has done all that it can."""
    run = manual.run_now(job.pk, timezone.now())
    perform_due("agents")
    return Run.objects.get(pk=run.pk)


def single_prompt():
    return make_job("brief", timezone.now(), on_demand=True, prompt="Write about ticket 1.", batch=True, **WINDOW)


def assert_waits_for_the_hold_at_no_cost(run):
    assert run.not_before < timezone.now() + timedelta(seconds=2)
    Run.objects.update(not_before=timezone.now())
    perform_due("agents")
    run.refresh_from_db()
    assert (run.status, run.reason, run.attempts_used) == (Status.WAITING, holds.HELD, 0), run.summary
    assert run.not_before < Hold.objects.get().until + timedelta(minutes=2)  # a person started it, so it may probe
    holds.lift("anthropic", "owner", timezone.now())
    run.refresh_from_db()
    assert run.not_before <= timezone.now()
    assert perform(run).status == Status.SUCCESS


@pytest.mark.parametrize("cause", [Outcome.TRANSIENT, Outcome.SPEND_CAP])
def test_a_list_that_meets_a_hold_waits_for_it_like_any_other_run(each_job, provider, cause):
    def script(request):
        if ticket_in(request) == 2:
            hold(cause)
        return label(request)

    provider.script = script
    run = attempted(each_job(4, {"concurrency": 1}, **WINDOW))
    assert statuses(run) == ["success"] * 2 + ["left"] * 2

    assert_waits_for_the_hold_at_no_cost(run)
    assert (asked(provider), {item.attempts for item in Item.objects.all()}) == ([1, 2, 3, 4], {1})


@pytest.mark.parametrize("has_items", [True, False])
def test_so_does_a_batch_that_meets_one_as_it_is_filled(each_job, provider, monkeypatch, has_items):
    def plan_and_hold(*arguments):
        monkeypatch.setattr(desk, "next_step", next_step)
        hold(Outcome.TRANSIENT)
        return next_step(*arguments)

    next_step, provider.script = desk.next_step, label
    monkeypatch.setattr(desk, "next_step", plan_and_hold)
    run = attempted(each_job(3, batch=True, **WINDOW) if has_items else single_prompt())
    assert_waits_for_the_hold_at_no_cost(run)


def test_answers_end_a_hold_that_began_after_their_attempt_did(each_job, provider, monkeypatch):
    def script(request):
        if ticket_in(request) == 2:
            hold(Outcome.OVERLOADED, minutes=0)
        return label(request)

    monkeypatch.setattr(attempts, "REPORT_EVERY", 0)
    provider.script = script
    assert attempted(each_job(4, {"concurrency": 1}, **WINDOW)).status == Status.SUCCESS
    assert not Hold.objects.exists()


def test_a_batch_that_is_answered_lifts_an_older_hold(each_job, provider):
    hold(Outcome.SPEND_CAP, minutes=0)
    attempted(each_job(2, batch=True, **WINDOW))
    assert Hold.objects.get().until <= timezone.now()  # another run may probe meanwhile
    look()
    assert not Hold.objects.exists()


def test_the_answer_of_a_batch_is_read_under_a_newer_hold_and_does_not_lift_it(provider):
    run = attempted(single_prompt())
    look()
    hold(Outcome.SPEND_CAP)
    assert (perform(run).status, Hold.objects.count()) == (Status.SUCCESS, 1)
