"""The connections to one provider, for one attempt."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator, Mapping
from typing import TYPE_CHECKING, Protocol

from agents.models.errors import connection_failure
from agents.models.providers import ResolvedProvider
from agents.system.network import tls_context
from agents.system.proxies import proxy_for
from agents.system.secrets import MASK, SHORTEST

if TYPE_CHECKING:
    import httpx2

LARGEST_ANSWER = 200_000_000  # 2,048 embeddings, written out as numbers, come near it
LARGEST_ERROR = 1_000_000
FRAMING = {"connection", "keep-alive", "content-length", "content-encoding", "transfer-encoding", "upgrade", "te"}
LONGEST_CONNECTING, LONGEST_SILENCE = 15, 600  # seconds


class Body(Protocol):
    size: int
    content_type: str

    def __aiter__(self) -> AsyncIterator[bytes]: ...


class Outgoing:
    """A request's body, which notes when it was sent. One that never was cannot have been billed."""

    content_type = "application/json"

    def __init__(self, content: bytes) -> None:
        self.content = content
        self.size = len(content)
        self.sent_at: float | None = None

    async def __aiter__(self) -> AsyncIterator[bytes]:
        self.sent_at = time.monotonic()
        yield self.content


class Upstream:
    def __init__(self, provider: ResolvedProvider) -> None:
        import httpx2

        self.provider = provider
        self.can_count = True
        # Anthropic's SDK adds the version to its base URL, and OpenAI's expects it there.
        self.root = provider.base_url.rstrip("/") + ("/v1" if provider.spec.api == "anthropic" else "")
        provider.check_address()
        address = httpx2.URL(self.root)
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=4)
        proxy = proxy_for(address.scheme, address.host, address.port)
        self.transport = httpx2.AsyncHTTPTransport(verify=tls_context(), limits=limits, proxy=proxy)

    async def send(
        self, method: str, target: str, headers: Mapping[str, str], body: Body, silence: float = LONGEST_SILENCE
    ) -> "httpx2.Response":
        """`target` is the path after the version, with any query. No redirect is followed."""
        import httpx2

        framing = {"content-type": body.content_type, "content-length": str(body.size)}
        timeouts = {"connect": LONGEST_CONNECTING, "read": silence, "write": silence, "pool": None}
        request = httpx2.Request(
            method,
            self.root + target,
            headers={"user-agent": "Cronwise", **headers, **self.provider.headers, **framing},
            content=body,
            extensions={"timeout": timeouts},
        )
        response = await self.transport.handle_async_request(request)
        response.request = request
        return response

    async def fetch(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes
    ) -> "tuple[httpx2.Response, bytes]":
        """For a request that costs nothing. Raises Failure if no answer comes."""
        import httpx2

        try:
            response = await self.send(method, target, headers, Outgoing(body))
            return response, await read_body(response)
        except httpx2.HTTPError as error:
            raise connection_failure(error) from error

    async def close(self) -> None:
        await self.transport.aclose()


def answer_headers(response: "httpx2.Response") -> list[tuple[bytes, bytes]]:
    """Those that still hold once the body has been unpacked, and is sent on over another connection."""
    return [(name, value) for name, value in response.headers.raw if name.lower().decode() not in FRAMING]


def without_key(content: bytes, provider: ResolvedProvider) -> bytes:
    """Some errors quote the key that was refused."""
    return content.replace(provider.key.encode(), MASK.encode()) if len(provider.key) >= SHORTEST else content


async def warm_up() -> None:
    """Does off the event loop what is slow the first time."""
    if not tls_context.cache_info().currsize or "httpcore2" not in sys.modules:
        await asyncio.to_thread(_load)


def _load() -> None:
    import httpx2

    httpx2.AsyncHTTPTransport(verify=tls_context())


async def read_body(response: "httpx2.Response") -> bytes:
    """One that is too long is cut, and so is no longer JSON."""
    most = LARGEST_ANSWER if response.is_success else LARGEST_ERROR
    chunks, size = [], 0
    try:
        async for chunk in response.aiter_bytes():
            chunks.append(chunk)
            if (size := size + len(chunk)) > most:
                break
    finally:
        await response.aclose()
    return b"".join(chunks)
