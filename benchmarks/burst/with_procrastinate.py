"""One Procrastinate worker. Only the `first` defers periodic jobs, since two would race for each."""

import os
import sys

import procrastinate

from benchmarks.burst.stamps import stamp

app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=os.environ["DATABASE"], max_size=12))


@app.task(name="job")
async def job(timestamp: int, number: int) -> None:
    stamp(number)


if sys.argv[1:] == ["setup"]:
    with app.open():
        app.schema_manager.apply_schema()
else:
    for number in range(int(os.environ["JOBS"])) if sys.argv[1:] == ["first"] else ():
        app.periodic(cron=os.environ["CRON"], periodic_id=str(number), task_kwargs={"number": number})(job)
    app.run_worker(concurrency=10)
