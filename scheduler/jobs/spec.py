"""The one schema for jobs and settings, used by admin, registry files, importers and workers."""

from collections.abc import Callable
from datetime import datetime, timedelta, tzinfo
from decimal import Decimal
from functools import lru_cache
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, StringConstraints, ValidationError, model_validator

from agents.attempt.outcomes import Outcome
from agents.attempt.work import Work
from agents.schema import Duration, Kind, Money, OneOrMore, PositiveDuration, Schema
from reports.deliveries.targets import AnyTarget, Target
from scheduler.jobs.approvable import AnyJobTool, approve_of
from scheduler.policy.schedule import OnDemand, Schedule, parse_schedule
from scheduler.policy.window import closes_at, parse_deadline

Label = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$", max_length=40)]
Retryable = Literal["overloaded", "rate_limited", "transient", "lost", "timeout", "error", "empty", "refused"]
DEFAULT_ATTEMPTS = {"function": 5, "command": 1, "prompt": 5}
# It has its model and its budget among its params.
EMBEDDING_CHORE, EMBEDDING_BUDGET = "cronwise.embed_notes", 0.10


def _checked(parse: Callable[[str], object]) -> AfterValidator:
    """Keeps the text as typed, once `parse` accepts it."""
    return AfterValidator(lambda text: (parse(text), text.strip())[1])


class Retry(Schema):
    base: PositiveDuration = Field(
        timedelta(seconds=30),
        description="The longest first wait. It doubles each time, unless the job has a deadline.",
    )
    cap: PositiveDuration | None = Field(
        None,
        description="The longest wait, unless a provider asks for more or is on hold. "
        "By default 10m, but a job with a deadline spreads its retries over its whole window.",
    )
    on: Annotated[tuple[Retryable, ...], OneOrMore] | None = Field(
        None,
        description="The outcomes to retry. By default overloaded, rate_limited, transient and lost; "
        "for a command with more than one attempt, also error and timeout. A list replaces these.",
    )


class DeadLetter(Schema):
    after: int = Field(5, ge=1, le=1_000_000, description="How many failed runs in a row pause the job.")
    pause: PositiveDuration | None = Field(
        None,
        description="How long until one run is tried. By default ten minutes or one period, whichever is longer, "
        "doubling up to a day.",
    )


