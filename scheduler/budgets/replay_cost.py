"""What a replay can cost, as a person is told before starting it."""

from collections.abc import Sequence
from decimal import Decimal
from itertools import accumulate

from agents.each.spec import SAMPLE_SIZE
from reports.batch_report import BatchReport
from reports.items import Tally
from reports.models import Run
from reports.render.wording import estimate
from scheduler.budgets import worst_case
from scheduler.jobs.spec import JobSpec


def offers(spec: JobSpec, runs: Sequence[Run]) -> list[str]:
    """In words: for the first of those runs, for the first two, and so on."""
    bounds = [worst_case.in_words(spec, count) for count in range(1, len(runs) + 1)]
    if not spec.each:
        return bounds
    likely = accumulate(map(_sample_cost, runs))
    return [_for_samples(bound, usd) for bound, usd in zip(bounds, likely, strict=True)]


def _for_samples(bound: str, likely: Decimal) -> str:
    guess = f" ({estimate(likely)} at the earlier price)" if likely else ""
    return f"on a sample of {SAMPLE_SIZE} items a run{guess}, {bound}"


def _sample_cost(run: Run) -> Decimal:
    """A sample is done live, even if the run used batches."""
    tally, report = Tally.of(run), BatchReport.of(run)
    live_cost = report.saving.live if report else tally.spent
    return live_cost * min(SAMPLE_SIZE, tally.listed) / tally.paid_for if tally.paid_for else Decimal(0)
