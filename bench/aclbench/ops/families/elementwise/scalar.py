"""Arithmetic on a tensor and a number."""

from __future__ import annotations

import math

from typing_extensions import Unpack

from aclbench.ops.call import Call
from aclbench.ops.define import torchline
from aclbench.ops.define.defaults import COMPLEX, NUMBERS, QUARTERS, REALS, as_held, floating, with_scalars
from aclbench.ops.define.dense import Dense, define
from aclbench.ops.foreign.torchcalls import TorchCall
from aclbench.ops.foreign.views import Proposals
from aclbench.ops.operator import FLOATS, OUT_OF_PLACE, Operator
from aclbench.ops.tensors import Range

_ARITHMETIC = (*NUMBERS, *COMPLEX)
_BASES = Range(0.5, 3)


def _scalar(
    name: str, function: str, scalars: str, summary: str, *ranges: Range, **fields: Unpack[Dense]
) -> Operator:
    """`scalars` is like `min=0 max=1`. Each takes part in promotion, and torch has it under that name."""
    names = [scalar.partition("=")[0] for scalar in scalars.split()]
    signature = f"input self, {', '.join(f'aclScalar {scalar}' for scalar in scalars.split())}, output out"
    torch = f"{function}(self, {', '.join(f'{name}={name}' for name in names)})"
    promotion = with_scalars(*(name for name in names if name != "alpha"))
    defaults: Dense = {"dtypes": NUMBERS, "promotion": promotion, "typed_scalars": tuple(names)}
    return define("scalar", name, signature, torch, summary, *ranges, **defaults | fields)


def _shifted(name: str, function: str, summary: str, **fields: Unpack[Dense]) -> Operator:
    return _scalar(name, function, "other=2 alpha=1", summary, **Dense(dtypes=_ARITHMETIC) | fields)


def _by_zero(call: Call) -> str | None:
    return "other must not be 0" if call.scalars["other"] == 0 else None


def _inexact_divisor(call: Call) -> str | None:
    other = call.scalars["other"]
    if other % 0.25 or not 1 <= abs(other) <= 64:
        return f"CANN does not say how it rounds a quotient by other={other}"
    return None


def _whole_division(name: str, function: str, summary: str, **fields: Unpack[Dense]) -> Operator:
    return _scalar(
        name,
        function,
        "other=2",
        summary,
        QUARTERS,
        **Dense(rule=_by_zero, undefined=_inexact_divisor) | fields,
    )


def _rounded_exponent(call: Call) -> float:
    """CANN rounds the exponent to the input's dtype, and the power magnifies that by exponent * ln(x).

    Half of this factor is enough, since even the bound on the mean error allows for two roundings.
    """
    exponent: float = call.scalars["exponent"]
    if as_held(exponent, call.result_dtype) == exponent:
        return 1
    return 1 + abs(exponent) * math.log(_BASES.high) / 2


def _clamped(op: Operator, call: TorchCall) -> Proposals:
    bounds = {name: call[name] for name in ("min", "max") if call[name] is not None}
    name = "clamp" if len(bounds) > 1 else f"clamp_{next(iter(bounds))}"
    yield call.made_as(f"{name}_" if call.inplace else name, self=call["self"], **bounds)


OPERATORS = (
    _shifted("Adds", "add", "x + alpha * other"),
    _shifted("Subs", "sub", "x - alpha * other"),
    _shifted(
        "Rsubs",
        "rsub",
        "other - alpha * x",
        forms=OUT_OF_PLACE,
        eager=torchline.eager("sub(other, self, alpha=alpha)"),
    ),
    _scalar("Muls", "mul", "other=2", "x * other", dtypes=_ARITHMETIC),
    _scalar("Divs", "div", "other=2", "x / other", dtypes=_ARITHMETIC, promotion=floating, rule=_by_zero),
    _whole_division("FloorDivides", "floor_divide", "floor(x / other)"),
    _whole_division(
        "FmodScalar",
        "fmod",
        "the rest of x / other, signed as x",
        dtypes=(*REALS, "int8", "uint8", "int32", "int64"),
    ),
    _whole_division(
        "RemainderTensorScalar",
        "remainder",
        "the rest of x / other, signed as other",
        dtypes=(*REALS, "int32", "int64"),
    ),
    _scalar("PowTensorScalar", "pow", "exponent=2", "x ^ exponent", _BASES, gain=_rounded_exponent),
    define(
        "scalar",
        "PowScalarTensor",
        "aclScalar base=2, input exponent, output out",
        "pow(base, exponent)",
        "base ^ x",
        Range(0, 3),
        forms=OUT_OF_PLACE,
        dtypes=NUMBERS,
        promotion=with_scalars("base"),
        typed_scalars=("base",),
        rule=lambda call: "base must not be negative" if call.scalars["base"] < 0 else None,
    ),
    _scalar(
        "XLogYScalarOther",
        "xlogy",
        "other=2",
        "x * ln(other)",
        dtypes=FLOATS,
        promotion=floating,
        rule=lambda call: "other must be positive" if call.scalars["other"] <= 0 else None,
    ),
    _scalar(
        "Clamp",
        "clamp",
        "min=0 max=1",
        "x clamped to [min, max]",
        forms=OUT_OF_PLACE,
        recorded={"clamp": _clamped},
    ),
    _scalar("ClampMin", "clamp_min", "min=0", "x, at least min", forms=OUT_OF_PLACE),
    _scalar("ClampMax", "clamp_max", "max=1", "x, at most max"),
)
