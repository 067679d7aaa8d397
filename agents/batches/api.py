"""What is done with a batch, whichever API holds it."""

import re
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Container
from contextlib import aclosing, suppress
from datetime import timedelta
from typing import ClassVar
from urllib.parse import quote

from agents.attempt.outcomes import Failure, Outcome
from agents.batches.connection import Connection, understood
from agents.batches.spool import Capacity, Spool
from agents.batches.values import CallId, Found, Garbled, InDoubt, Refused, Result, Sought, Status
from agents.meter.protocols.answer import Json
from agents.meter.protocols.request import ModelRequest
from agents.meter.upstream import LONGEST_SILENCE, Body
from agents.models.providers import ResolvedProvider

ENVELOPE = 1000  # bytes, around the requests
PAGE = 100
NO_SUCH_API = (404, 405, 501)
HAS_NO_API = "has no batch API that Cronwise can use"
# After any other server error, or a proxy's timeout, the work may have been done all the same.
TURNED_AWAY, CUT_SHORT = (501, 529), (408, 499)
# How far the provider's clock may be from ours: once its Date header has been allowed for, and without one.
CLOCK_ERROR, UNKNOWN_CLOCK_ERROR = timedelta(seconds=30), timedelta(minutes=10)


class BatchApi:
    ROOT: ClassVar[str]
    CURSOR: ClassVar[str]
    CAPACITY: ClassVar[Capacity]
    SEPARATOR: ClassVar[bytes]
    HEADERS: ClassVar[dict[str, str]] = {}

    def __init__(self, provider: ResolvedProvider) -> None:
        self.connection = Connection(provider, self.HEADERS)

    def new_spool(self) -> Spool:
        return Spool(self.CAPACITY, self.SEPARATOR)

    def entry(self, call: CallId, request: ModelRequest) -> bytes:
        raise NotImplementedError

    async def prepare(self, spool: Spool, key: str) -> str:
        """Does all that comes before the creation, and costs nothing. Gives the id of any file that it uploads."""
        # A batch that could not be found again, were its reply lost, is never sent.
        await self._page(f"{self.ROOT}?limit=1")
        return ""

    async def create(self, spool: Spool, key: str, path: str, upload_id: str) -> str:
        """Gives its id. After a Failure it was certainly not made, and after InDoubt it may have been."""
        raise NotImplementedError

    async def status(self, batch_id: str) -> Status:
        described = await self.connection.ask("GET", self._address(batch_id))
        with understood():
            return self._status_of(described)

    async def cancel(self, batch_id: str) -> None:
        await self.connection.ask("POST", f"{self._address(batch_id)}/cancel")

    async def results(self, status: Status) -> AsyncGenerator[Result]:
        """For a batch that has ended."""
        for address in self._results_at(status):
            async with aclosing(self.connection.lines(address)) as lines:
                async for line in lines:
                    with understood():
                        result = self._result_of(line)
                    yield result

    async def find(self, sought: Sought, others: Container[str]) -> Found:
        """`others` are the ids of batches that are known to be another's."""
        raise NotImplementedError

    async def erase(self, status: Status | None, upload_id: str) -> None:
        """Deletes the requests and results at the provider. What stays expires there within a month."""
        for address in self._stored_at(status, upload_id):
            with suppress(Failure):
                await self.connection.ask("DELETE", address)

    async def aclose(self) -> None:
        await self.connection.close()

    def _status_of(self, described: Json) -> Status:
        raise NotImplementedError

    def _result_of(self, line: Json) -> Result:
        raise NotImplementedError

    def _results_at(self, status: Status) -> list[str]:
        raise NotImplementedError

    def _stored_at(self, status: Status | None, upload_id: str) -> list[str]:
        raise NotImplementedError

    def _address(self, batch_id: str) -> str:
        return f"{self.ROOT}/{quote(batch_id, safe='')}"

    async def _create(self, body: Body, was_sent: Callable[[], bool]) -> str:
        try:
            described = await self.connection.ask("POST", self.ROOT, body, LONGEST_SILENCE)
            return id_of(described)
        except Failure as failure:
            if was_sent() and not _was_turned_away(failure):
                raise InDoubt(str(failure)) from failure
            raise

    async def _made_during(self, sought: Sought) -> AsyncIterator[Status]:
        """Both APIs list the newest first."""
        target, cursor = f"{self.ROOT}?limit={PAGE}", ""
        while True:
            page, has_more = await self._page(target + cursor)
            ahead = self.connection.clock_ahead
            error = UNKNOWN_CLOCK_ERROR if ahead is None else CLOCK_ERROR
            for status in page:
                created_at = status.created_at - (ahead or timedelta())
                if created_at < sought.earliest - error:
                    return
                if created_at <= sought.latest + error:
                    yield status
            if not (page and has_more):
                return
            previous, cursor = cursor, f"&{self.CURSOR}={quote(page[-1].id, safe='')}"
            if cursor == previous:
                raise Garbled

    async def _page(self, target: str) -> tuple[list[Status], bool]:
        page = await self.connection.ask("GET", target)
        with understood():
            return list(map(self._status_of, page["data"])), bool(page.get("has_more"))


def id_of(described: Json) -> str:
    with understood():
        if not re.fullmatch(r"[!-~]{1,200}", described["id"]):
            raise Garbled
        return str(described["id"])


def without_streaming(request: ModelRequest) -> Json:
    return {name: value for name, value in request.body.items() if name not in ("stream", "stream_options")}


def explain_refusal(failure: Failure, provider: ResolvedProvider) -> Failure:
    """For a batch that was not made. BAD_REQUEST means that the same calls may well be taken live."""
    status = failure.status if isinstance(failure, Refused) else 0
    if isinstance(failure, Garbled) or status in NO_SUCH_API:
        return Failure(Outcome.BAD_REQUEST, f"{provider.name} {HAS_NO_API}. {failure}")
    # A key may be allowed live calls and nothing else, and that must not hold the account for every job.
    is_restricted = failure.outcome is Outcome.AUTH and (status == 403 or re.search("scope|permission", str(failure)))
    if is_restricted or (status and failure.outcome in (Outcome.BAD_REQUEST, Outcome.MODEL_UNAVAILABLE)):
        return Failure(Outcome.BAD_REQUEST, f"{provider.name} refused the batch. {failure}")
    return failure


def _was_turned_away(failure: Failure) -> bool:
    if not isinstance(failure, Refused):
        return False
    return failure.status in TURNED_AWAY or (failure.status < 500 and failure.status not in CUT_SHORT)
