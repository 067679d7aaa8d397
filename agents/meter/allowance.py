"""Reserves a call's worst case, and finds the output limit that the money allows."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from agents.attempt.outcomes import ACCOUNT_TROUBLE, PROVIDER_BUSY, Failure, Outcome
from agents.attempt.work import SCRIPT_OUTPUT
from agents.meter import sizing
from agents.meter.budget import Budget, Quote, Reservation
from agents.meter.protocols.request import ModelRequest, refuse, refuse_unbounded
from agents.models import prices
from agents.models.providers import ResolvedProvider

# With less room than this an answer is unlikely to finish: a tenth of its input, within these bounds.
LEAST_ROOM, ENOUGH_ROOM = 500, 2000
# With this much room, a closer count of the input is not worth a request.
AMPLE_ROOM = 32_000
WORTH_COUNTING = 5000
# Reserved for each search that is permitted: its results, and the prompt again, as input; and what is said between.
SEARCH_INPUT, SEARCH_OUTPUT = 30_000, 500


class Share(NamedTuple):
    """One of many calls gets the output limit that its share of the money buys, so that they all fit at once."""

    usd: Decimal
    least_output: int


@dataclass(frozen=True, slots=True)
class Limits:
    """What the job allows one call."""

    searches: int = 0
    usual_output: int = SCRIPT_OUTPUT  # for a request that has no limit of its own
    tokens_left: int | None = None
    for_script: bool = False
    is_one_of_many: bool = False  # so what it reserves without need, the others lack
    share: Share | None = None
    batch: int | None = None  # the host's number for the batch that it goes in
    spare: Decimal = Decimal(0)  # what that batch is to leave of the budget
    may_shrink: bool = True  # to what is left of the budget
    turn: int | None = None  # of its conversation, if a batch's answer to that would do in its place


@dataclass(frozen=True, slots=True)
class Allowance:
    reservation: Reservation
    input_tokens: int
    output_tokens: int  # for each answer
    searches: int
    limit: Failure  # what it means if an answer reaches output_tokens


class Reserver:
    """For one call."""

    def __init__(self, budget: Budget, provider: ResolvedProvider, request: ModelRequest, limits: Limits) -> None:
        self.budget = budget
        self.provider = provider
        self.request = request
        self.limits = limits
        self.tokens_left = limits.tokens_left
        self.is_scripts_limit = limits.for_script and request.limit is not None
        self.wanted = limits.usual_output if request.limit is None else request.limit
        self.surcharges = request.surcharges
        if (tier := self.surcharges.tier) and not prices.has_tier(provider, request.model, tier):
            refuse_unbounded(f"{request.model} at the tier {tier}")
        if request.search_tools and not limits.searches:
            refuse("The request has a web search tool, which the job does not list. Add web_search to its tools.")
        self.searches = request.limit_searches(limits.searches) if request.search_tools else 0

    async def reserve(
        self, earlier: sizing.EarlierCall | None, count: Callable[[], Awaitable[int | None]]
    ) -> Allowance:
        """Takes a closer look at the input only if the roughest bound leaves the answer short of room."""
        request = self.request
        is_plain = not (request.documents or request.refers_to_more)
        tries_roughly = is_plain and not self.limits.is_one_of_many
        if tries_roughly and (allowance := await self._with_ample_room(sizing.by_size(request))):
            return allowance

        bound = await self._own_bound(earlier)
        is_closer = bound is not None and not (is_plain and bound == sizing.by_size(request))
        if bound is not None and is_closer and (allowance := await self._with_ample_room(bound)):
            return allowance

        try:
            counted = await count() if bound is None or bound >= WORTH_COUNTING else None
        except Failure as obstacle:
            return await self._despite(obstacle, bound)
        if counted:
            closer = sizing.by_count(counted)
            bound = min(bound, closer) if bound and is_plain else closer
        return await self._with_any_room(bound)

    async def _own_bound(self, earlier: sizing.EarlierCall | None) -> int | None:
        request = self.request
        if request.refers_to_more:
            return None
        for_documents = await asyncio.to_thread(sizing.of_documents, request.documents) if request.documents else 0
        if for_documents is None:
            return None
        bound = sizing.by_size(request)
        if earlier and earlier.request.model == request.model:
            bound = min(bound, sizing.by_earlier_call(request, earlier))
        return bound + for_documents

    async def _despite(self, obstacle: Failure, bound: int | None) -> Allowance:
        try:
            return await self._with_any_room(bound)
        except Failure as failure:
            # With a count it might have fitted, so what stopped the count is the cause.
            is_cause = obstacle.outcome in PROVIDER_BUSY | ACCOUNT_TROUBLE and failure.outcome is not Outcome.LOST
            raise (obstacle if is_cause else failure) from None

    async def _with_ample_room(self, input_tokens: int) -> Allowance | None:
        is_final = input_tokens < WORTH_COUNTING
        try:
            if is_final:
                return await self._with_any_room(input_tokens)
            return await self._reserve(input_tokens, AMPLE_ROOM, final=False)
        except Failure as failure:
            if is_final or failure.outcome not in (Outcome.OVER_BUDGET, Outcome.TOKEN_LIMIT):
                raise
            return None

    async def _with_any_room(self, bound: int | None) -> Allowance:
        input_tokens = bound or prices.context_window(self.provider, self.request.model)
        if not input_tokens:
            refuse_unbounded(f"input that is stored elsewhere, since {self.provider.name} does not count it")
        room = min(max(input_tokens // 10, LEAST_ROOM), ENOUGH_ROOM)
        return await self._reserve(input_tokens, max(room, self.request.shortest_limit), final=True)

    async def _reserve(self, input_tokens: int, least_output: int, *, final: bool) -> Allowance:
        request, searches = self.request, self.searches
        least_output = min(least_output, self.wanted)
        most_output = self.wanted if self.tokens_left is None else min(self.wanted, self.tokens_left - input_tokens)
        if most_output < least_output:
            left = f"{max(self.tokens_left or 0, 0):,} are left, and its input may take {input_tokens:,}"
            raise Failure(Outcome.TOKEN_LIMIT, f"The next call could pass max_total_tokens: {left}.")

        all_input = input_tokens + searches * (input_tokens + SEARCH_INPUT)
        batch, may_shrink = self.limits.batch, self.limits.may_shrink
        ceiling = prices.ceiling(self.provider, request.model, all_input, self.surcharges, searches, batch=bool(batch))
        ceiling = prices.Ceiling(ceiling.cost(searches * SEARCH_OUTPUT), ceiling.per_token * request.answers)
        asked_output = self._within_share(ceiling, most_output)
        least_output = min(least_output, asked_output) if may_shrink else asked_output
        costs = ceiling.cost(least_output), ceiling.cost(asked_output)
        spare, turn = self.limits.spare, self.limits.turn
        quote = Quote(self.provider, request.model, *costs, final and may_shrink, batch, spare, turn)
        reservation = await self.budget.reserve(quote)
        output_tokens = ceiling.buys(reservation.usd, asked_output)
        if output_tokens == asked_output < most_output:
            limit = cut_off(Outcome.NEEDS_ROOM, output_tokens, "its share of the budget.")
        else:
            limit = self._limit(reservation, output_tokens, most_output)
        return Allowance(reservation, input_tokens, output_tokens, searches, limit)

    def _within_share(self, ceiling: prices.Ceiling, output_tokens: int) -> int:
        if not (share := self.limits.share):
            return output_tokens
        return min(output_tokens, max(share.least_output, ceiling.buys(share.usd, output_tokens)))

    def _limit(self, reservation: Reservation, output_tokens: int, most_output: int) -> Failure:
        if output_tokens < most_output:
            outcome, cause = Outcome.OVER_BUDGET, f"all that {reservation.budget} could buy. {reservation.remedy}"
        elif most_output < self.wanted:
            outcome, cause = Outcome.TOKEN_LIMIT, "all that max_total_tokens left."
        elif self.is_scripts_limit:
            outcome, cause = Outcome.CUT_OFF, "the limit that the script set."
        else:
            outcome, cause = Outcome.CUT_OFF, "the job's max_tokens."
        return cut_off(outcome, output_tokens, cause)


def cut_off(outcome: Outcome, tokens: int, cause: str) -> Failure:
    return Failure(outcome, f"The answer was cut off at {tokens:,} tokens, {cause}".rstrip())
