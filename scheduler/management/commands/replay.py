import sys
from difflib import unified_diff
from typing import Any

from django.core.management.base import CommandParser
from django.db import transaction
from django.utils import timezone

from agents.text.durations import roughly
from reports.comparison import ItemPair, has_same_output, item_pairs
from reports.models import Run, Status
from reports.render.as_json import streamed_runs
from reports.render.differences import MOST_COMPARED, as_lines
from reports.render.json_pieces import json_pieces
from reports.render.wording import counted, dollars
from scheduler.budgets import replay_cost
from scheduler.jobs.spec import JobSpec
from scheduler.jobs.versions import refuse_unfit
from scheduler.management import base
from scheduler.management.foreground import ForegroundCommand, did_its_work
from scheduler.models import Job, Replay
from scheduler.registry import files
from scheduler.registry.faults import InvalidFile
from scheduler.registry.reading import MEGABYTES, read_registry
from scheduler.runs import replays
from scheduler.runs.given import RUNS_KEPT
from scheduler.runs.manual import NotPossible
from scheduler.worker.foreground import reserve_here


class Command(ForegroundCommand):
    help = (
        "Tries a job, or a draft of it, on what its last runs were given, and shows old and new. Nothing is saved or "
        "delivered. A function or a command really runs. Exits with 1 if a run fails."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("job")
        parser.add_argument("--with", dest="file", help="A registry file with a draft of the job. - is standard input.")
        parser.add_argument(
            "--last",
            metavar="N",
            type=base.whole_number,
            default=replays.USUAL_COUNT,
            help=f"How many runs to replay. By default {replays.USUAL_COUNT}, and no more than {RUNS_KEPT} are.",
        )
        parser.add_argument("--dry-run", action="store_true", help="Only show the number of runs and their cost.")
        parser.add_argument("--yes", action="store_true", help="On a terminal, do not ask first.")

    def handle(self, *, file: str | None, last: int, dry_run: bool, yes: bool, json: bool, **options: Any) -> None:
        job = base.find_job(options["job"])
        spec = _draft(file, job) if file else job.spec
        try:
            if file:
                refuse_unfit(spec, "The draft cannot be tried")
            plan = replays.plan_replay(job, spec, min(last, RUNS_KEPT))
            really = "" if spec.prompt else f" The {spec.kind} really runs."
            cost = replay_cost.offers(spec, plan.runs)[-1]
            offer = f"{counted(len(plan.runs), 'run')} of {job.name}, {cost}.{really}"
            (self.stderr if json else self.stdout).write(offer, style_func=str)
            if dry_run and json:
                self.print_json({"runs": len(plan.runs), "max_cost_usd": float(plan.most_usd)})
            if dry_run or not (yes or self.confirmed("Replay them?")):
                return
            replay = self._start(job, spec, plan, private_network=bool(file) or job.definition.private_network)
        except NotPossible as error:
            raise base.BadInput(str(error)) from None

        for _, after in reversed(replays.pairs_of(replay)):
            if self.follow(after).is_open:
                replays.cancel_replay(replay, self.actor, timezone.now())
                break
        pairs = replays.pairs_of(replay)
        if json:
            sides = (dict(zip(("before", "after"), streamed_runs(pair), strict=True)) for pair in pairs)
            self.print_pieces(json_pieces(sides))
        else:
            self.say("\n".join(line for before, after in pairs for line in _compared(before, after)))
        if not all(did_its_work(after) for _, after in pairs):
            sys.exit(1)

    @transaction.atomic
    def _start(self, job: Job, spec: JobSpec, plan: replays.ReplayPlan, private_network: bool) -> Replay:
        now = timezone.now()
        draft = replays.make_draft(job, spec, actor=self.actor, private_network=private_network, now=now)
        replay = replays.start_replay(draft, plan, now)
        reserve_here(replays.pairs_of(replay)[0][1], now)
        return replay


def _draft(file: str, job: Job) -> JobSpec:
    try:
        contents = read_registry(files.read_text(file, MEGABYTES))
        if contents.document.faults:
            raise InvalidFile(contents.document.faults)
    except InvalidFile as refusal:
        raise base.BadInput(refusal.describe(files.shown(file))) from None
    # The file may be from before a rename. A name that another job has since taken means that job.
    former_names = [name for name, _ in reversed(job.former_names or []) if not Job.objects.filter(name=name).exists()]
    for name in (job.name, *former_names):
        if name in contents.jobs:
            return contents.jobs[name]
    raise base.BadInput(f"{files.shown(file)} has no job named {job.name!r}.")


def _compared(before: Run, after: Run) -> list[str]:
    if after.item_count:
        changes = [line for pair in item_pairs(before, after) for line in _compared_item(pair)]
    elif before.output != after.output or has_same_output(before, after):
        changes = _changes(before.output, after.output)
    else:
        changes = []
    return ["", _side("Before", before), _side("After", after), *changes]


def _compared_item(pair: ItemPair) -> list[str]:
    key, was = pair.after["key"], pair.before["status"] if pair.before else "not in the list"
    if pair.is_same:
        return [f"Item {key}: the same ({was})."]
    now = (
        "a different output" if pair.after["status"] == was == Status.SUCCESS else f"{pair.after['status']}, was {was}"
    )
    return [f"Item {key}: {now}.", *_changes(*pair.texts)]


def _changes(before: Any, after: Any) -> list[str]:
    old, new = (as_lines(output).splitlines()[:MOST_COMPARED] for output in (before, after))
    changes = list(unified_diff(old, new, n=2, lineterm=""))[3:]
    return changes or ["The outputs are the same." if before == after else "The outputs begin alike."]


def _side(label: str, run: Run) -> str:
    if run.item_count:
        return f"{label}: run {run.pk}, {run.status}. {run.summary}"
    took = f" in {roughly(run.time_at_work)}" if run.started_at else ""
    trouble = "" if run.status == Status.SUCCESS else f" {run.summary}"
    return f"{label}: run {run.pk}, {run.status}{took}, for {dollars(run.cost_usd)}.{trouble}"
