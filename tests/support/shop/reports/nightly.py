import importlib.util
import logging
import os
import sys
import time
from datetime import date
from pathlib import Path

import django
from celery import shared_task
from celery.exceptions import SoftTimeLimitExceeded
from celery.utils.log import get_task_logger
from django.db import connection

from reports.models import Invoice


def surroundings(ctx):
    return {
        "python": sys.version_info[:2],
        "django": django.VERSION[:2],
        "folder": Path.cwd(),
        "has_cronwise": importlib.util.find_spec("scheduler") is not None,
        "variables": {name: os.environ.get(name) for name in ("STAGE", "TILL", "ANTHROPIC_API_KEY")},
        "zone": str(ctx.period.tzinfo),
        "invoices": Invoice.objects.count(),
    }


def invoice(ctx, total):
    def fail():
        Invoice.objects.create(total=-1)
        raise ValueError

    try:
        ctx.once(fail)
    except ValueError:
        ctx.log.info("Rolled back.")
    performed = ctx.once(lambda: Invoice.objects.create(total=total))
    if ctx.attempt == 1:
        ctx.save({"reached": "the effect"})
        os._exit(1)
    ctx.memory["last"] = str(total)
    return [performed, ctx.checkpoint, list(Invoice.objects.values_list("total", flat=True))]


def weekday(day: date):
    """Gives a day's number in its week."""
    return day.isoweekday()


def rows(yesterday):
    return {"type": type(yesterday).__name__}


def is_short(output):
    return len(output) < 100


@shared_task(bind=True, name="shop.revenue", max_retries=2)
def revenue(self, succeeds_at):
    if self.request.retries < succeeds_at:
        raise self.retry(exc=ConnectionError("the till is offline"), countdown=0.1)
    return {"retries": self.request.retries}


@shared_task
def chatty():
    get_task_logger(__name__).info("From the task's logger.")
    logging.getLogger(__name__).info("From the module's logger.")
    logging.getLogger("library").info("A library's detail.")
    logging.getLogger("library").warning("A library's warning.")


@shared_task(soft_time_limit=0.1, time_limit=0.5)
def slow(heeds):
    while True:
        try:
            time.sleep(60)
        except SoftTimeLimitExceeded:
            if heeds:
                return "cut short"
        except Exception:
            continue


def was_connected():
    connected = connection.connection is not None
    Invoice.objects.count()
    return [os.getpid(), connected]
