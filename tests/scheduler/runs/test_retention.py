from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from reports.models import Item, Run
from scheduler.jobs.spec import Settings
from scheduler.models import Installation
from scheduler.runs import retention
from tests.support.item_runs import item_run

pytestmark = pytest.mark.django_db


def test_long_lists_are_not_all_deleted_in_one_transaction(monkeypatch):
    monkeypatch.setattr(retention, "MOST_ITEMS", 4)
    Installation.store(Settings(keep_runs_for="1d", keep_runs_per_job=1))
    now = timezone.now()
    *_, kept = (item_run(now - timedelta(days=9 - day), "s" * size) for day, size in enumerate([2, 2, 9, 3, 1]))
    with CaptureQueriesContext(connection) as queries:
        assert retention.prune(now) == 4
    assert sum(query["sql"].startswith('DELETE FROM "reports_item" ') for query in queries) == 3
    assert (Run.objects.get(), Item.objects.count()) == (kept, 1)