class JobSpec(Work):
    description: str = Field("", max_length=2000, pattern=r"^[^\x00]*$", description="What the job is for.")
    every: Annotated[str, _checked(lambda text: parse_schedule(f"every: {text}"))] | None = Field(
        None, description="The pause between the end of one run and the next, such as 90s, 5m, 6h or 1d."
    )
    cron: Annotated[str, _checked(lambda text: parse_schedule(f"cron: {text}"))] | None = Field(
        None, description="Five fields or a macro, then optionally '; tz=Europe/Berlin'. UTC by default."
    )
    at: Annotated[str, _checked(lambda text: parse_schedule(f"at: {text}"))] | None = Field(
        None, description="One instant, such as 2030-01-31T09:00:00Z."
    )
    on_demand: bool = Field(False, description="The job has no schedule: an event or a person starts it.")
    deadline: Annotated[str, _checked(parse_deadline)] | None = Field(
        None, description="When a run must be done: a time of day such as 09:30, or a duration after it is due."
    )
    start: Literal["asap", "adaptive"] = Field(
        "asap",
        description="asap starts a run when it is due. adaptive avoids times that have been overloaded, "
        "and starts late for a fresh result if there is no input to wait for.",
    )
    jitter: Duration | None = Field(None, description="Delays each start by a fixed amount, up to this.")
    missed: Literal["latest", "skip", "all", "merge"] = Field(
        "latest", description="After an outage: run the newest period, none, all in order, or one run for the gap."
    )
    overlap: Literal["skip", "queue"] = Field("skip", description="What a period does if the last run has not ended.")
    max_queued: int | None = Field(
        None,
        ge=1,
        le=1000,
        description="The most runs that may wait their turn. By default 100 events, "
        "and 10 periods kept by missed: all or overlap: queue.",
    )
    max_lateness: PositiveDuration | None = Field(None, description="Skips a run that would start later than this.")
    priority: int = Field(0, ge=-100, le=100, description="Higher goes first.")
    label: Label | None = Field(None, description="Only workers with this label run the job.")
    max_attempts: int | None = Field(None, ge=1, le=100, description="The most attempts. 1 for a command, else 5.")
    retry: Retry = Field(Retry.model_construct(), description="Which failures to retry, and how long to wait.")
    dead_letter: DeadLetter = Field(DeadLetter.model_construct(), description="When to pause a job that keeps failing.")
    tools: tuple[AnyJobTool, ...] = Field((), max_length=50, description=Work.model_fields["tools"].description)
    deliver: tuple[AnyTarget, ...] = Field((), max_length=20, description="Where reports are sent.")

    @model_validator(mode="after")
    def _one_schedule(self) -> Self:
        if [self.every, self.cron, self.at, self.on_demand or None].count(None) != 3:
            raise ValueError("needs exactly one of every, cron and at, or else on_demand: true")
        if self.start == "adaptive" and not self.deadline:
            raise ValueError("start: adaptive needs a deadline, to close the window in which it chooses")
        if self.batch and not self.deadline:
            raise ValueError("batch: true needs a deadline, to know when to stop waiting and make live calls")
        if self.batch and self.start == "adaptive":
            raise ValueError("batch: true needs all of its window, so it cannot have start: adaptive")
        return self

    @property
    def schedule_text(self) -> str:
        if self.on_demand:
            return "on demand"
        return f"every: {self.every}" if self.every else f"cron: {self.cron}" if self.cron else f"at: {self.at}"

    @property
    def schedule(self) -> Schedule:
        return OnDemand() if self.on_demand else parse_schedule(self.schedule_text)

    @property
    def zone(self) -> tzinfo:
        return self.schedule.zone

    @property
    def queue(self) -> str:
        pool = "agents" if self.prompt else "functions"
        return f"{pool}.{self.label}" if self.label else pool

    @property
    def allowed_models(self) -> tuple[str, ...]:
        return (str(self.params.get("model")),) if self.function == EMBEDDING_CHORE else super().allowed_models

    @property
    def run_budget(self) -> Decimal | None:
        if self.function != EMBEDDING_CHORE:
            return super().run_budget
        budgets = (self.budget_usd, Decimal(str(self.params.get("budget_usd", EMBEDDING_BUDGET))))
        return min(budget for budget in budgets if budget is not None)

    @property
    def most_periods(self) -> int:
        return self.max_queued or 10

    @property
    def most_events(self) -> int:
        return self.max_queued or 100

    def deadline_after(self, opens: datetime) -> datetime | None:
        """When a window that opens then closes. None if the job has no deadline."""
        return closes_at(self.deadline, opens, self.zone) if self.deadline else None

    def why_no_payload(self) -> str:
        """Empty if it can take one."""
        if self.stdin:
            return "its command has a stdin of its own"
        if self.command and "payload" in self.inputs:
            return "its command has an input named payload"
        return ""

    @property
    def attempt_limit(self) -> int:
        return self.max_attempts or DEFAULT_ATTEMPTS[self.kind]

    @property
    def retry_on(self) -> frozenset[Outcome]:
        return _outcomes(self.retry.on, bool(self.command))

    @property
    def repeatable(self) -> bool:
        """Whether it may run again after a crash."""
        return self.attempt_limit > 1 and Outcome.LOST in self.retry_on

    def kinds(self) -> list[Kind]:
        return [*self.inputs.values(), *self.checks, *self.tools, *self.deliver, *self._notified()]

    def approvers(self) -> list[Target]:
        """The targets to which a request for approval may go."""
        approves = filter(None, map(approve_of, self.tools))
        return [target for approve in approves for target in approve.notify or self.deliver]

    def _notified(self) -> list[Target]:
        return [target for target in self.approvers() if target not in self.deliver]


@lru_cache
def _outcomes(named: tuple[str, ...] | None, command: bool) -> frozenset[Outcome]:
    usual = ("overloaded", "rate_limited", "transient", "lost", *(("error", "timeout") if command else ()))
    return frozenset(map(Outcome, usual if named is None else named))


class Settings(Schema):
    daily_budget_usd: Money = Field(Decimal(50), description="The most that all jobs together may cost in a UTC day.")
    monthly_budget_usd: Money = Field(Decimal(500), description="The same for a UTC month.")
    alerts: tuple[AnyTarget, ...] = Field((), max_length=20, description="Where incidents are sent.")
    keep_runs_for: PositiveDuration = Field(
        timedelta(days=90), description="Finished runs older than this are deleted."
    )
    keep_runs_per_job: int = Field(20, ge=1, le=100_000, description="Each job keeps this many runs, however old.")


class Unreadable(JobSpec):
    """Stands in for a stored definition that is damaged, so that its own runs fail and no others."""


@lru_cache(maxsize=2048)
def read_spec(text: str) -> JobSpec:
    try:
        return JobSpec.model_validate_json(text)
    except ValidationError as error:
        problem = error.errors()[0]
        cause = f"The job's stored definition cannot be read: {'.'.join(map(str, problem['loc']))} {problem['msg']}."
        return Unreadable(every="1h", function="unreadable", description=cause[:2000])
