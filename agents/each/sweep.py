"""One pass over the open items. Only those in hand are in memory."""

import asyncio
from collections import deque

from agents.attempt.outcomes import Failure, Outcome
from agents.batches.wave import Wave
from agents.each.asking import Connections, Route
from agents.each.attempts import ItemAttempts
from agents.each.host import OpenItem
from agents.meter.deferring import Deferred
from agents.system.secrets import redact_all

# A smaller item may fit where a larger one did not, but after so many refusals in a row the money is gone.
MOST_REFUSALS = 20


class Sweep:
    def __init__(
        self,
        attempts: ItemAttempts,
        route: Route,
        *,
        most: int,
        only_answered: bool = False,
        wave: Wave | None = None,
    ) -> None:
        """`most` is how many to finish, or to put in the wave."""
        self.attempts, self.route = attempts, route
        self.host, self.score = attempts.host, attempts.score
        self.most, self.only_answered, self.wave = most, only_answered, wave
        self.taken = self.finished = self.refusals = 0
        self.finished_live = 0  # without those that a batch's answer finished
        self.obstacle: Failure | None = None  # what last kept an item from going ahead
        self._page: deque[OpenItem] = deque()
        self._after: int | None = 0  # the last number read. None at the end of the list
        self._turning = asyncio.Lock()

    async def run(self, lanes: int) -> None:
        async with asyncio.TaskGroup() as group:
            for _ in range(min(lanes, self.most)):
                group.create_task(self._lane())

    async def _lane(self) -> None:
        """Each has its own connections, since a shared pool takes time in proportion to its size for each call."""
        connections: Connections = {}
        try:
            while item := await self._take():
                await self._work_on(item, connections)
        except Failure as failure:  # the host's
            self.attempts.stop(failure)
        finally:
            for upstream in connections.values():
                await upstream.close()

    async def _take(self) -> OpenItem | None:
        async with self._turning:
            if not self._page and self._after is not None and not self._is_over:
                items = await self.host.open_items(self._after, answered=self.only_answered)
                self._after = items[-1].number if items else None
                self._page.extend(items)
            if self._is_over or not self._page:
                return None
            self.taken += 1
            return self._page.popleft()

    @property
    def _is_over(self) -> bool:
        if self.taken >= self.most or self.refusals >= MOST_REFUSALS or (self.wave and self.wave.is_full):
            return True
        # Answers that are paid for are read, however many items have failed.
        return bool(self.attempts.halt) or (self.score.has_too_many_failed and not self.only_answered)

    async def _work_on(self, item: OpenItem, connections: Connections) -> None:
        before = (item.progress, item.needs_room, item.attempts)
        obstacle = await self.attempts.work_on(item, self.route, connections)
        is_finished_live = self.route.is_live and not obstacle and not item.result.answered_earlier
        if is_finished_live:
            item.why_live = item.why_live or self.route.why_live
        if not obstacle or item.has_read_answer or before != (item.progress, item.needs_room, item.attempts):
            result = item.result
            result.error, result.transcript = redact_all(result.error), redact_all(result.transcript)
            await self.host.record(item, finished=not obstacle)
        if not obstacle:
            self.finished += 1
            self.finished_live += is_finished_live
            self.refusals = 0
            self.score.count(item)
        elif not isinstance(obstacle, Deferred):
            self.taken -= 1
            self.obstacle = obstacle
            self.refusals += obstacle.outcome is Outcome.OVER_BUDGET and not self.only_answered
        elif obstacle.call and self.wave:
            self.wave.add(obstacle.call, item.turn)
            self.refusals = 0
