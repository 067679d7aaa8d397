import csv
import json
from datetime import timedelta
from decimal import Decimal

import pytest
from django.utils import timezone

from reports.models import BatchAnswer, LiveStretch, Run
from reports.render import as_json
from reports.render.as_json import run_json, runs_json
from tests.support.item_runs import add_batch, item_run, waiting_for_batch
from tests.support.registry import cronwise


@pytest.fixture
def now(db):
    return timezone.now()


@pytest.fixture
def api(client, settings):
    settings.API_TOKEN = "secret"
    return lambda address, **query: client.get(f"/api/{address}", query, headers={"Authorization": "Bearer secret"})


def test_a_runs_json_has_its_items_in_order_and_each_call_names_one(now):
    run = item_run(now, "sfl", status="partial")
    run.items.filter(number=1).update(key="7", key_is_number=True)
    data = run_json(run)
    assert data["output"] == [
        {"key": 7, "status": "success", "output": {"label": "login", "urgent": False}},
        {"key": "T-2", "status": "failed", "output": None},
        {"key": "T-3", "status": "left", "output": None},
    ]
    assert [(call["item"], call["batch"]) for call in data["calls"]] == [(7, False), ("T-2", False)]
    assert [data["items"][key] for key in ("succeeded", "failed", "left", "forecast_usd")] == [1, 1, 1, 0.006]
    assert (data["batch"], data["left_out"]) == (None, [])
    assert cronwise("runs", "--json").json == [data]


def test_a_runs_json_says_what_batches_cost_and_saved(now):
    run = waiting_for_batch(now, "ssll")
    add_batch(run, now, state="collected", paid_usd=Decimal("0.002"), live_usd=Decimal("0.004"))
    LiveStretch.objects.create(run=run, job_id=run.job_id, items=1, seconds=1, concurrency=16, why="To measure.")
    data = run_json(run)
    assert [data["batch"][f"{key}_usd"] for key in ("paid", "live", "saved", "reserved")] == [0.004, 0.006, 0.002, 0.01]
    assert data["batch"]["went_live"] == [{"why": "To measure.", "items": 1}]
    assert [call["batch"] for call in data["calls"]] == [False, False, True, True]


def test_the_forecast_allows_for_batches(now):
    def forecast(run):
        return run_json(Run.objects.get(pk=run.pk))["items"]["forecast_usd"]

    run = waiting_for_batch(now, "ss" + "l" * 10)
    assert forecast(run) == 0.014  # two at $0.002, and ten at half that

    # Six answers are paid for and not yet read. The other four items go live.
    run.batches.update(state="collected", next_look_at=None, paid_usd=Decimal("0.006"), live_usd=Decimal("0.012"))
    Run.objects.update(cost_usd=Decimal("0.01"), presumed_usd=0)
    BatchAnswer.objects.bulk_create(
        BatchAnswer(run=run, item=n, turn=0, charge_id=n, output_limit=9) for n in range(3, 9)
    )
    assert forecast(run) == 0.018


def test_before_any_item_has_ended_the_forecast_goes_by_the_last_run(now):
    item_run(now - timedelta(days=1), "ss")
    assert run_json(item_run(now, "l" * 10, status="running"))["items"]["forecast_usd"] == 0.02
    assert run_json(item_run(now, "l" * 10, "new", status="running"))["items"]["forecast_usd"] is None


def test_a_runs_json_needs_no_query_for_each_item(now, django_assert_max_num_queries):
    run = item_run(now, "s" * 300)
    with django_assert_max_num_queries(12):
        assert len(run_json(run)["calls"]) == 300


def test_a_long_list_is_given_only_when_it_is_asked_for(now, api, admin_client, monkeypatch):
    monkeypatch.setattr(as_json, "MOST_ITEMS", 2)
    run = item_run(now, "ssf")
    exported = json.loads(b"".join(admin_client.get("/admin/reports/run/export.json")))
    for (brief,) in (cronwise("runs", "--json").json, exported, runs_json([run])):
        assert (brief["output"], brief["calls"], brief["left_out"]) == (None, [], ["output", "calls"])
        assert brief["items"]["failed"] == 1
    (whole,) = cronwise("runs", "--json", "--whole").json
    assert (len(whole["output"]), len(whole["calls"]), whole["left_out"]) == (3, 3, [])
    assert json.loads(b"".join(api(f"runs/{run.pk}"))) == whole
    polled = item_run(now, "sll", "other", status="running")
    assert json.loads(b"".join(api(f"runs/{polled.pk}")))["output"] is None


