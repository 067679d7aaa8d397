"""A batch's requests wait in a temporary file, so that 100,000 take no more memory than one."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import NamedTuple

from agents.attempt.outcomes import Failure, Outcome

CHUNK = 256 * 1024
UNDER_WAY = 64  # calls that may still be added after it is full


class Capacity(NamedTuple):
    requests: int
    bytes: int


class Spool:
    def __init__(self, capacity: Capacity, separator: bytes) -> None:
        self.capacity = capacity
        self.separator = separator
        self.count = self.size = self.largest = 0
        try:
            self.file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        except OSError as error:
            raise _no_room(error) from error

    @property
    def is_full(self) -> bool:
        return not self._fits(UNDER_WAY + 1, (UNDER_WAY + 1) * self.largest)

    def add(self, request: bytes) -> None:
        """One that would pass a limit is left out. It gets no answer, and so waits for the next batch."""
        entry = self.separator + request if self.count else request
        self.largest = max(self.largest, len(entry))
        if not self._fits(1, len(entry)):
            return
        written = 0
        try:
            while written < len(entry):
                written += os.pwrite(self.file.fileno(), entry[written:], self.size + written)
        except OSError as error:
            raise _no_room(error) from error
        self.count += 1
        self.size += written

    async def chunks(self) -> AsyncIterator[bytes]:
        for start in range(0, self.size, CHUNK):
            yield await asyncio.to_thread(os.pread, self.file.fileno(), min(CHUNK, self.size - start), start)

    def close(self) -> None:
        with suppress(OSError):
            self.file.close()

    def _fits(self, requests: int, size: int) -> bool:
        return self.count + requests <= self.capacity.requests and self.size + size <= self.capacity.bytes


class Upload:
    """A request's body: a spool, between two short texts. Unless its end was sent, it cannot have been acted on."""

    def __init__(self, head: bytes, spool: Spool, tail: bytes, content_type: str = "application/json") -> None:
        self.head, self.spool, self.tail = head, spool, tail
        self.size = len(head) + spool.size + len(tail)
        self.content_type = content_type
        self.was_sent = False

    async def __aiter__(self) -> AsyncIterator[bytes]:
        yield self.head
        async for chunk in self.spool.chunks():
            yield chunk
        self.was_sent = True
        yield self.tail


def _no_room(error: OSError) -> Failure:
    return Failure(Outcome.LOCAL_FAULT, f"The batch could not be written to a temporary file: {error.strerror}.")
