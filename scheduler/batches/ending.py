"""Ends a batch whose charges are all settled, and lets its run go on."""

from dataclasses import dataclass, replace
from datetime import datetime

from django.db import transaction

from agents.attempt.context import AttemptResult
from agents.attempt.outcomes import Failure, Outcome
from agents.models.providers import ResolvedProvider
from agents.system.secrets import redact_all
from reports.models import Batch, Run, Status
from scheduler.batches.queries import BATCH, open_batch_of
from scheduler.budgets import holds
from scheduler.runs import suspension
from scheduler.runs.manual import lock_run
from scheduler.runs.values import Claim, FinishedAttempt

State = Batch.State


@dataclass(frozen=True, slots=True)
class Ending:
    state: State
    note: str = ""
    answered: int = 0
    account: ResolvedProvider | None = None  # that sent it, if that is still the provider's key
    account_trouble: Failure | None = None
    outcome: Outcome = Outcome.CANCELLED  # of the calls that have no result


@transaction.atomic
def end(batch: Batch, ending: Ending, now: datetime) -> bool:
    """Says whether it has ended so. It has not if somebody else has moved it on in another way."""
    jobs, run = lock_run(batch.run_id)
    ended = Batch.objects.filter(pk=batch.pk, state=batch.state).update(
        state=ending.state,
        note=redact_all(ending.note),
        finished=ending.answered,
        ended_at=now,
        next_look_at=None,
        watched_until=None,
        failing_since=None,
    )
    if not ended:
        return Batch.objects.filter(pk=batch.pk, state=ending.state).exists()
    if ending.account and (ending.account_trouble or ending.answered):
        _tell_holds(batch, run, ending, now)
    can_go_on = run.reason == BATCH or (run.reason == holds.HELD and ending.answered)
    if run.status == Status.WAITING and can_go_on and not open_batch_of(run.pk):
        suspension.resume(run, jobs, _in_words(batch, ending), now)
    return True


def why_cancelled(batch: Batch, now: datetime) -> str:
    if Run.objects.filter(pk=batch.run_id, finished_at__lte=batch.cancel_at).exists():
        return "It was cancelled, since its run had ended."
    return "It had not ended in time, so it was cancelled."


def _tell_holds(batch: Batch, run: Run, ending: Ending, now: datetime) -> None:
    """Its answers show that the provider was up at some time since it was sent."""
    claim = replace(Claim.of(run), provider=ending.account, model=batch.model)
    result = AttemptResult.of_call(batch.model, ending.account_trouble)
    holds.learn([FinishedAttempt(claim, result, batch.sent_at or now, now)], now)


def _in_words(batch: Batch, ending: Ending) -> str:
    if ending.state == State.COLLECTED:
        return f"Its batch has ended, with {ending.answered:,} of {batch.size:,} calls answered."
    return "Its batch was never made." if ending.state == State.NOT_MADE else "The results of its batch cannot be had."
