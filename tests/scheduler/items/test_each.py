import json

import pytest
from django.utils import timezone

from agents.scripted import Hang, UseTool
from reports.items import results
from reports.models import Charge, Item, Run, Status
from reports.render.wording import estimate
from scheduler.items.lists import seal
from scheduler.jobs import editing
from scheduler.runs import manual, replays
from tests.support.items import LABELLED, asked, label, perform, spoiling, statuses, ticket_in
from tests.support.jobs import make_job, replay, run_for_real
from tests.support.servers import wait_for
from tests.support.workers import perform_due

pytestmark = pytest.mark.django_db(transaction=True)


def test_each_item_has_its_own_answer_and_cost_in_the_order_of_the_list(each_job, provider):
    provider.script = lambda request: label(request, delay=0.05 * (ticket_in(request) == 1))
    run = run_for_real(each_job(12))

    assert (run.status, run.item_count) == (Status.SUCCESS, 12), run.summary
    assert list(results(run)) == [{"key": f"t{n}", "status": "success", "output": f"label {n}"} for n in range(1, 13)]
    assert sorted(Charge.objects.values_list("item", flat=True)) == asked(provider) == list(range(1, 13))
    assert run.cost_usd == run.attempts.get().cost_usd == sum(charge.usd for charge in Charge.objects.all()) > 0
    assert "Of 12 items, 12 succeeded." in run.summary


def test_a_key_that_comes_twice_is_refused_before_any_call(each_job, provider):
    rows = [{"id": number % 600, "text": "ticket 1"} for number in range(1, 602)]
    run = run_for_real(each_job(rows))

    assert (run.status, run.reason, provider.calls) == (Status.FAILED, "bad_input", [])
    assert "Items 1 and 601 have the same key, 1." in run.summary
    assert not Item.objects.exists()


def test_an_empty_list_is_nothing_to_report(each_job, provider):
    run = run_for_real(each_job(0))
    assert (run.status, run.reason, provider.calls) == (Status.SUCCESS, "nothing_to_report", [])


def test_one_failure_too_many_stops_the_run(each_job, provider):
    provider.script = spoiling(*range(2, 50))
    run = run_for_real(each_job(50, {"max_failed": 2, "concurrency": 1}, checks=LABELLED))

    assert (run.status, run.reason) == (Status.FAILED, "too_many_failed")
    assert len(provider.calls) <= 5


def test_a_failed_trial_does_not_advise_a_retry_that_would_be_refused(each_job, provider):
    provider.script = spoiling(*range(1, 6))
    trial = perform(manual.run_now(each_job(5, checks=LABELLED).pk, timezone.now(), trial=True))
    assert "and then start another trial." in trial.summary


def test_at_its_deadline_a_run_is_partial(each_job, provider):
    provider.script = lambda request: label(request, delay=0.15)
    run = run_for_real(each_job(40, {"concurrency": 1}, deadline="1.5s"))
    assert (run.status, run.reason) == (Status.PARTIAL, "deadline"), run.summary


@pytest.mark.parametrize(("trigger", "status"), [("manual", Status.CANCELLED), ("backfill", Status.WAITING)])
def test_a_pause_stops_a_run_between_items(each_job, provider, monkeypatch, trigger, status):
    def pausing(request):
        if ticket_in(request) == 3:
            editing.pause([job.pk], "test", timezone.now())
        return label(request)

    monkeypatch.setattr("scheduler.worker.items.LOOK_AT_JOB", 0)
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")  # for the provider's thread
    job, provider.script = each_job(9, {"concurrency": 1}), pausing
    Run.objects.filter(pk=manual.run_now(job.pk, timezone.now()).pk).update(trigger=trigger)
    perform_due("agents")

    run = Run.objects.get()
    assert (run.status, run.reason, statuses(run).count("success")) == (status, "paused", 3), run.summary


