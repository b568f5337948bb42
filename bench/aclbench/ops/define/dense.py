"""An operator whose inputs are plain tensors of the case's shapes and dtypes, often from a torch line."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from typing_extensions import Unpack

from aclbench.dtypes import can_cast, is_exact
from aclbench.model import Case, Shape, collapsed, format_shape
from aclbench.ops.call import Call
from aclbench.ops.define import torchline
from aclbench.ops.define.defaults import outside_integers, promoted
from aclbench.ops.define.fields import Fields, record
from aclbench.ops.define.pieces import held_bytes, in_pieces
from aclbench.ops.foreign import kernels, listed
from aclbench.ops.geometry import Geometry, Malformed, Values, broadcast
from aclbench.ops.operator import BOTH_FORMS, Eager, EntryPoint, Operator, Results, Tree
from aclbench.ops.signature import Parameter, parse_signature
from aclbench.ops.tensors import AROUND_ZERO, Range, tensor_spec
from aclbench.units import plural

T = TypeVar("T")
_LEAST_RANK = {"contiguous": 0, "strided": 1, "transposed": 2}


class Dense(Fields, total=False):
    geometry: Geometry
    reference: Callable[..., Results] | None
    """(call, *inputs), the inputs widened to float64, complex128 or int64. It stands for `expected`."""
    eager: Eager | None


def _spell_dtypes(op: Operator, dtypes: Sequence[str]) -> tuple[str, ...]:
    """One dtype wherever it says all: the dtype of a mask goes without saying."""
    first = op.operands(dtypes)[0]
    if tuple(dtypes) == op.spread_dtype(first):
        return (first,)
    return tuple(dtypes) if len(dtypes) == len(op.inputs) else collapsed(dtypes)


def _spell_shapes(op: Operator, shapes: Sequence[Shape]) -> tuple[Shape, ...]:
    """Every input's shape if they differ, as a weight's does, though the case gave only one."""
    if len(shapes) != len(op.inputs):
        if len(collapsed(shapes)) != 1:
            return tuple(shapes)
        shapes = op.spread_shape(shapes[0])
    return collapsed(shapes) if tuple(shapes) == op.spread_shape(shapes[0]) else tuple(shapes)


def _per_input(
    op: Operator, values: tuple[T, ...], spread: Callable[[T], tuple[T, ...]], what: str
) -> tuple[T, ...]:
    if len(values) not in (1, len(op.inputs)):
        raise Malformed(f"{op.name} takes {plural(len(op.inputs), 'input')}, not {len(values)} {what}")
    return spread(values[0]) if len(values) == 1 else values


def _tree(op: Operator, case: Case, scalars: Values) -> Tree:
    dtypes = _per_input(op, case.dtypes, op.spread_dtype, "dtypes")
    shapes = _per_input(op, case.shapes, op.spread_shape, "shapes")
    attrs = dict(case.attrs)
    # A destination stays dense beside a source in another layout, which is the copy that models make.
    unread = op.cost.unread(scalars) if len(op.inputs) > 1 else ()
    layouts = _per_input(
        op,
        tuple(case.layout.split("+")),
        lambda layout: tuple("contiguous" if name in unread else layout for name in op.inputs),
        "layouts",
    )
    inputs = {
        name: tensor_spec(dtype, shape, layout, read=0 if name in op.cost.unread(scalars) else None)
        for name, dtype, shape, layout in zip(op.inputs, dtypes, shapes, layouts, strict=True)
    }
    result = op.result(dtypes, attrs)
    written = op.geometry.outputs(shapes, scalars) if op.geometry.outputs else (broadcast(shapes),)
    if case.inplace:
        if written[0] != shapes[0]:
            whose = "result's" if op.geometry.outputs else "broadcast"
            raise Malformed(
                f"in place, the first input must have the {whose} shape {format_shape(written[0])}"
            )
        return Tree(inputs, op.operands(dtypes), result)
    first, of_input = str(attrs.get("out", result)), dict(zip(op.inputs, dtypes, strict=True))
    rest = (
        of_input.get(p.dtype, p.dtype) if p.dtype else op.operands(dtypes)[0]
        for p in op.output_parameters[1:]
    )
    each = zip(op.output_parameters, (first, *rest), written, strict=True)
    return Tree(
        inputs | {p.name: tensor_spec(dtype, shape) for p, dtype, shape in each}, op.operands(dtypes), result
    )


def _broken_rule(call: Call) -> str | None:
    op, out, result = call.op, call.output.dtype, call.result_dtype
    ranks, layouts = [len(spec.shape) for spec in call.inputs], call.case.layout.split("+")
    for layout, own_rank in zip(layouts, ranks if len(layouts) > 1 else [max(ranks)], strict=True):
        if own_rank < _LEAST_RANK[layout]:
            return f"the {layout} layout needs an input of rank {_LEAST_RANK[layout]} or more"
    for parameter, spec in zip(op.input_parameters, call.inputs, strict=True):
        if parameter.dtype not in (None, spec.dtype):
            return f"{parameter.name} of {op.name} must be {parameter.dtype}; not {spec.dtype}"
    if call.case.inplace and "out" in dict(call.case.attrs):
        return "in place, the output is the first input and cannot have another dtype"
    if call.case.inplace and not can_cast(result, out):
        return f"the result is {result}, which cannot be written in place to {out}"
    if out not in op.support.out_dtypes:
        return f"{op.name} writes {', '.join(op.support.out_dtypes)}; not {out}"
    if not can_cast(result, out):
        return f"the result is {result}, which cannot be cast to {out}"
    for name in op.support.typed_scalars:
        if isinstance(call.scalars[name], float) and is_exact(result):
            return f"{name}={call.scalars[name]} is a float, which cannot be cast to {result}"
    return None


def dense(name: str, summary: str, parameters: Sequence[Parameter], fields: Dense, **more: Any) -> Operator:
    """`more` are fields of the record that no family gives."""
    given: dict[str, Any] = {
        "forms": BOTH_FORMS,
        "promotion": promoted,
        "geometry": Geometry(),
        **fields,
        **more,
    }
    rule, formula = given.get("rule", lambda call: None), given.pop("reference", None)
    if formula and "expected" not in given:
        given |= {"expected": partial(in_pieces, formula), "held_bytes": held_bytes}
    in_place = tuple(p for p in parameters if p.role != "output")
    entries = EntryPoint(f"aclnn{name}", tuple(parameters)), EntryPoint(f"aclnnInplace{name}", in_place, True)
    settled = {
        "name": name,
        "summary": summary,
        "parameters": tuple(parameters),
        "kernel": given.pop("eager", None),
        "tree": _tree,
        "spell_dtypes": _spell_dtypes,
        "spell_shapes": _spell_shapes,
        "keeps_descriptors": True,
        "tries_other_dtypes": True,
        "of_listed": listed.each_input,
        "entry_points": tuple(entries[inplace] for inplace in given["forms"]),
        "elementwise": given["geometry"].outputs is None,
        "rule": lambda call: _broken_rule(call) or rule(call),
    }
    return record({"of_kernel": kernels.each_input} | given | settled)


def define(
    group: str, name: str, signature: str, torch: str, summary: str, *ranges: Range, **fields: Unpack[Dense]
) -> Operator:
    """An operator whose reference and eager kernel are the line `torch`, unless `fields` has others."""
    defaults = Dense(
        groups=(group,),
        domain=lambda call: ranges or (AROUND_ZERO,),
        reference=torchline.reference(torch),
        eager=torchline.eager(torch),
    )
    if "geometry" not in fields:
        defaults["undefined"] = lambda call: outside_integers(call, call.inputs[0].dtype)
    return dense(name, summary, parse_signature(signature), defaults | fields, text=torch, line=torch)
