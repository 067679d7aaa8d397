"""What a person is told where items and batches meet other features."""

import pytest
from django.utils import timezone

from scheduler.models import Replay
from tests.support.items import label
from tests.support.jobs import make_job
from tests.support.registry import cronwise

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(autouse=True)
def signals_stay(monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)


def test_a_run_whose_batch_has_ended_does_not_say_that_it_needs_a_worker(provider):
    make_job("brief", timezone.now(), cron="0 0 1 1 *", prompt="Hello", batch=True, deadline="5h")
    assert "worker" not in cronwise("run", "brief").err


def test_a_replay_that_read_no_list_is_not_said_to_give_the_same(each_job, provider, admin_client):
    provider.script = label
    each_job(2)
    cronwise("run", "classify")
    each_job(2, each={"key": "no_such_column"})
    shown = cronwise("replay", "classify", expect=1).out
    page = admin_client.get(f"/admin/scheduler/job/replays/{Replay.objects.get().pk}/").text
    assert ("are the same" in shown, "is the same" in page) == (False, False)
