"""Records how attempts ended, and what each run does next."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal

from django.db import transaction

from agents.attempt.context import AttemptResult
from agents.attempt.outcomes import ACCOUNT_TROUBLE, SUCCESSES, Outcome
from agents.system.secrets import MASK
from agents.text.durations import roughly
from reports.db.bulk import Row, insert_rows
from reports.db.locks import advisory_lock
from reports.models import Attempt, Run, Status, Trigger
from reports.render import wording
from scheduler.batches.queries import BATCH
from scheduler.budgets import holds
from scheduler.db.locks import HOLDS
from scheduler.items.ending import got_further
from scheduler.items.pace import CUT_SHORT
from scheduler.jobs.memory import update_load_history
from scheduler.models import Job, State
from scheduler.policy.retry import Decision, recheck_after
from scheduler.policy.schedule import Cron
from scheduler.runs import approvals, budget_waits, given, suspension
from scheduler.runs.claiming import TOO_LATE
from scheduler.runs.committing import Verdict, conclude, state_changes
from scheduler.runs.halting import HALTED, is_halted
from scheduler.runs.queries import lock_jobs
from scheduler.runs.queueing import OUTLAST_A_PAUSE, promote, set_aside
from scheduler.runs.retry_facts import RetryFacts, outlasts_holds
from scheduler.runs.rows import close, lock_valid_claims, postpone
from scheduler.runs.values import FinishedAttempt

NO_ATTEMPT = {Outcome.INPUT_MISSING, Outcome.UNCHANGED, Outcome.BAD_INPUT}
NO_DECISION = {*SUCCESSES, *NO_ATTEMPT, Outcome.PARTIAL, Outcome.SUSPENDED}
# How long a run with no deadline waits for an input. A person who started it by hand is watching.
PATIENCE, PATIENCE_BY_HAND = timedelta(hours=1), timedelta(seconds=10)


@transaction.atomic
def finish(finished_attempts: Sequence[FinishedAttempt], now: datetime) -> list[Run]:
    """Gives the runs as they now stand. An ending whose claim was lost changes nothing."""
    jobs = lock_jobs(finished.claim.run.job_id for finished in finished_attempts)
    valid = set(lock_valid_claims([finished.claim for finished in finished_attempts]))
    return finish_locked([finished for finished in finished_attempts if finished.claim in valid], jobs, now)


def finish_locked(finished_attempts: Sequence[FinishedAttempt], jobs: dict[int, Job], now: datetime) -> list[Run]:
    performed = [finished for finished in finished_attempts if not finished.decision]
    if calls := [lesson for finished in performed if (lesson := _lesson_for_holds(finished))]:
        holds.learn(calls, now)
    if instructive := [finished for finished in performed if _tells_of_load(finished)]:
        advisory_lock(HOLDS)
        update_load_history(instructive)

    facts = RetryFacts([finished.claim for finished in performed if finished.result.outcome not in NO_DECISION])
    costs = _costs(performed)
    attempts, verdicts, with_given = [], [], []
    for finished in finished_attempts:
        if finished.given and _did_work(finished):
            with_given.append(finished)
        # A copy, so that the claim is as it was if this transaction has to be tried again.
        finished = finished.copy()
        run = finished.claim.run
        attempt = _record_attempt(finished, costs)
        decision = _advance(finished, jobs.get(run.job_id), facts, now)
        if attempt:
            attempts.append(attempt | {"decision": decision})
        verdicts.append(Verdict(run, finished.claim.spec, finished))
    insert_rows(Attempt, attempts)
    conclude(verdicts, jobs, now)
    suspension.begin((verdict.finished for verdict in verdicts if verdict.finished), now)
    still_open = [verdict.run for verdict in verdicts if verdict.run.is_open]
    if freed := [run.job_id for run in still_open if not run.not_before]:
        promote({job_id: jobs[job_id] for job_id in freed}, now)
    if with_given:
        given.keep(with_given)
    return [verdict.run for verdict in verdicts]


def _lesson_for_holds(finished: FinishedAttempt) -> FinishedAttempt | None:
    """A script's calls were reported as they ended. What is left is a probe that it did not use."""
    claim = finished.claim
    if claim.spec.prompt:
        return finished if claim.provider else None
    if claim.probe and not finished.result.models:
        return replace(finished, result=AttemptResult(Outcome.UNCHANGED))
    return None


def _did_work(finished: FinishedAttempt) -> bool:
    """Runs that their inputs settled are many, and would push the others' inputs out."""
    result = finished.result
    had_no_need = result.outcome == Outcome.NOTHING_TO_REPORT and not result.answered_by
    return result.outcome not in (Outcome.UNCHANGED, Outcome.INPUT_MISSING) and not had_no_need


