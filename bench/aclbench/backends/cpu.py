"""Eager torch on the host's CPU, timed by the wall clock.

Other work on a host only ever adds time, and comes in bursts of milliseconds. So a round takes its samples
apart, between those of other cases, and keeps the fastest.
"""

from __future__ import annotations

import math
import mmap
import platform
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import accumulate
from pathlib import Path
from time import perf_counter_ns
from typing import Any

import psutil
import torch
from torch import Tensor

from aclbench.backends.quietcore import QuietCore, neighbour_cores
from aclbench.measure.data import POISON_BYTE, as_results, padded_bytes, view
from aclbench.measure.hostmemory import available_bytes
from aclbench.measure.protocol import CaseFailure, Visit
from aclbench.model import DeviceInfo, Health, Sample, Shape
from aclbench.ops.calls import make_case, resolve
from aclbench.ops.operator import FLOATS, Call, Results
from aclbench.subjects import eager
from aclbench.units import GIB, KIB, MIB

_SAMPLE_US = 20
_ROUND_US = 1500
_MOST_CALLS = 8
_MOST_STOPS = 6
_QUIET_SAMPLES = 2  # end a round early
_LULL_US = 100  # a longer call outlasts most quiet spells, so it does not wait for one
_PATIENCE_S = 0.025  # for each case, to wait for a quiet core
_WARM_BYTES = 16 * KIB  # copies of a warm in-place input stay in the cache level that one would be in
_HUGE_PAGE = 2 * MIB
_PILOT_ABOVE_FLOPS, _LONGEST_CALL_S = 2**31, 5  # a case takes some fifteen calls


