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