def _tells_of_load(finished: FinishedAttempt) -> bool:
    claim = finished.claim
    return bool((claim.provider and claim.spec.prompt) or (claim.run.deadline and finished.result.met_busy_provider))


def _costs(finished_attempts: Sequence[FinishedAttempt]) -> dict[int, Decimal]:
    """By run: what it has cost since its last attempt on record."""
    runs = [finished.claim.run for finished in finished_attempts if finished.claim.run.cost_usd]
    costs = {run.pk: run.cost_usd for run in runs}
    if tried_before := [run.pk for run in runs if run.attempts_made]:
        for run_id, usd in Attempt.objects.filter(run__in=tried_before).values_list("run_id", "cost_usd"):
            costs[run_id] -= usd
    return costs


def _record_attempt(finished: FinishedAttempt, costs: dict[int, Decimal]) -> Row | None:
    run, result = finished.claim.run, finished.result
    if finished.decision:
        return None
    run.error = result.error
    cost = costs.get(run.pk)
    if result.outcome in NO_ATTEMPT and not cost:
        run.started_at = run.started_at or (None if result.outcome == Outcome.INPUT_MISSING else finished.started_at)
        return None
    run.attempts_made += 1
    run.attempts_used += _uses_up_attempt(finished)
    run.started_at = run.started_at or finished.started_at
    run.output, run.counters = result.output, result.counters or None
    if not finished.claim.spec.prompt and (result.models or run.model):
        run.model = result.models[-1] if result.models else ""
    columns = {
        "model": run.model,
        "answered_by": result.answered_by[:200],
        "cost_usd": cost,
        "input_tokens": result.input_tokens,
        "output_tokens": result.output_tokens,
        "error": result.error,
        "log": result.log,
        "transcript": result.transcript,
    }
    return {
        "run_id": run.pk,
        "number": run.attempts_made,
        "worker": run.worker,
        "outcome": result.outcome,
        "started_at": finished.started_at,
        "finished_at": finished.finished_at,
        "exit_status": result.exit_status,
        **{name: value for name, value in columns.items() if value},
    }


def _uses_up_attempt(finished: FinishedAttempt) -> bool:
    claim, outcome = finished.claim, finished.result.outcome
    if outcome == Outcome.SUSPENDED or (outcome in ACCOUNT_TROUBLE and outlasts_holds(claim)):
        return False
    if claim.spec.prompt and budget_waits.may_wait(finished):
        return False
    return finished.counts and not (outcome in CUT_SHORT and claim.spec.repeatable and got_further(claim.run))


def _advance(finished: FinishedAttempt, job: Job | None, facts: RetryFacts, now: datetime) -> str:
    """Moves the run to its next state, and gives the decision in words."""
    run, spec, outcome = finished.claim.run, finished.claim.spec, finished.result.outcome
    if not finished.decision and (outcome in SUCCESSES or outcome == Outcome.PARTIAL):
        status = Status.PARTIAL if outcome == Outcome.PARTIAL else Status.SUCCESS
        fallback = run.model if spec.prompt and run.model != spec.allowed_models[0] else ""
        began_at = run.started_at if (spec.each or spec.batch) and run.started_at else finished.started_at
        summary = wording.succeeded(outcome, run, finished.finished_at - began_at, fallback)
        if finished.result.masked:
            summary = wording.sentence(summary, f"A secret in its output was replaced by {MASK}.")
        summary = " ".join([summary, *finished.result.remarks])
        close(run, status, "done" if outcome == Outcome.OK else outcome, summary, finished.finished_at)
        return ""
    if run.cancelling:
        close(run, Status.CANCELLED, "cancelled", "It was cancelled by hand.", now)
        return "Cancelled by hand."

    decision = finished.decision or _decide(finished, facts, now)
    nothing_failed = finished.decision or outcome == Outcome.SUSPENDED
    happened = "" if nothing_failed else wording.happened(finished.result.cause, finished.result.error)
    summary = " ".join([wording.sentence(happened, decision.why), *finished.result.remarks])
    was_halted = bool(decision.go_at and job and job.state in HALTED and is_halted(run, now))
    if decision.go_at and (not job or (was_halted and not _outlasts_pause(run, job))):
        ending = "Stopped" if outcome == Outcome.SUSPENDED else "Not tried again"
        why = f"{ending}, because the job was {job.state if job else 'deleted'}."
        close(run, Status.CANCELLED, job.state if job else "deleted", wording.sentence(happened, why), now)
        return why
    if decision.go_at:
        if spec.prompt:
            run.model = decision.model or run.model
        reason = decision.reason
        if reason == "planned":
            run.plan = decision.why
        elif finished.decision:
            reason = holds.HELD
        postpone(run, decision.go_at, reason, summary)
        if (run.trigger == Trigger.EVENT or was_halted) and job and job.state == State.PAUSED:
            set_aside(run)
    elif decision.reason == TOO_LATE and run.rechecks:
        fail(run, Outcome.INPUT_MISSING, wording.sentence(run.error, decision.why), now)
    elif decision.reason == TOO_LATE:
        close(run, Status.SKIPPED, TOO_LATE, summary, now)
    elif finished.decision and decision.reason == "deadline":
        expire(run, now, decision.why)
    else:
        if finished.decision and decision.reason in ACCOUNT_TROUBLE:
            run.error = run.error or decision.why
        fail(run, decision.reason, summary, now)
        if outcome == Outcome.CHECK_FAILED:
            run.withheld = state_changes(finished.result)
    return decision.why


