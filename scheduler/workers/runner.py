"""The process in which functions and commands run, so that their worker can always stop them."""

import logging
import os
import pickle
import select
import signal
import sys
import time
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import NoReturn

from django.conf import settings
from django.db import close_old_connections, connections

from agents.attempt import Assignment, Result, Scene
from agents.context import Context
from agents.outcomes import Outcome
from agents.perform import perform_code
from agents.processes import ProcessGroup, describe_exit
from agents.secrets import redact
from scheduler.spec import read_spec
from scheduler.transitions.values import Claim
from scheduler.workers.records import RunRecords

LONGEST_LOG = 100_000


class Runner:
    """Forked once, and reused until it is killed. Whatever it prints becomes the attempt's log."""

    def __init__(self) -> None:
        self.group = ProcessGroup()
        self.channel, far_end = Pipe()
        self.log_pipe, log_inlet = os.pipe()
        connections.close_all()
        sys.stdout.flush()
        self.pid = os.fork()
        if not self.pid:
            self._become_child(far_end, log_inlet)
        far_end.close()
        os.close(log_inlet)
        os.set_blocking(self.log_pipe, False)
        self.poll = select.poll()
        for descriptor in (self.channel.fileno(), self.log_pipe):
            self.poll.register(descriptor, select.POLLIN)
        self.printed, self.dropped = bytearray(), 0

    def start(self, claim: Claim, task: Assignment) -> None:
        run = claim.run
        with suppress(BrokenPipeError):  # `wait` reports its death
            self.channel.send_bytes(pickle.dumps((run.definition.text, RunRecords(task, run.job_id, run.fence))))

    def wait(self, seconds: float) -> Result | None:
        """None if it is still working."""
        give_up = time.monotonic() + seconds
        while ready := dict(self.poll.poll(max(give_up - time.monotonic(), 0) * 1000)):
            if self.log_pipe in ready:
                self._read_log()
            if self.channel.fileno() in ready:
                try:
                    return self._with_log(pickle.loads(self.channel.recv_bytes()))
                except (EOFError, OSError):
                    return self.close()
            if time.monotonic() > give_up:
                break
        # A child that it forked may keep the channel open after its death.
        return None if self.alive() else self.close()

    def alive(self) -> bool:
        return not self.channel.closed and not os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)

    def kill(self) -> None:
        """Safe from another thread."""
        self.group.kill(self.pid)

    def close(self) -> Result:
        """Ends it and all that it started, and gives the result of an attempt that died with it."""
        self.kill()
        self.group.close()
        status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        hint = ", perhaps for lack of memory" if status == -signal.SIGKILL else ""
        self._read_log()
        self.channel.close()
        os.close(self.log_pipe)
        return self._with_log(Result(Outcome.LOST, error=f"Its process {describe_exit(status)}{hint}."))

    def _read_log(self) -> None:
        with suppress(BlockingIOError):
            self.printed += os.read(self.log_pipe, 1 << 20)
        if (excess := len(self.printed) - LONGEST_LOG) > 0:
            self.dropped += excess
            del self.printed[:excess]

    def _with_log(self, result: Result) -> Result:
        if self.printed:
            text = self.printed.decode(errors="replace")
            if self.dropped:
                text = f"[{self.dropped:,} earlier bytes left out]\n{text[200:]}"  # the cut may have halved a secret
            result.log = redact(text) + result.log
            self.printed, self.dropped = bytearray(), 0
        return result

    def _become_child(self, channel: Connection, log_inlet: int) -> NoReturn:
        try:
            self.group.join()
            self.channel.close()
            signal.set_wakeup_fd(-1)
            for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
                signal.signal(number, signal.SIG_DFL)
            os.chdir(settings.HOME)
            _print_to(log_inlet)
            _serve(channel)
        finally:
            os._exit(0)


def _print_to(pipe: int) -> None:
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(pipe, 1)
    os.dup2(pipe, 2)
    sys.stdout = sys.stderr = open(1, "w", buffering=1, errors="backslashreplace", closefd=False)  # noqa: SIM115
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%H:%M:%S", force=True)
    Context.log.setLevel(logging.DEBUG)


def _serve(channel: Connection) -> NoReturn:
    checked_at = 0.0
    while True:
        text, records = pickle.loads(channel.recv_bytes())
        if time.monotonic() > checked_at + 1:
            close_old_connections()
            os.chdir(settings.HOME)
            checked_at = time.monotonic()
        result = perform_code(read_spec(text), Scene(records.task, records))
        sys.stdout.flush()
        channel.send_bytes(pickle.dumps(result))
