"""A simulated provider on loopback, for the demo, the tests and the benchmarks. It speaks both wire protocols."""

import argparse
import asyncio
import json
import math
import re
import threading
import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from itertools import count
from typing import Any, Self

from tornado.httpserver import HTTPServer
from tornado.iostream import StreamClosedError
from tornado.netutil import bind_sockets
from tornado.web import Application, RequestHandler

Json = dict[str, Any]
BYTES_PER_TOKEN = 4
DIMENSIONS = 256
FINISH_REASONS = {"end_turn": "stop", "tool_use": "tool_calls", "max_tokens": "length", "refusal": "content_filter"}


@dataclass(kw_only=True)
class Reply:
    delay: float = 0
    input_tokens: int | None = None  # by default, these follow from the sizes
    output_tokens: int | None = None
    stop_reason: str = ""  # in Anthropic's words
    thinking: str = ""
    usage: Json | None = field(default_factory=dict)  # more to report, or None to report nothing


@dataclass
class Say(Reply):
    text: str


@dataclass
class UseTool(Reply):
    name: str
    arguments: Json | str = field(default_factory=dict)  # text is sent as it is
    _: KW_ONLY
    then: Sequence["UseTool"] = ()  # more calls in the same turn


class Fill(Reply):
    """Writes until max_tokens."""


class Hang(Reply):
    """Starts to answer, then pings for ever."""


class BreakOff(Reply):
    """Ends in the middle of the answer, with no error."""


@dataclass
class Refuse(Reply):
    status: int
    body: Any = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    sse: bool = False  # as an event, after the stream has begun


def _error(kind: str, message: str, **more: Any) -> Json:
    return {"type": "error", "error": {"type": kind, "message": f"{message} (simulated)", **more}}


def rate_limited(seconds: float) -> Refuse:
    return Refuse(429, _error("rate_limit_error", "Too many requests"), {"retry-after": str(seconds)})


OVERLOADED = Refuse(529, _error("overloaded_error", "Overloaded"))
BAD_KEY = Refuse(401, _error("authentication_error", "The key is not valid"))
SPEND_CAP = Refuse(
    429,
    _error("rate_limit_error", "The month's limit is spent", details={"error_code": "enforced_spend_limit_reached"}),
)


@dataclass
class Request:
    path: str
    headers: dict[str, str]  # with lower-case names
    body: Json
    at: float = field(default_factory=time.time)
    input_tokens: int = 0  # what it billed
    output_tokens: int = 0


Script = Sequence[Reply] | Callable[[Request], Reply]


class ScriptedProvider:
    """The script answers model calls: a list whose last reply repeats, or a function of the request."""

    def __init__(self, script: Script | None = None, port: int = 0) -> None:
        self.script, self.port = script or [Say("This is a simulated answer.")], port
        self.requests: list[Request] = []

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "script":
            self._positions = count()
        super().__setattr__(name, value)

    @property
    def url(self) -> str:
        """Anthropic's base URL. OpenAI's has /v1 added."""
        return f"http://127.0.0.1:{self.port}"

    @property
    def calls(self) -> list[Request]:
        """The requests that asked a model for an answer."""
        return [request for request in self.requests if request.path.endswith(("/messages", "/completions"))]

    def reply_to(self, request: Request) -> Reply:
        script = self.script
        return script(request) if callable(script) else script[min(next(self._positions), len(script) - 1)]

    def start(self) -> Self:
        sockets = bind_sockets(self.port, "127.0.0.1", backlog=2048)
        self.port = sockets[0].getsockname()[1]
        self._loop, self._stopped = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self._run, args=[sockets], daemon=True, name="scripted provider")
        self._thread.start()
        return self

    def stop(self) -> None:
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._stopped.set)
            self._thread.join()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _run(self, sockets: list[Any]) -> None:
        async def serve() -> None:
            paths = r"/v1/(?:messages|messages/count_tokens|chat/completions|embeddings)"
            server = HTTPServer(Application([(paths, _Handler, {"provider": self})], log_function=lambda _: None))
            server.add_sockets(sockets)
            await self._stopped.wait()
            server.stop()
            await server.close_all_connections()

        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(serve())


