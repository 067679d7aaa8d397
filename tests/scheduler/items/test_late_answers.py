"""A run has gone live, and the batch that it gave up brings answers after all."""

import asyncio
import math

import pytest
from django.db import connection
from django.utils import timezone

from agents.scripted import BatchPlan, Fill, UseTool
from reports.batch_report import BatchReport
from reports.models import BatchAnswer, Item, LiveStretch, Status
from reports.render.progress import batch_lines
from reports.render.wording import dollars
from scheduler.runs import manual
from scheduler.worker.budget import RunBudget
from tests.support.batches import look
from tests.support.items import BATCH, go_on_without_the_batch, label, single_prompt, ticket_in, waiting_run

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def go_on(monkeypatch):
    """The batch is collected just as the run asks for the money for its nth live call."""

    def collect():
        look(), look()
        connection.close()

    def go_on(run, nth=1):
        reserve, quotes = RunBudget.reserve, []

        async def collect_first(budget, quote):
            quotes.append(quote)
            if len(quotes) == nth:
                await asyncio.to_thread(collect)
            return await reserve(budget, quote)

        monkeypatch.setattr(RunBudget, "reserve", collect_first)
        go_on_without_the_batch(run)

    return go_on


def one_at_a_time(each_job, count, **keys):
    return each_job(count, each={"concurrency": 1}, **BATCH | keys)


def test_no_item_is_asked_for_once_its_answer_is_there(each_job, provider, go_on):
    provider.script, provider.batch_script = label, [BatchPlan(seconds=math.inf, early=0.75)]
    run = waiting_run(one_at_a_time(each_job, 8))
    go_on(run, nth=2)

    assert (run.status, run.cost_usd) == (Status.SUCCESS, provider.bill)
    answered = {ticket_in(call) for call in provider.calls if call.batch}
    live = sorted(map(ticket_in, provider.live_calls))
    assert (len(answered), live) == (6, sorted({1} | set(range(1, 9)) - answered))  # the first went before it ended
    assert f"{len(live)} items went live" in run.summary
    # Otherwise the next run would take live calls for faster than they are.
    assert LiveStretch.objects.get().items == len(live)


def test_nor_is_a_single_prompt(provider, go_on):
    provider.script, provider.batch_script = label, [BatchPlan(seconds=math.inf, early=1)]
    run = waiting_run(single_prompt(timeout="20s"))
    go_on(run)

    assert (run.status, run.output, provider.live_calls) == (Status.SUCCESS, "label 1", [])
    assert "went live" not in run.summary and not BatchAnswer.objects.exists()


@pytest.mark.parametrize("has_items", [True, False])
@pytest.mark.parametrize(("nth", "live_calls"), [(1, 1), (2, 2)])
def test_an_answer_serves_only_its_own_turn(each_job, provider, go_on, tmp_path, has_items, nth, live_calls):
    def script(request):
        return label(request) if len(request.body["messages"]) > 1 else UseTool("list_files")

    provider.script, provider.batch_script = script, [BatchPlan(seconds=math.inf, early=1)]
    keys = {"tools": [{"folder": str(tmp_path)}], "timeout": "20s"}
    run = waiting_run(one_at_a_time(each_job, 1, **keys) if has_items else single_prompt(**keys))
    go_on(run, nth)

    assert (run.status, len(provider.live_calls)) == (Status.SUCCESS, live_calls), run.summary


def test_an_answer_that_was_cut_off_is_done_again_live(each_job, provider, go_on):
    provider.script = lambda request: Fill() if request.batch else label(request)
    provider.batch_script = [BatchPlan(seconds=math.inf, early=1)]
    run = waiting_run(one_at_a_time(each_job, 4, budget_usd=0.12))
    go_on(run)

    assert (run.status, sorted(map(ticket_in, provider.live_calls))) == (Status.SUCCESS, [1, 2, 3, 4]), run.summary
    assert run.items.get(number=1).needs_room


def test_a_summary_counts_only_the_answers_that_a_retry_can_use(each_job, provider):
    provider.script = label
    run = waiting_run(each_job(3, **BATCH))
    look()
    run.items.filter(number=1).update(status=Item.Status.SUCCESS)  # as if by a live call that was under way

    assert "keeps 2 answers" in manual.cancel(run.pk, "test", timezone.now()).summary


@pytest.mark.parametrize("has_items", [True, False])
def test_what_was_paid_for_twice_is_a_loss_and_not_a_saving(each_job, provider, admin_client, has_items):
    provider.script, provider.batch_script = label, [BatchPlan(seconds=math.inf, early=1)]
    run = waiting_run(each_job(1, timeout="20s", **BATCH) if has_items else single_prompt(timeout="20s"))
    go_on_without_the_batch(run)
    look()
    batch = look()
    run.refresh_from_db()

    report = BatchReport.of(run)
    assert (report.saving.paid, report.saving.usd) == (provider.bill, -batch.paid_usd)
    assert f"so batches cost {dollars(batch.paid_usd)} more." in batch_lines(report)[0]
    for page, words in ((f"reports/run/{run.pk}/change/", "1 call was paid for twice"), ("", "more than they saved")):
        assert words in admin_client.get(f"/admin/{page}").text


def test_items_count_as_live_even_if_their_attempt_is_lost(each_job, provider):
    provider.script, provider.batch_script = label, [BatchPlan(seconds=math.inf)]
    run = waiting_run(each_job(3, **BATCH))
    go_on_without_the_batch(run)
    LiveStretch.objects.update(items=0, seconds=0)  # as a killed worker leaves it

    assert [reason.items for reason in BatchReport.of(run).went_live] == [3]