def _model_name() -> str:
    with suppress(OSError):
        if match := re.search(r"^model name\s*:\s*(.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return " ".join(match[1].split())
    return f"{platform.processor() or platform.machine()} CPU"


def _last_level_cache_bytes() -> int:
    sizes = []
    for path in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size"):
        with suppress(OSError, ValueError):
            sizes.append(int(path.read_text().strip().removesuffix("K")) * KIB)
    return max(sizes, default=32 * MIB)


def _allocate(size: int) -> Tensor:
    """Bytes that start on a huge page, so that buffers fall on the same cache sets in every run."""
    memory = mmap.mmap(-1, size + 2 * _HUGE_PAGE, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    with suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    whole = torch.frombuffer(memory, dtype=torch.uint8)
    start = -whole.data_ptr() % _HUGE_PAGE
    return whole[start : start + size]


def _time_us(calls: Sequence[Callable[[], object]]) -> float:
    began = perf_counter_ns()
    for call in calls:
        call()
    return (perf_counter_ns() - began) / 1000 / len(calls)


def _foreseen_s(call: Call) -> float:
    """A compute-bound call's time, from a small product's. float16 can be fifty times slower than float32."""
    if not call.flops or call.flops < max(_PILOT_ABOVE_FLOPS, 16 * call.bytes):
        return 0
    dtype = call.case.dtypes[0] if call.case.dtypes[0] in FLOATS else "float32"
    pilot = resolve(make_case("Mm", [dtype], [(256, 256)]))
    storages = (torch.zeros(padded_bytes(spec), dtype=torch.uint8) for spec in pilot.tensors)
    function = eager.bind(pilot, list(map(view, storages, pilot.tensors)))
    eager.try_once(pilot, function)
    return min(_time_us([function]) for _ in range(2)) / 1e6 * call.flops / (pilot.flops or 1)


class CpuBench:
    """A slot is one set of the case's buffers. Each cold call has its own, untouched since the eviction."""

    def __init__(self, call: Call, storages: Sequence[Tensor], core: QuietCore) -> None:
        self._call, self._core = call, core
        self._starts = [0, *accumulate(map(padded_bytes, call.tensors))]
        self._originals = {position: storages[position] for position in call.updated}
        self.figures: Mapping[str, Any] = {}
        self.result_shapes: Mapping[int, Shape] = {}
        self.launches = self.stops = 1
        self._slots = _allocate(self._starts[-1]).view(1, -1)
        for position, storage in enumerate(storages):
            self._buffers(position).copy_(storage)
        for position in range(len(storages), len(call.tensors)):
            self._buffers(position).fill_(POISON_BYTE)
        self._functions = [self._bind(0)]
        self._times: list[float] = []
        self._stops_made = self._quiet_samples = 0
        self._fits_a_lull = False

    @property
    def held_bytes(self) -> int:
        return self._slots.numel() + _HUGE_PAGE + sum(map(len, self._originals.values()))

    def _buffers(self, position: int) -> Tensor:
        """One tensor's bytes in every slot."""
        return self._slots[:, self._starts[position] : self._starts[position + 1]]

    def _tensors(self, slot: int) -> list[Tensor]:
        return [view(self._buffers(position)[slot], spec) for position, spec in enumerate(self._call.tensors)]

    def _bind(self, slot: int) -> Callable[[], object]:
        return eager.bind(self._call, self._tensors(slot))

    def _restore(self) -> None:
        for position, original in self._originals.items():
            self._buffers(position).copy_(original)

    def result(self, room_bytes: int) -> Results:
        eager.try_once(self._call, self._functions[0])
        tensors = self._tensors(0)
        return as_results([tensors[position] for position in self._call.output_positions])

    def tune(self, spare_bytes: int) -> float:
        pilots: list[float] = []
        while len(pilots) < 4 and sum(pilots) < _ROUND_US:
            self._restore()
            pilots.append(_time_us(self._functions))
        call_us, case, slot_bytes = min(pilots), self._call.case, self._starts[-1]
        self._fits_a_lull = call_us < _LULL_US
        most_slots = 1 + max(0, spare_bytes) // slot_bytes
        if case.cache == "warm":
            most_slots = (
                min(most_slots, max(1, _WARM_BYTES // slot_bytes)) if self._originals else _MOST_CALLS
            )
        self.launches = min(max(1, round(_SAMPLE_US / call_us)), _MOST_CALLS, most_slots)
        self.stops = min(max(1, round(_ROUND_US / call_us / self.launches)), _MOST_STOPS)
        if case.cache == "cold":
            self.stops = min(self.stops, most_slots // self.launches)
            self._multiply(self.stops * self.launches + self._fits_a_lull)
        elif self._originals:
            self._multiply(self.launches)
        else:
            self._functions *= self.launches
        self._restore()
        return call_us

    def _multiply(self, count: int) -> None:
        if count > 1:
            self._slots = _allocate(count * self._starts[-1]).view(count, -1).copy_(self._slots)
            # Neighbours are not called in turn, or the prefetcher would fetch each slot ahead of its call.
            order = sorted(range(count), key=lambda slot: f"{slot:016b}"[::-1])
            self._functions = [self._bind(slot) for slot in order]

    def _sample(self) -> None:
        cold = self._call.case.cache == "cold"
        began_quiet = self._fits_a_lull and self._core.wait()
        if self._fits_a_lull or not cold:
            self._functions[
                -1
            ]()  # when cold, on a spare slot: only the data is meant to be cold, not the code
        if not cold:
            self._restore()
        start = len(self._times) * self.launches if cold else 0
        self._times.append(_time_us(self._functions[start : start + self.launches]))
        self._quiet_samples += began_quiet and self._core.is_quiet()
        if not cold:
            self._restore()

    def visit(self, round_index: int) -> Visit | None:
        if self._quiet_samples < _QUIET_SAMPLES:
            self._sample()
        self._stops_made += 1
        if self._stops_made < self.stops:
            return None
        if self._call.case.cache == "cold":
            self._restore()
        samples = tuple(Sample(round_index, time) for time in self._times)
        visit = Visit(min(self._times), samples, disturbed=self._fits_a_lull and not self._quiet_samples)
        self._times, self._stops_made, self._quiet_samples = [], 0, 0
        return visit

    def launch_within(self, mark: AbstractContextManager[object]) -> None:
        if self._call.case.cache != "cold":
            self._functions[0]()
            self._restore()
        with mark:
            self._functions[0]()
        self._restore()

    def close(self) -> None:
        self._functions.clear()


class CpuBackend:
    block_bytes = GIB

    def __init__(self) -> None:
        self._core = QuietCore(neighbour_cores() if torch.get_num_threads() == 1 else [])
        cache_bytes = _last_level_cache_bytes()
        self._arena = _allocate(min(2 * cache_bytes, 256 * MIB)).fill_(0)
        self.info = DeviceInfo(
            backend="cpu",
            soc=_model_name(),
            family=None,
            index=None,
            count=1,
            l2_bytes=cache_bytes,
            memory_bytes=psutil.virtual_memory().total,
            versions={"torch": str(torch.__version__), "python": platform.python_version()},
            method="wall_clock",
            settings={"threads": torch.get_num_threads(), "filler": "read", "filler_bytes": len(self._arena)},
        )

    def free_bytes(self) -> int:
        return available_bytes()

    def least_bytes(self, call: Call) -> int:
        return sum(map(padded_bytes, (*call.inputs, *call.tensors)))

    def open(self, call: Call, storages: Sequence[Tensor]) -> CpuBench:
        if (seconds := _foreseen_s(call)) > _LONGEST_CALL_S:
            raise CaseFailure(
                "skipped",
                f"one call would take about {seconds:.0f} s, at this CPU's rate in {call.case.dtype_text}; "
                "give a smaller shape or another dtype",
            )
        self._core.survey(0.001)
        self._core.patience_s += _PATIENCE_S
        return CpuBench(call, storages, self._core)

    def settle(self) -> None:
        """Checking the block's cases has just kept the core busy."""

    def begin_round(self, any_cold: bool, seconds_left: float = math.inf) -> None:
        self._core.patience_s = min(self._core.patience_s, seconds_left / 2)
        if any_cold:
            self._arena.view(torch.float32).sum()

    def release(self) -> None:
        """A bench's memory is unmapped as soon as it is dropped."""
        self._core.patience_s = 0

    def copy_gbps(self) -> float | None:
        if len(self._arena) > available_bytes() // 2:
            return None
        target = _allocate(len(self._arena))
        source, words = self._arena.view(torch.int32), target.view(torch.int32)
        # On some CPUs memcpy is the faster copy, on others a vector loop.
        ways = (lambda: words.copy_(source), lambda: torch.add(source, 0, out=words))
        fastest_us = min(_time_us([way]) for way in ways * 4)
        return 2 * len(target) / fastest_us / 1000

    def health(self) -> Health:
        with suppress(OSError, AttributeError, NotImplementedError, ValueError):
            if clock := psutil.cpu_freq():
                return Health(clock_mhz=clock.current or None, rated_mhz=clock.max or None)
        return Health()
