import gc
from typing import Any

from config.celery import app
from scheduler.management import base


class Command(base.Command):
    help = "Opens the runs that are due, and fires ordinary Celery periodic tasks."
    reports = False

    def handle(self, **_: Any) -> None:
        gc.freeze()  # else a full collection walks every loaded module, in mid-burst
        app.Beat(quiet=True, socket_timeout=None).run()
