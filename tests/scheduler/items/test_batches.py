import math
import re
from decimal import Decimal

import pytest
from django.utils import timezone

from agents.scripted import NOT_FOUND, BatchPlan, Fill, Hang, Say, UseTool, rate_limited
from agents.scripted.bill import PRICES
from reports.items import results
from reports.models import BatchAnswer, Item, LiveStretch, Run, Status
from reports.render.wording import dollars
from scheduler.items.pace import work_left_of
from scheduler.items.planning import next_step
from scheduler.jobs import editing
from scheduler.models import Provider
from scheduler.runs import manual
from scheduler.runs.values import Claim
from tests.support.batches import look
from tests.support.items import (
    BATCH,
    asked,
    go_on_without_the_batch,
    label,
    perform,
    retry,
    single_prompt,
    statuses,
    ticket_in,
    waiting_run,
)
from tests.support.jobs import make_job, run_for_real
from tests.support.workers import perform_due

pytestmark = pytest.mark.django_db(transaction=True)


def test_items_go_in_one_batch_at_half_price(each_job, provider):
    provider.script = label
    run = run_for_real(each_job(10, **BATCH))

    assert [result["output"] for result in results(run)] == [f"label {n}" for n in range(1, 11)], run.summary
    assert (len(provider.batches), provider.live_calls, run.attempts_used) == (1, [], 1)
    batch = run.batches.get()
    assert (run.cost_usd, run.presumed_usd, batch.live_usd) == (provider.bill, 0, 2 * provider.bill)
    assert "in batches, for what would have cost" in run.summary
    assert not BatchAnswer.objects.exists()


def test_a_budget_too_small_for_the_worst_case_takes_several_waves(each_job, provider):
    provider.script = label
    run = run_for_real(each_job(12, budget_usd=0.05, **BATCH))

    assert (run.status, asked(provider), provider.live_calls) == (Status.SUCCESS, list(range(1, 13)), [])
    assert len(provider.batches) > 1
    for batch in provider.batches:
        assert sum(call.body["max_tokens"] for call in batch.calls) * Decimal("5e-6") <= Decimal("0.05")


def test_calls_that_failed_or_were_cut_off_go_in_the_next_batch(each_job, provider):
    def script(request):
        return Fill() if ticket_in(request) <= 3 and request.body["max_tokens"] < 8192 else label(request)

    provider.script, provider.batch_script = script, [BatchPlan(failed=0.25), BatchPlan()]
    run = run_for_real(each_job(8, budget_usd=0.2, **BATCH))

    assert (statuses(run), provider.live_calls) == (["success"] * 8, []), run.summary
    cut_off = [call for call in provider.calls if call.output_tokens == call.body["max_tokens"]]
    assert len(provider.calls) == 8 + len(cut_off) > 8
    assert run.cost_usd == provider.bill


def test_a_slow_batch_is_given_up_in_time_and_the_rest_go_live(each_job, provider):
    provider.script, provider.batch_script = label, [BatchPlan(seconds=math.inf, early=0.5)]
    run = run_for_real(each_job(8, batch=True, deadline="7s"))

    assert (run.status, asked(provider), len(provider.live_calls)) == (Status.SUCCESS, list(range(1, 9)), 4)
    assert "4 items went live: the batch had not ended in time" in run.summary
    assert run.cost_usd == provider.bill


def test_a_batch_that_does_not_end_leaves_money_for_live_calls(each_job, provider):
    provider.script, provider.batch_script = label, [BatchPlan(seconds=math.inf)]
    run = waiting_run(each_job(10, budget_usd=0.1, **BATCH))
    assert 0 < run.presumed_usd <= Decimal("0.075")

    go_on_without_the_batch(run)
    assert (run.status, len(provider.live_calls)) == (Status.SUCCESS, 10)
    assert f"Its batch had not ended, and {dollars(run.presumed_usd)} was still reserved" in run.summary
    assert "cancelled" not in run.summary


def test_the_money_for_live_calls_takes_no_room_from_answers_of_unknown_length(each_job, provider):
    waiting_run(each_job(10, budget_usd=0.22, **BATCH))
    assert min(call.body["max_tokens"] for call in provider.batches[0].calls) > 3500


def test_a_single_prompt_goes_live_with_what_its_batch_has_left_it(provider):
    provider.batch_script = [BatchPlan(seconds=math.inf)]
    run = waiting_run(single_prompt(budget_usd=0.1, timeout="20s"))
    go_on_without_the_batch(run)
    assert (run.status, len(provider.live_calls)) == (Status.SUCCESS, 1), run.summary


def test_after_a_batch_for_an_unknown_model_the_fallback_has_a_batch(each_job, provider):
    provider.script = lambda request: NOT_FOUND if "haiku" in request.body["model"] else label(request)
    run = run_for_real(each_job(3, models=["claude-haiku-5-5", "claude-sonnet-5-6"], **BATCH))

    assert list(run.batches.order_by("pk").values_list("model", "finished")) == [
        ("claude-haiku-5-5", 0),
        ("claude-sonnet-5-6", 3),
    ]
    assert (run.status, run.cost_usd) == (Status.SUCCESS, provider.bill)


def test_a_batch_says_how_many_of_its_calls_expired(each_job, provider):
    provider.script, provider.batch_script = label, [BatchPlan(expired=0.5)]
    waiting_run(each_job(4, **BATCH))
    assert look().note == "The provider ended it with 2 calls unanswered."


