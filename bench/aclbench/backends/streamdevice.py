"""What the NPU and CUDA backends share: memory, warm-up and the roof of an asynchronous device."""

from __future__ import annotations

import math
import platform
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from aclbench.cann.tap import Tap
from aclbench.measure.data import padded_bytes
from aclbench.measure.graphs import GraphBench, Graphs
from aclbench.measure.sequence import BusyStream, Pace, Work, clean_us
from aclbench.measure.streambench import StreamBench
from aclbench.measure.subject import Subject
from aclbench.model import DeviceInfo, Health
from aclbench.ops.call import Call
from aclbench.options import Options
from aclbench.subjects.onstream import FunctionSubject, TappedSubject
from aclbench.units import GIB, MIB


class StreamDevice(ABC):
    block_bytes = 4 * GIB
    info: DeviceInfo
    tap: Tap | None = None

    def __init__(self, api: Any, device: torch.device, l2_bytes: int, options: Options) -> None:
        self.api, self._l2_bytes = api, l2_bytes
        self.line = BusyStream(api, device, l2_bytes, options.filler)
        self._graphs = Graphs(api, self.line)
        self.settle()

    @abstractmethod
    def subject(self, call: Call) -> Subject:
        """The device's default implementation."""

    @abstractmethod
    def health(self) -> Health: ...

    def _versions(self) -> dict[str, str | None]:
        return {"torch": str(torch.__version__), "python": platform.python_version()}

    def _settings(self) -> dict[str, Any]:
        return {
            "filler": self.line.filler.kind,
            "filler_bytes": self.line.filler.size,
            "empty_pair_us": self.line.empty_pair_us,
            "deterministic": torch.are_deterministic_algorithms_enabled(),
        }

    def free_bytes(self) -> int:
        return int(self.api.mem_get_info()[0])

    def least_bytes(self, call: Call) -> int:
        return sum(map(padded_bytes, (*call.inputs, *call.outputs)))

    def open(self, call: Call, storages: Sequence[Tensor]) -> StreamBench:
        if call.case.impl or (
            call.op.calling.through_torch and self.info.backend != "npu" and call.op.torch.schemas
        ):
            subject: Subject = FunctionSubject(call, self.api, self.tap)
        elif call.op.calling.through_torch and self.info.backend == "npu":
            subject = TappedSubject(call, self.api, self.tap)
        else:
            subject = self.subject(call)
        if call.case.mode == "graph":
            return GraphBench(call, storages, subject, self.line, self._l2_bytes, self._graphs)
        return StreamBench(call, storages, subject, self.line, self._l2_bytes)

    def settle(self) -> None:
        self.line.settle(self.health)
        self._graphs.forget()

    def begin_round(self, any_cold: bool, seconds_left: float = math.inf) -> None:  # noqa: B027
        """Every sample has its own filler."""

    def release(self) -> None:
        self.api.empty_cache()

    def copy_gbps(self) -> float | None:
        # What L2 still holds of the target when the copy ends is not yet written, so the copy dwarfs L2.
        size = min(max(8 * self._l2_bytes, 512 * MIB), self.free_bytes() // 4, self.block_bytes // 2)
        if size < 2 * self._l2_bytes:
            return None
        source, target, pace = self.line.allocate(size).fill_(1), self.line.allocate(size), Pace()
        copy = Work(lambda launches: target.copy_(source))
        return 2 * size / clean_us([self.line.busy(copy, pace) for _ in range(9)]) / 1000
