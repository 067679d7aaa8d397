"""A worker takes runs, and keeps their leases. The claim is the recorded start of an attempt."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import Q

from agents.attempt.context import AttemptResult
from agents.attempt.outcomes import Outcome
from agents.text.durations import roughly
from reports.db.bulk import among, save_all, save_changes
from reports.db.locks import advisory_lock
from reports.models import Run, Status, Trigger
from scheduler.batches.queries import with_answers
from scheduler.budgets import holds
from scheduler.db.locks import HOLDS
from scheduler.jobs.spec import Unreadable, read_spec
from scheduler.policy.retry import Decision
from scheduler.runs import approvals
from scheduler.runs.queries import lock_due_runs
from scheduler.runs.retry_facts import RetryFacts
from scheduler.runs.rows import lock_valid_claims
from scheduler.runs.values import Claim, FinishedAttempt

TOO_LATE = "too_late"
NO_SLOT = "no_slot"
# A run waits for a slot in silence for this long, since in a burst most get one sooner.
SHORT_WAIT = timedelta(seconds=1)


@transaction.atomic
def claim_due(
    queue: str,
    limit: int,
    worker: str,
    only: int | None,
    now: datetime,
    *,
    running: Mapping[str, int] = {},
    full: Collection[str] = (),
) -> tuple[list[Claim], list[FinishedAttempt]]:
    """The runs that start now, and those that may not, for the caller to finish.

    `running` is the number of attempts that the worker has under way, by project. `full` names the projects
    that it knows to have no room.
    """
    due, any_holds = lock_due_runs(queue, limit, now, only, full)
    claims = _within_projects([Claim(run, read_spec(run.definition.text), project) for run, project in due], running)

    refused = _admit(claims, any_holds, now)
    admitted = [claim for claim in claims if claim not in refused]
    _take(claims, admitted, worker, now)
    return admitted, list(refused.values())


@transaction.atomic
def renew(claims: Sequence[Claim], now: datetime) -> list[Claim]:
    """Extends the leases, and gives the claims whose work must stop: those cancelled or taken away."""
    valid = set(lock_valid_claims(claims))
    Run.objects.filter(pk__in=among(claim.run.pk for claim in valid)).update(lease_until=now + settings.LEASE)
    return [claim for claim in claims if claim not in valid or claim.run.cancelling]


@transaction.atomic
def show_live(news: Mapping[Claim, dict[str, Any]], now: datetime) -> None:
    """Stores what attempts have printed so far, for admin and for the report of one that is lost."""
    valid = lock_valid_claims(list(news))
    for claim in valid:
        claim.run.set_stored(live=news[claim])
    save_all([claim.run for claim in valid], "live")


def reserve(run: Run, now: datetime) -> None:
    """Keeps workers off the run for one lease, so that `cronwise run` performs it itself. A replay is kept whole."""
    runs = Q(pk=run.pk)
    if run.replay_id:
        runs |= Q(job_id=run.job_id, replay_id=run.replay_id, finished_at=None)
    Run.objects.filter(runs).update(reserved_until=now + settings.LEASE)


@transaction.atomic
def mark_without_slot(queue: str, project: str | None, summary: str, now: datetime) -> None:
    """Makes the queue's due runs, or one project's, say why no worker takes them."""
    waiting = Run.objects.filter(status=Status.WAITING, queue=queue, not_before__lte=now - SHORT_WAIT)
    waiting = waiting.filter(Q(reserved_until=None) | Q(reserved_until__lt=now))
    waiting = waiting.filter(reason__in=["", "planned", "retry", "fallback", "no_worker"])
    if project:
        waiting = waiting.filter(definition__project=project)
    free = waiting.select_for_update(skip_locked=True, of=["self"]).values("pk")
    Run.objects.filter(pk__in=free).update(reason=NO_SLOT, summary=summary)


def _within_projects(claims: list[Claim], running: Mapping[str, int]) -> list[Claim]:
    """Leaves out the runs that their project has no room for."""
    kept, taken = [], Counter(running)
    for claim in claims:
        name = claim.spec.project or ""
        taken[name] += 1
        if not claim.project or taken[name] <= claim.project.concurrency:
            kept.append(claim)
    return kept


def _take(claims: Sequence[Claim], starting: Sequence[Claim], worker: str, now: datetime) -> None:
    lease_until = now + settings.LEASE
    runs = [claim.run for claim in claims]
    first_attempts = [claim.run for claim in starting if not claim.run.started_at]
    for run in runs:
        run.status = Status.RUNNING
        run.summary = "Running."
        run.fence += 1
        run.worker = worker
        run.lease_until = lease_until
    for claim in starting:
        claim.run.attempt_started_at = now
        claim.run.reason = ""
    for run in first_attempts:
        run.started_at = now
    save_changes(runs)
    # Finishing sets this for good, since a run whose inputs turn out not to be ready has not started.
    for run in first_attempts:
        run.started_at = None


def _admit(claims: list[Claim], any_holds: bool, now: datetime) -> dict[Claim, FinishedAttempt]:
    """Checks each claim against its bounds and the holds, and picks each agent's model."""
    refused = {claim: finished for claim in claims if (finished := _unfit(claim, now))}
    fit = [claim for claim in claims if claim not in refused]
    may_be_held = {claim for claim in fit if claim.spec.prompt or (any_holds and claim.spec.metered)}
    bounded = [claim for claim in fit if claim in may_be_held or claim.run.deadline]
    if not bounded:
        return refused
    if may_be_held:
        advisory_lock(HOLDS)
    facts = RetryFacts(bounded)
    answered = with_answers(claim.run.pk for claim in bounded if claim.spec.batch)
    for claim in bounded:
        decision = facts.decide(claim, now)
        may_call = decision.go_at == now
        if claim.run.pk in answered and not may_call:
            decision = _to_read_answers(claim, now) or decision
        if not decision.go_at or decision.go_at > now:
            refused[claim] = FinishedAttempt(claim, AttemptResult(), now, now, decision=decision)
        elif decision.model and claim in may_be_held:
            if claim.spec.prompt:
                claim.run.model = decision.model
            claim.provider, claim.model = facts.locate(decision.model)
            claim.probe = may_call and holds.take_probe(facts.holds_on(claim.provider, claim.model), now)
    return refused


def _to_read_answers(claim: Claim, now: datetime) -> Decision | None:
    """A batch's answers are paid for, so no hold or budget keeps a run from reading them."""
    run = claim.run
    if run.deadline and run.deadline <= now:
        return None
    return Decision(now, run.model or claim.spec.allowed_models[0], "start", "")


def _unfit(claim: Claim, now: datetime) -> FinishedAttempt | None:
    run, spec = claim.run, claim.spec
    if isinstance(spec, Unreadable):
        return FinishedAttempt(claim, AttemptResult(Outcome.BAD_INPUT, error=spec.description), now, now)
    if run.cancelling:
        return FinishedAttempt(claim, AttemptResult(), now, now, decision=Decision(None, "", Outcome.CANCELLED, ""))
    if run.reason == approvals.APPROVAL:  # it is due only once the time for an answer is over
        decision = Decision(None, "", approvals.EXPIRED, approvals.why_expired(run))
        return FinishedAttempt(claim, AttemptResult(), now, now, decision=decision)
    limit = spec.max_lateness
    if limit and run.trigger == Trigger.SCHEDULE and not run.attempts_made and now - run.due_at > limit:
        why = f"It would have started {roughly(now - run.due_at)} late, and the limit is {roughly(limit)}."
        return FinishedAttempt(claim, AttemptResult(), now, now, decision=Decision(None, "", TOO_LATE, why))
    return None
