"""A function as what an asynchronous device launches."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from time import perf_counter_ns
from typing import Any

import torch
from torch import Tensor

from aclbench.measure.data import view
from aclbench.model import Shape
from aclbench.ops.call import Call
from aclbench.ops.operator import Results
from aclbench.ops.tensors import TensorSpec
from aclbench.subjects.eager import EagerSubject
from aclbench.subjects.function import Function
from aclbench.subjects.sidestreams import SideStreams


class FunctionSubject(EagerSubject):
    """torch's allocator hands a freed block straight back, and it is then still in L2.

    So cold launches keep their results until the next are planned. Warm ones drop them, and share a block.
    """

    may_change_inputs = True

    def __init__(self, call: Call, api: Any) -> None:
        super().__init__(call)
        self._function, self._api, self._cold = Function(call), api, call.case.cache == "cold"
        self._kept: list[Any] = []
        self._sides = SideStreams(api)

    @property
    def tensors(self) -> Sequence[TensorSpec]:
        return self.call.inputs

    @property
    def figures(self) -> Mapping[str, Any]:
        return self._function.figures

    def bind(self, buffers: Sequence[Tensor]) -> None:
        self._slots.append(self._function.bind(self._views(buffers)))

    def begin(self) -> int:
        with self._function.blamed():
            with self._sides.joined():
                self._slots[0]()
            self._api.synchronize()
        return 0

    def observe(self) -> None:
        self._api.reset_peak_memory_stats()
        before = self._api.memory_stats()
        with self._function.blamed():
            self._kept.append(self._slots[0]())
            self._api.synchronize()
        after = self._api.memory_stats()
        self.own_bytes = after["allocated_bytes.all.peak"] - before["allocated_bytes.all.current"]
        self.has_temporaries = after["allocated_bytes.all.freed"] > before["allocated_bytes.all.freed"]

    def query(self, slot: int, at_once: bool = False) -> None:
        self._kept.clear()
        super().query(slot)

    def launch(self, workspace: int | None, at_once: bool = False) -> float:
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
