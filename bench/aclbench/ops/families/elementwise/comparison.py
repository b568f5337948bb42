"""Comparisons and tests. They give bool; in place, 0 or 1 in the dtype of the first input."""

from __future__ import annotations

from typing_extensions import Unpack

from aclbench.ops.call import Call
from aclbench.ops.define import torchline
from aclbench.ops.define.defaults import ORDERED, QUARTERS, REALS, as_held, boolean, outside_integers
from aclbench.ops.define.dense import Dense, define
from aclbench.ops.operator import OUT_OF_PLACE, Operator
from aclbench.ops.tensors import Range

_RELATIONS = {"Eq": "==", "Ne": "!=", "Lt": "<", "Le": "<=", "Gt": ">", "Ge": ">="}
_KERNELS = {
    "Eq": "Equal",
    "Ne": "NotEqual",
    "Lt": "Less",
    "Le": "LessEqual",
    "Gt": "Greater",
    "Ge": "GreaterEqual",
}
_OTHERS = {"Tensor": "input other", "Scalar": "aclScalar other=0"}
_ANY_FLOAT = Range(-3, 3, non_finite=True)


def _unsettled(call: Call) -> str | None:
    """CANN rounds the scalar to the input's dtype for some relations and SoCs, and not for others."""
    dtype, other = call.inputs[0].dtype, call.scalars.get("other", 0)
    held = as_held(other, dtype)
    if held != other and QUARTERS.low <= held <= QUARTERS.high and not held % QUARTERS.step:
        return f"CANN does not say whether it rounds other={other} to {held:g} in {dtype}"
    return outside_integers(call, dtype)


def _relation(name: str, form: str) -> Operator:
    signature, torch = f"input self, {_OTHERS[form]}, output out", f"{name.lower()}(self, other)"
    summary = f"x {_RELATIONS[name]} other"
    kernels = (_KERNELS[name],) if form == "Tensor" else ()
    fields = Dense(dtypes=ORDERED, promotion=boolean, undefined=_unsettled, kernels=kernels)
    return define("comparison", name + form, signature, torch, summary, QUARTERS, **fields)


def _test(name: str, summary: str, values: Range = _ANY_FLOAT, **fields: Unpack[Dense]) -> Operator:
    defaults: Dense = {"dtypes": REALS, "promotion": boolean, "forms": OUT_OF_PLACE}
    torch = f"{name.lower()}(self)"
    return define("comparison", name, "input self, output out", torch, summary, values, **defaults | fields)


OPERATORS = (
    *(_relation(name, form) for name in _RELATIONS for form in _OTHERS),
    _test("IsFinite", "x is neither infinite nor NaN", eager=torchline.eager_by_copy("isfinite(self)")),
    _test("IsPosInf", "x == inf"),
    _test("IsNegInf", "x == -inf"),
    _test("Signbit", "the sign bit of x is set", Range(-3, 3), dtypes=ORDERED),
)
