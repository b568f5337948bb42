"""Reductions along `dim`, which is one axis, several as in `0+2`, or `all`."""

from __future__ import annotations

import math

from typing_extensions import Unpack

from aclbench.model import Shape
from aclbench.ops.call import Call
from aclbench.ops.define import torchline
from aclbench.ops.define.defaults import ORDERED, REALS, summed
from aclbench.ops.define.dense import Dense, define
from aclbench.ops.geometry import ROW_SIZES, Geometry, Shapes, Split, Values, axes_of, longest_other_axis
from aclbench.ops.operator import OUT_OF_PLACE, Operator
from aclbench.ops.tensors import Range

_ALONG = "aclIntArray dim=-1, bool keepdim=false"


def _reduced_axes(shape: Shape, values: Values) -> tuple[int, ...]:
    return axes_of(values.get("dim", range(len(shape))), shape)


def _outputs(shapes: Shapes, values: Values) -> Shapes:
    axes, keep = _reduced_axes(shapes[0], values), values.get("keepdim")
    return (
        tuple(1 if axis in axes else size for axis, size in enumerate(shapes[0]) if keep or axis not in axes),
    )


def _split(shapes: Shapes, values: Values) -> Split | None:
    axes = _reduced_axes(shapes[0], values)
    if (kept := longest_other_axis(shapes[0], axes)) is None:
        return None
    return Split((kept,), (kept if values.get("keepdim") else kept - sum(axis < kept for axis in axes),))


def _count(call: Call) -> int:
    """The elements behind each result."""
    shape = call.inputs[0].shape
    return math.prod(shape[axis] for axis in _reduced_axes(shape, call.scalars))


def _needs_elements(call: Call) -> str | None:
    return None if _count(call) else f"{call.op.name} of no elements is not defined"


def _reduction(
    name: str, between: str, torch: str, summary: str, steps: int = 1, **fields: Unpack[Dense]
) -> Operator:
    shared: Dense = {
        "forms": OUT_OF_PLACE,
        "geometry": Geometry(_outputs, split=_split, **ROW_SIZES),
        "flops": lambda call: steps * call.inputs[0].numel,
        "rule": _needs_elements,
    }
    signature = f"input self, {between}, output out"
    return define("reduction", name, signature, torch, summary, Range(-1, 1), **shared | fields)


OPERATORS = (
    _reduction(
        "ReduceSum",
        f"{_ALONG}, aclDataType dtype",
        "sum(self, dim, keepdim)",
        "the sum along dim",
        dtypes=ORDERED,
        promotion=summed,
        rule=lambda call: None,
    ),
    _reduction(
        "Mean",
        f"{_ALONG}, aclDataType dtype",
        "mean(self, dim, keepdim)",
        "the mean along dim",
        dtypes=REALS,
        kernels=("ReduceMean",),
    ),
    _reduction(
        "Amax",
        _ALONG,
        "amax(self, dim, keepdim)",
        "the greatest along dim",
        dtypes=ORDERED,
        kernels=("ReduceMax",),
    ),
    _reduction(
        "Amin",
        _ALONG,
        "amin(self, dim, keepdim)",
        "the least along dim",
        dtypes=ORDERED,
        kernels=("ReduceMin",),
    ),
    _reduction(
        "Max", "", "max(self)", "the greatest of all", dtypes=ORDERED, eager=torchline.eager("amax(self)")
    ),
    _reduction(
        "Min", "", "min(self)", "the least of all", dtypes=ORDERED, eager=torchline.eager("amin(self)")
    ),
    _reduction(
        "LinalgVectorNorm",
        f"aclScalar ord=2, {_ALONG}, aclDataType dtype",
        "linalg_vector_norm(self, ord, dim, keepdim)",
        "the ord-norm along dim",
        2,
    ),
)
