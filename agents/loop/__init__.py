"""One attempt of an agent job."""

import asyncio
from contextlib import suppress

from agents.attempt.context import AttemptContext
from agents.attempt.outcomes import ACCOUNT_TROUBLE, PROVIDER_BUSY, Failure, Outcome
from agents.attempt.work import AGENT_MODEL, Work
from agents.batches.desk import Desk
from agents.checks import requested_schema
from agents.inputs import gather
from agents.loop import own_tools
from agents.loop.asking import Asker
from agents.loop.batched import BatchedAsker
from agents.loop.conversation import Conversation
from agents.loop.dialogue import Dialogue
from agents.meter import Budget, Meter
from agents.meter.deferring import DeferringMeter
from agents.models import dialects, prices
from agents.models.providers import BUILT_IN, ResolvedProvider
from agents.models.turns import Json
from agents.runner.child.notes import Notes
from agents.tools import open_tools

__all__ = ["converse", "warm_up"]

PROVIDER_FAULTS = PROVIDER_BUSY | ACCOUNT_TROUBLE | {Outcome.MODEL_UNAVAILABLE, Outcome.REFUSED, Outcome.BAD_REQUEST}
# These keep their class, because a retry, a fallback or a hold depends on it.
KEPT_UNDER_ALARM = PROVIDER_FAULTS | {Outcome.LOCAL_FAULT}


def warm_up() -> None:
    """Does the slow imports now, so that the first attempt need not wait for them. Makes no call."""
    provider = ResolvedProvider("anthropic", BUILT_IN["anthropic"])
    with suppress(Failure):  # a bad address is reported by the attempts that use it
        dialects.load(provider, AGENT_MODEL)
    prices.known(provider, AGENT_MODEL)


async def converse(
    work: Work,
    context: AttemptContext,
    budget: Budget,
    provider: ResolvedProvider,
    model: str,
    progress: str,
    desk: Desk | None = None,
) -> None:
    """Fills in `context.result`. Raises Failure unless the attempt succeeds or its inputs settle it."""
    result = context.result
    schema = requested_schema(work.checks) or (work.findings.json_schema() if work.findings else None)
    if progress:
        conversation = Conversation.resume(progress, context)
        alarm = conversation.alarm
        result.answered_by, result.answered_earlier = conversation.answered_by, True
        if conversation.answered_by:
            result.transcript.append({"role": "system", "text": f"Resumed after turn {conversation.answers}."})
    else:
        gathered = await gather(work.inputs, context)
        if gathered.settled:
            result.outcome = gathered.settled
            return
        alarm = gathered.alarm
    result.error = alarm  # so that it shows even if the attempt is cut short
    try:
        if not progress:
            conversation = await Conversation.open(work, context, alarm, None if alarm else schema)
            result.transcript.append({"role": "system", "text": conversation.system})
            result.transcript.append({"role": "user", "text": conversation.prompt})
        if desk:
            deferring = DeferringMeter(budget, result, work.most_searches)
            asker: Asker = BatchedAsker(work, deferring, provider, model, conversation, desk)
        else:
            asker = Asker(work, Meter(budget, result, work.most_searches), provider, model, conversation)
        try:
            await _talk(asker, context, None if alarm else schema)
        finally:
            await asker.meter.close()
    except Failure as failure:
        if not alarm:
            raise
        raise Failure(
            failure.outcome if failure.outcome in KEPT_UNDER_ALARM else Outcome.ERROR,
            f"{alarm} It was not explained. {failure}",
            retry_after=failure.retry_after,
            resume_at=failure.resume_at,
            unconfirmed=failure.unconfirmed,
        ) from failure
    if alarm:
        raise Failure(Outcome.ERROR, alarm)


async def _talk(asker: Asker, context: AttemptContext, schema: Json | None) -> None:
    work = asker.work
    async with open_tools(work.tools, context, own_tools.NAMES) as tools:
        if work.memory:
            state = await asyncio.to_thread(lambda: context.job_state)
            tools = [*tools, *own_tools.memory_tools(Notes(state.notes, context.result.notes, work.memory_limit))]
        asker.offer(tools, schema)
        await Dialogue(asker, context, tools, schema).run()
