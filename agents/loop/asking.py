"""Gets the conversation's next turn from the model, through the meter."""

import re
from dataclasses import replace

from agents.attempt.outcomes import Failure, Outcome
from agents.attempt.work import Work
from agents.loop import own_tools
from agents.loop.conversation import Conversation
from agents.loop.faults import FormatFailed, fault_of
from agents.loop.formats import enforceable
from agents.meter import Meter, MeteredTurn
from agents.meter.stored import StoredCall
from agents.models.dialects import NATIVE_FORM, dialect_of
from agents.models.providers import ResolvedProvider
from agents.models.turns import Answer, Call, Json, Request, Turn
from agents.system.secrets import redact
from agents.text.values import excerpt
from agents.tools import Tool, web_search_limits

NO_PATH = r"(?i)answered 40[45](?!.*model)"
NO_FORMAT = r"(?i)schema|grammar|output_config|response_format|(structured|json) (output|mode)|(output |text\.)format"
NO_TOOLS = r"(?i)\btools\b|tool (use|calling|choice requires)|function calling"
STALE_THINKING = r"(?i)thinking.{0,20}block|signature|encrypted.content"
WANTS_THINKING = r"(?i)reasoning_content|thought_signature"
NO_REASONING_WITH_TOOLS = r"(?i)tools.*reasoning_effort"
WANTS_RESPONSES = r"(?i)v1/responses|responses api"
# These answers are thrown away before another model, form or limit is tried, so they use up no turn.
DISCARDED = (Outcome.REFUSED, Outcome.BAD_REQUEST, Outcome.NEEDS_ROOM)


class Asker:
    def __init__(
        self, work: Work, meter: Meter, provider: ResolvedProvider, model: str, conversation: Conversation
    ) -> None:
        self.work, self.meter, self.provider, self.model = work, meter, provider, model
        self.conversation, self.result = conversation, meter.result
        self.has_adapted = False
        self.request = Request(
            conversation.system,
            conversation.prompt,
            conversation.turns,
            work.output_limit,
            conversation.attachments,
            web_search=web_search_limits(work.tools),
            effort=work.effort,
        )

    def offer(self, tools: list[Tool], schema: Json | None) -> None:
        self.request = request = replace(
            self.request,
            tools=offered(tools),
            schema=enforceable(schema) if schema and not self.conversation.format_failed else None,
            cache=bool(tools),
        )
        account = (self.provider.name, self.provider.spec.api, self.provider.fingerprint)
        self.conversation.bind(*account, self.model, request.tools, request.web_search, NATIVE_FORM)

    def share_beginning(self, characters: int) -> None:
        """Says that many other requests differ from this one only after so much of the prompt."""
        self.request = replace(self.request, is_shared=True, shared=characters)

    def learn_from(self, other: "Asker") -> None:
        """Takes over the changes that the same server has demanded of another conversation."""
        learned = other.request
        self.provider = other.provider
        self.request = replace(
            self.request,
            tools=learned.tools,
            schema=self.request.schema and learned.schema,
            effort=learned.effort,
            complaint=learned.complaint,
        )

    async def ask(self) -> None:
        """Adds a turn to the conversation, or raises Failure."""
        while True:
            try:
                return await self._ask_once()
            except Failure as failure:
                if not (change := self._adapt(failure)):
                    raise self._with_advice(failure) from None
                self.has_adapted = True
                self.result.transcript.append({"role": "system", "text": f"Asked again {change}. {failure}"})

    async def _ask_once(self) -> None:
        conversation, limit = self.conversation, self.work.max_total_tokens
        dialect = await dialect_of(self.provider, self.model)
        async with self.meter.call(tokens_left=None if limit is None else limit - conversation.tokens) as call:
            try:
                answer = await dialect.ask(self.request, self.meter.transport(self.provider))
                fault = self._take(answer, call)
            finally:
                conversation.tokens += call.tokens
                if conversation.answered_by:
                    call.progress = conversation.dump()
        if fault:
            raise fault

    def _take(self, answer: Answer, call: MeteredTurn) -> Failure | None:
        conversation, turn = self.conversation, _redacted(answer.turn)
        for search in answer.searches:
            entry = {"name": "web_search", "arguments": search.arguments, "failed": search.failed}
            self.result.transcript.append({"role": "tool", "text": search.found, **entry})
        self.result.transcript.append({"role": "assistant", "text": turn.text, "call": call.number})
        self.result.answered_by = conversation.answered_by = excerpt(redact(call.model or self.model), 150)
        self.result.answered_earlier = isinstance(call.made, StoredCall)
        fault = fault_of(replace(answer, turn=turn), call, self.request)
        conversation.answers += not (fault and fault.outcome in DISCARDED)
        conversation.format_failed |= isinstance(fault, FormatFailed)
        if fault is None:
            conversation.add(turn)
        return fault

    def _adapt(self, failure: Failure) -> str:
        """Changes what the server objects to, if the job can do without it, and says how. Each change is made once."""
        request, complaint = self.request, str(failure)
        if failure.outcome not in (Outcome.BAD_REQUEST, Outcome.MODEL_UNAVAILABLE):
            return ""
        if re.search(NO_PATH, complaint) and (as_written := self.provider.as_written()):
            self.provider = as_written
            return "without /v1 in the address"
        if request.schema and re.search(NO_FORMAT, complaint):
            self.request = replace(request, schema=None)
            return "without the requested format"
        is_chat = self.provider.spec.api == "openai"
        if is_chat and not request.complaint and re.search(WANTS_THINKING, complaint):
            self.request = replace(request, complaint=complaint)
            return "with a placeholder for earlier thinking"
        if is_chat and not request.effort and re.search(NO_REASONING_WITH_TOOLS, complaint):
            self.request = replace(request, effort="none")
            return "with no reasoning"
        only_endings = request.tools == own_tools.ENDINGS
        if only_endings and re.search(NO_TOOLS, complaint):
            self.request = replace(request, tools=[])
            return "without tools"
        if any(turn.native for turn in request.turns) and re.search(STALE_THINKING, complaint):
            self.conversation.drop_thinking()
            return "without earlier thinking"
        return ""

    def _with_advice(self, failure: Failure) -> Failure:
        if self.provider.spec.api == "openai" and re.search(WANTS_RESPONSES, str(failure)):
            failure.args = (f"{failure} Give the provider {self.provider.name} api: responses.",)
        return failure


def offered(tools: list[Tool]) -> list[Json]:
    described = [{"name": tool.name, "description": tool.description, "schema": tool.schema} for tool in tools]
    return [*redact(described), *own_tools.ENDINGS]


def _redacted(turn: Turn) -> Turn:
    calls = [Call(*redact([call.id, call.name, call.arguments])) for call in turn.calls]
    # Thinking that was changed would be refused.
    native = turn.native if redact(turn.native) == turn.native else None
    return replace(turn, text=redact(turn.text), calls=calls, native=native, sources=redact(turn.sources))