def test_the_api_gives_items_in_pages(now, api):
    address = f"runs/{item_run(now, 'sfsfs').pk}/items"
    first = api(address, limit=2, status="success").json()
    rest = api(address, limit=2, status="success", after=first[-1]["number"]).json()
    assert [(item["key"], item["cost_usd"]) for item in first + rest] == [(f"T-{n}", 0.002) for n in (1, 3, 5)]
    assert (api(address, limit=1001).status_code, api("runs/999999/items").status_code) == (400, 404)
    assert api("jobs/classify/runs").json()[0]["failed_items"] == 2


def test_a_jobs_token_does_not_open_another_jobs_items(now, client):
    own, other = item_run(now, "s"), item_run(now, "s", "other")
    headers = {"Authorization": f"Bearer {cronwise('token', 'classify', '--json').json['token']}"}
    assert [client.get(f"/api/runs/{run.pk}/items", headers=headers).status_code for run in (own, other)] == [200, 404]


def test_items_shows_progress_and_the_first_items(now):
    run = item_run(now, "s" * 29 + "f" + "l" * 70, status="running")
    lines = cronwise("items", run.pk).out.splitlines()
    assert lines[1].startswith(
        "100 items: 29 succeeded, 1 failed, 70 left. Spent $0.06. Forecast: about $0.20 in all. About"
    )
    assert (len(lines), lines[-1][:12]) == (24, "And 80 more.")
    assert cronwise("items", run.pk, "--status", "failed").out.endswith(
        "T-30\tfailed\t1\t$0.002\tThe output is not JSON.\n"
    )


def test_items_prints_all_of_them_as_csv_or_json(now):
    run = item_run(now, "sf" * 20)
    assert len(cronwise("items", run.pk, "--json").json) == 40
    rows = csv.DictReader(
        cronwise("items", run.pk, "--csv", "--status", "success", "--limit", "2").out[1:].splitlines()
    )
    assert [(row["key"], row["label"]) for row in rows] == [("T-1", "login"), ("T-3", "billing")]


def test_items_names_the_cause_when_there_are_none(now):
    run = item_run(now, "s")
    Run.objects.update(item_count=None)
    assert "has no items" in cronwise("items", run.pk, expect=2).err
    assert "There is no run" in cronwise("items", run.pk + 1, expect=2).err


def test_status_and_runs_show_what_is_under_way_and_what_failed(now):
    run = waiting_for_batch(now, "sfll")
    status = cronwise("status", expect=1).out
    assert "1 failed, 2 left. Spent $0.004, and $0.01 is reserved." in status
    assert "batched\trunning" in status
    assert "Batch msgbatch_1: 1 of 2 done after 10m, to be given up in 3h." in status
    assert [each["id"] for each in cronwise("status", "--json", expect=1).json["under_way"]] == [run.pk]
    assert "$0.004 + $0.01 reserved\tIt waits for a batch. 2 of 4 items done. [1 failed item]" in cronwise("runs").out


def test_cancel_ends_a_waiting_run_once(now):
    run = item_run(now, "sl", status="waiting")
    assert cronwise("cancel", run.pk, "--json").json["status"] == "cancelled"
    assert "already ended" in cronwise("cancel", run.pk, expect=2).err


def test_lists_of_runs_say_how_many_items_are_done(now, admin_client, django_assert_max_num_queries):
    item_run(now, "ss", "ended")
    item_run(now, "sllll", "trial", status="running", listed=900)
    for number in range(8):
        run = item_run(now, "sfl", f"job-{number}", status="running")
    with django_assert_max_num_queries(4):
        listed = cronwise("runs").out
    assert listed.count("It is running. 2 of 3 items done. [1 failed item]") == 8
    assert ("1 of 5 items done." in listed, listed.count("items done")) == (True, 9)
    for address in ("/admin/reports/run/", f"/admin/scheduler/job/{run.job_id}/"):
        assert "It is running. 2 of 3 items done." in admin_client.get(address).text, address


def test_a_batch_that_the_provider_has_not_confirmed_is_said_to_be_being_sent(now):
    run = waiting_for_batch(now, "sll")
    run.batches.update(state="sending", provider_id="", finished=0)
    assert cronwise("items", run.pk).out.splitlines()[1].endswith("A batch is being sent.")


def test_the_forecast_goes_by_the_items_that_the_last_run_paid_for(now):
    earlier = item_run(now - timedelta(days=1), "ssss")
    earlier.items.filter(number__gt=1).update(carried=True)
    Run.objects.update(cost_usd=Decimal("0.007"), presumed_usd=Decimal("0.005"))
    assert run_json(item_run(now, "l" * 10, status="running"))["items"]["forecast_usd"] == 0.02