def test_an_item_uses_tools_and_checks_see_it(each_job, provider, offer):
    tool = offer("def job(number: int):\n    return f'label {number}'")
    check = offer("def job(output, inputs):\n    return output[6:] == inputs['item']['id'][1:]")

    def script(request):
        has_result = len(request.body["messages"]) > 1
        return label(request) if has_result else UseTool("job", {"number": ticket_in(request)})

    provider.script = script
    run = run_for_real(each_job(2, tools=[{"function": tool}], checks=[{"function": check}]))

    assert statuses(run) == ["success"] * 2, run.summary
    assert [turn["text"] for turn in Item.objects.get(number=2).transcript if turn["role"] == "tool"] == ["label 2"]


def test_a_trial_and_a_replay_take_the_same_sample_and_forecast_the_rest(each_job, provider):
    provider.script = lambda request: label(request, input_tokens=1000, output_tokens=0)
    job = each_job(101)
    trial = perform(manual.run_now(job.pk, timezone.now(), trial=True))
    assert asked(provider) == [1, 26, 51, 76, 101]
    assert f"all 101 would cost {estimate(trial.cost_usd / 5 * 101)} live" in trial.summary

    ((_, after),) = replays.pairs_of(replay(job, timezone.now(), prompt="Sort: {{ item.text }}"))
    after = perform(after)
    assert (after.item_count, list(results(after))) == (101, list(results(trial)))
    assert len(provider.calls) == 10


@pytest.mark.processes
def test_after_a_kill_no_finished_item_is_paid_for_again(product, provider):
    killed = []
    provider.script = lambda request: label(request) if killed or ticket_in(request) <= 20 else Hang()
    product.env |= {"ANTHROPIC_BASE_URL": provider.url, "CRONWISE_LEASE": "1s"}
    rows = json.dumps([f"ticket {number}" for number in range(1, 31)])
    job = {"every": "1d", "each": {"of": "rows", "concurrency": 2}, "prompt": "{{ item }}", "retry": {"base": "10ms"}}
    product.apply({"jobs": {"many": job | {"inputs": {"rows": {"command": ["echo", rows], "format": "json"}}}}})
    product.start("beat")
    worker = product.start("worker")
    wait_for(lambda: sum(number > 20 for number in asked(provider)) == 2, 60, "two calls that hang")
    worker.kill()
    killed.append(worker)
    product.start("worker")

    assert product.finished_run("many")["status"] == "success"
    assert [number for number in asked(provider) if number <= 20] == list(range(1, 21))
    assert len(provider.calls) == 32


def test_the_advice_about_a_bad_list_is_not_cut_from_the_summary(provider):
    inputs = {"rows": {"command": "printf 'id,text\\n1,a\\n2\\n3,c\\n'", "format": "csv"}}
    job = make_job("j", timezone.now(), on_demand=True, inputs=inputs, each={"of": "rows"}, prompt="{{ item }}")
    assert run_for_real(job).summary.endswith("set `separator: none`.")


def test_a_key_cannot_break_the_line_of_a_summary(each_job, provider):
    provider.script = spoiling(1)
    run = run_for_real(each_job([{"id": "a\n\x1bb", "text": "ticket 1"}], checks=LABELLED))
    assert "failed is a  b:" in run.summary


@pytest.mark.parametrize(("trigger", "batch"), [("manual", False), ("event", False), ("backfill", True)])
def test_a_pause_while_its_list_is_read_stops_a_run_before_any_call(each_job, provider, monkeypatch, trigger, batch):
    def seal_and_pause(*arguments):
        seal(*arguments)
        editing.pause([job.pk], "test", timezone.now())

    monkeypatch.setattr("scheduler.items.lists.seal", seal_and_pause)
    job = each_job(3, batch=batch, deadline="5h")
    Run.objects.filter(pk=manual.run_now(job.pk, timezone.now()).pk).update(trigger=trigger)
    perform_due("agents")
    assert (Run.objects.get().reason, provider.calls, provider.batches) == ("paused", [], [])


def test_a_person_can_run_a_job_that_is_paused(each_job, provider):
    job, provider.script = each_job(3), label
    editing.pause([job.pk], "test", timezone.now())
    assert statuses(run_for_real(job)) == ["success"] * 3
