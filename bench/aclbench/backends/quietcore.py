"""Waiting for a moment in which the core is ours alone.

A busy sibling thread, which on a virtual machine belongs to a stranger, slows a core by half or more for
anything from a millisecond to seconds. No statistic removes that from samples that all suffered it.
"""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import cycle
from pathlib import Path

_TOLERANCE = 1.15  # the clock itself wanders by some 5%
_TRIES_ON_A_CORE = 20


def _probe_s() -> float:
    """The time of some interpreter work, which competes with a sibling for every part of a core."""
    began = time.perf_counter()
    for number in range(100):
        abs(number + 0.5)
    return time.perf_counter() - began


def neighbour_cores() -> list[int]:
    """Up to four cores that we may use and that share a last-level cache, so all are as near to memory."""
    with suppress(AttributeError, OSError, ValueError):
        allowed = sorted(os.sched_getaffinity(0))
        caches = [max(Path(f"/sys/devices/system/cpu/cpu{core}/cache").glob("index*")) for core in allowed]
        sharing = [(cache / "shared_cpu_list").read_text() for cache in caches]
        return [core for core, group in zip(allowed, sharing, strict=True) if group == sharing[-1]][-4:]
    return []


class QuietCore:
    """Holds a sample back until a probe runs at its best speed, on this core or a neighbour."""

    def __init__(self, cores: Sequence[int], probe_s: Callable[[], float] = _probe_s) -> None:
        self._cores: Iterator[int] | None = cycle(cores) if len(cores) > 1 else None
        self._probe_s = probe_s
        self._best_s = math.inf
        self.patience_s = 0.0

    def is_quiet(self) -> bool:
        # Two in a row, since the first after other work runs on cold caches.
        seconds = min(self._probe_s(), self._probe_s())
        self._best_s = min(self._best_s, seconds)
        return seconds <= _TOLERANCE * self._best_s

    def _move(self) -> None:
        if self._cores:
            allowed = os.sched_getaffinity(0)
            with suppress(OSError):
                os.sched_setaffinity(0, {next(self._cores)})
                os.sched_setaffinity(0, allowed)  # we stay there unless the scheduler knows better

    def survey(self, seconds: float) -> None:
        """Learn how fast the probe can be."""
        ends = time.monotonic() + seconds
        while time.monotonic() < ends:
            self._move()
            for _ in range(_TRIES_ON_A_CORE):
                self.is_quiet()

    def wait(self) -> bool:
        """Whether the core became quiet before patience ran out."""
        began = time.monotonic()
        quiet = self.is_quiet()
        while not quiet and time.monotonic() - began < self.patience_s:
            if not (quiet := any(self.is_quiet() for _ in range(_TRIES_ON_A_CORE))):
                self._move()
        self.patience_s = max(0.0, self.patience_s - (time.monotonic() - began))
        return quiet
