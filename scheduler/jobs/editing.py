"""Creates, edits, pauses, resumes, retires and deletes jobs."""

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime

from django.db import transaction
from django.db.models import Exists, OuterRef

from reports.db.bulk import among, insert_rows, save_changes
from reports.incidents import close_incident
from reports.models import Definition, Incident, Run, Status
from scheduler.budgets.incidents import is_raised, note_raised_budgets
from scheduler.items.ending import sum_up
from scheduler.jobs import memory
from scheduler.jobs.spec import JobSpec
from scheduler.models import SCHEDULED, DeletedJob, Installation, Job, JobEvent, State, Version
from scheduler.policy.schedule import At, Every
from scheduler.runs import approvals
from scheduler.runs.opening import ONE_PER_PERIOD, halted_periods
from scheduler.runs.planning import job_subject
from scheduler.runs.queries import lock_jobs
from scheduler.runs.queueing import OUTLAST_A_PAUSE, promote, set_aside, take_up
from scheduler.runs.replanning import replan
from scheduler.runs.rows import close, lock_runs
from scheduler.runs.verdict import Verdict

Action = JobEvent.Action


@transaction.atomic
def save_jobs(
    specs: Mapping[str, JobSpec],
    *,
    actor: str,
    private_network: bool,
    now: datetime,
    paused: Collection[str] = (),
    note: str = "",
) -> list[Job]:
    """Creates or updates vetted jobs by name. The new ones in `paused` start paused, and a retired one returns.

    Only a change of schedule moves a job's next period.
    """
    definitions = define(specs, private_network)
    existing = lock_jobs(Job.objects.filter(name__in=specs).values_list("pk", flat=True)).values()
    edited = [job for job in existing if job.definition_id != definitions[job.name].pk or job.state == State.RETIRED]
    before = Definition.objects.in_bulk({job.definition_id for job in edited})
    revised = [job for job in edited if job.definition_id != definitions[job.name].pk]
    rescheduled, with_more_money = [], []
    for job in edited:
        job.definition = before[job.definition_id]
        old, spec = job.spec, specs[job.name]
        if job.state == State.RETIRED or old.schedule != spec.schedule:
            rescheduled.append(job)
            insert_rows(Run, halted_periods(job, old, now, now), unless_same=ONE_PER_PERIOD)
        if is_raised(old, spec, now):
            with_more_money.append(job)
        job.definition = definitions[job.name]
        job.kind, job.queue, job.priority = spec.kind, spec.queue, spec.priority
    for job in revised:
        job.version += 1
    _restart([job for job in rescheduled if job.state != State.PAUSED], now)
    for job in rescheduled:
        if job.state == State.PAUSED:
            job.halted_from = job.spec.schedule.first(now)
    save_changes(edited)
    _replan(edited, now)
    if with_more_money:
        note_raised_budgets(with_more_money, now)

    new = specs.keys() - {job.name for job in existing}
    insert_rows(
        Job,
        [
            {"name": name, "definition_id": definitions[name].pk}
            | {"kind": spec.kind, "queue": spec.queue, "priority": spec.priority}
            | {"created_at": now, "state": State.PAUSED if name in paused else State.ACTIVE}
            | {"halted_from" if name in paused else "next_due_at": spec.schedule.first(now)}
            for name, spec in specs.items()
            if name in new
        ],
    )
    created = list(Job.objects.filter(name__in=new))
    _record(created, actor, Action.CREATED, now)
    _record(edited, actor, Action.EDITED, now, note)
    _record_versions([*created, *revised], actor, now, note)
    return [*existing, *created]


@transaction.atomic
def pause(ids: Iterable[int], actor: str, now: datetime, note: str = "") -> list[Job]:
    """Gives the jobs that were paused. A run that is under way finishes its attempt, and events and backfills wait."""
    jobs = [job for job in lock_jobs(ids).values() if job.state in SCHEDULED]
    _halt(jobs, State.PAUSED, note, now)
    _record(jobs, actor, Action.PAUSED, now, note)
    return jobs


@transaction.atomic
def resume(ids: Iterable[int], actor: str, now: datetime) -> list[Job]:
    """Gives the jobs that were resumed. The periods of the pause are recorded, and not run."""
    jobs = [job for job in lock_jobs(ids).values() if job.state in (State.PAUSED, State.DEAD_LETTERED)]
    load_definitions(jobs)
    skipped = [row for job in jobs for row in halted_periods(job, job.spec, job.spec.schedule.first(now) or now, now)]
    insert_rows(Run, skipped, unless_same=ONE_PER_PERIOD)
    _restart(jobs, now)
    save_changes(jobs)
    _record(jobs, actor, Action.RESUMED, now)
    return jobs


@transaction.atomic
def retire(ids: Iterable[int], actor: str, now: datetime, note: str = "") -> list[Job]:
    """The job stops for good, and keeps its history."""
    jobs = [job for job in lock_jobs(ids).values() if job.state != State.RETIRED]
    _halt(jobs, State.RETIRED, note, now)
    _record(jobs, actor, Action.RETIRED, now, note)
    failing = Incident.objects.filter(kind=Incident.Kind.DEAD_LETTER, closed_at=None)
    for incident in failing.filter(subject__in=[job.name for job in jobs if job.failing]):
        close_incident(incident.kind, incident.subject, "The job was retired.", alerts=Installation.settings().alerts)
    return jobs


