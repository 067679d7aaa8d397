"""Times one contender through its first firings."""

import math
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psycopg

from benchmarks.burst import stamps
from benchmarks.burst.contenders import CONTENDERS
from tests.support.product import Product
from tests.support.servers import Postgres, Redis

ROOT = Path(__file__).parents[2]
CUT_OFF = 55  # seconds after a firing, just before the next


@dataclass(frozen=True)
class Firing:
    contender: str
    jobs: int
    number: int
    started: int
    doubled: int
    median_lag: float | None  # None if that share had not started by the cut-off
    p99_lag: float | None
    runs_per_second: float


def measure(name: str, jobs: int, firings: int) -> list[Firing]:
    contender = CONTENDERS[name]
    with Postgres(durable=True) as postgres, Redis() as redis, tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "stamps")
        log.touch()
        servers = {"DATABASE": postgres.url(), "BROKER": redis.url}
        ours = {"CRONWISE_DATABASE_URL": postgres.url(), "CRONWISE_REDIS_URL": redis.url}
        with Product(folder, STAMPS=str(log), PYTHONPATH=str(ROOT), **servers, **ours) as product:
            first = math.ceil((time.time() + 20 + jobs / 600) / 60) * 60
            instants = [first + 60 * number for number in range(firings)]
            contender.start(product, jobs, f"{','.join(str(at // 60 % 60) for at in instants)} * * * *")
            if time.time() > first - 8:
                raise SystemExit(f"{name} was not ready in time. Is the machine busy?")
            results = []
            with psycopg.connect(postgres.url(), autocommit=True) as database:
                for number, due in enumerate(instants, 1):
                    results.append(_watch(name, jobs, number, due, log, database))
                    if results[-1].started < jobs:
                        break  # its backlog would run into the next firing
            return results


def _watch(name: str, jobs: int, number: int, due: float, log: Path, database: psycopg.Connection) -> Firing:
    def recorded() -> int:
        (total,) = database.execute(CONTENDERS[name].recorded).fetchone()
        return total - jobs * (number - 1)

    time.sleep(max(due - time.time(), 0))
    # The database is left alone until every job has started.
    while time.time() < due + CUT_OFF and (stamps.count(log) < jobs * number or recorded() < jobs):
        time.sleep(0.01)
    took = time.time() - due
    seen = [(job, at - due) for job, at in stamps.read(log) if at >= due]
    lags = sorted(dict(reversed(seen)).values())

    def lag(share: float) -> float | None:
        place = math.ceil(jobs * share) - 1
        return lags[place] if place < len(lags) else None

    return Firing(name, jobs, number, len(lags), len(seen) - len(lags), lag(0.5), lag(0.99), recorded() / took)
