"""Elementwise operators with three operands."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from typing_extensions import Unpack

from aclbench.ops.define.defaults import EVERY_DTYPE, NUMBERS, REALS
from aclbench.ops.define.dense import Dense, define
from aclbench.ops.operator import FLOATS, IN_PLACE, OUT_OF_PLACE, Operator
from aclbench.ops.tensors import AROUND_ZERO, Range

_ternary = partial(define, "ternary")


def _accumulating(name: str, summary: str, *ranges: Range, **fields: Unpack[Dense]) -> Operator:
    return _ternary(
        name,
        "input self, input tensor1, input tensor2, aclScalar value=1, output out",
        f"{name.lower()}(self, tensor1, tensor2, value=value)",
        summary,
        *ranges,
        **Dense(typed_scalars=("value",)) | fields,
    )


OPERATORS = (
    _accumulating(
        "Addcmul", "x + value * tensor1 * tensor2", dtypes=(*REALS, "int8", "uint8", "int32", "int64")
    ),
    _accumulating(
        "Addcdiv", "x + value * tensor1 / tensor2", AROUND_ZERO, AROUND_ZERO, Range(0.5, 4), dtypes=REALS
    ),
    _ternary(
        "Lerp",
        "input self, input end, input weight, output out",
        "lerp(self, end, weight)",
        "x + weight * (end - x)",
        AROUND_ZERO,
        AROUND_ZERO,
        Range(0, 1),
    ),
    _ternary(
        "Lerps",
        "input self, input end, aclScalar weight=0.25, output out",
        "lerp(self, end, weight)",
        "x + weight * (end - x)",
    ),
    _ternary(
        "ClampTensor",
        "input self, input low, input high, output out",
        "clamp(self, min=low, max=high)",
        "x clamped to [low, high]",
        AROUND_ZERO,
        Range(-2, 0),
        Range(0, 2),
        dtypes=NUMBERS,
        forms=OUT_OF_PLACE,
    ),
    _ternary(
        "SWhere",
        "input condition:bool, input self, input other, output out",
        "where(condition, self, other)",
        "x where condition holds, else other",
        dtypes=EVERY_DTYPE,
        forms=OUT_OF_PLACE,
        kernels=("Select",),
        from_kernel=lambda k: replace(k, broadcasts=k.kind != "Select"),
    ),
    _ternary(
        "MaskedFillScalar",
        "input self, input mask:bool, aclScalar value=0",
        "masked_fill(self, mask, value)",
        "value where mask holds, else x",
        dtypes=(*FLOATS, "int8", "int32", "int64", "bool"),
        forms=IN_PLACE,
    ),
)
