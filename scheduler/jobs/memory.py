"""The only writer of what a job remembers: its notes, its state and its load history.

The caller holds the job's lock, unless a function says otherwise.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.models import F
from django.db.models.lookups import IsNull

from agents.attempt.context import JobState
from agents.inputs.cursors import moved_on
from reports.db.bulk import among, insert_rows, save_all
from reports.db.locks import advisory_lock
from reports.models import Given, Incident, Run, Status, Trigger
from scheduler.db.locks import HOLDS
from scheduler.jobs.edits import edited_since, unedited
from scheduler.jobs.rights import PRESENT, Rights, rights_of
from scheduler.models import Job, Note, PeriodCheckpoint, StoredJobState, StoredLoadHistory
from scheduler.policy.load_history import LoadHistory
from scheduler.runs import given
from scheduler.runs.planning import job_subject, provider_subject
from scheduler.runs.queries import lock_jobs
from scheduler.runs.rows import open_runs
from scheduler.runs.values import FinishedAttempt
from scheduler.runs.verdict import Verdict


def change_notes(job_id: int, changes: Mapping[str, str | None], now: datetime) -> None:
    Note.objects.filter(job_id=job_id, key__in=changes).delete()
    kept = [{"job_id": job_id, "key": key, "text": text, "updated_at": now} for key, text in changes.items()]
    insert_rows(Note, [row for row in kept if row["text"] is not None])


def edit_notes(job_id: int, changes: Mapping[str, str | None], now: datetime) -> None:
    """For a person. A run that has already started will not undo it."""
    change_notes(job_id, changes, now)
    _record_edits(job_id, [f"notes/{key}" for key in changes], now)


def edit_state(job_id: int, now: datetime, **values: Any) -> None:
    """The same for the cursors, the checkpoint or the last output."""
    stored, _ = StoredJobState.objects.get_or_create(job_id=job_id)
    edited = [name for name, value in values.items() if name != "cursors" and value != getattr(stored, name)]
    if "cursors" in values:
        old, new = stored.cursors or {}, values["cursors"] or {}
        edited += [f"cursors/{name}" for name in old | new if old.get(name) != new.get(name)]
    StoredJobState.objects.filter(pk=job_id).update(**values)
    _record_edits(job_id, edited, now)


def _record_edits(job_id: int, names: Sequence[str], now: datetime) -> None:
    stored, _ = StoredJobState.objects.get_or_create(job_id=job_id)
    stored.edits = (stored.edits or {}) | dict.fromkeys(names, now.timestamp())
    stored.save(update_fields=["edits"])


def load_state(run: Run) -> JobState:
    """What an attempt of this run is given. It needs no lock.

    Notes and cursors have no history, so every run reads today's. An event, a backfill or an old retry has a
    checkpoint of its own, and the last two have the last output from before their period.
    """
    if run.replay_id and (as_given := given.load(run, Given.Kind.MEMORY)):
        return JobState(**as_given)
    stored = StoredJobState.objects.filter(pk=run.job_id).first() or StoredJobState()
    notes = dict(Note.objects.filter(job_id=run.job_id).order_by("key").values_list("key", "text"))
    last_output, checkpoint = stored.last_output, stored.checkpoint
    if run.replay_id:  # the run that it repeats read no memory
        last_output, checkpoint = _output_before(run), None
    elif _may_have_own_checkpoint(run) and (job := Job.objects.filter(pk=run.job_id).first()):
        rights = rights_of(run, job)
        if rights.deliver and not rights.live:
            own = PeriodCheckpoint.objects.filter(job=job, period=run.period)
            checkpoint = own.values_list("state", flat=True).first()
        if rights.deliver and not rights.memory:
            last_output = _output_before(run)
    return JobState(notes, last_output, stored.cursors or {}, checkpoint)


def _may_have_own_checkpoint(run: Run) -> bool:
    return run.trigger not in PRESENT or run.has_payload


def _output_before(run: Run) -> Any:
    earlier = Run.objects.filter(job_id=run.job_id, period__lt=run.period, status=Status.SUCCESS, output__isnull=False)
    return earlier.exclude(trigger=Trigger.TRIAL).order_by("-period").values_list("output", flat=True).first()


@transaction.atomic
def save_checkpoint(run_id: int, fence: int, state: Any) -> bool:
    """Takes the locks that it needs. False if the claim is no longer valid. A trial's checkpoint is dropped."""
    run, rights = _lock_claimed(run_id, fence)
    if not run:
        return False
    if rights.live:
        stored, _ = StoredJobState.objects.only("edits").get_or_create(job_id=run.job_id)
        if not edited_since(stored.edits, "checkpoint", run.attempt_started_at):
            StoredJobState.objects.filter(pk=run.job_id).update(checkpoint=state)
    elif rights.deliver:
        PeriodCheckpoint.objects.update_or_create(job_id=run.job_id, period=run.period, defaults={"state": state})
    return True


@transaction.atomic
def save_cursor(run_id: int, fence: int, name: str, cursor: Any) -> None:
    """Takes the locks that it needs. It is dropped unless the run's success would move that cursor too."""
    run, rights = _lock_claimed(run_id, fence)
    if not run or not rights.memory:
        return
    stored, _ = StoredJobState.objects.only("cursors", "edits").get_or_create(job_id=run.job_id)
    if changed := unedited({name: cursor}, "cursors", stored.edits, run.attempt_started_at):
        inputs = Job.objects.select_related("definition").get(pk=run.job_id).spec.inputs
        StoredJobState.objects.filter(pk=run.job_id).update(cursors=moved_on(inputs, stored.cursors or {}, changed))


