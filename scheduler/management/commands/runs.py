from collections.abc import Iterator
from itertools import islice
from typing import Any

from django.core.management.base import CommandParser
from django.db.models import QuerySet

from reports.batch_report import reserved_by_run
from reports.models import Run, Status
from reports.progress import failed_counts, items_done
from reports.render.as_json import MOST_ITEMS, streamed_runs
from reports.render.json_pieces import json_pieces
from reports.render.wording import counted, spend
from scheduler.jobs import names
from scheduler.management import base

AT_ONCE = 500


class Command(base.Command):
    help = "Shows history, newest first."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("job", nargs="?")
        parser.add_argument("--limit", metavar="N", type=lambda text: base.whole_number(text, 10**9), default=20)
        parser.add_argument("--status", choices=Status.values)
        parser.add_argument(
            "--whole",
            action="store_true",
            help=f"With --json, give the output and calls even of a run that has more than {MOST_ITEMS:,} items.",
        )

    def handle(self, *, job: str | None, limit: int, status: str | None, whole: bool, json: bool, **_: Any) -> None:
        runs = self._of(job) if job else Run.objects.order_by("-pk")
        runs = (runs.filter(status=status) if status else runs).defer("progress", "withheld")[:limit]
        if json:
            listed = (data for group in _groups(runs) for data in streamed_runs(group, whole=whole))
            self.print_pieces(json_pieces(listed))
            return
        self.print_table(["Run", "Job", "Period", "Trigger", "Status", "Cost", "Summary"], _rows(runs))

    def _of(self, name: str) -> QuerySet[Run]:
        """History outlives a deleted job."""
        return Run.objects.filter(job_id__in=names.ids_of(name) or [base.find_job(name).pk]).order_by("-pk")


def _groups(runs: QuerySet[Run]) -> Iterator[list[Run]]:
    rows = runs.iterator(AT_ONCE)
    while group := list(islice(rows, AT_ONCE)):
        yield group


def _rows(runs: QuerySet[Run]) -> Iterator[list[object]]:
    for group in _groups(runs.defer("output")):
        failed = failed_counts(run for run in group if run.is_open)  # once it has ended, its summary says so
        done, reserved = items_done(group), reserved_by_run(group)
        for run in group:
            failures = f"[{counted(failed[run.pk], 'failed item')}]" if run.pk in failed else ""
            summary = " ".join(filter(None, [run.summary, done.get(run.pk), failures]))
            cost = spend(run.cost_usd, run.presumed_usd, reserved[run.pk]) if run.cost_usd else ""
            yield [run.pk, run.job_name, run.period, run.trigger, run.status, cost, summary]
