import pytest
from django.utils import timezone

from agents.scripted import Say
from reports.models import Run
from scheduler.management import progress
from tests.support.items import asked, label, ticket_in
from tests.support.jobs import make_job
from tests.support.registry import cronwise

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(autouse=True)
def signals_stay(monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)


def test_run_shows_progress_and_failures_and_retry_does_the_rest(each_job, provider, monkeypatch):
    monkeypatch.setattr(progress, "SHORTEST_WAIT", 0.02)
    provider.script = lambda request: Say("unsure") if ticket_in(request) == 22 else label(request, delay=0.1)
    each_job(22, checks=[{"contains": "label"}])
    first = cronwise("run", "classify")
    assert "22 items: " in first.err
    assert "And 2 more." in first.out
    assert "Those that failed:\nKey\tStatus\tAttempts\tCost\tOutput or error\nt22\tfailed" in first.out

    provider.script = label
    again = cronwise("retry", Run.objects.get().pk, "--json").json
    assert (len(again["output"]), [call["item"] for call in again["calls"]]) == (22, ["t22"])
    assert asked(provider) == [*range(1, 23), 22]
    assert "has succeeded" in cronwise("retry", again["id"], expect=2).err


def test_a_run_that_leaves_items_exits_with_1(each_job, provider):
    provider.script = label
    each_job(40, budget_usd="0.009", max_tokens=300)
    assert cronwise("run", "classify", "--json", expect=1).json["status"] == "partial"


def test_a_single_prompt_says_what_its_batch_saved(provider, admin_client):
    make_job("brief", timezone.now(), cron="0 0 1 1 *", prompt="Hello", batch=True, deadline="5h")
    run = cronwise("run", "brief", "--json").json
    assert (run["items"], [call["batch"] for call in run["calls"]]) == (None, [True])
    assert run["batch"]["live_usd"] == 2 * run["batch"]["paid_usd"] == 2 * float(provider.bill)
    assert "50% of the live price" in admin_client.get(f"/admin/reports/run/{run['id']}/change/").text


def test_replay_compares_a_sample_item_by_item(each_job, provider):
    provider.script = label
    each_job(9)
    cronwise("run", "classify")
    provider.script = lambda request: Say("changed") if ticket_in(request) == 9 else label(request)
    shown = cronwise("replay", "classify").out
    assert "on a sample of 5 items" in shown
    assert "Item t1: the same (success)." in shown
    assert shown.endswith("Item t9: a different output.\n-label 9\n+changed\n")


def test_run_says_where_the_results_were_written(each_job, provider, tmp_path):
    each_job(2, deliver=[{"file": f"{tmp_path}/{{{{ job }}}}.csv"}])
    assert str(tmp_path / "classify.csv") in cronwise("run", "classify").out
