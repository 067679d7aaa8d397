"""A provider is one account at one address."""

import hashlib
import os
import re
from collections.abc import Container
from copy import copy
from decimal import Decimal
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from agents.attempt.outcomes import Failure, Outcome
from agents.schema import Money, Schema, SecretName
from agents.system.http import Headers, SecretHeaders
from agents.system.secrets import PREFIX

Api = Literal["anthropic", "openai", "responses"]
ADDRESSES = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com/v1",
    "openrouter": "https://openrouter.ai/api/v1",
}
ENDPOINT = re.compile(r"/(v1/messages|chat/completions|responses)$")
VERSION = re.compile(r"[^/]/v\d+((alpha|beta)\d*)?(/|$)")
AZURE = re.compile(r"https://[^/]+\.azure\.(com|us|cn)(/|$)")
# These refuse max_tokens for their newer models. Some other servers ignore the newer name, and so would have no limit.
WANTS_NEWER_LIMIT = re.compile(r"https://([^/]+\.)?(openai\.com|azure\.com)(/|$)")


class Price(Schema):
    input: Money = Field(description="USD per million input tokens.")
    output: Money = Field(description="USD per million output tokens.")
    cache_read: Money | None = Field(None, description="USD per million tokens read from the cache. By default, input.")
    cache_write: Money | None = Field(
        None, description="USD per million tokens written to the cache. By default, 1.25 times input."
    )
    batch: Decimal | None = Field(
        None,
        gt=0,
        le=1,
        description="The share of these prices that a call in a batch costs: 1 for no discount. By default, as in the"
        " bundled prices, or 0.5 for a model that is not among them.",
    )


class ProviderSpec(Schema):
    api: Api = Field(description="Its protocol: Anthropic's, OpenAI's chat completions, or OpenAI's Responses.")
    base_url: str | None = Field(
        None,
        pattern=r"^https?://[^\s/@]+(/\S*)?$",
        max_length=500,
        description="Its address, with or without /v1. Only anthropic, openai and openrouter have one built in.",
    )
    key_secret: SecretName | None = Field(None, description="The secret that holds its key, if it needs one.")
    headers: Headers
    secret_headers: SecretHeaders
    prices: dict[str, Price] = Field(default_factory=dict, description="Prices by model, over the bundled ones.")

    @field_validator("headers")
    @classmethod
    def _hold_no_key(cls, headers: dict[str, str]) -> dict[str, str]:
        for name in headers:
            if re.search(r"(?i)(api[-_]?key|subscription-key|authorization|secret)$", name):
                raise ValueError(f"{name} would be stored in the database; name a secret for it in secret_headers")
        return headers


def _built_in(api: Api) -> ProviderSpec:
    """Not validated, since building the validator would slow every command."""
    return ProviderSpec.model_construct(api=api, headers={}, secret_headers={})


BUILT_IN = {"anthropic": _built_in("anthropic"), "openai": _built_in("responses"), "openrouter": _built_in("openai")}


class ResolvedProvider:
    """A provider's address and key, as this machine has them."""

    def __init__(self, name: str, spec: ProviderSpec) -> None:
        self.name, self.spec = name, spec
        self.address = spec.base_url or _built_in_address(name)  # as it was written
        self.base_url = _base_url(self.address, spec.api)  # as its SDK wants it
        # A built-in key goes only to the built-in address.
        built_in_key = None if spec.base_url else f"{name.upper()}_API_KEY"
        self.key_variable = PREFIX + spec.key_secret if spec.key_secret else built_in_key
        self.key = os.environ.get(self.key_variable, "").strip() if self.key_variable else ""

    @property
    def headers(self) -> dict[str, str]:
        """Its key and its own headers, with names in lower case. Raises Failure(AUTH) if a secret cannot be used."""
        headers = self._key_headers(self._usable(self.key, self.key_variable)) if self.key_variable else {}
        headers |= {name.lower(): value.strip() for name, value in self.spec.headers.items()}
        for name, secret in self.spec.secret_headers.items():
            headers[name.lower()] = self._usable(_secret(secret), PREFIX + secret)
        return headers

    @property
    def fingerprint(self) -> str:
        """Changes with the key, the headers or the address, so that a hold on the old ones does not bind the new."""
        headers = [*self.spec.headers.values(), *map(_secret, self.spec.secret_headers.values())]
        return hashlib.sha256(" ".join([self.address, self.key, *sorted(headers)]).encode()).hexdigest()[:8]

    def check_address(self) -> None:
        """Raises Failure(BAD_REQUEST) if no call could be sent to it."""
        import httpx2

        try:
            _ = httpx2.URL(self.base_url), urlsplit(self.base_url).port
        except (httpx2.InvalidURL, ValueError) as error:
            raise Failure(Outcome.BAD_REQUEST, f"The base_url of {self.name} is not valid: {error}.") from error

    def as_written(self) -> Self | None:
        """The same without the /v1 that was added to its address, if any was. A few servers have none."""
        if self.base_url != self.address.rstrip("/") + "/v1":
            return None
        same = copy(self)
        same.base_url = self.address.rstrip("/")
        return same

    def unset_variables(self) -> list[str]:
        needed = [self.key_variable, *(PREFIX + secret for secret in self.spec.secret_headers.values())]
        return [variable for variable in needed if variable and not os.environ.get(variable, "").strip()]

    def _key_headers(self, key: str) -> dict[str, str]:
        bearer = {"authorization": f"Bearer {key}"}
        if self.spec.api != "anthropic" or self.base_url == ADDRESSES["anthropic"]:
            return bearer
        # Others that speak Anthropic's protocol read one or the other. Foundry takes a bearer token for an Entra one.
        return {"x-api-key": key} if AZURE.match(self.base_url) else bearer | {"x-api-key": key}

    def _usable(self, key: str, variable: str) -> str:
        if not key:
            raise Failure(Outcome.AUTH, f"{self.name} has no key. Set {variable} on the worker.")
        if not (key.isascii() and key.isprintable()):
            raise Failure(Outcome.AUTH, f"{variable} holds a character that no key has.")
        return key


def _secret(name: str) -> str:
    return os.environ.get(PREFIX + name, "").strip()


def _built_in_address(name: str) -> str:
    moved = os.environ.get(f"{name.upper()}_BASE_URL") if name != "openrouter" else None
    return moved or ADDRESSES.get(name, "")


def _base_url(address: str, api: Api) -> str:
    """Anthropic's SDK adds /v1 by itself, and OpenAI's does not. The address of an endpoint is taken as it is."""
    url, is_endpoint = ENDPOINT.subn("", address.rstrip("/"))
    if api == "anthropic":
        return url.removesuffix("/v1")
    return url if is_endpoint or VERSION.search(url) else f"{url}/v1"


def split_model(reference: str, providers: Container[str]) -> tuple[str, str]:
    """The provider and its own name for the model."""
    provider, colon, model = reference.partition(":")
    return (provider, model) if colon and provider in providers else ("anthropic", reference)
