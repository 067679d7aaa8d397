"""How each scheduler is set up, started, and asked how many runs it has recorded as finished."""

import sys
from collections.abc import Callable
from dataclasses import dataclass

from tests.support.product import Product


@dataclass(frozen=True)
class Contender:
    package: str
    start: Callable[[Product, int, str], None]
    recorded: str


def cronwise(product: Product, jobs: int, cron: str) -> None:
    product.env["CRONWISE_FUNCTIONS"] = "benchmarks.burst.stamps"
    product.cronwise("migrate")
    job = {"cron": cron, "function": "benchmarks.burst.stamps.stamp"}
    product.apply({"jobs": {f"job-{number}": {**job, "params": {"number": number}} for number in range(jobs)}})
    product.start("worker", "--concurrency", 2)
    product.start("beat")


def peer(module: str, *roles: list[str]) -> Callable[[Product, int, str], None]:
    def start(product: Product, jobs: int, cron: str) -> None:
        product.command = [sys.executable, "-m", f"benchmarks.burst.{module}"]
        product.env |= {"JOBS": str(jobs), "CRON": cron}
        product.cronwise("setup")
        for role in roles:
            product.start(*role)

    return start


CONTENDERS = {
    "Cronwise": Contender("cronwise", cronwise, "SELECT count(*) FROM reports_run WHERE status = 'success'"),
    "DBOS": Contender(
        "dbos",
        peer("with_dbos", ["serve"], ["serve"]),
        "SELECT count(*) FROM dbos.workflow_status WHERE status = 'SUCCESS'",
    ),
    "Procrastinate": Contender(
        "procrastinate",
        peer("with_procrastinate", ["first"], ["second"]),
        "SELECT count(*) FROM procrastinate_jobs WHERE status = 'succeeded'",
    ),
    "django-celery-beat": Contender(
        "django-celery-beat",
        peer("with_celery_beat", ["worker", "--concurrency=2", "--without-gossip", "--without-mingle"], ["beat"]),
        "SELECT count(*) FROM django_celery_results_taskresult WHERE status = 'SUCCESS'",
    ),
}
