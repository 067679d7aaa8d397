"""What the commands that perform runs themselves share."""

import logging
import signal
import sys
from contextlib import nullcontext

from django.utils import timezone

from reports.models import Run, Status
from reports.render.approvals import exact_arguments, how_to_answer
from reports.render.as_json import streamed_run
from reports.render.json_pieces import json_pieces
from scheduler.batches.queries import open_batch_of
from scheduler.jobs.spec import read_spec
from scheduler.management import base
from scheduler.management.items import print_first_items
from scheduler.management.progress import Ticker
from scheduler.runs import manual
from scheduler.runs.approvals import APPROVAL
from scheduler.worker import events, lifecycle
from scheduler.worker.foreground import can_run_here, run_in_foreground, wind_up_batch


class ForegroundCommand(base.Command):
    last_shown = ("", 0)
    ticker: Ticker | None = None

    def see_through(self, run: Run, json: bool) -> None:
        """Follows the run, prints it, and exits with 1 unless it did its work. Interrupting it cancels it."""
        run = self.follow(run)
        if run.is_open:
            run = manual.cancel(run.pk, self.actor, timezone.now())
        if not run.is_open and can_run_here(run) and open_batch_of(run.pk):
            self._wind_up(run)
        if json:
            self.print_pieces(json_pieces(streamed_run(run)))
        else:
            self._print(run)
        if not did_its_work(run):
            sys.exit(1)

    def follow(self, run: Run) -> Run:
        """Takes the run to its end. It is still open if the person interrupted it."""
        logging.getLogger("cronwise").setLevel(logging.WARNING)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: lifecycle.begin_shutdown(at_once=True))
        spec = read_spec(run.definition.text)
        self.ticker = Ticker(run.pk, self.stderr) if spec.each or spec.batch else None
        with self.ticker or nullcontext():
            run = run_in_foreground(run.pk, self._show_progress)
        events.announce_stored(run.pk)
        return run

    def _show_progress(self, run: Run) -> None:
        if not run.reason or (run.summary, run.attempts_made) == self.last_shown:
            return
        self.last_shown = (run.summary, run.attempts_made)
        lines = [run.summary]
        if run.reason == APPROVAL:
            *_, approval = run.approvals.all()
            lines += [exact_arguments(approval), how_to_answer(approval)]
        text = base.printable("\n".join(lines))
        if self.ticker:
            self.ticker.say(f"{text}\n")
        else:
            self.stderr.write(text, style_func=str)

    def _wind_up(self, run: Run) -> None:
        self.stderr.write("Cancelling its batch.", style_func=str)
        if not wind_up_batch(run):
            left = "The batch has not ended yet. A worker, or the next cronwise run of this job, will settle its cost."
            self.stderr.write(left, style_func=str)
        run.refresh_from_db()

    def _print(self, run: Run) -> None:
        if run.output is not None:
            self.say(run.output if isinstance(run.output, str) else base.as_json(run.output))
        if run.item_count:
            print_first_items(self, run)
        self.say(f"Run {run.pk}, {run.status}: {run.summary}")
        for delivery in run.deliveries.all():
            self.say(f"{delivery}: {delivery.state}. {delivery.error or delivery.receipt}".strip())


def did_its_work(run: Run) -> bool:
    """A function that ends partial has paused, and goes on by itself. A run that leaves items does not."""
    return run.status in (Status.SUCCESS, Status.PARTIAL) and not run.left_items