def _lock_claimed(run_id: int, fence: int) -> tuple[Run | None, Rights]:
    """Locks the run's job. There is no run if the claim is no longer valid."""
    claimed = Run.objects.filter(pk=run_id, fence=fence, status=Status.RUNNING)
    jobs = lock_jobs(claimed.values_list("job_id", flat=True))
    run = claimed.only("job_id", "trigger", "has_payload", "reason", "period", "attempt_started_at").first()
    if not run or run.job_id not in jobs:
        return None, Rights()
    return run, rights_of(run, jobs[run.job_id])


def commit_successes(verdicts: Sequence[Verdict], jobs: Mapping[int, Job], now: datetime) -> None:
    """Keeps each run's cursors, notes and output, and drops its checkpoint, as far as it has the right."""
    if not verdicts:
        return
    rows = StoredJobState.objects.filter(pk__in=among(verdict.run.job_id for verdict in verdicts))
    has_checkpoint = IsNull(F("checkpoint"), False)
    stored = {pk: rest for pk, *rest in rows.values_list("pk", "cursors", "edits", has_checkpoint)}
    new, moved, said, finished = [], [], [], []
    for verdict in verdicts:
        run, read_at = verdict.run, verdict.read_state_at
        old_cursors, edits, checkpointed = stored.get(run.job_id, (None, None, False))
        if _may_have_own_checkpoint(run):
            PeriodCheckpoint.objects.filter(job_id=run.job_id, period=run.period).delete()
        if checkpointed and _owns_checkpoint(verdict) and not edited_since(edits, "checkpoint", read_at):
            finished.append(run.job_id)
        if not verdict.rights.memory:
            continue

        changes = verdict.state_changes
        if notes := unedited(changes.get("notes"), "notes", edits, run.started_at):
            change_notes(run.job_id, notes, now)
        if cursors := unedited(changes.get("cursors"), "cursors", edits, read_at):
            cursors = moved_on(verdict.present_spec(jobs[run.job_id]).inputs, old_cursors or {}, cursors)
        if run.job_id not in stored:
            if run.output is not None or cursors:
                new.append({"job_id": run.job_id, "cursors": cursors or None, "last_output": run.output})
            continue
        if cursors:
            moved.append(StoredJobState(job_id=run.job_id, cursors=cursors))
        if run.output is not None and not edited_since(edits, "last_output", read_at):
            said.append(StoredJobState(job_id=run.job_id, last_output=run.output))
    if finished:
        StoredJobState.objects.filter(pk__in=among(finished)).update(checkpoint=None)
    insert_rows(StoredJobState, new)
    save_all(moved, "cursors")
    save_all(said, "last_output")


def _owns_checkpoint(verdict: Verdict) -> bool:
    if verdict.finished:
        return verdict.rights.live
    # It was accepted after its end, so the checkpoint may be a later run's by now.
    begun = open_runs().filter(job_id=verdict.run.job_id, fence__gt=0)
    return verdict.rights.live and verdict.rights.condition and not begun.exists()


def set_embedding(note: Note, model: str, vector: list[float]) -> bool:
    """Needs no lock. False if the note has changed since it was read."""
    unchanged = Note.objects.filter(pk=note.pk, key=note.key, text=note.text)
    return bool(unchanged.update(embedding={"model": model, "vector": vector}))


def set_load_history(job_id: int, history: LoadHistory) -> None:
    StoredLoadHistory.objects.update_or_create(subject=job_subject(job_id), defaults={"data": history.dump()})


@transaction.atomic
def forget_load_history(*subjects: str) -> None:
    """Takes the lock that it needs."""
    advisory_lock(HOLDS)
    StoredLoadHistory.objects.filter(subject__in=subjects).delete()


def forget_measurements(job_id: int) -> None:
    """The job's load history, and the usual duration and cost of its runs."""
    forget_load_history(job_subject(job_id))
    Job.objects.filter(pk=job_id).update(run_stats=None)


def note_incident(job_id: int, incident: Incident) -> None:
    """Under one key, so that incidents cannot crowd out the job's own notes."""
    if Job.objects.filter(pk=job_id).exists():
        text = f"{incident.opened_at:%Y-%m-%d}: {incident.title}"[:200]
        change_notes(job_id, {"last incident": text}, incident.opened_at)


def update_load_history(finished_attempts: Sequence[FinishedAttempt]) -> None:
    """The caller holds the lock on holds, which also guards a provider's load history."""
    subjects = {job_subject(finished.claim.run.job_id) for finished in finished_attempts if finished.claim.run.deadline}
    subjects |= {
        provider_subject(finished.claim.provider.name) for finished in finished_attempts if finished.claim.provider
    }
    insert_rows(StoredLoadHistory, [{"subject": subject} for subject in subjects], unless_same="subject")
    rows = StoredLoadHistory.objects.in_bulk(subjects)
    history = {subject: LoadHistory.load(row.data) for subject, row in rows.items()}

    for finished in finished_attempts:
        run, provider, result = finished.claim.run, finished.claim.provider, finished.result
        own, busy = job_subject(run.job_id), result.met_busy_provider
        if busy or result.got_answer:
            for subject in history.keys() & {own, provider and provider_subject(provider.name)}:
                history[subject] = history[subject].observe_attempt(finished.started_at, busy)

    for subject, row in rows.items():
        row.data = history[subject].dump()
    save_all(list(rows.values()), "data")