def _tokens(text: str) -> int:
    return math.ceil(len(text.encode(errors="replace")) / BYTES_PER_TOKEN)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _input_tokens(body: Json) -> int:
    return sum(_tokens(_as_text(body.get(part, ""))) for part in ("system", "messages", "tools", "input"))


def _vector(text: str) -> list[float]:
    counts = [0] * DIMENSIONS
    for word in re.findall(r"\w+", text.lower()):
        counts[zlib.crc32(word.encode()) % DIMENSIONS] += 1
    length = math.hypot(*counts) or 1
    return [each / length for each in counts]


def _embeddings(request: Request) -> Json:
    texts = request.body["input"]
    request.input_tokens = _input_tokens(request.body)
    vectors = map(_vector, [texts] if isinstance(texts, str) else texts)
    data = [{"object": "embedding", "index": index, "embedding": vector} for index, vector in enumerate(vectors)]
    return {"object": "list", "data": data, "usage": {"prompt_tokens": request.input_tokens}}


class _Answer:
    """Bills the request, and words the reply in either protocol."""

    def __init__(self, reply: Reply, request: Request) -> None:
        body, self.request, self.thinking = request.body, request, reply.thinking
        limit = body.get("max_tokens") or body.get("max_completion_tokens") or 4096
        uses = [reply, *reply.then] if isinstance(reply, UseTool) else []
        self.calls = [(f"call_{len(body['messages'])}_{n}", u.name, _as_text(u.arguments)) for n, u in enumerate(uses)]
        text = reply.text if isinstance(reply, Say) else "" if uses or isinstance(reply, Refuse) else "This is "
        text = "and " * (limit + 1) if isinstance(reply, Fill) else text
        written = _tokens(reply.thinking + text + "".join(name + arguments for _, name, arguments in self.calls))
        wanted = written if reply.output_tokens is None else reply.output_tokens
        self.text = text[: limit * BYTES_PER_TOKEN] if wanted > limit else text
        self.stop = "max_tokens" if wanted > limit else reply.stop_reason or ("tool_use" if uses else "end_turn")
        self.finishes = not isinstance(reply, Hang | BreakOff | Refuse)
        request.input_tokens = _input_tokens(body) if reply.input_tokens is None else reply.input_tokens
        request.output_tokens, self.more_usage = min(wanted, limit), reply.usage

    def _usage(self, **counts: int) -> Json:
        return {} if self.more_usage is None else {"usage": counts | self.more_usage}

    def _blocks(self) -> Iterator[tuple[Json, str, str, str]]:
        """Each as it starts, then the type, field and text of its deltas."""
        if self.thinking:
            yield {"type": "thinking", "thinking": "", "signature": "c2ln"}, "thinking_delta", "thinking", self.thinking
        if self.text:
            yield {"type": "text", "text": ""}, "text_delta", "text", self.text
        for id_, name, arguments in self.calls:
            yield (
                {"type": "tool_use", "id": id_, "name": name, "input": {}},
                "input_json_delta",
                "partial_json",
                arguments,
            )

    def message(self, whole: bool = True) -> Json:
        content = [
            block | ({key: text} if key in block else {"input": json.loads(text)})
            for block, _, key, text in (self._blocks() if whole else ())
        ]
        usage = self._usage(input_tokens=self.request.input_tokens, output_tokens=self.request.output_tokens * whole)
        head = {"id": "msg_simulated", "type": "message", "role": "assistant", "model": self.request.body["model"]}
        return head | {"content": content, "stop_reason": self.stop if whole and self.finishes else None} | usage

    def message_events(self) -> Iterator[str]:
        def event(kind: str, **data: Any) -> str:
            return _event({"type": kind, **data}, kind)

        yield event("message_start", message=self.message(whole=False))
        for index, (block, kind, key, text) in enumerate(self._blocks()):
            yield event("content_block_start", index=index, content_block=block)
            yield from (event("content_block_delta", index=index, delta={"type": kind, key: p}) for p in _halves(text))
            yield event("content_block_stop", index=index)
        if self.finishes:
            usage = self._usage(output_tokens=self.request.output_tokens)
            yield event("message_delta", delta={"stop_reason": self.stop}, **usage) + event("message_stop")

    def completion(self, **choice: Any) -> Json:
        head = {"id": "chat_simulated", "created": int(self.request.at), "model": self.request.body["model"]}
        if choice:
            return head | {"object": "chat.completion.chunk", "choices": [{"index": 0, **choice}]}
        message: Json = {"role": "assistant", "content": self.text or None}
        if self.calls:
            message["tool_calls"] = [
                {"index": n, "id": id_, "type": "function", "function": {"name": name, "arguments": arguments}}
                for n, (id_, name, arguments) in enumerate(self.calls)
            ]
        finish = FINISH_REASONS.get(self.stop, self.stop) if self.finishes else None
        usage = self._usage(prompt_tokens=self.request.input_tokens, completion_tokens=self.request.output_tokens)
        choices = [{"index": 0, "message": message, "finish_reason": finish}]
        return head | {"object": "chat.completion", "choices": choices} | usage

    def completion_events(self) -> Iterator[str]:
        whole = self.completion()
        [choice] = whole["choices"]
        deltas: list[Json] = [{"role": "assistant"}, *({"content": part} for part in _halves(self.text))]
        if self.thinking:
            deltas[0]["reasoning_content"] = self.thinking
        for call in choice["message"].get("tool_calls", ()):
            deltas.append({"tool_calls": [call | {"function": call["function"] | {"arguments": ""}}]})
            parts = _halves(call["function"]["arguments"])
            deltas += ({"tool_calls": [{"index": call["index"], "function": {"arguments": p}}]} for p in parts)
        yield from (_event(self.completion(delta=delta)) for delta in deltas)
        if self.finishes:
            last = self.completion(delta={}, finish_reason=choice["finish_reason"])
            yield _event(last) + _event(last | {"choices": [], "usage": whole.get("usage")}) + _event("[DONE]")


