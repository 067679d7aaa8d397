"""The function that the jobs run. It is copied into the product's data directory."""

import os
import time
from pathlib import Path
from typing import Any

from django.db import connection


def perform(ctx: Any, seconds: float = 0, outlast_period: bool = False) -> int:
    period = ctx.period.isoformat()
    with Path("executions").open("a") as executions:
        executions.write(f"{ctx.job} {period} {ctx.idempotency_key}\n")
    ctx.once(lambda: connection.cursor().execute("INSERT INTO chaos_effects VALUES (%s, %s)", [ctx.job, period]))
    time.sleep(seconds)
    busy = Path(f"busy-{os.getpid()}")
    while outlast_period and time.time() < ctx.period.timestamp() + 65 and not Path("calm").exists():
        busy.touch()
        time.sleep(0.2)
    busy.unlink(missing_ok=True)
    return ctx.attempt
