"""No later period does an event's work, so it waits for a daily or monthly budget."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest
from django.urls import reverse
from django.utils import timezone

from agents.meter.budget import Bill, Quote
from agents.scripted import Say
from reports.models import Incident, Run, Spend
from scheduler.budgets import ledger, write_offs
from scheduler.budgets.incidents import close_budget_incidents
from scheduler.jobs.renaming import rename
from scheduler.jobs.spec import Settings
from scheduler.models import Installation, Job, Provider
from scheduler.runs import clock
from tests.scheduler.worker.conftest import provider  # noqa: F401
from tests.support.item_runs import waiting_for_batch
from tests.support.jobs import T0, at, claim, end, make_job, send
from tests.support.workers import perform_due

pytestmark = pytest.mark.django_db
MIDNIGHT, NEXT_MONTH = datetime(2030, 3, 5, tzinfo=UTC), datetime(2030, 4, 1, tzinfo=UTC)
AGENT = {"on_demand": True, "prompt": "Answer {{ payload }}", "max_attempts": 1}


def call(now, usd="0.6", *, presumed=False):
    """The next run makes one call, if it may."""
    (running,) = claim(now, "agents") or claim(now)
    quote = Quote(Provider.resolved()["anthropic"], "claude-sonnet-5-6", Decimal(usd), Decimal(usd), True)
    (answer,) = ledger.reserve([ledger.ReservationRequest(running, quote)], now)
    if isinstance(answer, Exception):
        return end(running, now, answer.outcome, error=str(answer), resume_at=answer.resume_at)
    ledger.settle([ledger.Settlement(running, answer, Bill(Decimal(usd), presumed))], now)
    return end(running, now)


def second_event(now=T0, **keys):
    job = make_job(**keys)
    send(job, 1, now), send(job, 2, now)
    assert call(now, presumed=True).status == "success"
    return call(now)


@pytest.mark.parametrize("is_shared", [False, True])
@pytest.mark.parametrize(("key", "resets_at"), [("daily_budget_usd", MIDNIGHT), ("monthly_budget_usd", NEXT_MONTH)])
def test_an_event_waits_in_plain_sight_until_the_budget_starts_again(key, resets_at, is_shared):
    Installation.store(Settings(**{key: 1} if is_shared else {}))
    run = second_event(**AGENT, **{} if is_shared else {key: 1})
    assert (run.status, run.reason, run.not_before) == ("waiting", "over_budget", resets_at)
    assert f"waits until {resets_at:%Y-%m-%d} UTC" in run.summary
    close_budget_incidents(T0)
    assert "is used up" in Incident.objects.get(closed_at=None).title

    assert call(resets_at).status == "success"
    close_budget_incidents(resets_at)
    assert Incident.objects.get().closed_at


@pytest.mark.parametrize("how", ["job", "installation", "write-off"])
def test_it_goes_on_as_soon_as_there_is_money(how):
    Installation.store(before := Settings(daily_budget_usd=1 if how == "installation" else 5))
    second_event(**AGENT, daily_budget_usd=5 if how == "installation" else 1)
    if how == "job":
        rename(Job.objects.get().pk, "renamed", "ann", at(hours=1))
        make_job("renamed", at(hours=1), **AGENT, daily_budget_usd=2)
    elif how == "installation":
        Installation.store(Settings(daily_budget_usd=2))
        close_budget_incidents(at(hours=1), before)
    else:
        write_offs.write_off(write_offs.presumed(), "ann", at(hours=1))
    assert call(at(hours=1)).status == "success"
    assert Incident.objects.get().closed_at


def test_money_that_a_batch_has_reserved_is_not_offered_for_writing_off():
    Installation.store(Settings(daily_budget_usd=1))
    waiting_for_batch(T0, "l" * 100)
    send(make_job(**AGENT), 1)
    assert call(T0).reason == "over_budget"
    detail = Incident.objects.get().detail
    assert ("$0.50 of it is reserved for batches" in detail, "written off" in detail) == (True, False)


def test_home_leads_to_the_job_whose_own_budget_is_used_up(admin_client):
    second_event(**AGENT, daily_budget_usd=1)
    concern = admin_client.get(reverse("admin:index")).context["concerns"][0]
    assert (concern.title[:4], [button.text for button in concern.buttons]) == ("job:", ["Open job"])


def test_it_does_not_wait_for_a_midnight_of_the_wrong_clock():
    second_event(at(days=9), **AGENT, daily_budget_usd=1)
    Run.objects.filter(status="waiting").update(period=at(seconds=-1), due_at=T0)
    clock.put_right(T0)
    assert call(T0).status == "success"


@pytest.mark.parametrize(
    ("keys", "status"),
    [
        (AGENT | {"deadline": "13h"}, "waiting"),
        (AGENT | {"deadline": "11h"}, "failed"),
        ({"on_demand": True, "function": "work.nothing"}, "waiting"),
        ({"on_demand": True, "function": "work.nothing", "max_attempts": 1}, "failed"),
        ({"on_demand": True, "command": "true"}, "failed"),
    ],
)
def test_it_waits_only_within_its_deadline_and_if_it_may_run_again(keys, status):
    run = second_event(**keys, daily_budget_usd=1)
    assert (run.status, run.reason) == (status, "over_budget")


@pytest.mark.parametrize("key", ["budget_usd", "daily_budget_usd"])
def test_a_call_that_a_whole_budget_cannot_cover_does_not_keep_the_other_events_waiting(key):
    job = make_job(**AGENT, **{key: "0.5"})
    send(job, "large"), send(job, "small")
    assert [call(T0, usd).status for usd in ("0.6", "0.1")] == ["failed", "success"]


@pytest.mark.django_db(transaction=True)
def test_a_real_agent_waits_and_then_answers(provider):  # noqa: F811
    provider.script = [Say("Sorry")]
    now = timezone.now()
    job = make_job(now=now, **AGENT, daily_budget_usd=1)
    Spend.objects.create(job_id=job.pk, span=f"{now:%Y-%m-%d}", usd=1)
    send(job, 1, now)
    perform_due("agents")
    assert (Run.objects.get().status, provider.calls, Job.objects.get().failing) == ("waiting", [], False)

    make_job(now=now, **AGENT, daily_budget_usd=2)
    perform_due("agents")
    assert Run.objects.get().output == "Sorry"
