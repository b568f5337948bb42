"""Functions of one tensor."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from typing_extensions import Unpack

from aclbench.dtypes import INTEGERS
from aclbench.ops.call import Call
from aclbench.ops.define.defaults import (
    COMPLEX,
    EVERY_DTYPE,
    NUMBERS,
    ORDERED,
    POSITIVE,
    REALS,
    floating,
    promoted,
)
from aclbench.ops.define.dense import Dense, define
from aclbench.ops.foreign.listed import neutral
from aclbench.ops.geometry import require
from aclbench.ops.operator import FLOATS, OUT_OF_PLACE, Operator
from aclbench.ops.tensors import AROUND_ZERO, Range

_INSIDE_ONE = Range(-0.95, 0.95)
_NO_BFLOAT16 = ("float16", "float32", "float64")


def _unary(
    name: str,
    summary: str,
    values: Range = AROUND_ZERO,
    takes: tuple[str, ...] = ORDERED,
    **fields: Unpack[Dense],
) -> Operator:
    """torch has each under the same name."""
    signature, torch = "input self, output out", f"{name.lower()}(self)"
    return define(
        "unary", name, signature, torch, summary, values, **Dense(dtypes=takes, promotion=floating) | fields
    )


def _keeps_dtype(name: str, summary: str, takes: tuple[str, ...], **fields: Unpack[Dense]) -> Operator:
    return _unary(name, summary, Range(-8, 8), takes, **Dense(promotion=promoted) | fields)


def _unless_on_cpu(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    name = call.op.name.lower()
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key(f"aten::{name}.out", "PrivateUse1")
    require(has_kernel, f"this torch_npu has no kernel for {name}, and computes it on the CPU")
    return partial(getattr(torch, name), t.self)


OPERATORS = (
    _keeps_dtype("Abs", "|x|", NUMBERS, forms=OUT_OF_PLACE),
    _keeps_dtype("Neg", "-x", (*REALS, "int8", "int32", "int64", *COMPLEX)),
    _keeps_dtype("Sign", "-1, 0 or 1", (*REALS, "int32", "int64"), forms=OUT_OF_PLACE),
    _keeps_dtype("Square", "x * x", (*FLOATS, "int32", "int64"), forms=OUT_OF_PLACE),
    _keeps_dtype("Ceil", "x rounded up", REALS),
    _keeps_dtype("Floor", "x rounded down", NUMBERS),
    _keeps_dtype("Round", "x rounded, halves to even", (*REALS, "int32", "int64")),
    _keeps_dtype("Trunc", "x rounded toward 0", FLOATS),
    _keeps_dtype("Frac", "x - trunc(x)", FLOATS),
    _unary("Reciprocal", "1 / x", POSITIVE, EVERY_DTYPE),
    _unary("Sqrt", "sqrt(x)", POSITIVE, EVERY_DTYPE),
    _unary("Rsqrt", "1 / sqrt(x)", POSITIVE, EVERY_DTYPE),
    _unary(
        "Exp",
        "exp(x)",
        dtypes=(*REALS, "int64", "bool", *COMPLEX),
        from_kernel=neutral(base=-1, scale=1, shift=0),
    ),
    _unary("Exp2", "2 ^ x"),
    _unary("Expm1", "exp(x) - 1", dtypes=(*FLOATS, "int64", "bool")),
    _unary("Log", "ln(x)", POSITIVE, EVERY_DTYPE, from_kernel=neutral(base=-1, scale=1, shift=0)),
    _unary("Log2", "log2(x)", POSITIVE, EVERY_DTYPE),
    _unary("Log10", "log10(x)", POSITIVE),
    _unary("Log1p", "ln(1 + x)", Range(-0.75, 8)),
    _unary("Sin", "sin(x)", dtypes=EVERY_DTYPE),
    _unary("Cos", "cos(x)", dtypes=EVERY_DTYPE),
    _unary("Tan", "tan(x)", Range(-1.3, 1.3), EVERY_DTYPE),
    _unary("Asin", "asin(x)", _INSIDE_ONE),
    _unary("Acos", "acos(x)", _INSIDE_ONE),
    _unary("Atan", "atan(x)"),
    _unary("Cosh", "cosh(x)", dtypes=REALS),
    _unary("Asinh", "asinh(x)"),
    _unary("Acosh", "acosh(x)", Range(1.125, 8), REALS),
    _unary("Atanh", "atanh(x)", _INSIDE_ONE),
    # Before 950, CANN rounds pi and then pi x to the input's dtype. That moves the result by a share of
    # cos(pi x), which is 1 in size just where the result is 0.
    _unary("Sinc", "sin(pi x) / (pi x)"),
    _unary("Erf", "erf(x)", dtypes=(*REALS, "int64", "bool")),
    _unary("Erfc", "1 - erf(x)", dtypes=(*REALS, "int64", "bool")),
    _unary("Erfinv", "the inverse of erf", _INSIDE_ONE, (*FLOATS, *INTEGERS, "bool")),
    _unary("Lgamma", "ln |gamma(x)|", POSITIVE, _NO_BFLOAT16, forms=OUT_OF_PLACE, on_npu=_unless_on_cpu),
    _unary(
        "Digamma",
        "the derivative of ln gamma(x)",
        POSITIVE,
        _NO_BFLOAT16,
        forms=OUT_OF_PLACE,
        on_npu=_unless_on_cpu,
    ),
)
