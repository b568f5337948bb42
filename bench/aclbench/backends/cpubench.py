"""One case on the CPU, timed by the wall clock.

Other work on a host only ever adds time, and comes in bursts of milliseconds. So a round takes its samples
apart, between those of other cases, and keeps the fastest.
"""

from __future__ import annotations

import ctypes
import mmap
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import accumulate, cycle, islice, pairwise
from time import perf_counter_ns
from typing import Any

import torch
from torch import Tensor

from aclbench.backends.quietcore import QuietCore
from aclbench.measure.data import POISON_BYTE, as_outputs, as_results, padded_bytes, view
from aclbench.measure.guards import GUARD_BYTES, INPUT_GUARD_BYTE, changed_inputs
from aclbench.measure.protocol import Visit
from aclbench.model import Cautions, Sample, Shape
from aclbench.ops.call import Call
from aclbench.ops.operator import Results
from aclbench.subjects import eager
from aclbench.subjects.firstcall import with_peak_on_the_host
from aclbench.subjects.function import Function
from aclbench.units import GIB, KIB, MIB

_SAMPLE_US = 20
_ROUND_US = 1500
_MOST_CALLS = 8
_MOST_STOPS = 6
_QUIET_SAMPLES = 2  # end a round early
_LULL_US = 100  # a longer call outlasts most quiet spells, so it does not wait for one
_WARM_BYTES = 16 * KIB  # copies of a warm in-place input stay in the cache level that one would be in
_HUGE_PAGE = 2 * MIB
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def allocate(size: int) -> Tensor:
    """Bytes that start on a huge page, so that buffers fall on the same cache sets in every run."""
    memory = mmap.mmap(-1, size + 2 * _HUGE_PAGE, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    with suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    whole = torch.frombuffer(memory, dtype=torch.uint8)
    start = -whole.data_ptr() % _HUGE_PAGE
    return whole[start : start + size]


def time_us(calls: Sequence[Callable[[], object]]) -> float:
    began = perf_counter_ns()
    for call in calls:
        call()
    return (perf_counter_ns() - began) / 1000 / len(calls)


class CpuBench:
    """A slot is one set of the case's buffers. Each cold call has its own, untouched since the eviction."""

    _gap = 0
    """The guard bytes on each side of a buffer."""

    def __init__(self, call: Call, storages: Sequence[Tensor], core: QuietCore) -> None:
        self._call, self._core = call, core
        self._sizes = list(map(padded_bytes, call.tensors))
        self._originals = {position: storages[position] for position in call.updated}
        self.figures: Mapping[str, Any] = {}
        self.result_shapes: Mapping[int, Shape] = {}
        self.cautions: Cautions = {}
        self.launches = self.stops = 1
        self._lay_out(storages)
        self._times: list[float] = []
        self._stops_made = self._quiet_samples = 0
        self._fits_a_lull = False

    def _lay_out(self, storages: Sequence[Tensor]) -> None:
        self._starts = list(accumulate((size + self._gap for size in self._sizes), initial=self._gap))
        self._slots = allocate(self._starts[-1]).view(1, -1)
        for position, start in enumerate(self._starts):
            self._slots[0, start - self._gap : start] = INPUT_GUARD_BYTE
            if position < len(storages):
                self._buffers(position).copy_(storages[position])
            elif position < len(self._sizes):
                self._buffers(position).fill_(POISON_BYTE)
        self._functions, self._order = [self._bind(0)], [0]

    @property
    def held_bytes(self) -> int:
        return self._slots.numel() + _HUGE_PAGE + sum(map(len, self._originals.values()))

    def _buffers(self, position: int) -> Tensor:
        """One tensor's bytes in every slot."""
        return self._slots[:, self._starts[position] : self._starts[position] + self._sizes[position]]

    def _tensors(self, slot: int) -> list[Tensor]:
        return [view(self._buffers(position)[slot], spec) for position, spec in enumerate(self._call.tensors)]

    def _bind(self, slot: int) -> Callable[[], object]:
        return eager.bind(self._call, self._tensors(slot))

    def _time(self, start: int, count: int = 1) -> float:
        return time_us(self._functions[start : start + count])

    def _restore(self) -> None:
        """Not the padding, where a write past the end must stay to be seen."""
        for position, original in self._originals.items():
            size = self._call.inputs[position].storage_bytes
            self._buffers(position)[:, :size].copy_(original[:size])

    def result(self, room_bytes: int) -> Results:
        eager.try_once(self._call, self._functions[0])
        tensors = self._tensors(0)
        return as_results([tensors[position] for position in self._call.output_positions])

    def tune(self, spare_bytes: int) -> float:
        pilots: list[float] = []
        while len(pilots) < 4 and sum(pilots) < _ROUND_US:
            self._restore()
            pilots.append(self._time(0))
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
            self._slots = allocate(count * self._starts[-1]).view(count, -1).copy_(self._slots)
            # Neighbours are not called in turn, or the prefetcher would fetch each slot ahead of its call.
            self._order = sorted(range(count), key=lambda slot: f"{slot:016b}"[::-1])
            self._functions = [self._bind(slot) for slot in self._order]

    def _sample(self) -> None:
        cold = self._call.case.cache == "cold"
        began_quiet = self._fits_a_lull and self._core.wait()
        if self._fits_a_lull or not cold:
            # When cold, on a spare slot: only the data is meant to be cold, not the code.
            self._time(len(self._functions) - 1)
            for position, original in self._originals.items() if cold and self._call.code else ():
                self._buffers(position)[self._order[-1]].copy_(original)
        if not cold:
            self._restore()
        start = len(self._times) * self.launches if cold else 0
        self._times.append(self._time(start, self.launches))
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
            self._time(0)
            self._restore()
        with mark:
            self._time(0)
        self._restore()

    def close(self) -> None:
        self._functions.clear()


def _keep_freed_memory() -> None:
    """glibc hands large blocks back or keeps them, by what was freed before, and a call then pays or does not
    pay for fresh pages. Have it keep them, as a device's allocator does, up to the size that it can."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 32 * MIB)
        mallopt(_M_TRIM_THRESHOLD, GIB)


class CpuFunctionBench(CpuBench):
    """A cold call's results stay allocated until its next turn, so no other call writes to that memory.

    The guards go before the timing, since they would move the buffers to other cache sets than torch's have.
    """

    def __init__(self, call: Call, storages: Sequence[Tensor], core: QuietCore) -> None:
        self._function, self._storages = Function(call), list(storages)
        self._kept: dict[int, Any] = {}
        self._returned: Any = None
        self._gap, self.again_us = GUARD_BYTES, 0.0
        _keep_freed_memory()
        super().__init__(call, storages, core)

    @property
    def held_bytes(self) -> int:
        own = self._function.set_up_bytes + sum(map(padded_bytes, self._call.results))
        return super().held_bytes + len(self._slots) * own

    def _bind(self, slot: int) -> Callable[[], object]:
        return self._function.bind(self._inputs(slot))

    def _inputs(self, slot: int) -> list[Tensor]:
        """Each in a storage of its own, or a compiler would take them for views of one another."""
        buffers = (self._slots[slot, start:end].numpy() for start, end in pairwise(self._starts))
        return list(map(view, map(torch.from_numpy, buffers), self._call.inputs))

    def result(self, room_bytes: int) -> Results:
        with self._function.first_call():
            self._functions[0]()
        with self._function.blamed():
            for position in self._call.scratch:
                if not torch.equal(self._buffers(position)[0], self._storages[position]):
                    self._originals[position] = self._storages[position]
            self._storages.clear()
            self._restore()
            self._returned, peak_bytes = with_peak_on_the_host(self._functions[0])
        if self._call.case.impl:
            self._function.figures["peak_bytes"] = peak_bytes
        return self.again()

    def _outputs(self, returned: Any, inputs: Sequence[Tensor]) -> Results:
        outputs = self._function.outputs(returned, inputs.__getitem__)
        self.figures, self.result_shapes = self._function.figures, self._function.result_shapes
        return outputs

    def again(self) -> Results:
        self._function.poison(self._returned, inputs := self._inputs(0))
        self._returned = None
        self._restore()
        with self._function.blamed():
            began = perf_counter_ns()
            returned = self._functions[0]()
            self.again_us = (perf_counter_ns() - began) / 1000
        outputs = self._outputs(returned, inputs)
        self._returned = returned if self._gap else None
        if self._originals:  # a result may be one of them
            outputs = as_results([one if one is None else one.clone() for one in as_outputs(outputs)])
            self._restore()
        return outputs

    def timed_results(self, most: int) -> list[Results]:
        """Warm calls drop their results, and those in place have been overwritten."""
        kept: list[Any] = [] if self._originals else next(reversed(self._kept.values()), [])
        return [self._outputs(returned, ()) for returned in kept[-most:]]

    def load(self, storages: Sequence[Tensor]) -> None:
        for position, storage in enumerate(storages):
            self._buffers(position).copy_(storage)
        self._originals = {position: storages[position] for position in self._originals}
        if self._function.is_set_up:
            bound = {slot: self._bind(slot) for slot in self._order}
            self._functions = [bound[slot] for slot in islice(cycle(self._order), len(self._functions))]

    def inputs(self) -> list[Tensor]:
        return [self._originals.get(at, self._buffers(at)[0]) for at in range(len(self._call.inputs))]

    def trespass(self, storages: Sequence[Tensor]) -> str | None:
        call = self._call
        for position, start in enumerate(self._starts[: len(storages) + 1] if self._gap and storages else ()):
            if (self._slots[0, start - self._gap : start] != INPUT_GUARD_BYTE).any():
                side = "past the end" if position else "before the start"
                return f"it wrote {side} of {call.name_of(max(0, position - 1))}"
        return next(changed_inputs(call, lambda at: self._buffers(at)[0], storages, False), None)

    def tune(self, spare_bytes: int) -> float:
        self._gap, self._returned = 0, None
        self._lay_out(self.inputs())
        return super().tune(spare_bytes)

    def _time(self, start: int, count: int = 1) -> float:
        with self._function.blamed():
            if self._call.case.cache == "warm":
                return super()._time(start, count)
            calls, kept = self._functions[start : start + count], list[object]()
            self._kept.pop(start, None)  # the latest comes last
            self._kept[start] = kept
            began = perf_counter_ns()
            for call in calls:
                kept.append(call())
            return (perf_counter_ns() - began) / 1000 / len(calls)

    def close(self) -> None:
        self._kept.clear()
        super().close()
