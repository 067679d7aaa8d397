"""For tests of jobs that have `each`."""

import json
import re

from django.utils import timezone

from agents.scripted import Say
from reports.items import results
from reports.models import Run
from scheduler.runs import manual
from scheduler.worker.foreground import run_in_foreground
from tests.support.batches import age
from tests.support.jobs import make_job
from tests.support.workers import perform_due

LABELLED = [{"contains": "label"}]
BATCH = {"batch": True, "deadline": "5h"}


def ticket_in(request):
    """The number of the ticket that the request is about."""
    return int(re.findall(r"ticket (\d+)", json.dumps(request.body))[0])


def label(request, **reply):
    return Say(f"label {ticket_in(request)}", **reply)


def spoiling(*numbers):
    """A script whose answers to these tickets fail the check LABELLED."""
    return lambda request: Say("no idea") if ticket_in(request) in numbers else label(request)


def asked(provider):
    return sorted(map(ticket_in, provider.calls))


def statuses(run):
    return [result["status"] for result in results(run)]


def perform(run):
    return run_in_foreground(run.pk, show=lambda run: None)


def retry(run):
    return perform(manual.retry(run.pk, timezone.now()))


def single_prompt(**keys):
    return make_job("brief", timezone.now(), on_demand=True, prompt="Write about ticket 1.", **BATCH | keys)


def waiting_run(job):
    run = manual.run_now(job.pk, timezone.now())
    perform_due("agents")
    run.refresh_from_db()
    return run


def go_on_without_the_batch(run):
    age("cancel_at", "live_at", hours=4)
    Run.objects.update(not_before=timezone.now())
    perform_due("agents")
    run.refresh_from_db()
