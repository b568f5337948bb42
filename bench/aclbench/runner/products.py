"""The large matrix product whose rate is the compute roof."""

from __future__ import annotations

from collections.abc import Callable

from aclbench.model import Case
from aclbench.ops.calls import make_case
from aclbench.ops.operator import FLOATS

_SIDES = (128, 256, 512, 1024, 2048, 4096)
_LONGEST_CALL_US = 50_000


def _flops(side: int) -> int:
    return 2 * side**3


def product_tflops(product_dtype: str, time_us: Callable[[Case], float | None]) -> float | None:
    """The best rate of squares that grow for as long as a call stays short. None if any of them fails.

    Rates run from under 1 GFLOP/s, for float16 on some CPUs, to hundreds of TFLOP/s, so no one size fits.
    """
    dtype, _, attribute = product_dtype.partition("/")
    if dtype not in FLOATS:  # aclnnMatmul takes no other
        return None
    name, _, value = attribute.partition("=")
    attrs = {name: int(value)} if attribute else {}
    best, sides = 0.0, list(_SIDES[:1])
    while sides:
        side = sides[-1]
        if not (us := time_us(make_case("Matmul", [dtype], [(side, side)], attrs=attrs, cache="warm"))):
            return None
        best = max(best, _flops(side) / us)
        sides = [larger for larger in _SIDES if larger > side and _flops(larger) / best <= _LONGEST_CALL_US]
    return best / 1e6
