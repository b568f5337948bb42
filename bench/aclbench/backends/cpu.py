"""The host's CPU as a device."""

from __future__ import annotations

import math
import platform
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil
import torch
from torch import Tensor

from aclbench.backends.cpubench import CpuBench, CpuFunctionBench, allocate, time_us
from aclbench.backends.quietcore import QuietCore, neighbour_cores
from aclbench.measure.data import padded_bytes, view
from aclbench.measure.hostmemory import available_bytes
from aclbench.measure.protocol import CaseFailure
from aclbench.model import DeviceInfo, Health
from aclbench.ops.call import Call
from aclbench.ops.calls import make_case, resolve
from aclbench.ops.operator import FLOATS
from aclbench.subjects import eager
from aclbench.units import GIB, KIB, MIB

_PATIENCE_S = 0.025  # for each case, to wait for a quiet core
_LARGEST_ARENA = 256 * MIB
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


def _foreseen_s(call: Call) -> float:
    """A compute-bound call's time, from a small product's. float16 can be fifty times slower than float32."""
    if not call.flops or call.flops < max(_PILOT_ABOVE_FLOPS, 16 * call.bytes):
        return 0
    dtype = call.case.dtypes[0] if call.case.dtypes[0] in FLOATS else "float32"
    pilot = resolve(make_case("Mm", [dtype], [(256, 256)]))
    storages = (torch.zeros(padded_bytes(spec), dtype=torch.uint8) for spec in pilot.tensors)
    function = eager.bind(pilot, list(map(view, storages, pilot.tensors)))
    eager.try_once(pilot, function)
    return min(time_us([function]) for _ in range(2)) / 1e6 * call.flops / (pilot.flops or 1)


class CpuBackend:
    block_bytes = GIB

    def __init__(self) -> None:
        self._core = QuietCore(neighbour_cores() if torch.get_num_threads() == 1 else [])
        cache_bytes = _last_level_cache_bytes()
        self._arena = allocate(min(2 * cache_bytes, _LARGEST_ARENA)).fill_(0)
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
        return (CpuFunctionBench if call.case.impl or call.op.torch.schemas else CpuBench)(
            call, storages, self._core
        )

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
        target = allocate(len(self._arena))
        source, words = self._arena.view(torch.int32), target.view(torch.int32)
        # On some CPUs memcpy is the faster copy, on others a vector loop.
        ways = (lambda: words.copy_(source), lambda: torch.add(source, 0, out=words))
        fastest_us = min(time_us([way]) for way in ways * 4)
        return 2 * len(target) / fastest_us / 1000

    def health(self) -> Health:
        with suppress(OSError, AttributeError, NotImplementedError, ValueError):
            if clock := psutil.cpu_freq():
                return Health(clock_mhz=clock.current or None, rated_mhz=clock.max or None)
        return Health()
