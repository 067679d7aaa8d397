"""django-celery-beat with django-celery-results, and database connections kept open."""

import os
import sys

import django
import environ
from celery import Celery
from django.conf import settings
from django.core.management import call_command

from benchmarks.burst.stamps import stamp

settings.configure(
    DATABASES={"default": {**environ.Env.db_url_config(os.environ["DATABASE"]), "CONN_MAX_AGE": None}},
    INSTALLED_APPS=["django_celery_beat", "django_celery_results"],
    TIME_ZONE="UTC",
)
django.setup()
app = Celery("burst", broker=os.environ["BROKER"], backend="django-db")
app.conf.update(beat_scheduler="django_celery_beat.schedulers:DatabaseScheduler", worker_prefetch_multiplier=64)
app.task(name="job")(stamp)

if sys.argv[1:] == ["setup"]:
    from django_celery_beat.models import CrontabSchedule, PeriodicTask

    call_command("migrate", verbosity=0)
    crontab = CrontabSchedule.objects.create(minute=os.environ["CRON"].split()[0])
    rows = [
        PeriodicTask(name=f"job-{n}", task="job", args=f"[{n}]", crontab=crontab)
        for n in range(int(os.environ["JOBS"]))
    ]
    PeriodicTask.objects.bulk_create(rows)
else:
    app.start(["--quiet", *sys.argv[1:]])
