"""What a supervisor and its worker say to each other.

Any number of Try -> bytes, Find -> Found, Open -> Ready,
then any number of Measure -> Results... Done, or SelfTest -> Findings.
Faulted may come in place of any answer, and the worker then exits.
"""

from __future__ import annotations

import faulthandler
import mmap
import os
import signal
import struct
from dataclasses import dataclass, field
from typing import Any

from aclbench.model import Case, DeviceInfo, Diagnosis, Health, Outcome
from aclbench.options import Options

# A capture's folder has the profiler's trace, under torch_npu's name for it, and the case of each launch.
TRACE_FILE, LAUNCHES_FILE = "trace_view.json", "launches.json"
# On an NPU, fills of these sizes stand before and after each profiled launch.
FENCE_NUMELS = (1237, 1249)
# In a worker's output, these lines stand around what a user's function writes as it is first called.
BEGINS, ENDS = "--- aclbench: ", "--- aclbench: returned"
# The experiments of `doctor`. The first finds the operator that the others use.
SELF_TESTS = (
    *("operator", "event pair", "launch count", "host delay", "host stall"),
    *("cold cache", "steadiness", "filler"),
)


@dataclass(frozen=True)
class Try:
    questions: str  # for `own.trial`


@dataclass(frozen=True)
class Find:
    backends: tuple[str, ...]  # the first that has a device is taken
    tapped: bool = False


@dataclass(frozen=True)
class Found:
    backend: str
    count: int
    passed_over: tuple[str, ...]  # why not the ones before it


@dataclass(frozen=True)
class Open:
    index: int
    options: Options
    operators: tuple[Any, ...] = ()  # the definitions of the user's own
    code: tuple[Any, ...] = ()  # the user's functions and benchmarks


@dataclass(frozen=True)
class Ready:
    info: DeviceInfo
    copy_gbps: float | None
    health: Health
    product_tflops: dict[str, float] = field(default_factory=dict)  # by dtype; the supervisor adds them


@dataclass(frozen=True)
class Profiling:
    """Profile each block too, into a new folder under this one."""

    folder: str
    counters: bool = True  # of an NPU's pipes, which lengthen its kernels a little


@dataclass(frozen=True)
class Measure:
    cases: tuple[Case, ...]
    seconds: float  # these cases' share of the budget
    rounds: int | None = None
    """Take exactly this many, each ending in empty Results, and wait for Proceed after all Results."""
    capture: Profiling | None = None


@dataclass(frozen=True)
class Proceed:
    pass


@dataclass(frozen=True)
class Results:
    outcomes: tuple[Outcome, ...]


@dataclass(frozen=True)
class Done:
    health: Health


@dataclass(frozen=True)
class SelfTest:
    check: str


@dataclass(frozen=True)
class Findings:
    findings: tuple[Diagnosis, ...]


@dataclass(frozen=True)
class Faulted:
    status: str
    reason: str


class Beacon:
    """Which case the worker is at, in shared memory, and after a crash or a hang its Python stack.

    It outlives a crash, and unlike a message it wakes no other process while times are being taken.
    """

    STAGES = ("starting", "preparing", "checking", "timing", "releasing", "warming up", "profiling")
    NO_CASE = -1
    _LAYOUT = struct.Struct("qqq")
    SIZE = 2**15
    STACK_SIGNAL = signal.SIGUSR1

    def __init__(self, descriptor: int) -> None:
        self._memory = mmap.mmap(descriptor, self.SIZE)

    def set(self, index: int, stage: str) -> None:
        self._memory[: self._LAYOUT.size] = self._LAYOUT.pack(
            self.read()[0] + 1, index, self.STAGES.index(stage)
        )

    def read(self) -> tuple[int, int, str]:
        """The number of steps so far, the case's index in its Measure, and the stage."""
        steps, index, stage = self._LAYOUT.unpack_from(self._memory)
        return steps, index, self.STAGES[stage]

    def take_dumps(self, descriptor: int) -> None:
        """In the worker: write the stack after the three numbers, on a crash and on STACK_SIGNAL."""
        os.lseek(descriptor, self._LAYOUT.size, os.SEEK_SET)
        faulthandler.enable(descriptor, all_threads=False)
        faulthandler.register(self.STACK_SIGNAL, descriptor, all_threads=False)

    def dump(self) -> str:
        return self._memory[self._LAYOUT.size :].rstrip(b"\0").decode(errors="replace")
