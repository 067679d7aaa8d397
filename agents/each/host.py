"""What a run's items need from the host, which stores them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from typing import Any, NamedTuple, Protocol

from agents.attempt.context import AttemptResult
from agents.attempt.outcomes import Failure, Outcome
from agents.meter.allowance import Share
from agents.meter.budget import Budget
from agents.meter.stored import StoredAnswer
from agents.models.providers import ResolvedProvider


class Model(NamedTuple):
    reference: str  # as the job names it
    provider: ResolvedProvider
    name: str  # as the provider does


class NewItem(NamedTuple):
    number: int
    key: str | int
    value: Any


@dataclass
class OpenItem:
    """One that has neither succeeded nor failed."""

    id: int
    number: int
    value: Any
    attempts: int = 0
    needs_room: bool = False
    progress: str = ""
    answer: StoredAnswer | None = None  # from a batch, until it is read
    had_answer: bool = False
    result: AttemptResult = field(default_factory=AttemptResult)  # of its latest attempt, with the transcript of all
    turn: int = 0  # how many answers its conversation has had
    model: str = ""
    why_live: str = ""

    @property
    def has_read_answer(self) -> bool:
        return self.had_answer and not self.answer


class Counts(NamedTuple):
    total: int
    failed: int
    left: int


class Retries(NamedTuple):
    """For each item."""

    limit: int
    on: frozenset[Outcome]
    first_wait: timedelta


class ItemHost(Protocol):
    """Each change is committed when it returns. It raises Failure(LOST) if the run is no longer this attempt's."""

    retries: Retries

    async def load_shared(self) -> dict[str, Any] | None:
        """What `seal` stored, for this run or for one that it takes up. If there is none, the list is now empty."""

    async def add(self, items: Sequence[NewItem]) -> None:
        """Raises Failure(BAD_INPUT) if a key is taken."""

    async def seal(self, count: int, shared: dict[str, Any], *, is_news: bool) -> None:
        """Says that the list is whole. A trial keeps only a sample of it.

        `is_news` says that its input gives only what has changed since the job's last success.
        """

    async def sample(self) -> list[Any]:
        """The values of a few items, from all over the list."""

    async def counts(self) -> Counts: ...

    async def open_items(self, after: int, *, answered: bool) -> list[OpenItem]:
        """The next few by their numbers. With `answered`, only those for which a batch has brought an answer."""

    async def record(self, item: OpenItem, *, finished: bool) -> None: ...

    def budget_for(self, item: OpenItem) -> Budget:
        """The run's money, with the item's own progress."""

    async def share(self, parts: int) -> Share:
        """One of so many equal parts of the money that is left."""

    async def share_in_batch(self, left: int) -> tuple[Share, Decimal]:
        """For each of so many items, and what the batch is to leave in case they must be done live."""

    async def models(self) -> list[Model]:
        """Those that the job allows: the attempt's own, and then the others, best first."""

    async def report(self, model: Model, failure: Failure | None, sent_at: float) -> None:
        """Lets other jobs learn how a call ended, where the end of the attempt would be too late or of no use."""

    def is_shutting_down(self) -> bool: ...

    async def is_halted(self) -> bool:
        """Whether the job has been paused or retired. Ask as often as you like."""
