"""One case on an asynchronous device, cold or warm."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import chain
from time import perf_counter_ns
from typing import Any

import torch
from torch import Tensor

from aclbench.measure.data import padded_bytes
from aclbench.measure.guards import GUARD_BYTES, GuardedBuffer, changed_inputs, with_slack
from aclbench.measure.protocol import NoRoom, Visit, clean_or_all
from aclbench.measure.sequence import HOPELESS, BusyStream, Pace, Work
from aclbench.measure.stoprule import is_steady
from aclbench.measure.subject import Subject
from aclbench.model import Cautions, Sample, Shape
from aclbench.ops.call import Call
from aclbench.ops.operator import Results
from aclbench.stats import median_of_known

MOST_LAUNCHES = 16
_MOST_RESTORES = 64  # in one sample, each being a task that the stream must hold
_SAMPLE_US = 100
_TWO_SAMPLES_BELOW_US = 1000
# The host's first call after a wait is slow. Of this many the median ignores it; fewer follow an untimed one.
_MEDIAN_HIDES_ONE = 3
_SYNCHRONIZES = (
    "the call waits for the device, as `.item()`, `.cpu()` and `synchronize()` do, so device_us includes "
    "host time; take that out of it, or time the parts before and after it apart"
)
_WARMED, _WARMED_US = 0.02, 0.5  # a launch in a row is faster than one alone by less than either
_IDLE_ROUNDS = 5  # the rounds that also time each phase on an idle stream


class StreamBench:
    stops = 1

    def __init__(
        self, call: Call, storages: Sequence[Tensor], subject: Subject, line: BusyStream, l2: int
    ) -> None:
        self._call, self._subject, self._line, self._l2_bytes = call, subject, line, l2
        self._cold = call.case.cache == "cold"
        self._sizes = [padded_bytes(spec) for spec in subject.tensors]
        self._pace = Pace()
        self._workspaces: list[Tensor] = []
        self._addresses: list[int] = []
        self._samples = self.launches = 1
        self._clean_us: list[float] = []
        self.result_shapes: Mapping[int, Shape] = {}
        self.cautions: Cautions = {}
        self._synchronizes = False

        self.again_us = 0.0
        self._timed = 1  # the launches of the latest sample

        self._guarded = [
            self._guard(size, spec.storage_bytes, position)
            for position, (size, spec) in enumerate(zip(self._sizes, subject.tensors, strict=True))
        ]
        self._guarded_workspace: GuardedBuffer | None = None
        self._slots = [[one.buffer for one in self._guarded]]
        for buffer, storage in zip(self._slots[0], storages, strict=False):
            buffer.copy_(storage.view(torch.int32))
        self._storages = [storage.view(torch.int32) for storage in storages]  # until the first call is over
        self._originals: dict[int, Tensor] = {}

    def _guard(self, size: int, used: int, position: int | None = None) -> GuardedBuffer:
        is_input = position is not None and position < len(self._call.inputs)
        may_write = not is_input or position in (*self._call.updated, *self._call.scratch)
        lead = GUARD_BYTES if self._subject.takes_addresses else 0
        return GuardedBuffer(
            self._line.allocate, size, with_slack(used) if may_write else size, lead, is_input
        )

    @property
    def _updated_bytes(self) -> int:
        return sum(self._sizes[position] for position in self._originals)

    @property
    def workspace_bytes(self) -> int | None:
        return self._subject.workspace_bytes

    @property
    def figures(self) -> Mapping[str, Any]:
        return self._subject.figures

    @property
    def _launch_bytes(self) -> int:
        return sum(self._sizes) + (self.workspace_bytes or 0) + self._subject.own_bytes

    @property
    def _slot_bytes(self) -> int:
        """What each further launch of a sample takes."""
        if self._cold:
            return self._launch_bytes
        return self._updated_bytes

    @property
    def held_bytes(self) -> int:
        return self._launch_bytes + self._updated_bytes + (len(self._slots) - 1) * self._slot_bytes

    def _provide_workspaces(self) -> None:
        """Cold launches have one each, since a shared workspace would stay in L2."""
        size, count = self.workspace_bytes or 0, len(self._slots) if self._cold else 1
        if size and (len(self._workspaces) < count or 4 * self._workspaces[0].numel() < size):
            self._line.synchronize()
            self._workspaces.clear()
            self._guarded_workspace = None  # frees it first
            self._guarded_workspace = self._guard(size, size)
            self._workspaces += [self._guarded_workspace.buffer]
            self._workspaces += [self._line.allocate(size) for _ in range(1, count)]
            self._addresses = [workspace.data_ptr() for workspace in self._workspaces]

    def _workspace(self, launch: int) -> int | None:
        return self._addresses[launch % len(self._addresses)] if self._addresses else None

    def _restore(self, launches: int) -> None:
        for slot in self._slots[:launches]:
            for position, original in self._originals.items():
                slot[position].copy_(original)

    def _refresh(self, launches: int = 1) -> None:
        """Before an untimed launch. An operator takes whatever it left there, but a function may not."""
        if self._subject.may_change_inputs:
            self._restore(launches)

    def _query(self, launches: int) -> list[float | None]:
        times = [self._subject.query(launch % len(self._slots)) for launch in range(launches)]
        self._provide_workspaces()
        return times

    def _keep_originals(self) -> None:
        """Of the inputs that the call must overwrite, and of those that it may and turned out to."""
        call = self._call
        for position, storage in enumerate(self._storages):
            may = position in call.scratch if call.code else self._subject.may_change_inputs
            if position in call.updated or (may and not torch.equal(self._slots[0][position].cpu(), storage)):
                self._originals[position] = self._line.allocate(self._sizes[position]).copy_(storage)
        self._storages.clear()

    def _launch_once(self) -> None:
        """This launch comes from the executor cache, as the timed ones will."""
        self._query(1)
        self._subject.launch(self._workspace(0))

    def _outputs(self, launches: int, back: int = 0) -> Results:
        outputs = self._subject.outputs(self._slots[(launches - 1 - back) % len(self._slots)], back)
        self.result_shapes = self._subject.result_shapes()
        return outputs

    def _checked(self, launch: Callable[[], object], launches: int) -> Results:
        self._restore(launches)
        self._subject.poison(self._slots[(launches - 1) % len(self._slots)])
        began = perf_counter_ns()
        launch()
        self._line.synchronize()
        self.again_us = (perf_counter_ns() - began) / 1000
        return self._outputs(launches)

    def again(self) -> Results:
        return self._checked(self._launch_once, 1)

    def timed_results(self, most: int) -> list[Results]:
        # Warm launches share the outputs that are not inputs too, so only the last one's are whole.
        apart = self._timed if self._cold else 1
        return [
            self._outputs(self._timed, back)
            for back in range(int(min(most, apart, self._subject.results_held)))
        ]

    def load(self, storages: Sequence[Tensor]) -> None:
        for position, storage in enumerate(storages):
            first = self._slots[0][position].copy_(storage.view(torch.int32))
            for other in (*(slot[position] for slot in self._slots), self._originals.get(position, first)):
                if other is not first:
                    other.copy_(first)
        self._line.synchronize()
        if self._subject.reloaded(self._slots):
            self._moved()

    def _moved(self) -> None:
        self._line.synchronize()

    def inputs(self) -> list[Tensor]:
        buffers = self._slots[0][: len(self._call.inputs)]
        return [self._originals.get(at, buffer).cpu().view(torch.uint8) for at, buffer in enumerate(buffers)]

    def trespass(self, storages: Sequence[Tensor]) -> str | None:
        call, workspace = self._call, self._guarded_workspace
        found = chain(
            changed_inputs(call, lambda at: self._slots[0][at].cpu().view(torch.uint8), storages, slack=True),
            *(one.breaches(call.name_of(at)) for at, one in enumerate(self._guarded)),
            workspace.breaches("its workspace") if workspace else (),
        )
        return next(found, None)

    def _begin(self, room_bytes: int) -> None:
        self._subject.bind(self._slots[0])
        planned = self._subject.begin()
        self._keep_originals()
        self._refresh()
        self._subject.observe()
        if self.held_bytes > room_bytes:
            raise NoRoom(self.held_bytes)
        self._provide_workspaces()
        for _ in range(planned):
            self._restore(1)
            self._subject.launch(self._workspace(0))

    def result(self, room_bytes: int) -> Results:
        self._begin(room_bytes)
        return self.again()

    def _waits(self) -> bool:
        def prepare(count: int) -> None:
            self._restore(count)
            self._query(count)

        return self._line.is_waited_for(Work(lambda count: self._subject.launch(self._workspace(0)), prepare))

    def tune(self, spare_bytes: int) -> float:
        first = self.sample(0, 1)
        if first.host_bound and self._waits():
            self._synchronizes, self._pace.misses = True, HOPELESS
            self.cautions = {"host_bound": _SYNCHRONIZES}
        launch_us = first.device_us
        # A temporary would be in L2 for every launch but the first.
        alone = self._synchronizes or (self._cold and self._subject.has_temporaries)
        launches = 1 if alone else min(max(1, round(_SAMPLE_US / max(launch_us, 1))), MOST_LAUNCHES)
        launches = min(launches, max(1, _MOST_RESTORES // max(1, len(self._originals))))
        if self._slot_bytes:
            launches = min(launches, 1 + max(0, spare_bytes) // self._slot_bytes)
            if not self._cold:
                launches = min(
                    launches, 1 + max(0, self._l2_bytes // 2 - self.held_bytes) // self._slot_bytes
                )
            while len(self._slots) < launches:
                self._add_slot()
        alone_us = self._usual_us() if launches > 1 and self._cold and self._call.code else None
        self._take(launches)
        self._samples = 2 if launch_us < _TWO_SAMPLES_BELOW_US else 1
        self._pace.lead_us *= (launches + 1) / 2
        # A function's own weights or buffers are in L2 too after one launch, and only its time tells.
        if alone_us and alone_us - self._usual_us() > max(_WARMED * alone_us, _WARMED_US):
            self._take(1)
        self._line.synchronize()
        return launch_us

    def _take(self, launches: int) -> None:
        self.launches = launches

    def _usual_us(self) -> float:
        return statistics.median(self.sample(0, self.launches).device_us for _ in range(3))

    def _add_slot(self) -> None:
        slot = list(self._slots[0])
        for position in range(len(slot)) if self._cold else self._originals:
            slot[position] = self._line.allocate(self._sizes[position])
            if position < len(self._call.inputs):
                slot[position].copy_(self._slots[0][position])
        self._slots.append(slot)
        self._subject.bind(slot)

    def _warm(self, launches: int) -> None:
        """Bring everything that the launches touch into L2."""
        self._subject.launch(self._workspace(0))
        self._restore(launches)

    def sample(self, round_index: int, launches: int, between: Callable[[], object] | None = None) -> Sample:
        """Time up to `launches` behind the filler. `between` is what the host does after each."""
        query_us: list[float | None] = []
        launch_us: list[float | None] = []

        def prepare(count: int) -> None:
            self._refresh()
            if not self._cold:
                self._query(1)
            elif count < _MEDIAN_HIDES_ONE:
                self._launch_once()
            if self._cold:
                self._restore(count)
            query_us[:] = self._query(count)
            launch_us.clear()

        def prime(count: int) -> None:
            if not self._cold:
                self._warm(count)
            if self._synchronizes:  # or the call's host time would be the filler's
                self._line.synchronize()

        def launch(count: int) -> None:
            for index in range(count):
                launch_us.append(self._subject.launch(self._workspace(index)))
                if query_us[index] is None:
                    query_us[index] = self._subject.query_in_launch_us
                if between:
                    between()

        reading = self._line.busy(Work(launch, prepare, prime), self._pace, launches)
        self._timed = len(launch_us)
        device_us = max(0.0, reading.device_us)  # a call may launch no kernel
        return Sample(
            round_index, device_us, median_of_known(query_us), median_of_known(launch_us), reading.host_bound
        )

    def _set_the_cache(self) -> None:
        if self._cold:
            self._restore(1)
            self._line.filler.queue(1)
        else:
            self._refresh()
            self._query(1)
            self._warm(1)

    def launch_within(self, mark: AbstractContextManager[object]) -> None:
        self._set_the_cache()
        self._query(1)
        with mark:
            self._subject.launch(self._workspace(0), at_once=True)
        self._line.synchronize()

    def _stalls(self) -> tuple[float | None, float | None]:
        """Event time around the query alone and the launch alone, on an idle stream."""
        self._set_the_cache()
        times: list[float | None] = []
        self._subject.stage(0)
        query_us = self._line.idle(lambda: times.append(self._subject.query(0, at_once=True)))
        self._provide_workspaces()
        launch_us = self._line.idle(lambda: self._subject.launch(self._workspace(0), at_once=True))
        return (None if times[0] is None else query_us), launch_us

    def visit(self, round_index: int) -> Visit:
        stalls = self._stalls() if round_index < _IDLE_ROUNDS and self._subject.launches_alone else ()
        # A second sample narrows the interval, which a steady case has no need of.
        count = 1 if is_steady(self._clean_us) else self._samples
        samples = tuple(self.sample(round_index, self.launches) for _ in range(count))
        self._clean_us += [sample.device_us for sample in samples if not sample.host_bound]
        return Visit(statistics.fmean(s.device_us for s in clean_or_all(samples)), samples, *stalls)

    def close(self) -> None:
        # torch's allocator cannot see direct launches, so nothing is dropped before they have finished.
        fits = self._workspaces and 4 * self._workspaces[0].numel() >= (self.workspace_bytes or 0)
        self._subject.abandon(self._workspace(0) if fits else None)
        self._line.synchronize()
        self._subject.close()
        self._slots.clear()
        self._guarded.clear()
        self._guarded_workspace = None
        self._workspaces.clear()
        self._originals.clear()
        self._storages.clear()