def _halves(text: str) -> list[str]:
    return [part for part in (text[: len(text) // 2], text[len(text) // 2 :]) if part]


def _event(data: Any, name: str = "") -> str:
    return (f"event: {name}\n" if name else "") + f"data: {_as_text(data)}\n\n"


class _Handler(RequestHandler):
    def initialize(self, provider: ScriptedProvider) -> None:
        self.provider = provider

    async def post(self) -> None:
        headers = {name.lower(): value for name, value in self.request.headers.items()}
        request = Request(self.request.path, headers, json.loads(self.request.body))
        self.provider.requests.append(request)
        if request.path.endswith("count_tokens"):
            self.write({"input_tokens": _input_tokens(request.body)})
        elif request.path.endswith("embeddings"):
            self.write(_embeddings(request))
        else:
            with suppress(StreamClosedError, asyncio.CancelledError):
                await self._perform(self.provider.reply_to(request), request)

    async def _perform(self, reply: Reply, request: Request) -> None:
        if isinstance(reply, Refuse) and not reply.sse:
            await asyncio.sleep(reply.delay)
            self.set_status(reply.status, "Simulated")
            for name, value in {"content-type": "application/json", **reply.headers}.items():
                self.set_header(name, value)
            return self.write(_as_text(reply.body))
        answer, anthropic = _Answer(reply, request), request.path.endswith("messages")
        await asyncio.sleep(reply.delay)
        if streaming := request.body.get("stream") or isinstance(reply, Refuse):
            self.set_header("content-type", "text/event-stream")
            self.write("".join(answer.message_events() if anthropic else answer.completion_events()))
        elif not isinstance(reply, Hang):
            self.write(answer.message() if anthropic else answer.completion())
        if isinstance(reply, Refuse):
            self.write(_event(reply.body, "error" if anthropic else ""))
        while isinstance(reply, Hang):
            self.write(" " if not streaming else _event({"type": "ping"}, "ping") if anthropic else ": ping\n\n")
            await self.flush()
            await asyncio.sleep(0.2)
        return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--delay", type=float, default=0, help="seconds before each answer")
    parser.add_argument("--port", type=int, default=0)
    options = parser.parse_args()
    with ScriptedProvider([Say("This is a simulated answer.", delay=options.delay)], options.port) as provider:
        print(provider.url, flush=True)
        with suppress(KeyboardInterrupt):
            threading.Event().wait()


if __name__ == "__main__":
    main()
