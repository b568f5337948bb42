"""Timing work on a stream that is kept busy, so that no host gap falls between the events.

The same code drives `torch.npu` and `torch.cuda`.
"""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from aclbench.measure.stopping import has_settled
from aclbench.model import Health
from aclbench.units import GIB, MIB

Step = Callable[[], object]

# With 16 launches of five kernels and 16 restores this stays under 500 pending tasks. A 310P holds 1024.
_MOST_FILLS = 128
_ATTEMPTS = 7
_PROBE_US = 5000
_FIRST_WARM_UP_S, _LONGEST_WARM_UP_S = 0.5, 5.0


def _nothing() -> None:
    pass


class Filler:
    """A pass over a buffer larger than L2. It evicts L2, and keeps the device busy while the host queues.

    `fill` writes, and leaves L2 dirty; `read` sums, as the vendor's tools do, and leaves it clean.
    """

    def __init__(self, kind: str, size: int, device: torch.device) -> None:
        self.kind, self.size = kind, size
        self._buffer = torch.empty(size // 4, dtype=torch.float32, device=device).fill_(0.0)

    def queue(self, passes: int) -> None:
        for _ in range(passes):
            if self.kind == "read":
                self._buffer.sum()
            else:
                self._buffer.fill_(1.0)


@dataclass
class Pace:
    """How far the device must be behind for one kind of sample, learnt from the samples before."""

    lead_us: float = 200
    misses: int = 0


@dataclass(frozen=True)
class Reading:
    elapsed_us: float
    host_bound: bool


class Timeline:
    def __init__(self, api: Any, device: torch.device, l2_bytes: int, filler: str) -> None:
        self._api, self.device = api, device
        self.stream = api.current_stream()
        self._start, self._end = api.Event(enable_timing=True), api.Event(enable_timing=True)
        self._settled_us: float | None = None
        self._clock_rises = True
        self.empty_pair_us = 0.0
        self.idle(_nothing)  # an event is created at its first record
        self._size_filler(filler, max(2 * l2_bytes, 16 * MIB))

    def _size_filler(self, kind: str, size: int) -> None:
        """A pass must take the device far longer than it takes the host to queue, or it gains no lead."""
        most = min(4 * GIB, self._api.mem_get_info()[0] // 8)
        while True:
            self.filler = Filler(kind, size, self.device)
            self._probe(1)
            pass_us, host_us = map(min, zip(*(self._probe(4) for _ in range(3)), strict=True))
            if pass_us >= 3 * host_us or 2 * size > most:
                break
            size *= 2
            del self.filler
            self._api.empty_cache()
        self._pass_us, self._host_us = pass_us, host_us

    def _probe(self, passes: int) -> tuple[float, float]:
        """The device's and the host's time for a pass of the filler."""
        self.filler.queue(1)
        self._start.record(self.stream)
        began = time.perf_counter()
        self.filler.queue(passes)
        host_us = (time.perf_counter() - began) * 1e6
        self._end.record(self.stream)
        return self._elapsed_us() / passes, host_us / passes

    def _elapsed_us(self) -> float:
        self.synchronize()
        return float(self._start.elapsed_time(self._end)) * 1000

    def synchronize(self) -> None:
        self.stream.synchronize()

    def allocate(self, size: int) -> Tensor:
        """Bytes as int32, which every family copies and fills on its AI cores."""
        return torch.empty(-(-size // 4), dtype=torch.int32, device=self.device)

    def idle(self, work: Step) -> float:
        """Event time around `work` on an idle stream, host gaps and all."""
        self.synchronize()
        self._start.record(self.stream)
        work()
        self._end.record(self.stream)
        return self._elapsed_us()

    def busy(self, work: Step, pace: Pace, prepare: Step = _nothing, prime: Step = _nothing) -> Reading:
        """Device time of `work`. `prepare` comes before the filler, and `prime` after it."""
        gain_us = max(self._pass_us - self._host_us, self._pass_us / 10)
        passes = min(math.ceil(pace.lead_us / gain_us), _MOST_FILLS)
        # Work that synchronizes is never helped by a longer filler, so stop paying for the attempts.
        for _ in range(_ATTEMPTS if pace.misses < 2 else 1):
            prepare()
            self.filler.queue(passes)
            began = time.perf_counter()
            prime()
            self._start.record(self.stream)
            work()
            self._end.record(self.stream)
            overtaken = self._start.query()
            queue_us = (time.perf_counter() - began) * 1e6
            elapsed_us = self._elapsed_us() - self.empty_pair_us
            if not overtaken:
                pace.lead_us, pace.misses = 1.5 * queue_us, 0
                return Reading(elapsed_us, host_bound=False)
            if passes == _MOST_FILLS:
                break
            passes = min(max(2 * passes, math.ceil(1.5 * queue_us / gain_us)), _MOST_FILLS)
        pace.misses += 1
        return Reading(elapsed_us, host_bound=True)

    def settle(self, health: Callable[[], Health]) -> None:
        """Run the filler until it stops getting faster, then time an empty event pair at that clock."""
        began = time.monotonic()
        least_s = _FIRST_WARM_UP_S if self._settled_us is None else 0
        passes = min(math.ceil(_PROBE_US / self._pass_us), _MOST_FILLS)
        probes: list[float] = []
        while (elapsed_s := time.monotonic() - began) < _LONGEST_WARM_UP_S:
            probes.append(self._probe(passes)[0])
            if elapsed_s >= least_s and has_settled(probes, self._settled_us) and self._at_speed(health):
                break
        else:
            self._clock_rises = False  # a throttled card would cost this wait at every block
        self._settled_us = self._pass_us = statistics.median(probes[-max(1, len(probes) // 3) :])
        pace, self.empty_pair_us = Pace(), 0.0
        self.empty_pair_us = statistics.median(self.busy(_nothing, pace).elapsed_us for _ in range(15))

    def _at_speed(self, health: Callable[[], Health]) -> bool:
        if not self._clock_rises:
            return True
        now = health()
        return not (now.clock_mhz and now.rated_mhz) or now.clock_mhz >= 0.98 * now.rated_mhz
