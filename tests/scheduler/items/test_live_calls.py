import json
from collections import Counter

import pytest
from django.db import OperationalError
from django.utils import timezone
from psycopg.errors import DiskFull

from agents.scripted import OVERLOADED, SPEND_CAP, Fill, Hang, Refuse, rate_limited
from reports.db.bulk import insert_all
from reports.models import Item, Run, Status
from scheduler.models import Hold
from scheduler.runs import manual
from tests.support.items import asked, label, statuses, ticket_in
from tests.support.jobs import run_for_real
from tests.support.workers import perform_due

pytestmark = pytest.mark.django_db(transaction=True)


def test_a_rate_limit_lowers_the_concurrency_and_fails_no_item(each_job, provider):
    ends_at = []

    def two_at_a_time(request):
        if sum(end > request.at for end in ends_at) >= 2:
            return rate_limited(0.02)
        ends_at.append(request.at + 0.02)
        return label(request, delay=0.02)

    provider.script = two_at_a_time
    run = run_for_real(each_job(30, max_attempts=1))

    assert statuses(run) == ["success"] * 30
    assert 30 < len(provider.calls) < 75


def test_an_item_has_its_own_attempts_and_timeout(each_job, provider):
    def script(request):
        number = ticket_in(request)
        is_first = asked(provider).count(number) == 1
        return {2: Refuse(500), 3: Hang()}.get(number) or (OVERLOADED if number == 4 and is_first else label(request))

    provider.script = script
    run = run_for_real(each_job(6, {"max_failed": 2}, max_attempts=2, timeout="0.7s"))

    items = Item.objects.filter(run=run).order_by("number").values_list("reason", "attempts")
    assert list(items[:4]) == [("ok", 1), ("transient", 2), ("timeout", 1), ("ok", 2)]
    assert run.status == Status.SUCCESS


def test_the_last_items_can_fail_without_being_taken_for_an_outage(each_job, provider):
    provider.script = lambda request: Refuse(500) if ticket_in(request) > 3 else label(request)
    run = run_for_real(each_job(5, {"max_failed": 2, "concurrency": 1}))
    assert (run.status, run.attempts_made, statuses(run)[3:]) == (Status.SUCCESS, 1, ["failed"] * 2)


def test_an_outage_fails_no_item_and_uses_no_attempt_of_a_run_that_got_further(each_job, provider):
    def down_for_a_while(request):
        return rate_limited(61) if len(provider.calls) == 4 else label(request)

    provider.script = down_for_a_while
    manual.run_now(each_job(8, {"concurrency": 1}).pk, timezone.now())
    perform_due("agents")

    run = Run.objects.get()
    assert (run.status, run.attempts_made, run.attempts_used) == (Status.WAITING, 1, 0), run.summary
    assert Counter(statuses(run)) == {"success": 3, "left": 5}


def test_concurrency_bounds_the_calls_and_a_wait_for_a_turn_uses_no_timeout(each_job, provider):
    provider.script = lambda request: label(request, delay=1.2)
    run = run_for_real(each_job(23, {"concurrency": 20, "max_failed": 0}, timeout="2.3s", budget_usd=20))
    assert (run.status, provider.most_at_once) == (Status.SUCCESS, 20), run.summary


def test_calls_under_way_hold_little_of_a_tight_budget(each_job, provider):
    provider.script = lambda request: label(request, delay=0.05)
    run = run_for_real(each_job(16, budget_usd=0.1))
    assert run.status == Status.SUCCESS and 1 < provider.most_at_once <= 4


def test_a_spend_cap_stops_all_items_and_holds_the_account(each_job, provider):
    provider.script = lambda request: label(request) if ticket_in(request) < 3 else SPEND_CAP
    run = run_for_real(each_job(30, {"concurrency": 1}))

    assert (run.status, run.reason, asked(provider)) == (Status.PARTIAL, "spend_cap", [1, 2, 3])
    assert Counter(statuses(run)) == {"success": 2, "left": 28}
    assert Hold.objects.filter(cause="spend_cap").exists()


def test_an_item_that_one_model_refuses_goes_to_the_next(each_job, provider):
    def script(request):
        refuses = ticket_in(request) == 2 and "sonnet" in request.body["model"]
        return label(request, stop_reason="refusal" if refuses else "")

    provider.script = script
    run = run_for_real(each_job(3, models=["claude-sonnet-5-6", "claude-haiku-4-5"]))

    models = Item.objects.filter(run=run, status="success").order_by("number").values_list("model", flat=True)
    assert list(models) == ["claude-sonnet-5-6", "claude-haiku-4-5", "claude-sonnet-5-6"]


def test_an_item_does_not_wait_for_ever_on_a_later_model(each_job, provider):
    def script(request):
        if ticket_in(request) == 1:
            return label(request)
        return label(request, stop_reason="refusal") if "sonnet" in request.body["model"] else rate_limited(0.01)

    provider.script = script
    run = run_for_real(each_job(2, models=["claude-sonnet-5-6", "claude-haiku-4-5"], max_attempts=3))
    assert (statuses(run), asked(provider).count(2)) == (["success", "failed"], 3)


def test_an_item_cut_off_at_its_share_is_done_again_with_the_whole_limit(each_job, provider):
    def script(request):
        return Fill() if ticket_in(request) == 2 and request.body["max_tokens"] < 8192 else label(request)

    provider.script = script
    run = run_for_real(each_job(16))
    assert (statuses(run), asked(provider).count(2)) == (["success"] * 16, 2)


def test_a_long_shared_beginning_is_cached_by_one_call_before_the_rest(each_job, provider):
    provider.script = lambda request: label(request, delay=0.1)
    run_for_real(each_job(4, prompt="A rule that holds for all. " * 150 + "{{ item.text }}"))

    first, *others = provider.calls
    assert all(call.at > first.at + 0.1 for call in others)
    shared = {json.dumps(call.body["messages"][0]["content"][0]) for call in provider.calls}
    assert len(shared) == 1 and "cache_control" in shared.pop()


def test_a_full_disk_fails_no_item_and_holds_no_model(each_job, provider, monkeypatch):
    def insert_unless_full(charges):
        if len(provider.calls) >= 2:
            raise OperationalError("database or disk is full") from DiskFull()
        insert_all(charges)

    provider.script = label
    monkeypatch.setattr("scheduler.budgets.ledger.insert_all", insert_unless_full)
    job = each_job(4, {"concurrency": 1, "max_failed": 2}, retry={"base": "1d", "cap": "1d"})
    manual.run_now(job.pk, timezone.now())
    perform_due("agents")

    run = Run.objects.get()
    assert statuses(run) == ["success"] * 2 + ["left"] * 2
    assert run.summary.startswith("The database's disk is full") and not Hold.objects.exists()
