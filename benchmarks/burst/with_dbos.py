"""One DBOS process. With `setup`, it only creates the schedules."""

import os
import sys
import threading
from datetime import datetime

from dbos import DBOS

from benchmarks.burst.stamps import stamp

DBOS(
    config={
        "name": "burst",
        "system_database_url": os.environ["DATABASE"],
        "application_version": "1",
        "executor_id": str(os.getpid()),
        "log_level": "WARNING",
        "max_executor_threads": 4,
    }
)


@DBOS.workflow()
def job(period: datetime, number: int) -> None:
    stamp(number)


DBOS.launch()
if sys.argv[1:] == ["setup"]:
    # The default queue looks for work once a second. A limit for each worker makes the two share a burst.
    DBOS.register_queue("burst", polling_interval_sec=0.02, worker_concurrency=200)
    common = {"workflow_fn": job, "schedule": os.environ["CRON"], "queue_name": "burst"}
    DBOS.apply_schedules(
        [{"schedule_name": f"job-{n}", "context": n, **common} for n in range(int(os.environ["JOBS"]))]
    )
    DBOS.destroy()
else:
    threading.Event().wait()
