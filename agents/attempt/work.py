"""The part of a job's definition that says what to do, and within which limits."""

from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Literal, Self

from pydantic import ByteSize, Field, JsonValue, model_validator
from pydantic.json_schema import SkipJsonSchema

from agents.attempt.findings import Findings
from agents.checks import AnyCheck
from agents.each.spec import Each
from agents.inputs import AnyInput
from agents.models.turns import Effort
from agents.schema import Identifier, Money, Name, OneOrMore, PositiveDuration, Schema, SecretName, Size, Text
from agents.tools import AnyTool, web_search_limits
from agents.tools.web_search import WebSearchTool

WorkKind = Literal["function", "command", "prompt"]
LeftOut = SkipJsonSchema[None]  # a file may leave the key out, but a blank bound is a slip
MONEY_KEYS = ("models", "budget_usd", "daily_budget_usd", "monthly_budget_usd", "max_tokens", "tools")
KEYS_BY_KIND: dict[WorkKind, tuple[str, ...]] = {
    "function": ("function", "params", "slice", "secrets", "unmetered", *MONEY_KEYS),
    "command": ("command", "cwd", "env", "stdin", "like_cron", "markdown", "secrets", "unmetered", *MONEY_KEYS),
    "prompt": (
        *("prompt", "system", "each", "batch", "effort", "memory"),
        *("max_turns", "max_total_tokens", "max_reasks", *MONEY_KEYS),
    ),
}
FOREIGN_KEYS = {
    kind: {key for keys in KEYS_BY_KIND.values() for key in keys} - set(own) for kind, own in KEYS_BY_KIND.items()
}
AGENT_MODEL, AGENT_BUDGET = "claude-sonnet-5-6", Decimal(1)
AGENT_OUTPUT, SCRIPT_OUTPUT = 8192, 16_000  # tokens
NO_TIMEOUT = timedelta(days=3650)


