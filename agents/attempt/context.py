"""What an attempt is given, what it may ask of its host, and what it gives back."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from agents.attempt.outcomes import PROVIDER_BUSY, Failure, Outcome
from agents.attempt.suspension import ApprovalAnswer, Suspension
from agents.models.attachments import Attachment
from agents.runner.calls import Call
from agents.runner.host import ProjectHost
from agents.runner.process import LONGEST_LOG
from agents.system.secrets import redact_all
from agents.system.streams import Tail
from agents.text.templates import render

if TYPE_CHECKING:
    from agents.gateway.access import Access

LARGEST_OUTPUT = 1_000_000
MOST_TOKENS = 2**31 - 1  # what a column holds


class AttemptSpec(NamedTuple):
    run_id: int
    job: str
    period: datetime
    since: datetime
    zone: tzinfo
    attempt: int
    ends_at: float  # Unix time: the job's timeout or the run's deadline, whichever comes first
    private_network: bool = False  # whether the hosts that the job names may be private
    trial: bool = False  # it has no effects, and deliveries, cursors and memory stay as they are
    deadline: datetime | None = None
    job_id: int = 0
    fence: int = 0
    key_name: str = ""  # the job's name at this period, if it has been renamed since
    has_payload: bool = False
    replay: bool = False  # it is a trial on what an earlier run was given

    def starting_now(self, timeout: timedelta) -> "AttemptSpec":
        ends_at = time.time() + timeout.total_seconds()
        return self._replace(ends_at=min(ends_at, self.deadline.timestamp()) if self.deadline else ends_at)

    def period_as_json(self) -> dict[str, Any]:
        return {
            "job": self.job,
            "trial": self.trial,
            "period": self.period.astimezone(self.zone).isoformat(),
            "since": self.since.astimezone(self.zone).isoformat(),
            "zone": getattr(self.zone, "key", None) or "",
        }

    @property
    def idempotency_key(self) -> str:
        """The same for every attempt at a period. A trial has its own, so it uses up nothing."""
        name = self.key_name or self.job
        return f"{'trial:' if self.trial else ''}{name}@{self.period.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"

    @property
    def seconds_left(self) -> float:
        return max(self.ends_at - time.time(), 0)


@dataclass
class AttemptResult:
    """Filled in as the attempt goes, so that one which is cut short still has something to show."""

    outcome: Outcome = Outcome.OK
    output: Any = None  # text or a JSON value
    error: str = ""  # a line or two, for the report's sentence
    remarks: list[str] = field(default_factory=list)  # sentences that the report adds to its own
    log: str = ""  # the logger's lines, standard error, tracebacks
    counters: dict[str, float] = field(default_factory=dict)
    exit_status: int | None = None
    retry_after: float | None = None  # seconds. For a missing input: it is there, and settles in this time
    resume_at: datetime | None = None
    unconfirmed: bool = False  # account trouble that only the error's wording suggests
    local_fault: bool = False  # it is transient through no fault of a provider's
    suspension: Suspension | None = None  # what a suspended run waits for
    masked: bool = False  # a secret in the output was replaced
    answered_by: str = ""
    answered_earlier: bool = False  # in a batch, or in an attempt that this one resumes
    models: list[str] = field(default_factory=list)  # that a script called. The one that it ended on comes last
    input_tokens: int = 0
    output_tokens: int = 0
    # For people: {"role": user|assistant|tool|system, "text"}, and for a tool "name", "arguments" and "failed".
    transcript: list[dict[str, Any]] = field(default_factory=list)
    # These are committed only with a successful run, or when a person accepts its output.
    cursors: dict[str, Any] = field(default_factory=dict)
    notes: dict[str, str | None] = field(default_factory=dict)  # None forgets a note
    findings: list[dict[str, Any]] | None = None

    @classmethod
    def of_call(cls, model: str, failure: Failure | None) -> "AttemptResult":
        """As if one call had been the whole attempt."""
        result = cls().fail(failure) if failure else cls(answered_by=model)
        result.error = redact_all(result.error)
        return result

    @property
    def cause(self) -> Outcome:
        """The outcome, with a local fault told apart from a provider's."""
        return Outcome.LOCAL_FAULT if self.local_fault and self.outcome is Outcome.TRANSIENT else self.outcome

    @property
    def got_answer(self) -> bool:
        """Whether it has shown that the provider is up."""
        return bool(self.answered_by) and not self.answered_earlier

    @property
    def met_busy_provider(self) -> bool:
        return self.cause in PROVIDER_BUSY

    def count_tokens(self, read: int, written: int) -> None:
        self.input_tokens = min(self.input_tokens + read, MOST_TOKENS)
        self.output_tokens = min(self.output_tokens + written, MOST_TOKENS)

    def fail(self, failure: Failure) -> "AttemptResult":
        self.local_fault = failure.outcome is Outcome.LOCAL_FAULT
        self.outcome = Outcome.TRANSIENT if self.local_fault else failure.outcome
        self.error = str(failure)
        self.retry_after, self.resume_at = failure.retry_after, failure.resume_at
        self.unconfirmed = failure.unconfirmed
        return self


