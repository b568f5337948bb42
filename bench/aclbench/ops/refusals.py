"""Calls that the vendor's first phase refuses on some SoC families, by its 2026 source (CANN 9).

A released CANN may differ, so these are no rules: they spare a preset a hopeless try, and explain a refusal.
"""

from __future__ import annotations

from dataclasses import dataclass

from aclbench.ops.call import Call
from aclbench.ops.operator import Operator
from aclbench.socs import FAMILIES


@dataclass(frozen=True)
class Refusal:
    ops: tuple[str, ...]
    families: tuple[str, ...]
    source: str
    dtypes: tuple[str, ...] = ()
    """The input dtypes that are refused. With none, the operators do not exist on those families."""


_INFINITY_TESTS = ("IsPosInf", "IsNegInf")
_INFINITY_SOURCE = "hicann/ops-math: op_api of math/is_pos_inf and math/is_neg_inf"

REFUSALS = (
    Refusal(
        ("Square",),
        ("310P", "910", "310B", "A2", "A3"),
        "hicann/ops-math: math/square/op_api/aclnn_square.cpp",
    ),
    Refusal(
        ("RemainderTensorTensor", "RemainderTensorScalar"),
        ("310B",),
        "hicann/ops-math: math/floor_mod/op_api/aclnn_remainder.cpp",
    ),
    Refusal(_INFINITY_TESTS, ("910", "310B"), _INFINITY_SOURCE),
    Refusal(_INFINITY_TESTS, FAMILIES, _INFINITY_SOURCE, dtypes=("float64",)),  # though their pages list it
)

# These families multiply no float32, so a factor in it needs a cubeMathType that allows float16, and
# neither 0 (keep the dtype) nor 3 (HF32) does. hicann/ops-nn: matmul/common/op_host/op_api/matmul_util.cpp
_FLOAT16_CUBE_FAMILIES = ("310P", "910", "310B")
_WITHOUT_FLOAT16 = (0, 3)


def _refusals(op: Operator, family: str | None) -> list[Refusal]:
    return [refusal for refusal in REFUSALS if op.name in refusal.ops and family in refusal.families]


def is_absent(op: Operator, family: str | None) -> bool:
    """Whether the operator is refused on the family whatever its arguments."""
    elsewhere = family is not None and family not in op.support.families
    return elsewhere or any(not refusal.dtypes for refusal in _refusals(op, family))


def refuses_dtype(op: Operator, dtype: str, family: str | None) -> bool:
    """Whether an input in the dtype is refused on the family whatever the attributes."""
    return is_absent(op, family) or any(dtype in refusal.dtypes for refusal in _refusals(op, family))


def hint(call: Call, family: str | None) -> str | None:
    """What to change so that the call is accepted, where that is known."""
    if (
        family in _FLOAT16_CUBE_FAMILIES
        and "matrix" in call.op.groups
        and call.scalars.get("cube_math_type") in _WITHOUT_FLOAT16
        and any(factor.dtype == "float32" for factor in call.inputs[-2:])
    ):
        return f"{family} cannot multiply matrices in float32; `--attr cube_math_type=1` lets it use float16"
    return None


def why_refused(call: Call, family: str | None) -> str | None:
    """Why the vendor's source refuses the call on the family, as a sentence, or None."""
    if family is not None and family not in call.op.support.families:
        return f"the vendor does not list {call.op.name} for {family}"
    if is_absent(call.op, family):
        return f"the vendor does not implement {call.op.name} on {family}"
    for spec in call.inputs:
        if refuses_dtype(call.op, spec.dtype, family):
            return f"the vendor's {call.op.name} refuses {spec.dtype}"
    return hint(call, family)
