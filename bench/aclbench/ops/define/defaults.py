"""What the families share: sets of dtypes, ranges of values and promotion rules.

An operator's dtypes are those of its API page in hicann/ops-math or hicann/ops-nn (CANN 9) that torch can
check on a CPU. They vary with the SoC and the release, so the installed CANN has the last word.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce

from aclbench.dtypes import INTEGERS, integer_range, is_exact, promote
from aclbench.ops.call import Call
from aclbench.ops.geometry import Values
from aclbench.ops.operator import FLOATS, Promotion
from aclbench.ops.tensors import Range

COMPLEX = ("complex64", "complex128")
REALS = (*FLOATS, "float64")
NUMBERS = (*REALS, *INTEGERS)
ORDERED = (*NUMBERS, "bool")
EVERY_DTYPE = (*ORDERED, *COMPLEX)

POSITIVE = Range(0.25, 8)
# Every dtype holds these exactly, and two inputs are often equal.
QUARTERS = Range(-4, 4, 0.25)
# Odd sixteenths never fall on a threshold, where kernels differ in which side they take.
OFF_THRESHOLDS = Range(-3.9375, 4, 0.125)

# The bits of the significand, and the exponent of the least number above 0.
_HALF_FORMATS = {"float16": (11, -24), "bfloat16": (8, -133)}


def as_held(value: float, dtype: str) -> float:
    """A scalar that CANN has made a tensor of `dtype`. Only a half type's rounding counts, not its range."""
    if dtype not in _HALF_FORMATS or not abs(value) < 2**127:
        return value
    bits, least = _HALF_FORMATS[dtype]
    step = math.ldexp(1, max(math.frexp(value)[1] - bits, least))
    return round(value / step) * step


def promoted(dtypes: Sequence[str], values: Values) -> str:
    return reduce(promote, dtypes)


def floating(dtypes: Sequence[str], values: Values) -> str:
    """Integers and bools give float32."""
    return "float32" if is_exact(dtype := promoted(dtypes, values)) else dtype


def boolean(dtypes: Sequence[str], values: Values) -> str:
    return "bool"


def of_first(dtypes: Sequence[str], values: Values) -> str:
    return dtypes[0]


def summed(dtypes: Sequence[str], values: Values) -> str:
    return "int64" if is_exact(dtypes[0]) else dtypes[0]


def with_scalars(*names: str) -> Promotion:
    """A scalar raises the kind of a tensor, never its width."""

    def rule(dtypes: Sequence[str], values: Values) -> str:
        if any(isinstance(values[name], float) for name in names):
            return floating(dtypes, values)
        return "int64" if dtypes[0] == "bool" else dtypes[0]

    return rule


def outside_integers(call: Call, dtype: str) -> str | None:
    if is_exact(dtype):
        least, most = integer_range(dtype)
        for name, value in call.scalars.items():
            if not least <= value <= most:
                return f"CANN does not say how {name}={value} converts to {dtype}"
    return None
