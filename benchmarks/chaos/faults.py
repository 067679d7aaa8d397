"""The faults. Each says whether it found something to strike."""

import signal
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from random import Random

import psutil

from benchmarks.chaos.cluster import AGENTS, BEAT, FUNCTIONS, Cluster, Member, send
from benchmarks.chaos.stacks import Stack

Command = tuple[str, ...]
# In seconds. With a lease of 3 s, the longest also outlasts PostgreSQL's patience with an idle transaction.
FREEZES = (1, 6, 6, 12)
OUTAGES = (0.2, 1, 4)


class Faults:
    def __init__(self, cluster: Cluster, stack: Stack, rng: Random) -> None:
        self.cluster, self.stack, self.rng = cluster, stack, rng
        self.down: set[str] = set()
        self.kinds: dict[str, Callable[[], bool]] = {
            "kill -9 of beat": partial(self._end, signal.SIGKILL, BEAT),
            "kill -9 of a functions worker": self._kill_busy_worker,
            "kill -9 of an agents worker": partial(self._end, signal.SIGKILL, AGENTS),
            "kill -9 of a pool child": partial(self._kill_descendant, 1),
            "kill -9 of a runner": partial(self._kill_descendant, 2),
            "SIGTERM": partial(self._end, signal.SIGTERM, BEAT, FUNCTIONS, AGENTS),
            "frozen beat": partial(self._freeze, BEAT),
            "frozen functions worker": partial(self._freeze, FUNCTIONS),
            "frozen agents worker": partial(self._freeze, AGENTS),
            "two beats": self._add_beat,
            "duplicate messages": self._repeat_messages,
            "broker emptied": self._lose_messages,
            **{f"{name} restarted": partial(self._restart, name) for name in stack.servers},
        }

    def deal(self, count: int) -> list[str]:
        """In shuffled rounds, so that even a short run has every kind."""
        rounds = (self.rng.sample(list(self.kinds), len(self.kinds)) for _ in range(count // len(self.kinds) + 1))
        return [kind for shuffled in rounds for kind in shuffled][:count]

    def _pick(self, *commands: Command) -> Member | None:
        members = self.cluster.working(*commands)
        return self.rng.choice(members) if members else None

    def _end(self, how: signal.Signals, *commands: Command) -> bool:
        if member := self._pick(*commands):
            self.cluster.end(member, how)
        return bool(member)

    def _kill_busy_worker(self) -> bool:
        """One that is past a job's effect, so that even a short run has an attempt to repeat."""
        for member in self.cluster.working(FUNCTIONS):
            if any((self.cluster.product.home / f"busy-{process.pid}").exists() for process in member.family()):
                self.cluster.end(member, signal.SIGKILL)
                return True
        return False

    def _kill_descendant(self, depth: int) -> bool:
        member = self._pick(FUNCTIONS)
        generation = member.family()[:1] if member else []
        with suppress(psutil.NoSuchProcess):
            for _ in range(depth):
                generation = [child for parent in generation for child in parent.children() if child.name() != "sh"]
            if generation:
                self.rng.choice(generation).kill()
                return True
        return False

    def _freeze(self, command: Command) -> bool:
        if not (member := self._pick(command)):
            return False
        family, member.frozen = member.family(), True
        send(family, signal.SIGSTOP)

        def thaw() -> None:
            send(family, signal.SIGCONT)
            member.frozen = False

        self.cluster.repair_after(self.rng.choice(FREEZES), thaw)
        return True

    def _add_beat(self) -> bool:
        self.cluster.start(BEAT, wanted_until=time.monotonic() + 15)
        return True

    def _repeat_messages(self) -> bool:
        """These are the very messages that beat sends, since one names only a queue."""
        if "Redis" in self.down:
            return False
        with self.stack.broker.connection_for_write() as connection:
            send_task = partial(self.stack.broker.send_task, connection=connection, ignore_result=True)
            for _ in range(10):
                send_task("cronwise.functions", ["functions"], queue="functions")
                send_task("cronwise.agents", ["agents"], queue="agents")
                send_task("cronwise.deliveries", queue="agents")
        return True

    def _lose_messages(self) -> bool:
        if "Redis" in self.down:
            return False
        self.stack.lose_messages()
        return True

    def _restart(self, name: str) -> bool:
        if name in self.down:
            return False
        server = self.stack.servers[name]
        server.stop()
        self.down.add(name)

        def start() -> None:
            server.start()
            self.down.remove(name)

        self.cluster.repair_after(self.rng.choice(OUTAGES), start)
        return True