def test_without_a_batch_api_the_items_go_live(each_job, provider):
    provider.script, provider.batch_script = label, [BatchPlan(refusal=NOT_FOUND)]
    run = run_for_real(each_job(3, **BATCH))
    assert (run.status, len(provider.live_calls), run.cost_usd) == (Status.SUCCESS, 3, provider.bill)
    assert "3 items went live" in run.summary


def test_a_provider_too_busy_for_a_batch_is_asked_again(each_job, provider):
    provider.script, provider.batch_script = label, [BatchPlan(refusal=rate_limited(0.1)), BatchPlan()]
    run = run_for_real(each_job(3, batch=True, deadline="20s", max_attempts=1))
    assert (run.status, provider.live_calls, run.cost_usd) == (Status.SUCCESS, [], provider.bill), run.summary


def test_a_budget_that_runs_out_in_batches_leaves_the_rest_for_a_retry(each_job, provider):
    provider.script = lambda request: label(request, input_tokens=1500, output_tokens=200)
    run = run_for_real(each_job(8, budget_usd=0.02, max_tokens=300, **BATCH))
    assert (run.status, run.reason) == (Status.PARTIAL, "over_budget"), run.summary
    assert run.cost_usd == provider.bill <= Decimal("0.02")
    assert re.search(r"The rest would cost about \S+ live\.", run.summary)

    assert (retry(run).status, asked(provider)) == (Status.SUCCESS, list(range(1, 9)))


def test_a_retry_waits_for_what_a_cancelled_batch_had_finished(each_job, provider):
    provider.script = label
    provider.batch_script = [BatchPlan(seconds=math.inf, early=0.5), BatchPlan()]
    run = manual.run_now(each_job(6, **BATCH).pk, timezone.now())
    perform_due("agents")
    manual.cancel(run.pk, "test", timezone.now())

    run.refresh_from_db()
    assert "A retry with the same prompt keeps what that batch has answered." in run.summary

    again = retry(run)
    assert (again.status, asked(provider)) == (Status.SUCCESS, [1, 2, 3, 4, 5, 6])


@pytest.mark.parametrize("api", ["anthropic", "openai", "responses"])
def test_each_turn_of_a_single_prompt_is_a_batch(provider, api, tmp_path):
    Provider.objects.create(
        name="own", data={"api": api, "base_url": provider.url, "prices": {"model": PRICES | {"batch": None}}}
    )
    (tmp_path / "note.txt").write_text("All is well.")
    provider.script = [UseTool("list_folder", {}), Say("Done.")]
    run = run_for_real(single_prompt(models=["own:model"], tools=[{"folder": str(tmp_path)}]))

    assert (run.status, run.output) == (Status.SUCCESS, "Done."), run.summary
    assert (len(provider.batches), provider.live_calls, run.cost_usd) == (2, [], provider.bill)
    assert "note.txt" in str(provider.calls[1].body)


def test_a_trial_is_live(provider):
    trial = perform(manual.run_now(single_prompt().pk, timezone.now(), trial=True))
    assert (trial.status, len(provider.live_calls), provider.batches) == (Status.SUCCESS, 1, [])


def test_live_calls_that_the_deadline_cuts_short_are_counted_and_explained(each_job, provider):
    provider.script = lambda request: label(request) if ticket_in(request) < 3 else Hang()
    provider.batch_script = [BatchPlan(refusal=NOT_FOUND)]
    run = run_for_real(each_job(3, batch=True, deadline="2.5s"))
    assert "2 items went live: " in run.summary


def test_many_claims_take_no_more_queries_than_one(tickets, django_assert_num_queries):
    keys = {"inputs": tickets(1), "each": {"of": "tickets"}, "prompt": "{{ item }}", "on_demand": True, **BATCH}
    for number in range(1, 4):
        job = make_job(f"list-{number}", timezone.now(), **keys)
        run = manual.run_now(job.pk, timezone.now())
        Run.objects.filter(pk=run.pk).update(item_count=number)
        Item.objects.bulk_create(Item(run=run, number=each, key=each) for each in range(number))
        LiveStretch.objects.create(run=run, job_id=job.pk, items=1, seconds=number, concurrency=1)
    claims = [Claim.of(run) for run in Run.objects.order_by("pk")]

    with django_assert_num_queries(3):
        work_left = work_left_of(claims)
    assert [work.duration.seconds for work in work_left.values()] == [1, 4, 9]


@pytest.mark.parametrize(("trigger", "status"), [("manual", Status.CANCELLED), ("backfill", Status.WAITING)])
def test_a_pause_while_a_batch_is_created_is_not_missed(provider, monkeypatch, trigger, status):
    def pausing(calls):
        editing.pause([job.pk], "test", timezone.now())
        return BatchPlan(seconds=math.inf)

    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")  # for the provider's thread
    job, provider.batch_script = single_prompt(), pausing
    Run.objects.filter(pk=manual.run_now(job.pk, timezone.now()).pk).update(trigger=trigger)
    perform_due("agents")
    look()

    assert Run.objects.values_list("status", "reason").get() == (status, "paused")
    assert bool(provider.batches[0].cancelled_at) == (status == Status.CANCELLED)


def test_a_single_prompt_sends_no_batch_once_its_job_is_paused(provider, monkeypatch):
    def plan_and_pause(*arguments):
        editing.pause([job.pk], "test", timezone.now())
        return next_step(*arguments)

    monkeypatch.setattr("scheduler.worker.desk.next_step", plan_and_pause)
    job = single_prompt()
    run = waiting_run(job)
    assert (run.status, run.cost_usd, provider.batches) == (Status.CANCELLED, 0, [])
