"""Timing work on a stream that is kept busy, so that no host gap falls between the events.

The same code drives `torch.npu` and `torch.cuda`.
"""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from aclbench.measure.stoprule import has_settled
from aclbench.model import Health
from aclbench.units import GIB, MIB

Step = Callable[[], object]

# With 16 launches of five kernels and 16 restores this stays under 500 pending tasks. A 310P holds 1024.
_MOST_FILLS = 128
_ATTEMPTS = 8
HOPELESS = 2  # samples in a row with no clean attempt
_SPARE = 1.5  # a lead is this many times what the host was seen to need
_PROBE_US = 2500
_FIRST_WARM_UP_S, _LONGEST_WARM_UP_S = 0.5, 5.0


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


def _nothing(launches: int) -> None:
    pass


@dataclass(frozen=True)
class Work:
    """What a sample queues. Each step is told how many launches are timed."""

    launch: Callable[[int], object] = _nothing
    prepare: Callable[[int], object] = _nothing
    """Comes before the filler."""
    prime: Callable[[int], object] = _nothing
    """Comes between the filler and the start event."""


@dataclass
class Pace:
    """How far the device must be behind for one kind of sample, learnt from the samples before."""

    lead_us: float = 200
    misses: int = 0
    """Samples in a row of which no attempt was clean."""


@dataclass(frozen=True)
class StreamReading:
    device_us: float
    """Of one launch."""
    queue_us: float
    """The host's time for all that follows the filler."""
    host_bound: bool
    """Whether the device may have waited for the host."""


def clean_us(readings: Sequence[StreamReading]) -> float:
    """The median of the clean readings. If there is none, the shortest, since a wait only ever adds."""
    clean = [reading.device_us for reading in readings if not reading.host_bound]
    return statistics.median(clean) if clean else min(reading.device_us for reading in readings)


def _between_us(first: Any, second: Any) -> float:
    return float(first.elapsed_time(second)) * 1000


