"""The cases that `doctor --full` times: from the shortest kernel to about 2 ms, on whatever device it is."""

from __future__ import annotations

from aclbench.messages import Ready
from aclbench.model import Case
from aclbench.ops.calls import make_case
from aclbench.socs import derived_tflops

# The time of the largest elementwise case at the roof. AddRelu's chain on an NPU moves six times its bytes.
_LONGEST_COPY_US = 350
_LONGEST_PRODUCT_US = 2000
_LEAST_NUMEL, _LEAST_SIDE, _ROW = 2**8, 16, 256
_MEMORY_SHARE = 32
# Where no roof is known, so that the cases stay short on any device.
_SLOW_GBPS, _SLOW_TFLOPS = 20, 0.1


def usual_dtype(backend: str) -> str:
    """Few CPUs compute in float16."""
    return "float32" if backend == "cpu" else "float16"


def _spaced(least: int, most: float, count: int, unit: int) -> list[int]:
    """Multiples of `unit`, evenly apart on a logarithmic scale, up to a round number near `most`."""
    ratio = max(float(f"{most:.2g}") / least, 1) ** (1 / (count - 1))
    return sorted({round(least * ratio**step / unit) * unit for step in range(count)})


def ladder(ready: Ready) -> list[Case]:
    """One kernel in both forms, a costlier one, a chain, a MIX kernel that reduces, and a product."""
    info, dtype = ready.info, usual_dtype(ready.info.backend)
    most_bytes = min(
        1000 * (ready.copy_gbps or _SLOW_GBPS) * _LONGEST_COPY_US, info.memory_bytes / _MEMORY_SHARE
    )
    most_numel = most_bytes / 3 / (4 if dtype == "float32" else 2)
    numels = _spaced(_LEAST_NUMEL, most_numel, 11, _ROW)
    tflops = ready.product_tflops.get(dtype) or derived_tflops(info.soc).get(dtype) or _SLOW_TFLOPS
    sides = _spaced(_LEAST_SIDE, (tflops * 1e6 * _LONGEST_PRODUCT_US / 2) ** (1 / 3), 7, _LEAST_SIDE)
    chosen = [
        *(("Hardtanh", False, (numel,)) for numel in numels),
        *(("Hardtanh", True, (numel,)) for numel in numels[1::2]),
        *(("Sigmoid", False, (numel,)) for numel in numels[1::2]),
        *(("AddRelu", False, (numel,)) for numel in numels[::-2][::-1]),
        *(("ReduceSum", False, (numel // _ROW, _ROW)) for numel in numels[::-2][::-1]),
        *(("Matmul", False, (side, side)) for side in sides),
    ]
    return [make_case(op, [dtype], [shape], inplace) for op, inplace, shape in chosen]
