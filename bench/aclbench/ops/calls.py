"""From a case to a call: canonical spelling, output shapes, strides."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from aclbench.dtypes import is_exact
from aclbench.model import AttrValue, Case, Shape, format_shape
from aclbench.ops.catalogue import BUILT_IN, Catalogue
from aclbench.ops.geometry import Malformed as Malformed
from aclbench.ops.geometry import broadcast as broadcast
from aclbench.ops.operator import Call, Operator, TensorSpec
from aclbench.ops.signature import EVERY_AXIS, Parameter, misfit
from aclbench.units import plural

T = TypeVar("T")


def _collapse(values: Sequence[T]) -> tuple[T, ...]:
    return tuple(values[:1] if len(set(values)) == 1 else values)


def spell_dtypes(op: Operator, dtypes: Sequence[str]) -> tuple[str, ...]:
    """One dtype wherever it says all: the dtype of a mask goes without saying."""
    first = op.operands(dtypes)[0]
    if tuple(dtypes) == op.spread_dtype(first):
        return (first,)
    return tuple(dtypes) if len(dtypes) == len(op.inputs) else _collapse(dtypes)


def spell_shapes(op: Operator, shapes: Sequence[Shape]) -> tuple[Shape, ...]:
    """Every input's shape if they differ, as a weight's does, though the case gave only one."""
    if len(shapes) != len(op.inputs):
        if len(_collapse(shapes)) > 1:
            return tuple(shapes)
        shapes = op.spread_shape(shapes[0])
    return _collapse(shapes) if tuple(shapes) == op.spread_shape(shapes[0]) else tuple(shapes)


def _plain(value: AttrValue | None) -> AttrValue | None:
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def make_case(
    name: str,
    dtypes: Sequence[str],
    shapes: Sequence[Shape],
    inplace: bool = False,
    layout: str = "contiguous",
    attrs: Mapping[str, AttrValue] | None = None,
    cache: str = "cold",
    catalogue: Catalogue = BUILT_IN,
) -> Case:
    """The one spelling of a case, so that equal cases have equal ids. `name` may be outside the catalogue."""
    op, attrs = catalogue.get(name), attrs or {}
    defaults: dict[str, AttrValue] = {}
    typed: tuple[str, ...] = ()
    if op is None:
        dtypes, shapes = _collapse(dtypes), _collapse(shapes)
    else:
        dtypes, shapes = spell_dtypes(op, dtypes), spell_shapes(op, shapes)
        scalars = {key: value for key, value in attrs.items() if key != "out"}
        defaults = {**op.scalars, "out": dtypes[0] if inplace else op.result(dtypes, scalars)}
        typed = op.typed_scalars if op.typed_scalars and is_exact(op.result(dtypes)) else ()
    kept: list[tuple[str, Any]] = []
    for key, value in sorted(attrs.items()):
        spelled = value if key in typed else _plain(value)
        if repr(spelled) != repr(_plain(defaults.get(key))):
            kept.append((key, spelled))
    return Case(name, dtypes, shapes, inplace, "+".join(_collapse(layout.split("+"))), tuple(kept), cache)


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


def _per_input(
    op: Operator, values: tuple[T, ...], spread: Callable[[T], tuple[T, ...]], what: str
) -> tuple[T, ...]:
    if len(values) not in (1, len(op.inputs)):
        raise Malformed(f"{op.name} takes {plural(len(op.inputs), 'input')}, not {len(values)} {what}")
    return spread(values[0]) if len(values) == 1 else values


def _as_passed(op: Operator, parameter: Parameter, value: AttrValue, rank: int) -> Any:
    if wanted := misfit(parameter.kind, value):
        raise Malformed(f"{parameter.name}={value}: {op.name} takes {wanted} there")
    if parameter.kind == "aclIntArray":
        return tuple(range(rank) if value == EVERY_AXIS else map(int, str(value).split("+")))
    if parameter.kind == "bool":
        return bool(value)
    if parameter.kind == "string":
        return str(value)
    return (
        float(value)
        if parameter.kind in ("float", "double") or isinstance(parameter.default, float)
        else value
    )


def resolve(case: Case, catalogue: Catalogue = BUILT_IN) -> Call:
    """The tensors and scalars of a case whose operator is in the catalogue."""
    op = catalogue[case.op]
    if case.inplace not in op.forms:
        raise Malformed(f"{op.name} has only the entry point {op.api(not case.inplace)}")
    dtypes = _per_input(op, case.dtypes, op.spread_dtype, "dtypes")
    shapes = _per_input(op, case.shapes, op.spread_shape, "shapes")
    attrs = dict(case.attrs)
    scalars = {
        p.name: _as_passed(op, p, attrs.get(p.name, p.default), len(shapes[0]))
        for p in op.parameters
        if p.default is not None
    }
    # A destination stays dense beside a source in another layout, which is the copy that models make.
    unread = op.unread(scalars) if len(op.inputs) > 1 else ()
    layouts = _per_input(
        op,
        tuple(case.layout.split("+")),
        lambda layout: tuple("contiguous" if name in unread else layout for name in op.inputs),
        "layouts",
    )
    inputs = tuple(map(tensor_spec, dtypes, shapes, layouts))
    result = op.result(dtypes, attrs)
    written = op.geometry.outputs(shapes, scalars) if op.geometry.outputs else (broadcast(shapes),)
    if case.inplace:
        if written[0] != shapes[0]:
            whose = "result's" if op.geometry.outputs else "broadcast"
            raise Malformed(
                f"in place, the first input must have the {whose} shape {format_shape(written[0])}"
            )
        return Call(case, op, inputs, inputs[:1], scalars, result)
    first, of_input = str(attrs.get("out", result)), dict(zip(op.inputs, dtypes, strict=True))
    rest = (
        of_input.get(p.dtype, p.dtype) if p.dtype else op.operands(dtypes)[0]
        for p in op.output_parameters[1:]
    )
    outputs = tuple(tensor_spec(dtype, shape) for dtype, shape in zip((first, *rest), written, strict=True))
    if max(spec.numel for spec in outputs) > 2**56:
        raise Malformed("the output has too many elements; the limit is 2^56")
    return Call(case, op, inputs, outputs, scalars, result)


def effort(cases: Iterable[Case], catalogue: Catalogue) -> float:
    """What cases cost to measure, roughly, in units of a small one. Making and checking data dominate."""
    calls = (resolve(case, catalogue) for case in cases)
    return sum(1 + min(call.bytes, 2**33) / 2**23 + min(call.flops or 0, 2**36) / 2**30 for call in calls)