class Work(Schema):
    function: Text | None = Field(None, description="A function or Celery task that jobs may use, as module.name.")
    params: dict[str, JsonValue] = Field(default_factory=dict, description="The function's keyword arguments.")
    slice: PositiveDuration | None = Field(None, description="After this long, ctx.should_stop turns true.")

    command: Text | Annotated[tuple[Text, ...], Field(min_length=1)] | None = Field(
        None, description="A line for /bin/sh, or a list of arguments to run with no shell."
    )
    cwd: Text | None = Field(
        None, description="The command's working directory. By default, the project's folder or the data directory."
    )
    env: dict[Identifier, str] = Field(default_factory=dict, description="Environment variables for the command.")
    stdin: Text | None = Field(None, description="Text for the command's standard input.")
    like_cron: bool = Field(
        False,
        description="Runs the command as cron would: in its user's home, with standard error in its output, "
        "and without stopping what it leaves in the background.",
    )
    markdown: bool = Field(False, description="The command prints Markdown, which mail and chats then show formatted.")
    secrets: Annotated[tuple[SecretName, ...], OneOrMore] = Field(
        (), description="Secrets to pass on: a command's variables of these names, or a function's ctx.secrets."
    )
    unmetered: bool = Field(
        False,
        description="Its model calls go straight to the provider, and no budget limits them. "
        "A function then has the worker's keys.",
    )

    prompt: Text | None = Field(None, description="The agent's task, as a template.")
    system: Text | None = Field(None, description="Standing instructions for the agent, as a template.")
    each: Each | None = Field(
        None,
        description="Runs the prompt once for every item of a list. The budgets are for them all. "
        "Checks, timeout, max_attempts, max_turns and the token limits are for each item.",
    )
    batch: bool = Field(
        False,
        description="Sends the calls in the provider's batches, at half price. It needs a deadline, "
        "and what the batches have not done in time is done live.",
    )
    models: Annotated[tuple[Text, ...], OneOrMore, Field(min_length=1, max_length=10)] | LeftOut = Field(
        None,
        description="The models it may use, best first, as provider:model. No prefix means anthropic. "
        f"By default {AGENT_MODEL} for an agent, and for a script any priced model of the built-in providers.",
    )
    budget_usd: Money | LeftOut = Field(
        None,
        description=f"The most that one run may cost, across all attempts. By default {AGENT_BUDGET} for an agent. "
        "A command's model calls are metered if it has any budget, models, max_tokens or tools.",
    )
    daily_budget_usd: Money | None = Field(None, description="The most that the job may cost in a UTC day.")
    monthly_budget_usd: Money | None = Field(None, description="The most that the job may cost in a UTC month.")
    effort: Effort | None = Field(None, description="How much the model thinks. By default, as its provider has it.")
    max_turns: int = Field(10, ge=1, le=1000, description="The most answers from the model in one run.")
    max_tokens: int | LeftOut = Field(
        None,
        ge=1,
        le=1_000_000,
        description=f"The most output tokens in one answer: {AGENT_OUTPUT} by default. "
        f"For a script, the limit of a call that sets none: {SCRIPT_OUTPUT} by default.",
    )
    max_total_tokens: int | None = Field(None, ge=1, description="The most tokens, in and out, in one run.")
    max_reasks: int = Field(0, ge=0, le=10, description="How often to ask again after a failed format check.")
    tools: tuple[AnyTool, ...] = Field(
        (), max_length=50, description="What the agent may use. Nothing by default. A script can list web_search."
    )
    memory: bool = Field(False, description="Shows the agent the job's notes, and lets it change them.")

    project: Name | None = Field(None, description="The project in which its functions and commands run.")
    timeout: PositiveDuration = Field(timedelta(minutes=30), description="The longest that one attempt may take.")
    memory_limit: Size = Field(ByteSize(8000), le=1_000_000, description="The most that the job's notes may hold.")
    inputs: dict[Identifier, AnyInput] = Field(
        default_factory=dict, max_length=50, description="What the run waits for and reads, by name."
    )
    checks: tuple[AnyCheck, ...] = Field((), max_length=50, description="What the output must satisfy.")
    findings: Findings | None = Field(None, description="Makes the job an audit, whose output is a list of findings.")

    @property
    def kind(self) -> WorkKind:
        return "function" if self.function else "command" if self.command else "prompt"

    @property
    def says_it_calls_models(self) -> bool:
        return any(getattr(self, key) not in (None, ()) for key in MONEY_KEYS)

    @property
    def metered(self) -> bool:
        """A command is so only on request, since a key in its environment would override a subscription's login."""
        return not self.unmetered and (not self.command or self.says_it_calls_models)

    @property
    def allowed_models(self) -> tuple[str, ...]:
        """Empty for a script that may call any."""
        return self.models or ((AGENT_MODEL,) if self.prompt else ())

    @property
    def may_call_any_model(self) -> bool:
        """Through the gateway. An agent's `models` are for its own turns, and say nothing of what its tools need."""
        return bool(self.prompt) or not self.allowed_models

    @property
    def run_budget(self) -> Decimal | None:
        return AGENT_BUDGET if self.prompt and self.budget_usd is None else self.budget_usd

    @property
    def attempt_timeout(self) -> timedelta:
        """With each, the timeout is for one item, and only a deadline bounds them all."""
        return NO_TIMEOUT if self.each else self.timeout

    @property
    def output_limit(self) -> int:
        return self.max_tokens or (AGENT_OUTPUT if self.prompt else SCRIPT_OUTPUT)

    @property
    def most_searches(self) -> int:
        """In one call."""
        limits = web_search_limits(self.tools)
        return limits["max_uses"] if limits else 0

    def functions(self) -> list[str]:
        """All that it calls: its own, and its probes, checks and tools."""
        own = [self.function] if self.function else []
        return own + [name for kind in (*self.inputs.values(), *self.checks, *self.tools) for name in kind.functions()]

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if [self.function, self.command, self.prompt].count(None) != 2:
            raise ValueError("needs exactly one of function, command and prompt")
        if foreign := self.model_fields_set & FOREIGN_KEYS[self.kind]:
            raise ValueError(f"a {self.kind} job has no use for {', '.join(sorted(foreign))}")
        if self.unmetered and self.says_it_calls_models:
            raise ValueError(f"an unmetered job cannot be bound by {', '.join(MONEY_KEYS)}")
        if not self.prompt and not all(map(_suits_a_script, self.tools)):
            raise ValueError(f"a {self.kind} job's only tool is web_search, without allowed_domains")
        if self.each and (objection := self._objection_to_each(self.each)):
            raise ValueError(objection)
        return self

    def _objection_to_each(self, each: Each) -> str:
        if each.of not in self.inputs:
            return f"each is of {each.of}, but the job has no such input. It has: {', '.join(self.inputs) or 'none'}"
        advice = "Give that to a second job, which reads this one's results as an input"
        if self.memory:
            return f"items run side by side and would overwrite each other's notes, so each excludes memory. {advice}"
        if self.findings:
            return f"the output of each is a list of items, so it cannot have findings. {advice}"
        if any(toolkit.needs_approval for toolkit in self.tools):
            return f"one item cannot hold up the others for an approval, so each excludes approve. {advice}"
        return ""


def _suits_a_script(tool: AnyTool) -> bool:
    return isinstance(tool, WebSearchTool) and not tool.web_search.allowed_domains
