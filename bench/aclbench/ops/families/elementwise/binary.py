"""Arithmetic on two tensors that broadcast."""

from __future__ import annotations

from typing_extensions import Unpack

from aclbench.ops.define import torchline
from aclbench.ops.define.defaults import (
    COMPLEX,
    EVERY_DTYPE,
    NUMBERS,
    ORDERED,
    POSITIVE,
    QUARTERS,
    REALS,
    floating,
)
from aclbench.ops.define.dense import Dense, define
from aclbench.ops.operator import FLOATS, OUT_OF_PLACE, Operator
from aclbench.ops.tensors import AROUND_ZERO, Range

_DIVISORS = Range(1, 4, 0.25)


def _binary(name: str, function: str, summary: str, *ranges: Range, **fields: Unpack[Dense]) -> Operator:
    signature, torch = "input self, input other, output out", f"{function}(self, other)"
    return define("binary", name, signature, torch, summary, *ranges, **Dense(dtypes=NUMBERS) | fields)


def _scaled(name: str, summary: str, **fields: Unpack[Dense]) -> Operator:
    return define(
        "binary",
        name,
        "input self, input other, aclScalar alpha=1, output out",
        f"{name.lower()}(self, other, alpha=alpha)",
        summary,
        **Dense(typed_scalars=("alpha",)) | Dense(dtypes=(*NUMBERS, *COMPLEX)) | fields,
    )


OPERATORS = (
    _scaled("Add", "x + alpha * other", dtypes=EVERY_DTYPE, namesakes=("InplaceAdd",)),
    _scaled("Sub", "x - alpha * other", namesakes=("InplaceSub",)),
    _scaled(
        "Rsub",
        "other - alpha * x",
        forms=OUT_OF_PLACE,
        eager=torchline.eager("sub(other, self, alpha=alpha)"),
    ),
    _binary("Mul", "mul", "x * other", dtypes=EVERY_DTYPE),
    _binary(
        "Div",
        "div",
        "x / other",
        AROUND_ZERO,
        POSITIVE,
        dtypes=EVERY_DTYPE,
        promotion=floating,
        kernels=("RealDiv",),
    ),
    _binary("FloorDivide", "floor_divide", "floor(x / other)", QUARTERS, _DIVISORS),
    _binary(
        "FmodTensor",
        "fmod",
        "the rest of x / other, signed as x",
        QUARTERS,
        _DIVISORS,
        dtypes=(*REALS, "int8", "uint8", "int32", "int64"),
    ),
    _binary(
        "RemainderTensorTensor",
        "remainder",
        "the rest of x / other, signed as other",
        QUARTERS,
        _DIVISORS,
        dtypes=(*REALS, "int32", "int64"),
    ),
    _binary("PowTensorTensor", "pow", "x ^ other", Range(0.5, 3), Range(0, 3), kernels=("Pow",)),
    _binary("Atan2", "atan2", "the angle of (other, x)", dtypes=ORDERED, promotion=floating),
    _binary("Maximum", "maximum", "max(x, other)", dtypes=ORDERED, forms=OUT_OF_PLACE),
    _binary("Minimum", "minimum", "min(x, other)", dtypes=ORDERED, forms=OUT_OF_PLACE),
    _binary("ClampMinTensor", "clamp_min", "x, at least other"),
    _binary("ClampMaxTensor", "clamp_max", "x, at most other"),
    _binary(
        "LogAddExp",
        "logaddexp",
        "ln(exp(x) + exp(other))",
        dtypes=FLOATS,
        promotion=floating,
        forms=OUT_OF_PLACE,
    ),
    _binary(
        "LogAddExp2",
        "logaddexp2",
        "log2(2^x + 2^other)",
        dtypes=FLOATS,
        promotion=floating,
        forms=OUT_OF_PLACE,
    ),
    _binary(
        "XLogYTensor", "xlogy", "x * ln(other)", AROUND_ZERO, POSITIVE, dtypes=FLOATS, promotion=floating
    ),
)