class BusyStream:
    def __init__(self, api: Any, device: torch.device, l2_bytes: int, filler: str | None) -> None:
        self._api, self.device = api, device
        self.stream = api.current_stream()
        self._mark, self._start, self._end = (api.Event(enable_timing=True) for _ in range(3))
        self._settled_us: float | None = None
        self._clock_rises = True
        self.empty_pair_us = 0.0
        for event in (self._mark, self._start, self._end):  # an event is created at its first record
            event.record(self.stream)
        self._size_filler(filler or self._usual_filler(), max(2 * l2_bytes, 16 * MIB))

    def _attempt(self, work: Work, launches: int, passes: int) -> StreamReading:
        """The timed sequence, and the proof that it holds no host time.

        The device cannot pass the mark before `began`, so it reaches the start event no sooner than
        `lead_us` after that. If the host had queued everything by then, the device never waited for it.
        Asking the start event would not tell: on A2, A3 and 950 it answers "not ready" even when passed.
        """
        began = time.perf_counter()
        self._mark.record(self.stream)
        work.prepare(launches)
        self.filler.queue(passes)
        filled = time.perf_counter()
        work.prime(launches)
        self._start.record(self.stream)
        work.launch(launches)
        self._end.record(self.stream)
        queued = time.perf_counter()
        self.synchronize()
        lead_us = _between_us(self._mark, self._start)
        device_us = (_between_us(self._start, self._end) - self.empty_pair_us) / launches
        return StreamReading(device_us, (queued - filled) * 1e6, host_bound=(queued - began) * 1e6 >= lead_us)

    def busy(self, work: Work, pace: Pace, launches: int = 1) -> StreamReading:
        """The device's time for a launch, from the first attempt that is clean, or else from the last."""
        # Work that synchronizes is never helped, so after two such samples stop paying for the attempts.
        attempts, count = (_ATTEMPTS, launches) if pace.misses < HOPELESS else (1, 1)
        lead_us, quickest_us = pace.lead_us, math.inf
        for attempt in range(attempts):
            reading = self._attempt(work, count, self._passes(lead_us))
            if not reading.host_bound:
                pace.lead_us, pace.misses = _SPARE * reading.queue_us * launches / count, 0
                return reading
            # One spoiled attempt is most likely a single stall. After more, give the host less to do.
            lead_us, quickest_us = 2 * lead_us, min(quickest_us, reading.queue_us)
            if attempt:
                count, lead_us = max(1, count // 2), max(lead_us, _SPARE * quickest_us)
        pace.misses += 1
        return reading

    def is_waited_for(self, work: Work) -> bool:
        """Whether the host waits for the device in this work: its call then lasts as long as the filler."""

        def host_us(passes: int) -> float:
            return min(self._attempt(work, 1, passes).queue_us for _ in range(3))

        quick_us = host_us(0)
        passes = self._passes(max(_PROBE_US, 2 * quick_us))
        return host_us(passes) - quick_us > passes * self._gain_us / 2

    @property
    def _gain_us(self) -> float:
        return max(self._pass_us - self._host_us, self._pass_us / 10)

    def _passes(self, lead_us: float) -> int:
        """The passes of the filler that put the device so far behind the host."""
        return min(max(1, math.ceil(lead_us / self._gain_us)), _MOST_FILLS)

    def _size_filler(self, kind: str, size: int) -> None:
        """A pass must take the device far longer than it takes the host to queue, or it gains no lead."""
        most = min(4 * GIB, self._api.mem_get_info()[0] // 8)
        while True:
            self.filler = Filler(kind, size, self.device)
            self.synchronize()
            probes = [self._probe(2) for _ in range(7)]
            self._pass_us = min(probe.device_us for probe in probes)
            self._host_us = min(probe.queue_us for probe in probes) / 2
            if self._pass_us >= 3 * self._host_us or 2 * size > most:
                break
            size *= 2
            del self.filler
            self._api.empty_cache()

    def _usual_filler(self) -> str:
        try:
            Filler("read", MIB, self.device).queue(1)
        except RuntimeError:  # this install has no kernel for a sum
            return "fill"
        return "read"

    def _probe(self, passes: int) -> StreamReading:
        """Some passes of the filler, timed behind as many."""
        return self._attempt(Work(self.filler.queue), passes, passes)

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
        self.synchronize()
        return _between_us(self._start, self._end)

    def settle(self, health: Callable[[], Health]) -> None:
        """Run the filler until it stops getting faster, then time an empty event pair at that clock."""
        began = time.monotonic()
        least_s = _FIRST_WARM_UP_S if self._settled_us is None else 0
        passes = min(math.ceil(_PROBE_US / self._pass_us), _MOST_FILLS // 2)
        # Where memory is too short for a filler that outruns the host, no probe can be clean.
        can_be_clean = self._pass_us >= 3 * self._host_us
        probes: list[float] = []
        while (elapsed_s := time.monotonic() - began) < _LONGEST_WARM_UP_S:
            if (probe := self._probe(passes)).host_bound and can_be_clean:
                continue
            probes.append(probe.device_us)
            if elapsed_s >= least_s and has_settled(probes, self._settled_us) and self._at_speed(health):
                break
        else:
            self._clock_rises = False  # a throttled card would cost this wait at every block
        if probes:
            self._pass_us = statistics.median(probes[-max(1, len(probes) // 3) :])
        self._settled_us, pace, self.empty_pair_us = self._pass_us, Pace(), 0.0
        self.empty_pair_us = clean_us([self.busy(Work(), pace) for _ in range(15)])

    def _at_speed(self, health: Callable[[], Health]) -> bool:
        if not self._clock_rises:
            return True
        now = health()
        return not (now.clock_mhz and now.rated_mhz) or now.clock_mhz >= 0.98 * now.rated_mhz
