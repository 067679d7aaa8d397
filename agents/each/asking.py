"""One attempt at one item: an agent's conversation like any other, with a prompt that names the item."""

import asyncio
import copy
import json
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from agents.attempt.context import AttemptContext, AttemptResult
from agents.attempt.outcomes import Failure, Outcome
from agents.attempt.work import Work
from agents.checks import requested_schema
from agents.each.beginning import SharedBeginning
from agents.each.host import ItemHost, Model, OpenItem
from agents.each.meter import ItemMeter
from agents.each.throttle import Throttle
from agents.each.time_limit import time_limit
from agents.loop.asking import Asker, offered
from agents.loop.conversation import Conversation
from agents.loop.dialogue import Dialogue
from agents.loop.prompts import Prompts
from agents.meter import Meter
from agents.meter.allowance import WORTH_COUNTING, Share
from agents.meter.meter import is_priced
from agents.meter.sizing import OVERHEAD, EarlierCall, by_count
from agents.meter.upstream import Upstream
from agents.models import prices
from agents.models.dialects.caching import caches_shared
from agents.models.turns import Request, Turn
from agents.tools import Tool

Connections = dict[tuple[str, str], Upstream]
OWN_PROGRESS = ("turns", "answered_by", "answers", "tokens", "binding", "format_failed")


class ItemConversation(Conversation):
    def dump(self) -> str:
        """Without what the items share, and without the prompt, which can be filled in again."""
        own = {name: getattr(self, name) for name in OWN_PROGRESS}
        return json.dumps(own, default=vars, ensure_ascii=False, separators=(",", ":"))


@dataclass(frozen=True, slots=True)
class Route:
    """Where an item's next call goes."""

    is_live: bool
    share: Share | None = None
    batch: int | None = None
    spare: Decimal = Decimal(0)
    may_shrink: bool = True
    why_live: str = ""


class ItemAsker:
    """For all the items of one attempt. It blocks when it is made."""

    def __init__(self, work: Work, context: AttemptContext, host: ItemHost, tools: list[Tool]) -> None:
        assert work.each
        self.work, self.context, self.host, self.tools = work, context, host, tools
        self.inputs = dict(context.inputs)
        sample = self.inputs.pop(work.each.of)
        self.schema = requested_schema(work.checks)
        self.prompts = Prompts(work, context, self.inputs, self.schema)
        prompts = [prompt for value in sample if (prompt := self._prompt_or_none(value))]
        self.beginning = SharedBeginning(prompts)
        self.usual_bytes = len(json.dumps([self.prompts.system, max(prompts, key=len, default=""), offered(tools)]))
        self.throttle = Throttle(work.each.concurrency)
        self.earlier: EarlierCall | None = None
        self.adapted: dict[str, Asker] = {}  # by model: one that has found out what its server objects to

    async def open(self, item: OpenItem) -> ItemConversation:
        prompt = await asyncio.to_thread(self.prompts.prompt, item=item.value)
        saved = json.loads(item.progress or "{}")
        saved["turns"] = [Turn.load(turn) for turn in saved.get("turns", ())]
        return ItemConversation(self.prompts.system, prompt, {}, {}, "", attachments=self.context.attachments, **saved)

    async def ask(
        self, item: OpenItem, conversation: ItemConversation, model: Model, route: Route, connections: Connections
    ) -> None:
        """Fills in `item.result`, or raises Failure."""
        context = self._context_of(item)
        meter = self._meter(item, conversation, route, connections)
        asker = self._asker(meter, model, conversation)
        try:
            async with time_limit(self.work.timeout, "It") as meter.time_limit:
                await Dialogue(asker, context, self.tools, self.schema).run()
        finally:
            self.earlier = self.earlier or meter.earlier
            item.had_answer |= meter.took_answer
        if asker.has_adapted and not conversation.format_failed:
            self.adapted[model.reference] = asker

    def is_cached(self, model: Model) -> bool:
        """Whether the items share enough for the provider to cache."""
        text = self.beginning.text
        request = Request(self.prompts.system, text, [], 0, self.context.attachments, tools=offered(self.tools))
        return caches_shared(replace(request, is_shared=self.beginning.has_sharers, shared=len(text)), model.name)

    async def worst_case(self, model: Model, output_tokens: int) -> Decimal:
        """About what a call with that output limit reserves."""
        input_tokens = self.usual_bytes + OVERHEAD
        if self.earlier:  # a long prompt is counted, and not judged by its size
            input_tokens = min(input_tokens, max(by_count(self.earlier.input_tokens), WORTH_COUNTING))
        if not await is_priced(model.provider, model.name):
            return Decimal(0)
        return prices.cost_of(model.provider, model.name, input_tokens, output_tokens)

    def _asker(self, meter: Meter, model: Model, conversation: Conversation) -> Asker:
        asker = Asker(self.work, meter, model.provider, model.name, conversation)
        asker.offer(self.tools, self.schema)
        if self.beginning.has_sharers:
            asker.share_beginning(self.beginning.length_in(conversation.prompt))
        if teacher := self.adapted.get(model.reference):
            asker.learn_from(teacher)
        return asker

    def _context_of(self, item: OpenItem) -> AttemptContext:
        context = copy.copy(self.context)
        context.result = item.result = AttemptResult(transcript=item.result.transcript)
        context.inputs, context.sources = self.inputs | {"item": item.value}, []
        return context

    def _meter(self, item: OpenItem, conversation: Conversation, route: Route, connections: Connections) -> ItemMeter:
        meter = ItemMeter(self.host.budget_for(item), item.result, self.work.most_searches)
        meter.upstreams, meter.earlier, meter.throttle = connections, self.earlier, self.throttle
        meter.defers, meter.when_cut_short = not route.is_live, Outcome.NEEDS_ROOM
        meter.limits = replace(
            meter.limits,
            is_one_of_many=True,
            share=None if item.needs_room else route.share,
            batch=route.batch,
            spare=route.spare,
            may_shrink=route.may_shrink,
        )
        if item.answer and item.answer.turn == conversation.answers:
            meter.answer = item.answer
        if self.work.batch and not item.had_answer:
            meter.awaited_turn = conversation.answers
        item.answer = None
        return meter

    def _prompt_or_none(self, value: Any) -> str | None:
        try:
            return self.prompts.prompt(item=value)
        except Failure:  # that item will fail with it
            return None
