"""Makes one call in a runner, and answers what the function asks meanwhile."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from contextvars import Context, copy_context
from functools import partial
from typing import TYPE_CHECKING, Any

from agents.attempt.outcomes import Failure, Outcome
from agents.runner.description import Function, module_of
from agents.runner.host import ProjectHost
from agents.runner.process import LONGEST_LOG, Message, ProcessLost, RunnerProcess
from agents.system.streams import Tail

if TYPE_CHECKING:
    from agents.gateway.access import Access

Answer = Callable[..., Awaitable[Any]]  # takes a question and its arguments
_numbers = itertools.count()


async def describe(host: ProjectHost, name: str) -> Function:
    return host.loaded(name) or (await host.module(module_of(name))).offer.find(name)


class Call:
    """`reply` has what the runner said last, even if the call was stopped."""

    def __init__(
        self, host: ProjectHost, name: str, log: Tail | None = None, claim: str = "", access: "Access | None" = None
    ) -> None:
        self.access = access
        self.host = host
        self.name = name
        self.log = Tail(LONGEST_LOG) if log is None else log
        self.tag = f"{claim}/{next(_numbers)}"
        self.reply: Message = {}
        self._answering: asyncio.Task[None] | None = None

    async def make(self, request: Message, answer: Answer | None = None) -> Message:
        """Raises Failure: LOST if the runner dies. If cancelled, it stops the runner gently."""
        module = await self.host.module(module_of(self.name))
        module.offer.find(self.name)
        message = {"do": "call", "function": self.name, **request}
        if self.access:
            message["env"] = await self.access.changes_for_runner()
        assert module.pool
        try:
            runner = await module.pool.acquire()
        except OSError as error:
            raise Failure(Outcome.LOCAL_FAULT, f"No process could be started for {self.name}: {error}.") from None
        runner.log = self.log
        runner.on_question = partial(self._begin_answer, runner, answer, copy_context()) if answer else None
        if self.access:
            self.access.admit(runner.pid)
        try:
            await self._exchange(runner, message)
        finally:
            if self.access:
                self.access.dismiss(runner.pid)
            if self._answering:
                self._answering.cancel()
            module.pool.release(runner, clean=self.reply.get("clean", False), seconds=self.reply.get("seconds", 0))
            runner.log = Tail(0)
        if "files" in self.reply:
            module.files[0].add(self.reply["files"])
        return self.reply

    async def _exchange(self, runner: RunnerProcess, message: Message) -> None:
        reply = runner.request(message, self.tag)
        try:
            self.reply = await reply
            runner.take_printing()
        except ProcessLost:
            raise Failure(Outcome.LOST, f"Its process {await runner.cause_of_death()}.") from None
        except asyncio.CancelledError:
            self.reply = await runner.stop(self.tag)
            raise

    def _begin_answer(self, runner: RunnerProcess, answer: Answer, caller: Context, question: Message) -> None:
        """In the caller's context, since the runner's reader has that of the attempt which started the runner."""
        self._answering = asyncio.create_task(self._answer(runner, answer, question), context=caller)

    async def _answer(self, runner: RunnerProcess, answer: Answer, question: Message) -> None:
        try:
            runner.send({"tag": self.tag, "value": await answer(question["ask"], *question["arguments"])})
        except Exception as error:
            outcome = error.outcome if isinstance(error, Failure) else Outcome.ERROR
            runner.send({"tag": self.tag, "outcome": outcome, "error": str(error)})
