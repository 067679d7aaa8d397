"""What the gateway needs for a script's calls: the providers, the run's budget, and a way to pass on news."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime

from django.db import transaction

from agents.attempt.context import AttemptResult
from agents.attempt.outcomes import Failure
from agents.gateway.variables import BUILT_IN_KEYS
from agents.models.providers import ResolvedProvider
from agents.system.secrets import PREFIX
from scheduler.budgets import holds
from scheduler.models import Provider
from scheduler.runs.values import Claim, FinishedAttempt
from scheduler.worker.budget import RunBudget, SharedLedger
from scheduler.worker.database import write


class RunAccounts:
    def __init__(self, ledger: SharedLedger, claim: Claim) -> None:
        self.ledger = ledger
        self.claim = claim

    def budget(self) -> RunBudget:
        return RunBudget(self.ledger, self.claim, heeds_holds=True)

    async def providers(self) -> Mapping[str, ResolvedProvider]:
        return await write(lambda now: Provider.resolved())

    async def report(self, provider: ResolvedProvider, model: str, failure: Failure | None, sent_at: float) -> None:
        result = AttemptResult.of_call(model, failure)
        probed = self.claim.provider if self.claim.probe else None
        is_probe = bool(probed and probed.name == provider.name)
        claim = replace(self.claim, provider=provider, model=model, probe=is_probe)
        call = FinishedAttempt(claim, result, datetime.fromtimestamp(sent_at, UTC), datetime.now(UTC))
        await write(transaction.atomic(holds.learn), [call])
        if is_probe:  # it has had its answer, and further calls are bound like any other's
            self.claim.probe = False


def provider_keys(now: datetime) -> frozenset[str]:
    """The variables that hold the keys and secret headers of providers."""
    specs = Provider.specs().values()
    secrets = {name for spec in specs for name in (spec.key_secret, *spec.secret_headers.values()) if name}
    return BUILT_IN_KEYS | {PREFIX + name for name in secrets}