@dataclass(frozen=True, slots=True)
class JobState:
    """What a job's earlier runs left for this one."""

    notes: dict[str, str] = field(default_factory=dict)
    last_output: Any = None
    cursors: dict[str, Any] = field(default_factory=dict)  # by input name
    checkpoint: Any = None


class StoredInputs(NamedTuple):
    values: dict[str, Any]
    attachments: list[Attachment]
    alarm: str


class SourceHold(NamedTuple):
    """Keeps every job from asking a server for one page or feed."""

    until: datetime
    seen: str  # what it answered, as a sentence
    denied: bool  # for want of access, and not for a rate limit


class Records(Protocol):
    """The host's database. These calls block, so async code makes them in a thread."""

    def load_job_state(self) -> JobState: ...

    def load_payload(self) -> Any: ...

    def load_given(self) -> StoredInputs:
        """For a replay: what the earlier run read."""

    def result_of(self, job: str) -> dict[str, Any] | None:
        """That job's run for this run's period, as JSON with its `item_count`, or None if it has none yet."""

    def results_of(self, run_id: int) -> Iterator[dict[str, Any]]:
        """What stands for the output of a run that has items. Each step may block."""

    def recent_runs(self, within: timedelta, statuses: list[str], limit: int) -> list[dict[str, Any]]:
        """Other jobs' finished runs, newest first, as JSON without output or attempts."""

    def answer_to(self, call: str) -> ApprovalAnswer | None:
        """What a person said to this run's `ApprovalRequest` for that call."""

    def source_hold(self, keys: list[str]) -> SourceHold | None:
        """The longest that is in force under one of the keys. A run by hand lifts a denial."""

    def hold_source(self, key: str, hold: SourceHold) -> None: ...

    def save_cursor(self, name: str, cursor: Any) -> None:
        """Stores an input's cursor now, whatever becomes of the run."""

    def save_checkpoint(self, state: Any) -> None: ...

    def has_effect(self, key: str) -> bool:
        """For `ctx.once` in a project that has no database of its own."""

    def record_effect(self, key: str) -> None: ...


@dataclass
class AttemptContext:
    """What inputs, checks and tools work with during one attempt."""

    spec: AttemptSpec
    records: Records
    project: ProjectHost
    result: AttemptResult = field(default_factory=AttemptResult)
    inputs: dict[str, Any] = field(default_factory=dict)  # text or JSON, by input name
    attachments: list[Attachment] = field(default_factory=list)  # of the inputs, which hold only their labels
    alarm: str = ""  # a watched command among the inputs has failed
    payload: Any = None  # JSON, from the event that started the run
    sources: list[str | Attachment] = field(default_factory=list)  # what tools gave, which grounds an output too
    log: Tail = field(default_factory=lambda: Tail(LONGEST_LOG))
    printed: Tail | None = None  # a command's output so far
    access: "Access | None" = None  # by which its command and functions call models

    def call(self, function: str) -> Call:
        return Call(self.project, function, self.log, f"{self.spec.run_id}/{self.spec.fence}", self.access)

    @cached_property
    def _stored_state(self) -> JobState:
        return self.records.load_job_state()

    @cached_property
    def job_state(self) -> JobState:
        """Blocks on first use, and from then on counts as given to the run."""
        return self._stored_state

    def load_cursors(self) -> dict[str, Any]:
        """Blocks. Cursors are for inputs, so the work itself has been given no memory by this."""
        return self._stored_state.cursors

    @property
    def has_read_state(self) -> bool:
        return "job_state" in vars(self)

    def render(self, template: str, **more: Any) -> str:
        spec = self.spec
        return render(template, job=spec.job, period=spec.period, since=spec.since, zone=spec.zone, **more)
