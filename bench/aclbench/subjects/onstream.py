"""A function as what an asynchronous device launches."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from time import perf_counter_ns
from typing import Any

import torch
from torch import Tensor

from aclbench.cann.tap import Tap, Tapped
from aclbench.measure.data import view
from aclbench.model import Shape
from aclbench.ops.call import Call
from aclbench.ops.operator import Results
from aclbench.ops.tensors import TensorSpec
from aclbench.subjects.eager import EagerSubject
from aclbench.subjects.function import Function
from aclbench.subjects.hostfallback import OnTheCard
from aclbench.subjects.sidestreams import SideStreams


class FunctionSubject(EagerSubject):
    """torch's allocator hands a freed block straight back, and it is then still in L2.

    So cold launches keep their results until the next are planned. Warm ones drop them, and share a block.
    """

    may_change_inputs = True

    def __init__(self, call: Call, api: Any, tap: Tap | None) -> None:
        super().__init__(call)
        self._tap = tap
        self._tapped: Tapped | None = None
        self._function, self._api, self._cold = Function(call), api, call.case.cache == "cold"
        self._kept: list[Any] = []
        self._sides = SideStreams(api)
        self._held_bytes = 0  # by what is bound to one slot

    @property
    def tensors(self) -> Sequence[TensorSpec]:
        return self.call.inputs

    @property
    def figures(self) -> Mapping[str, Any]:
        return {
            **self._function.figures,
            "api": "+".join(self._tapped.apis) or None if self._tapped else None,
        }

    @contextmanager
    def _watched(self, uncached: bool = False) -> Iterator[None]:
        if self._tap:
            self._tap.begin(uncached)
        try:
            yield
        finally:
            self._tapped = self._tap.end() if self._tap else None

    def bind(self, buffers: Sequence[Tensor]) -> None:
        before = self._api.memory_allocated()
        self._slots.append(self._function.bind(self._views(buffers)))
        self._held_bytes = max(self._held_bytes, self._api.memory_allocated() - before)

    def reloaded(self, slots: Sequence[Sequence[Tensor]]) -> bool:
        if self._function.is_set_up:
            self._slots.clear()
            for buffers in slots:
                self.bind(buffers)
        return self._function.is_set_up

    def begin(self) -> int:
        with self._function.first_call():
            is_learnt = self.call.op.torch.schemas and not self.call.code
            with self._sides.joined(), OnTheCard() if is_learnt else nullcontext():  # type: ignore[no-untyped-call]
                self._slots[0]()
            self._api.synchronize()
        return 0

    def observe(self) -> None:
        self._api.reset_peak_memory_stats()
        before = self._api.memory_stats()
        with self._function.blamed(), self._watched():
            self._kept.append(self._slots[0]())
            self._api.synchronize()
        after = self._api.memory_stats()
        peak_bytes = after["allocated_bytes.all.peak"] - before["allocated_bytes.all.current"]
        self.own_bytes = peak_bytes + self._held_bytes
        if self.call.case.impl:
            self._function.figures["peak_bytes"] = peak_bytes
        self.has_temporaries = after["allocated_bytes.all.freed"] > before["allocated_bytes.all.freed"]

    def query(self, slot: int, at_once: bool = False) -> None:
        self._kept.clear()
        super().query(slot)

    def launch(self, workspace: int | None, at_once: bool = False) -> float | None:
        function = self._planned.popleft()
        if not self._cold:
            self._kept.clear()
        with self._function.blamed(), self._sides.joined():
            began = perf_counter_ns()
            returned = function()
            ended = perf_counter_ns()
        self._kept.append(returned)
        self.results_held = len(self._kept)
        return (ended - began) / 1000

    def poison(self, buffers: Sequence[Tensor]) -> None:
        self._function.poison(self._kept, buffers)

    def outputs(self, buffers: Sequence[Tensor], back: int = 0) -> Results:
        def written(position: int) -> Tensor:
            return view(buffers[position].cpu().view(torch.uint8), self.call.inputs[position])

        return self._function.outputs(self._kept[-1 - back], written)

    def result_shapes(self) -> Mapping[int, Shape]:
        return self._function.result_shapes

    def close(self) -> None:
        self._kept.clear()
        super().close()


class TappedSubject(FunctionSubject):
    """torch_npu builds the call, and the host's times are those of the C calls that it makes."""

    launches_alone = False

    @property
    def figures(self) -> Mapping[str, Any]:
        size = self._tapped.workspace_bytes if self._tapped and self._tapped.apis else None
        return {**super().figures, "workspace_bytes": size}

    def launch(self, workspace: int | None, at_once: bool = False) -> float | None:
        with self._watched(uncached=True):
            super().launch(workspace)
        tapped = self._tapped if self._tapped and self._tapped.apis else None
        self.query_in_launch_us = tapped.query_us if tapped else None
        return tapped.launch_us if tapped else None
