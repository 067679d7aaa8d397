from decimal import Decimal

import pytest
from django.utils import timezone

from reports.items import results
from reports.models import ItemList, Status
from scheduler.jobs.memory import edit_state
from scheduler.models import StoredJobState
from scheduler.runs import manual
from tests.support.items import LABELLED, asked, label, perform, retry, spoiling, statuses
from tests.support.jobs import make_job, run_for_real
from tests.support.web import Site

pytestmark = pytest.mark.django_db(transaction=True)


def test_a_few_bad_items_are_named_and_a_retry_does_only_those(each_job, provider):
    provider.script = spoiling(3)
    run = run_for_real(each_job(6, checks=LABELLED))
    assert run.status == Status.SUCCESS
    assert run.summary.startswith("Of 6 items, 5 succeeded and 1 failed.") and "failed is t3" in run.summary

    provider.script, provider.requests = label, []
    again = retry(run)
    assert (statuses(again), asked(provider)) == (["success"] * 6, [3])
    assert [result["output"] for result in results(again)] == [f"label {n}" for n in range(1, 7)]
    with pytest.raises(manual.NotPossible):
        manual.retry(run.pk, timezone.now())


def test_at_its_budget_a_run_is_partial_and_a_retry_takes_up_its_own_list(each_job, tickets, provider):
    provider.script = lambda request: label(request, input_tokens=1000, output_tokens=200)
    job = each_job(20, budget_usd=0.06)
    run = run_for_real(job)
    done = statuses(run).count("success")

    assert (run.status, run.reason) == (Status.PARTIAL, "over_budget"), run.summary
    assert Decimal("0.04") < run.cost_usd <= Decimal("0.06")
    assert f"{done} succeeded and {20 - done} are left" in run.summary
    assert "would cover it" not in run.summary and "The rest would cost about" in run.summary
    job.refresh_from_db()
    assert job.failing

    tickets(1)
    again = retry(run)
    assert (again.status, asked(provider)) == (Status.SUCCESS, list(range(1, 21)))


def test_feed_items_that_a_partial_run_did_are_not_paid_for_again_by_the_next(provider):
    provider.script = lambda request: label(request, input_tokens=1000, output_tokens=500)
    entries = "".join(f"<item><guid>{n}</guid><title>ticket {n}</title></item>" for n in range(1, 6))
    keys = {"each": {"of": "news", "key": "title", "concurrency": 1}, "prompt": "{{ item.title }}", "budget_usd": 0.03}
    with Site() as site:
        feed = site.serve("/", f"<rss><channel>{entries}</channel></rss>", content_type="application/rss+xml")
        job = make_job("news", timezone.now(), on_demand=True, inputs={"news": {"feed": feed}}, **keys)
        endings = [run_for_real(job).reason for _ in range(3)]

    assert (endings, asked(provider)) == (["over_budget", "done", "unchanged"], [1, 2, 3, 4, 5])


def test_a_retry_keeps_the_feed_items_that_only_a_later_run_has_read(provider):
    keys = {"each": {"of": "news", "max_failed": 0, "concurrency": 1}, "prompt": "{{ item.title }}", "checks": LABELLED}
    with Site() as site:

        def publish(*numbers):
            entries = "".join(f"<item><title>ticket {number}</title></item>" for number in numbers)
            return site.serve("/", f"<rss><channel>{entries}</channel></rss>")

        job = make_job("news", timezone.now(), on_demand=True, inputs={"news": {"feed": publish(2, 1)}}, **keys)
        provider.script = spoiling(2, 3)
        first = run_for_real(job)
        publish(3)
        assert run_for_real(job).status == Status.FAILED
        publish(4)
        provider.script = label
        assert retry(first).status == Status.SUCCESS
        assert [result["output"] for result in results(run_for_real(job))] == ["label 3", "label 4"]


def test_a_retry_does_not_undo_a_cursor_that_a_person_has_edited_since_the_list_was_read(each_job, provider):
    provider.script = spoiling(2)
    job = each_job(2, checks=LABELLED)
    first = run_for_real(job)
    assert ItemList.objects.get().value["cursors"] != {}
    edit_state(job.pk, timezone.now(), cursors={"tickets": "edited"})
    provider.script = label
    assert retry(first).status == Status.SUCCESS
    assert StoredJobState.objects.get().cursors == {"tickets": "edited"}


def test_a_refused_retry_names_the_run_that_stands_in_its_way(each_job, provider):
    provider.script = spoiling(2)
    run = run_for_real(each_job(3, checks=LABELLED))
    again = manual.retry(run.pk, timezone.now())
    with pytest.raises(manual.NotPossible, match=f"Run {again.pk} is still open"):
        manual.retry(run.pk, timezone.now())

    provider.script = label
    perform(again)
    assert not manual.may_retry(run)
    with pytest.raises(manual.NotPossible, match=f"Run {again.pk} has succeeded"):
        manual.retry(run.pk, timezone.now())


def test_a_retry_keeps_its_successes_when_the_prompt_gets_a_new_input(each_job, provider):
    provider.script = spoiling(2)
    job = each_job(3, checks=LABELLED)
    run = run_for_real(job)
    inputs = job.spec.inputs | {"guide": {"command": "echo Be brief."}}
    edit = {"inputs": inputs, "prompt": "{{ inputs.guide }} {{ item.text }}"}
    make_job(job.name, timezone.now(), cron="0 0 1 1 *", each=job.spec.each, checks=LABELLED, **edit)

    provider.script, provider.requests = label, []
    assert (statuses(retry(run)), asked(provider)) == (["success"] * 3, [2])
