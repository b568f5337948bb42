"""From a case to a call: canonical spelling, broadcasting, strides."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import TypeVar

from aclbench.dtypes import is_exact
from aclbench.model import AttrValue, Case, Shape, format_shape
from aclbench.ops.catalogue import CATALOGUE
from aclbench.ops.operator import Call, Operator, TensorSpec
from aclbench.units import plural

T = TypeVar("T")


class Malformed(Exception):
    """A case that does not even have an output shape."""


def _collapse(values: Sequence[T]) -> tuple[T, ...]:
    return tuple(values[:1] if len(set(values)) == 1 else values)


def make_case(
    name: str,
    dtypes: Sequence[str],
    shapes: Sequence[Shape],
    inplace: bool = False,
    layout: str = "contiguous",
    attrs: Mapping[str, AttrValue] | None = None,
    cache: str = "cold",
) -> Case:
    """The one spelling of a case, so that equal cases have equal ids. `name` may be outside the catalogue."""
    op = CATALOGUE.get(name)
    defaults: dict[str, AttrValue] = {}
    typed: tuple[str, ...] = ()
    if op is not None:
        result = op.result(dtypes)
        defaults = {**op.scalars, "out": dtypes[0] if inplace else result}
        typed = op.typed_scalars if is_exact(result) else ()
    kept = []
    for key, value in sorted((attrs or {}).items()):
        if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 and key not in typed:
            value = int(value)
        if repr(value) != repr(defaults.get(key)):
            kept.append((key, value))
    return Case(name, _collapse(dtypes), _collapse(shapes), inplace, layout, tuple(kept), cache)


def broadcast(shapes: Sequence[Shape]) -> Shape:
    sizes = []
    for axis in zip_longest(*map(reversed, shapes), fillvalue=1):
        others = set(axis) - {1}
        if len(others) > 1:
            raise Malformed(f"shapes {' and '.join(map(format_shape, shapes))} do not broadcast")
        sizes.append(others.pop() if others else 1)
    return tuple(reversed(sizes))


def _row_major(shape: Shape) -> tuple[int, ...]:
    return tuple(math.prod(max(size, 1) for size in shape[axis + 1 :]) for axis in range(len(shape)))


def tensor_spec(dtype: str, shape: Shape, layout: str = "contiguous") -> TensorSpec:
    """A tensor in `layout`, or contiguous where it has too few axes for that."""
    numel = math.prod(shape)
    if layout == "transposed" and len(shape) >= 2:
        *outer, rows, columns = _row_major((*shape[:-2], shape[-1], shape[-2]))
        return TensorSpec(dtype, shape, (*outer, columns, rows), numel)
    if layout == "strided" and shape:
        return TensorSpec(dtype, shape, tuple(2 * stride for stride in _row_major(shape)), 2 * numel)
    return TensorSpec(dtype, shape, _row_major(shape), numel)


def _per_input(op: Operator, values: tuple[T, ...], what: str) -> tuple[T, ...]:
    if len(values) not in (1, len(op.inputs)):
        raise Malformed(f"{op.name} takes {plural(len(op.inputs), 'input')}, not {len(values)} {what}")
    return values * (len(op.inputs) // len(values))


def resolve(case: Case) -> Call:
    """The tensors and scalars of a case whose operator is in the catalogue."""
    op = CATALOGUE[case.op]
    dtypes, shapes = _per_input(op, case.dtypes, "dtypes"), _per_input(op, case.shapes, "shapes")
    inputs = tuple(tensor_spec(d, s, case.layout) for d, s in zip(dtypes, shapes, strict=True))
    attrs = dict(case.attrs)
    shape = broadcast(shapes)
    if not case.inplace:
        output = tensor_spec(str(attrs.get("out", op.result(dtypes))), shape)
    elif shape != shapes[0]:
        raise Malformed(f"in place, the first input must have the broadcast shape {format_shape(shape)}")
    else:
        output = inputs[0]
    given = {name: value for name, value in attrs.items() if not isinstance(value, str)}
    return Call(case, op, inputs, output, {name: given.get(name, v) for name, v in op.scalars.items()})


def effort(case: Case) -> float:
    """What a case costs to measure, roughly, in units of a small one. Making and checking data dominate."""
    return 1 + min(resolve(case).bytes, 2**33) / 2**23
