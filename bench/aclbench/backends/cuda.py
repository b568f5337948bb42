"""Eager torch on an NVIDIA GPU, by the same busy-stream method as an NPU."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import perf_counter_ns

import torch
from torch import Tensor

from aclbench.backends import eager
from aclbench.backends.streamdevice import StreamDevice
from aclbench.errors import DeviceError
from aclbench.measure.data import view
from aclbench.model import DeviceInfo, Health
from aclbench.ops.operator import Call
from aclbench.units import MIB, plural


class EagerKernel:
    """torch plans and launches in one call, so there is no query to time and no workspace to see."""

    workspace_bytes: int | None = None
    miss_us: float | None = None

    def __init__(self, call: Call) -> None:
        self._call = call
        self._slots: list[Callable[[], object]] = []
        self._planned: deque[Callable[[], object]] = deque()

    def bind(self, buffers: Sequence[Tensor]) -> None:
        call = self._call
        tensors = [view(b.view(torch.uint8), spec) for b, spec in zip(buffers, call.tensors, strict=True)]
        self._slots.append(eager.bind(call, tensors))

    def query_misses(self) -> int:
        eager.try_once(self._call, self._slots[0])
        return 0

    def query(self, slot: int, at_once: bool = False) -> None:
        self._planned.append(self._slots[slot])

    def launch(self, workspace: int | None, at_once: bool = False) -> float:
        function = self._planned.popleft()
        began = perf_counter_ns()
        function()
        return (perf_counter_ns() - began) / 1000

    def abandon(self, workspace: int | None) -> None:
        self._planned.clear()

    def close(self) -> None:
        self._slots.clear()


def require_cuda() -> None:
    if torch.version.cuda is None:
        raise DeviceError(f"torch {torch.__version__} is not a CUDA build; install one to measure on a GPU")
    if not torch.cuda.is_available():
        raise DeviceError("torch finds no CUDA device; check the driver and CUDA_VISIBLE_DEVICES")


class CudaBackend(StreamDevice):
    def __init__(self, index: int, filler: str) -> None:
        count = torch.cuda.device_count()
        if index >= count:
            raise DeviceError(f"there is no cuda:{index}; this process sees {plural(count, 'GPU')}")
        torch.cuda.set_device(index)
        properties = torch.cuda.get_device_properties(index)
        l2_bytes = getattr(properties, "L2_cache_size", 128 * MIB)  # older torch does not say
        super().__init__(torch.cuda, torch.device("cuda", index), l2_bytes, filler)
        self.info = DeviceInfo(
            backend="cuda",
            soc=properties.name,
            family=None,
            index=index,
            count=count,
            l2_bytes=l2_bytes,
            memory_bytes=properties.total_memory,
            versions={**self._versions(), "cuda": torch.version.cuda},
            method="busy_stream",
            settings=self._settings(),
        )

    def kernel(self, call: Call) -> EagerKernel:
        return EagerKernel(call)

    def health(self) -> Health:
        with suppress(Exception):  # needs the optional nvidia-ml-py, whose errors have no common base here
            return Health(clock_mhz=torch.cuda.clock_rate(), temperature_c=torch.cuda.temperature())
        return Health()