@transaction.atomic
def delete(ids: Collection[int], actor: str, now: datetime) -> None:
    """Its runs and spend stay."""
    retire(ids, actor, now)
    Run.objects.filter(job_id__in=ids, not_before__isnull=False).update(cancelling=True)
    memory.forget_load_history(*map(job_subject, ids))
    leaving = Job.objects.filter(pk__in=ids)
    with_history = leaving.filter(Exists(Run.objects.filter(job_id=OuterRef("pk"))))
    DeletedJob.objects.bulk_create(DeletedJob(pk, name) for pk, name in with_history.values_list("pk", "name"))
    leaving.delete()


def define(specs: Mapping[str, JobSpec], private_network: bool) -> dict[str, Definition]:
    texts = {name: json.dumps(spec.as_typed()) for name, spec in specs.items()}
    digests = {text: hashlib.sha256(f"{private_network} {text}".encode()).hexdigest() for text in texts.values()}
    projects = {texts[name]: spec.project or "" for name, spec in specs.items()}
    rows = [
        {"digest": digest, "text": text, "private_network": private_network, "project": projects[text]}
        for text, digest in digests.items()
    ]
    insert_rows(Definition, rows, unless_same="digest")
    stored = Definition.objects.in_bulk(digests.values(), field_name="digest")
    return {name: stored[digests[text]] for name, text in texts.items()}


def load_definitions(jobs: Sequence[Job]) -> None:
    definitions = Definition.objects.in_bulk({job.definition_id for job in jobs})
    for job in jobs:
        job.definition = definitions[job.definition_id]


def _restart(jobs: Sequence[Job], now: datetime) -> None:
    last_runs = Run.objects.only("period", "finished_at", "status").in_bulk(
        filter(None, (job.last_run_id for job in jobs))
    )
    for job in jobs:
        schedule, last = job.spec.schedule, last_runs.get(job.last_run_id)
        job.state, job.note, job.failures, job.next_due_at = State.ACTIVE, "", 0, schedule.first(now)
        if isinstance(schedule, Every) and last and last.finished_at:
            job.next_due_at = max(now, last.finished_at + schedule.interval)
        elif isinstance(schedule, At) and last and last.period == schedule.instant and last.status != Status.PARTIAL:
            job.state, job.next_due_at = State.DONE if last.status == Status.SUCCESS else State.ACTIVE, None
        elif isinstance(schedule, At):
            own_runs = Run.objects.filter(job_id=job.pk, period=schedule.instant)
            if own_runs.filter(finished_at=None).exists():
                job.next_due_at = None
            elif own_runs.exists():
                job.next_due_at = now  # its period's run was cancelled by the pause
    take_up(jobs, now)


def _halt(jobs: Sequence[Job], state: State, note: str, now: datetime) -> None:
    for job in jobs:
        job.halted_from = (job.halted_from or job.next_due_at) if state == State.PAUSED else None
        job.state, job.note, job.next_due_at = state, note, None
    save_changes(jobs)
    ids = [job.pk for job in jobs]
    open_runs = Run.objects.filter(job_id__in=among(ids), finished_at=None)
    if state == State.PAUSED:
        open_runs = open_runs.filter(replay_id=0)
    waiting = [run for run in lock_runs(open_runs) if run.status == Status.WAITING]
    for run in waiting:
        if run.trigger in OUTLAST_A_PAUSE and state == State.PAUSED:
            set_aside(run)
        else:
            close(run, Status.CANCELLED, state, f"It was waiting when the job was {state}.", now)
    sum_up(Verdict.of(run) for run in waiting if run.finished_at and run.model and run.attempts_made)
    approvals.withdraw(waiting)
    save_changes(waiting)


def _replan(jobs: Sequence[Job], now: datetime) -> None:
    """A run that has made no attempt is not in flight, so the edit reaches it."""
    by_id = {job.pk: job for job in jobs}
    runs = lock_runs(Run.objects.filter(job_id__in=among(by_id), replay_id=0, status=Status.WAITING, attempts_made=0))
    replan(runs, by_id, now)
    save_changes(runs)
    promote({run.job_id: by_id[run.job_id] for run in runs if run.finished_at}, now)


def _record(jobs: Sequence[Job], actor: str, action: JobEvent.Action, now: datetime, note: str = "") -> None:
    common = {"at": now, "actor": actor, "action": action, "note": note}
    insert_rows(JobEvent, [{"job_id": job.pk, "definition_id": job.definition_id, **common} for job in jobs])


def _record_versions(jobs: Sequence[Job], author: str, now: datetime, note: str) -> None:
    common = {"saved_at": now, "author": author, "note": note}
    rows = [{"job_id": job.pk, "number": job.version, "definition_id": job.definition_id, **common} for job in jobs]
    insert_rows(Version, rows)
