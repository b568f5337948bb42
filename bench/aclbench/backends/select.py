"""Backends by name."""

from __future__ import annotations

import os
from collections.abc import Sequence

import torch

from aclbench.backends.cpu import CpuBackend
from aclbench.backends.cuda import CudaBackend, require_cuda
from aclbench.backends.npu import NpuBackend, require_npu
from aclbench.errors import DeviceError
from aclbench.measure.protocol import Backend
from aclbench.ops.catalogue import Catalogue
from aclbench.options import Options


def _count(name: str, tapped: bool) -> int:
    if name == "npu":
        return int(require_npu(tapped)[0].npu.device_count())
    if name == "cuda":
        require_cuda()
        return torch.cuda.device_count()
    return 1


def first_present(names: Sequence[str], tapped: bool = False) -> tuple[str, int, list[str]]:
    """The first backend that has a device, how many it has, and why each one before it has none."""
    reasons: list[str] = []
    for name in names:
        try:
            return name, _count(name, tapped), reasons
        except DeviceError as error:
            reasons.append(str(error))
    raise DeviceError("; ".join(reasons))


def open_backend(name: str, index: int, options: Options, catalogue: Catalogue) -> Backend:
    # Threads that wait for one another make CPU times depend on whatever else the host does, and beside an
    # accelerator their spinning would disturb the host's times.
    if name != "cpu" or "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(1)
    if name == "npu":
        return NpuBackend(index, options, catalogue)
    return CudaBackend(index, options) if name == "cuda" else CpuBackend()
