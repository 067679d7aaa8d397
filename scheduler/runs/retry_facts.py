"""Gathers the facts that the retry policy decides on."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cached_property

from agents.attempt.context import AttemptResult
from agents.attempt.outcomes import ACCOUNT_TROUBLE, PROVIDER_BUSY, Outcome
from agents.models import prices
from agents.models.providers import BUILT_IN, ResolvedProvider, split_model
from agents.models.rejections import may_suit_another_model
from reports.models import Attempt, Trigger
from scheduler.batches.queries import with_open_batch
from scheduler.budgets.holds import HELD, Scope, by_scope, scopes_of, state_of
from scheduler.items.pace import CUT_SHORT, work_left_of
from scheduler.jobs.spec import JobSpec
from scheduler.models import Hold, Job, Provider
from scheduler.policy.load_history import Forecast
from scheduler.policy.retry import Bounds, Decision, Option, Situation, Tried, decide
from scheduler.policy.run_stats import RunStats
from scheduler.policy.sentences import HURRIED
from scheduler.runs.forecasts import forecasts_for
from scheduler.runs.queueing import RESUMING
from scheduler.runs.values import Claim

# It has no state, so forked workers do not all draw the same waits.
RANDOM = random.SystemRandom()


def bounds_of(spec: JobSpec, deadline: datetime | None) -> Bounds:
    return Bounds(spec.retry.base, spec.retry.cap, spec.attempt_limit, spec.retry_on, spec.run_budget, deadline)


def outlasts_holds(claim: Claim) -> bool:
    """No later period will do an event's work, so it waits for its provider for as long as that takes.

    A script waits only before it starts, since one that was refused halfway may not be safe to repeat.
    """
    run = claim.run
    return run.trigger == Trigger.EVENT and not run.deadline and (bool(claim.spec.prompt) or not run.attempts_made)


class RetryFacts:
    """For a set of claims, in a fixed number of queries."""

    def __init__(self, claims: Sequence[Claim]) -> None:
        jobs = Job.objects.filter(pk__in=[claim.run.job_id for claim in claims])
        self.run_stats = dict(jobs.values_list("pk", "run_stats"))
        self.forecasts = forecasts_for({claim.run.job_id: claim.spec for claim in claims})
        self.with_open_batch = with_open_batch(claim.run.pk for claim in claims if claim.spec.batch)
        self.work_left = work_left_of([claim for claim in claims if claim.spec.each or claim.spec.batch])
        self.tried: dict[int, list[Tried]] = defaultdict(list)
        attempts = Attempt.objects.filter(run__in=[claim.run.pk for claim in claims if claim.run.attempts_made])
        attempts = attempts.exclude(outcome=Outcome.SUSPENDED)
        for run_id, number, model, outcome in attempts.values_list("run_id", "number", "model", "outcome"):
            work_left = self.work_left.get(run_id)
            if not (work_left and number < work_left.got_further_in and outcome in CUT_SHORT):
                self.tried[run_id].append(Tried(model, Outcome(outcome)))

    @cached_property
    def providers(self) -> dict[str, ResolvedProvider]:
        return Provider.resolved()

    @cached_property
    def holds(self) -> dict[Scope, Hold]:
        return by_scope()

    def decide(self, claim: Claim, now: datetime, failed: AttemptResult | None = None) -> Decision:
        """What follows the attempt that just `failed`, or else whether one may start."""
        run, spec = claim.run, claim.spec
        run_stats = RunStats.load(self.run_stats.get(run.job_id))
        work_left = self.work_left.get(run.pk)
        if work_left:  # its usual run says little: a part of a list is worth doing, and a batch is mostly waiting
            run_stats = RunStats()
        list_duration = work_left.duration if work_left else timedelta()
        floor = failed.retry_after if failed else None
        earlier = self.tried[run.pk]
        if not spec.prompt:  # it has come this far only by waiting for those holds
            earlier = [each for each in earlier if each.outcome not in ACCOUNT_TROUBLE]
        tried = [*earlier, *([Tried(run.model, failed.outcome)] if failed else [])]
        if spec.prompt:
            options, chosen = [self._option(model, run_stats, now) for model in spec.allowed_models], run.model
        else:  # a script picks its own models, so there is nothing to fall back to
            options = self._script_options(claim, run_stats, now)
            chosen = options[0].model if options else ""
            tried = [replace(each, model=chosen) for each in tried]
        # An open batch may hold the whole budget, and will give back whatever it does not turn into answers.
        in_batch = run.presumed_usd if run.pk in self.with_open_batch else 0
        situation = Situation(
            now=now,
            bounds=bounds_of(spec, run.deadline),
            tried=tuple(tried),
            attempts_used=run.attempts_used,
            options=tuple(options),
            spent=run.cost_usd - in_batch,
            presumed=run.presumed_usd - in_batch,
            quickest_duration=run_stats.quickest,
            usual_duration=list_duration or run_stats.duration,
            list_duration=list_duration,
            due_at=run.due_at,
            retry_after=None if floor is None else timedelta(seconds=floor),
            just_failed=failed is not None,
            local_fault=bool(failed and failed.local_fault),
            may_suit_another_model=bool(failed and may_suit_another_model(failed.error)),
            chosen=chosen,
            hurried=not failed and _is_hurried(claim, has_tried=bool(self.tried[run.pk])),
            was_held=run.reason == HELD,
            outlasts_holds=outlasts_holds(claim),
            met_older_hold=bool(failed and self._may_wait_after(claim, failed)),
            forecast=self.forecasts.get(run.job_id, Forecast()),
        )
        return decide(situation, RANDOM)

    def locate(self, reference: str) -> tuple[ResolvedProvider, str]:
        provider_name, model = split_model(reference, self.providers)
        return self.providers[provider_name], model

    def holds_on(self, provider: ResolvedProvider, model: str) -> list[Hold]:
        return [self.holds[scope] for scope in scopes_of(provider, model) if scope in self.holds]

    def _may_wait_after(self, claim: Claim, failed: AttemptResult) -> bool:
        """Whether a script met a hold that it would have waited for, had its model been known, and may run again."""
        run, spec = claim.run, claim.spec
        if spec.prompt or claim.probe or failed.outcome not in ACCOUNT_TROUBLE:
            return False
        may_repeat = run.attempts_used < spec.attempt_limit and spec.retry_on & PROVIDER_BUSY
        if not (may_repeat and run.deadline and run.model and run.attempt_started_at):
            return False
        holds = self.holds_on(*self.locate(run.model))
        return any(hold.probing and not hold.model and hold.since <= run.attempt_started_at for hold in holds)

    def _script_options(self, claim: Claim, run_stats: RunStats, now: datetime) -> list[Option]:
        """At most one, which stands for the script as a whole.

        It is held up by any model that it is known to call. Until it has called one, only by all that it could.
        """
        spec = claim.spec
        if not spec.metered:
            return []
        known = [claim.run.model] if claim.run.model else run_stats.models
        if spec.allowed_models:  # an edit may have taken one away
            allowed = {split_model(model, self.providers) for model in spec.allowed_models}
            known = [model for model in known if split_model(model, self.providers) in allowed]
        possible = known or spec.allowed_models
        if not possible and spec.says_it_calls_models:
            possible = [f"{name}:any model" for name in BUILT_IN if self.providers[name].key]
        options = [self._option(model, RunStats(), now) for model in possible]
        options.sort(key=lambda option: option.blocked_until or now, reverse=bool(known))
        return options[:1]

    def _option(self, reference: str, run_stats: RunStats, now: datetime) -> Option:
        provider, model = self.locate(reference)
        priced = any(run_stats.tokens) and prices.known(provider, model)
        cost = prices.cost_of(provider, model, *run_stats.tokens) if priced else Decimal(0)
        holds = [state_of(hold) for hold in self.holds_on(provider, model)]
        return Option.under(holds, reference, provider.name, cost, now)


def _is_hurried(claim: Claim, *, has_tried: bool) -> bool:
    """Whether a person is watching for this attempt, or a wait would have the run skipped as late."""
    run = claim.run
    if run.reason == RESUMING:
        return True
    by_hand = run.trigger not in (Trigger.SCHEDULE, Trigger.BACKFILL, Trigger.EVENT) or run.plan == HURRIED
    return not has_tried and (by_hand or claim.spec.max_lateness is not None)
