"""Eager torch on an NVIDIA GPU, by the same busy-stream method as an NPU."""

from __future__ import annotations

from contextlib import suppress

import torch

from aclbench.backends.streamdevice import StreamDevice
from aclbench.errors import DeviceError
from aclbench.model import DeviceInfo, Health
from aclbench.ops.call import Call
from aclbench.options import Options
from aclbench.subjects.eager import EagerSubject
from aclbench.units import MIB, plural


def require_cuda() -> None:
    if torch.version.cuda is None:
        raise DeviceError(f"torch {torch.__version__} is not a CUDA build; install one to measure on a GPU")
    if not torch.cuda.is_available():
        raise DeviceError("torch finds no CUDA device; check the driver and CUDA_VISIBLE_DEVICES")


class CudaBackend(StreamDevice):
    def __init__(self, index: int, options: Options) -> None:
        count = torch.cuda.device_count()
        if index >= count:
            raise DeviceError(f"there is no cuda:{index}; this process sees {plural(count, 'GPU')}")
        torch.cuda.set_device(index)
        properties = torch.cuda.get_device_properties(index)
        l2_bytes = getattr(properties, "L2_cache_size", 128 * MIB)  # older torch does not say
        super().__init__(torch.cuda, torch.device("cuda", index), l2_bytes, options)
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

    def subject(self, call: Call) -> EagerSubject:
        return EagerSubject(call)

    def health(self) -> Health:
        with suppress(Exception):  # needs the optional nvidia-ml-py, whose errors have no common base here
            return Health(clock_mhz=torch.cuda.clock_rate(), temperature_c=torch.cuda.temperature())
        return Health()
