"""A replay: the most that it can cost, and then old and new side by side."""

import json
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse
from django.utils import timezone

from agents.attempt.outcomes import Outcome
from reports.admin.pages import ACTION, Pages, go, page, require, show
from reports.comparison import ItemPair, has_same_output, item_pairs
from reports.items import Tally
from reports.models import Item, Run, Status
from reports.render.differences import Piece, compare
from reports.render.progress import counts
from reports.render.wording import counted
from scheduler.admin import permissions
from scheduler.admin.editor.editing import difference
from scheduler.budgets import replay_cost
from scheduler.jobs.spec import read_spec
from scheduler.models import Replay
from scheduler.runs import replays
from scheduler.runs.given import RUNS_KEPT
from scheduler.runs.manual import NotPossible
from scheduler.worker.wake import wake

CHANGE = "scheduler.change_job"


def replay_link(replay: Replay) -> str:
    return reverse("admin:scheduler_job_replay", args=[replay.pk])


@dataclass
class Side:
    run: Run
    pieces: list[Piece]

    @property
    def checks(self) -> str:
        run = self.run
        count = len(read_spec(run.definition.text).checks)
        if run.reason in (Outcome.CHECK_FAILED, "accepted"):
            return f"Failed a check. {run.error}"
        if run.status != Status.SUCCESS:
            return run.summary
        if run.item_count:
            return counts(Tally.of(run))
        if run.reason != "done":
            return "It had nothing to report."
        return f"Passed {counted(count, 'check')}." if count else "It has no checks."


class ReplayPages(Pages):
    @page("replays/<int:pk>/", "scheduler.view_job")
    def replay(self, request: HttpRequest, pk: int) -> HttpResponse:
        require(request, "reports.view_run")
        replay = get_object_or_404(Replay, pk=pk)
        spec = read_spec(replay.definition.text)
        context = {
            "replay": replay,
            "job": replay.job,
            "spec": spec,
            "lines": difference(*(json.loads(each.text) for each in (replay.base, replay.definition))),
            "may_edit": request.user.has_perm(CHANGE) and not permissions.draft_refusal(request, replay.job, spec),
        }
        shown = _results(replay) if replay.pairs else _offers(replay)
        return show(request, "scheduler/replay.html", f"Replay of {replay.job.name}", **context, **shown)

    @page("replays/<int:pk>/start/", CHANGE, ACTION)
    def start_replay(self, request: HttpRequest, pk: int) -> HttpResponse:
        replay = _guarded(request, pk)
        spec, last = read_spec(replay.definition.text), request.POST.get("last", "")
        if last not in map(str, range(1, RUNS_KEPT + 1)):
            return go(request, replay_link(replay), f"Choose from 1 to {RUNS_KEPT} runs.", messages.WARNING)
        try:
            replays.start_replay(replay, replays.plan_replay(replay.job, spec, int(last)), timezone.now())
        except NotPossible as error:
            return go(request, replay_link(replay), str(error), messages.WARNING)
        wake(spec.queue)
        return go(request, replay_link(replay), "Started. The job itself is unchanged.")

    @page("replays/<int:pk>/cancel/", CHANGE, ACTION)
    def cancel_replay(self, request: HttpRequest, pk: int) -> HttpResponse:
        replay = get_object_or_404(Replay, pk=pk)
        replays.cancel_replay(replay, permissions.actor(request), timezone.now())
        return go(request, replay_link(replay), "Cancelled what was left of it.")


def _guarded(request: HttpRequest, pk: int) -> Replay:
    replay = get_object_or_404(Replay, pk=pk)
    permissions.guard_draft(request, replay.job, read_spec(replay.definition.text))
    return replay


def _offers(replay: Replay) -> dict[str, Any]:
    spec = read_spec(replay.definition.text)
    try:
        plan = replays.plan_replay(replay.job, spec, RUNS_KEPT)
    except NotPossible as error:
        return {"objection": str(error)}
    costs = enumerate(replay_cost.offers(spec, plan.runs), 1)
    offers = [(count, f"{counted(count, 'run')}, {cost}") for count, cost in costs]
    return {"offers": offers, "usual": min(len(offers), replays.USUAL_COUNT)}


def _results(replay: Replay) -> dict[str, Any]:
    pairs, rows = replays.pairs_of(replay), []
    for before, after in pairs:
        if after.item_count:
            items = [_item_row(pair) for pair in item_pairs(before, after)]
            rows.append({"sides": [Side(before, []), Side(after, [])], "item_rows": items, "tally": Tally.of(after)})
            continue
        # Nothing is marked until there is something to compare with.
        old, new = compare(before.output, before.output if after.output is None else after.output)
        same = has_same_output(before, after)
        rows.append({"sides": [Side(before, old), Side(after, [] if after.output is None else new)], "same": same})
    left = sum(after.is_open for _, after in pairs)
    if any(after.item_count for _, after in pairs):
        return {"rows": rows, "sample": _sample_totals(rows), "left": left}
    totals = [
        {
            "passed": sum(run.status == Status.SUCCESS and run.reason != "accepted" for run in runs),
            "cost": sum(run.cost_usd for run in runs),
            "time": sum((run.time_at_work for run in runs), timedelta()),
        }
        for runs in zip(*pairs, strict=True)
    ]
    return {"rows": rows, "totals": totals, "left": left}


def _item_row(pair: ItemPair) -> dict[str, Any]:
    before, after = pair.texts
    old, new = compare(before, before if pair.after["status"] == Item.Status.LEFT else after)
    sides = [(pair.before, old), (pair.after, [] if pair.after["status"] == Item.Status.LEFT else new)]
    return {"pair": pair, "sides": sides}


def _sample_totals(rows: list[dict[str, Any]]) -> dict[str, Any]:
    """Over the sampled items alone, since the earlier runs did their whole lists."""
    pairs: list[ItemPair] = [item["pair"] for row in rows for item in row.get("item_rows", ())]
    earlier, later = [pair.before for pair in pairs if pair.before], [pair.after for pair in pairs]
    before, after = (
        {
            "passed": sum(record["status"] == Item.Status.SUCCESS for record in records),
            "cost": sum((record["cost_usd"] for record in records), Decimal(0)),
        }
        for records in (earlier, later)
    )
    if len(earlier) < len(later) or any(record["carried"] for record in earlier):
        del before["cost"]  # it would not be for the same items
    return {"count": len(pairs), "changed": sum(not pair.is_same for pair in pairs), "before": before, "after": after}
