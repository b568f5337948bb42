"""One worker process: its channel, its last words, and its end."""

from __future__ import annotations

import os
import re
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from aclbench import stacks
from aclbench.interpreter import Interpreter
from aclbench.messages import Beacon, Faulted
from aclbench.runner.watch import Output

_POLL_S = 0.1
_LAST_LINES = 6
_EXIT_S = 20
_STACK_S = 1


class Wait(NamedTuple):
    """How long a step may take, and what becomes of its case after that."""

    seconds: float
    status: str = "timeout"
    wording: str = "{}"


Patience = Callable[[bool, float], Wait]


class WorkerLost(Exception):
    """The worker is gone. `index` is the case it was at, or Beacon.NO_CASE."""

    def __init__(
        self, status: str, cause: str, index: int, stage: str, last_lines: list[str], stack: str = ""
    ) -> None:
        self.status, self.cause, self.index, self.stage = status, cause, index, stage
        self.last_words = "".join(f"\n| {line}" for line in last_lines)
        super().__init__(f"{cause} (while {stage}){stack}{self.last_words}")


def _oom_kills() -> int:
    with suppress(OSError):
        if match := re.search(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.MULTILINE):
            return int(match[1])
    return 0


def _shared_file() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("aclbench-beacon")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


class WorkerProcess:
    def __init__(self, interpreter: Interpreter) -> None:
        ours, theirs = socket.socketpair()
        self._channel = Connection(ours.detach())
        shared = _shared_file()
        try:
            os.ftruncate(shared, Beacon.SIZE)
            self._beacon = Beacon(shared)
            self._beacon.set(Beacon.NO_CASE, "starting")
            numbers = (theirs.fileno(), shared, os.getpid())
            # torch_npu and CANN write to both standard streams, which is why results have their own channel.
            # In a process group of its own, the worker is spared the terminal's Ctrl-C, which is no crash.
            self._process = subprocess.Popen(
                interpreter.command("aclbench.worker", *numbers),
                env=interpreter.environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=numbers[:2],
                start_new_session=True,
            )
        finally:
            theirs.close()
            os.close(shared)
        self._oom_kills = _oom_kills()
        self._lines: deque[str] = deque(maxlen=_LAST_LINES)
        self.output = Output()
        self._reader = threading.Thread(target=self._keep_last_lines, daemon=True)
        self._reader.start()

    def _keep_last_lines(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as output:
            while line := output.readline(500):
                if text := self.output.add(line):
                    self._lines.append(text)

    @property
    def pid(self) -> int:
        return self._process.pid

    def send(self, message: object) -> None:
        with suppress(OSError):  # the next `receive` finds out why it died
            self._channel.send(message)

    def bind(self, cores: Sequence[int]) -> None:
        """Keep every thread of the worker on these cores. Threads that it starts later inherit them."""
        with suppress(OSError):  # the next `receive` finds out why it died
            for thread in os.listdir(f"/proc/{self._process.pid}/task"):
                with suppress(ProcessLookupError):
                    os.sched_setaffinity(int(thread), cores)

    def forget_output(self) -> None:
        self._lines.clear()

    def receive(self, patience: Patience) -> Any:
        """The next message. A step that outlasts its limit ends the worker.

        `patience` is told whether the step is at a case and when it began.
        """
        seen, since = self._beacon.read(), time.monotonic()
        while not self._channel.poll(_POLL_S) and self._process.poll() is None:
            if (state := self._beacon.read()) != seen:
                seen, since = state, time.monotonic()
            wait = patience(state[1] != Beacon.NO_CASE, since)
            if time.monotonic() - since > wait.seconds:
                self._ask_for_stack()
                raise self._lost(wait.status, wait.wording.format(f"no answer within {wait.seconds:g} s"))
        try:
            message = self._channel.recv() if self._channel.poll() else None
        except (EOFError, OSError):
            message = None
        if isinstance(message, Faulted):
            raise self._lost(message.status, message.reason)
        if message is None:
            raise self._lost(*self._cause_of_death())
        return message

    def _ask_for_stack(self) -> None:
        self._process.send_signal(Beacon.STACK_SIGNAL)
        deadline = time.monotonic() + _STACK_S
        while not self._beacon.dump() and self._process.poll() is None and time.monotonic() < deadline:
            time.sleep(_POLL_S)

    def _cause_of_death(self) -> tuple[str, str]:
        try:
            code = self._process.wait(_EXIT_S)
        except subprocess.TimeoutExpired:
            return "crashed", "the worker closed its channel"
        if code == -signal.SIGKILL and _oom_kills() > self._oom_kills:
            return "oom", "the host ran out of memory and killed the worker"
        if code < 0:
            name = next((known.name for known in signal.Signals if known == -code), f"signal {-code}")
            return "crashed", f"the worker died of {name}"
        return "crashed", f"the worker exited with code {code}"

    def _lost(self, status: str, cause: str) -> WorkerLost:
        _, index, stage = self._beacon.read()
        self.kill()
        return WorkerLost(status, cause, index, stage, list(self._lines), stacks.of_dump(self._beacon.dump()))

    def strike(self) -> None:
        """Kill the worker and whatever it started. Safe while another thread waits in `receive`."""
        if not self._channel.closed:  # after that, its id may be another's
            self._kill_group()

    def _kill_group(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        """Let the worker shut CANN down and exit."""
        self._channel.close()
        try:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_S)
        finally:
            self.kill()

    def kill(self) -> None:
        self._kill_group()
        self._channel.close()
        with suppress(subprocess.TimeoutExpired):  # a process stuck in the driver cannot be reaped
            self._process.wait(_EXIT_S)
        self._reader.join(1)