def _outlasts_pause(run: Run, job: Job) -> bool:
    return job.state == State.PAUSED and run.trigger in OUTLAST_A_PAUSE


def _decide(finished: FinishedAttempt, facts: RetryFacts, now: datetime) -> Decision:
    run, result = finished.claim.run, finished.result
    if result.outcome == Outcome.SUSPENDED:
        return suspension.decide(finished, now)
    if budget_waits.may_wait(finished):
        return budget_waits.wait_for_reset(finished)
    if result.outcome == Outcome.OVER_BUDGET and run.item_count:
        return Decision(None, "", result.outcome, "Raise the budget if need be, and retry the run to do the rest.")
    if result.outcome == Outcome.TOO_MANY_FAILED:
        again = "start another trial" if run.trigger == Trigger.TRIAL else "retry the run"
        return Decision(None, "", result.outcome, f"Mend the cause or raise max_failed, and then {again}.")
    if result.outcome in (Outcome.BAD_INPUT, Outcome.DEADLINE):
        return Decision(None, "", result.outcome, "")
    if result.outcome == Outcome.TIMEOUT and run.deadline and finished.finished_at >= run.deadline:
        return Decision(None, "", "deadline", "Its deadline had come.")
    if result.outcome != Outcome.INPUT_MISSING:
        return facts.decide(finished.claim, now, result)

    gives_up_at = run.deadline or _patience(finished)
    if now >= gives_up_at:
        return Decision(None, "", Outcome.INPUT_MISSING, "The run gave up waiting for it.")
    if result.resume_at and result.resume_at >= gives_up_at:
        return Decision(None, "", Outcome.INPUT_MISSING, "The run cannot wait that long.")
    settles_in = timedelta(seconds=result.retry_after or 0)
    gap = recheck_after(run.rechecks, gives_up_at - now, settles_in)
    run.rechecks += 1
    why = f"It waits for up to {roughly(gives_up_at - run.due_at)} in all, which costs nothing."
    if settles_in:  # then the wait should end sooner
        why = "Waiting costs nothing."
    return Decision(max(now + gap, result.resume_at or now), "", Outcome.INPUT_MISSING, why)


def _patience(finished: FinishedAttempt) -> datetime:
    run, schedule = finished.claim.run, finished.claim.spec.schedule
    if run.trigger == Trigger.EVENT:
        return run.due_at + PATIENCE
    if run.progress and (answered_at := run.approvals.values_list("answered_at", flat=True).last()):
        return answered_at + PATIENCE  # the wait for a person may have outlasted any other patience
    if run.trigger != Trigger.SCHEDULE:
        return run.due_at + (PATIENCE if finished.result.retry_after else PATIENCE_BY_HAND)
    following = schedule.after(run.period) if isinstance(schedule, Cron) else None
    limit = run.due_at + PATIENCE
    return min(limit, following - timedelta(seconds=5)) if following else limit


def fail(run: Run, reason: str, summary: str, now: datetime) -> None:
    close(run, Status.FAILED, reason, summary, now)
    run.fingerprint = wording.fingerprint(reason, run.error)


def expire(run: Run, now: datetime, why: str = "Its deadline passed.") -> None:
    """Ends a waiting run whose window has closed, naming what it waited for."""
    if run.reason == Outcome.INPUT_MISSING:
        fail(run, Outcome.INPUT_MISSING, wording.sentence(run.error, why), now)
    elif run.reason == approvals.APPROVAL:
        fail(run, approvals.EXPIRED, approvals.why_expired(run), now)
    elif run.reason == BATCH:
        fail(run, "deadline", wording.sentence("It was still waiting for the provider's batch.", why), now)
    elif run.reason == holds.HELD:
        fail(run, "deadline", wording.sentence("It waited for a provider that was on hold.", why), now)
    else:
        fail(run, "deadline", wording.sentence(run.error if run.attempts_made else "It never started.", why), now)
