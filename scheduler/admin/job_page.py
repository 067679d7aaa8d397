"""What a job's own page shows."""

from datetime import datetime, time
from typing import Any

from django.contrib.admin.models import LogEntry
from django.contrib.admin.options import get_content_type_for_model

from agents.models.providers import split_model
from reports.admin import charts
from reports.admin.history import BULKY
from reports.models import Run
from reports.progress import count_items
from scheduler.admin import bounds
from scheduler.admin.memory import NotesPart
from scheduler.admin.overview import standings
from scheduler.admin.version_pages import version_rows
from scheduler.models import Job, JobEvent, Provider, StoredLoadHistory
from scheduler.policy.load_history import SLOT, LoadHistory
from scheduler.runs.backfill import unfinished_backfill
from scheduler.runs.planning import job_subject, provider_subject
from scheduler.runs.rows import queued_runs

CHARTED, LISTED, EVENTS = 90, 15, 15
VERSIONS, REPLAYS = 5, 3
SLIVER = 0.03  # shows a slot that was tried and never busy
Action = JobEvent.Action
OF_STATE = (Action.PAUSED, Action.RESUMED, Action.DEAD_LETTERED, Action.RETIRED)


def job_page(job: Job, now: datetime) -> dict[str, Any]:
    runs = list(Run.objects.filter(job_id=job.pk, replay_id=0).defer(*BULKY).order_by("-period", "-rerun")[:CHARTED])
    count_items(runs[:LISTED])
    events = list(job.events.order_by("-pk")[:EVENTS])
    planned = next((run for run in runs if run.plan), None)
    return {
        "job": job,
        "spec": job.spec,
        "standing": standings([job], now)[0],
        "bounds": bounds.in_words(job.spec),
        "caps": bounds.caps(job.pk, job.spec, now),
        "history": _history(runs, events),
        "durations": charts.durations(runs),
        "costs": charts.costs(runs),
        "overload": overload(job, planned, now),
        "planned": planned,
        "backfilling": unfinished_backfill(job.pk).count(),
        "events_queued": queued_runs([job.pk]).filter(has_payload=True).count(),
        "versions": version_rows(job, job.version, VERSIONS),
        "replays": job.replays.filter(pairs__isnull=False).order_by("-pk")[:REPLAYS],
        "notes": job.notes.defer("embedding").order_by("key")[:5],
        "ignores_notes": NotesPart.warning(job),
        "changes": _changes(job, events),
    }


def _history(runs: list[Run], events: list[JobEvent]) -> list[dict[str, Any]]:
    """Pauses stand among the runs."""
    rows: list[dict[str, Any]] = [{"at": run.period, "run": run} for run in runs[:LISTED]]
    rows += [{"at": event.at, "event": event} for event in events if event.action in OF_STATE]
    return sorted(rows, key=lambda row: row["at"], reverse=True)[:LISTED]


def _changes(job: Job, events: list[JobEvent]) -> list[dict[str, Any]]:
    changes: list[dict[str, Any]] = [
        {"at": event.at, "actor": event.actor, "what": event.get_action_display(), "note": event.note}
        for event in events
    ]
    logged = LogEntry.objects.filter(content_type=get_content_type_for_model(Job), object_id=str(job.pk))
    changes += [
        {"at": entry.action_time, "actor": entry.user.get_username(), "what": entry.change_message}
        for entry in logged.select_related("user")[:EVENTS]
    ]
    return sorted(changes, key=lambda change: change["at"], reverse=True)[:EVENTS]


def overload(job: Job, planned: Run | None, now: datetime) -> charts.Chart | None:
    """By the clock of the job's zone. What the job saw itself goes before what its provider's other jobs saw."""
    spec = job.spec
    shared = [provider_subject(split_model(spec.allowed_models[0], Provider.specs())[0])] if spec.prompt else []
    rows = StoredLoadHistory.objects.in_bulk(subjects := [*shared, job_subject(job.pk)])
    history = [LoadHistory.load(rows[subject].data) for subject in subjects if subject in rows]
    rates = {clock: rate for each in history for clock, rate, _ in each.overload_by_slot(now, spec.zone)}
    if not rates:
        return None
    chosen = [_hour(planned.due_at.astimezone(spec.zone).time())] if planned else []
    hours = [*map(_hour, rates), *chosen]
    first, last = int(min(hours)), int(max(hours)) + 1  # only the part of the day of which something is known
    share = 100 / (last - first)
    bars = [
        charts.Bar(
            (_hour(clock) - first) * share,
            f"{clock:%H:%M}: {rate:.0%} overloaded",
            [("partial", rate) if rate else ("success", SLIVER)],
        )
        for clock, rate in rates.items()
    ]
    ticks = [f"{int(hour):02}:{hour % 1 * 60:02.0f}" for hour in (first, (first + last) / 2, last)]
    mark = (chosen[0] - first) * share if chosen else None
    return charts.Chart(bars, share * SLOT / 3600, ticks, "{:.0%}".format, top=1, mark=mark)


def _hour(clock: time) -> float:
    return clock.hour + clock.minute / 60
