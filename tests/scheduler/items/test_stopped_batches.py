"""A run that is stopped while it waits for a batch, and its retry."""

import math

import pytest
from django.db import connection
from django.utils import timezone

from agents.scripted import BatchPlan, UseTool
from reports.items import results
from reports.models import Status
from scheduler.jobs import editing
from scheduler.models import Job
from scheduler.runs import manual
from tests.support.batches import look
from tests.support.items import BATCH, asked, label, retry, ticket_in, waiting_run
from tests.support.jobs import make_job
from tests.support.workers import perform_due

pytestmark = pytest.mark.django_db(transaction=True)
CORRECTED = [{"id": "t0", "text": "ticket 9"}, *({"id": f"t{n}", "text": f"ticket {n}"} for n in (1, 2))]


@pytest.fixture
def cancelled(each_job, provider):
    """Its batch has answered all three items, and it has read none."""
    provider.script = label
    run = waiting_run(each_job(3, **BATCH))
    manual.cancel(run.pk, "test", timezone.now())
    look()
    provider.requests, provider.batches = [], []
    return run


def as_another_source(inputs):
    """Any change to an input counts, as a new name for its file does."""
    return {"tickets": inputs["tickets"] | {"max_size": "1MB"}}


def edit(run, **changes):
    job = Job.objects.get(pk=run.job_id)
    make_job(job.name, timezone.now(), **job.spec.model_dump(mode="json", exclude_unset=True) | changes)


def test_a_retry_says_whose_list_it_has(cancelled, provider, tickets):
    tickets(CORRECTED)
    again = retry(cancelled)
    assert (again.status, asked(provider)) == (Status.SUCCESS, [])
    assert f"It took over the list of run {cancelled.pk}" in again.summary


def test_a_retry_with_a_new_file_keeps_the_answers_for_rows_that_are_the_same(cancelled, provider, tickets):
    edit(cancelled, inputs=as_another_source(tickets(CORRECTED)))
    again = retry(cancelled)

    assert [result["output"] for result in results(again)] == ["label 9", "label 1", "label 2"]
    assert asked(provider) == [9] and "took over" not in again.summary


def test_a_retry_that_can_keep_nothing_reads_the_file_again(cancelled, provider, tickets):
    tickets(CORRECTED)
    edit(cancelled, prompt="Sort: {{ item.text }}")
    assert (retry(cancelled).status, asked(provider)) == (Status.SUCCESS, [1, 2, 9])


def test_a_retry_says_how_long_it_waits_for_a_batch_that_is_being_cancelled(each_job, provider):
    provider.batch_script = [BatchPlan(seconds=math.inf)]
    run = waiting_run(each_job(3, batch=True, deadline="1h"))
    manual.cancel(run.pk, "test", timezone.now())
    again = manual.retry(run.pk, timezone.now())
    perform_due("agents")
    again.refresh_from_db()
    assert "up to 6m" in again.summary and "1h" not in again.summary


def test_a_pause_gives_the_counts_as_a_cancel_does(each_job, provider):
    run = waiting_run(each_job(3, **BATCH))
    editing.pause([run.job_id], "test", timezone.now())
    run.refresh_from_db()
    assert "3 are left. It was waiting when the job was paused." in run.summary and "A retry" in run.summary


def test_items_that_are_half_done_give_no_forecast(each_job, provider, tmp_path):
    def script(request):
        is_done = ticket_in(request) == 1 or len(request.body["messages"]) > 1
        return label(request) if is_done else UseTool("list_files")

    provider.script, provider.batch_script = script, [BatchPlan(), BatchPlan(seconds=math.inf)]
    run = waiting_run(each_job(5, tools=[{"folder": str(tmp_path)}], **BATCH))
    look()
    perform_due("agents")
    summary = manual.cancel(run.pk, "test", timezone.now()).summary
    assert "1 succeeded and 4 are left" in summary and "The rest would cost" not in summary


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite's plans do not depend on statistics")
@pytest.mark.parametrize("has_new_source", [True, False])
def test_postgresql_knows_of_both_lists_before_it_matches_them(cancelled, tickets, monkeypatch, has_new_source):
    monkeypatch.setattr("scheduler.items.carrying.LONG_LIST", 3)
    if has_new_source:
        edit(cancelled, inputs=as_another_source(tickets(3)))
    retry(cancelled)
    with connection.cursor() as cursor:
        cursor.execute("SELECT reltuples FROM pg_class WHERE relname = 'reports_item'")
        assert cursor.fetchone() == (6,)
