"""Talks to models. pydantic-ai's model layer speaks OpenAI's two protocols, in each provider's dialect."""

import asyncio
import threading
from typing import TYPE_CHECKING

from agents.models.providers import ResolvedProvider

if TYPE_CHECKING:
    from agents.models.dialects.base import Dialect

# Names the form of `Turn.native`. Change it if the library's messages can no longer be read as they were saved.
NATIVE_FORM = "pydantic-ai 2"
OPENROUTER = "https://openrouter.ai/"
_dialects: "dict[tuple[str, ...], Dialect]" = {}
_loading = threading.Lock()


def is_openrouter(provider: ResolvedProvider) -> bool:
    return provider.spec.api == "openai" and provider.address.startswith(OPENROUTER)


def can_search(provider: ResolvedProvider) -> bool:
    return provider.spec.api != "openai" or is_openrouter(provider)


async def dialect_of(provider: ResolvedProvider, model: str) -> "Dialect":
    """The first use of a protocol imports its SDK, which must not block the event loop."""
    return _dialects.get(_key(provider, model)) or await asyncio.to_thread(load, provider, model)


def load(provider: ResolvedProvider, model: str) -> "Dialect":
    """Blocks, and makes no call. A dialect holds no key and no connection, so attempts share it."""
    with _loading:
        if (key := _key(provider, model)) not in _dialects:
            provider.check_address()
            _dialects[key] = _kind_of(provider, model)(provider.base_url, model)
        return _dialects[key]


def _key(provider: ResolvedProvider, model: str) -> tuple[str, ...]:
    return provider.spec.api, provider.address, provider.base_url, model


def _kind_of(provider: ResolvedProvider, model: str) -> "type[Dialect]":
    if provider.spec.api == "anthropic":
        from agents.models.dialects.messages import Messages

        return Messages
    from agents.models.dialects.openai import Chat, OpenRouter, Responses

    if provider.spec.api == "responses":
        return Responses
    return OpenRouter if is_openrouter(provider) and "/" in model else Chat
