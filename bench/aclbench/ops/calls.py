"""From a case to a call: canonical spelling, output shapes, strides."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from aclbench.dtypes import is_exact
from aclbench.model import AttrValue, Case, Shape, Sizes, format_shape
from aclbench.ops.catalogue import BUILT_IN, Catalogue
from aclbench.ops.geometry import Malformed as Malformed
from aclbench.ops.geometry import Values, require
from aclbench.ops.geometry import broadcast as broadcast
from aclbench.ops.operator import Call, Given, Operator, Place
from aclbench.ops.signature import ARRAYS, EVERY_AXIS, Parameter, array_items, misfit, spell_value
from aclbench.ops.sizes import combinations
from aclbench.ops.tensors import Same, TensorSpec, tensor_spec
from aclbench.units import plural

T = TypeVar("T")


def _collapse(values: Sequence[T]) -> tuple[T, ...]:
    return tuple(values[:1] if len(set(values)) == 1 else values)


def spell_dtypes(op: Operator, dtypes: Sequence[str]) -> tuple[str, ...]:
    """One dtype wherever it says all: the dtype of a mask goes without saying."""
    if op.arguments:
        return _collapse(dtypes)
    first = op.operands(dtypes)[0]
    if tuple(dtypes) == op.spread_dtype(first):
        return (first,)
    return tuple(dtypes) if len(dtypes) == len(op.inputs) else _collapse(dtypes)


def spell_shapes(op: Operator, shapes: Sequence[Shape]) -> tuple[Shape, ...]:
    """Every input's shape if they differ, as a weight's does, though the case gave only one."""
    if op.arguments or not shapes:
        return op.geometry.spread(shapes[0]) if op.geometry.spread and len(shapes) == 1 else tuple(shapes)
    if len(shapes) != len(op.inputs):
        if len(_collapse(shapes)) > 1:
            return tuple(shapes)
        shapes = op.spread_shape(shapes[0])
    return _collapse(shapes) if tuple(shapes) == op.spread_shape(shapes[0]) else tuple(shapes)


def _plain(value: AttrValue | None) -> AttrValue | None:
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def _every_size(op: Operator, sizes: Sizes) -> Sizes:
    """In the operator's order, with its defaults for those not given."""
    named, given = op.geometry.named, {name: (value,) for name, value in sizes}
    if named is None or not given.keys() <= named.large.keys():
        return sizes
    return combinations(named.large, {**named.values("large"), **given})[0]


def make_case(
    name: str,
    dtypes: Sequence[str],
    shapes: Sequence[Shape],
    inplace: bool = False,
    layout: str = "contiguous",
    attrs: Mapping[str, AttrValue] | None = None,
    cache: str = "cold",
    catalogue: Catalogue = BUILT_IN,
    sizes: Sizes = (),
    mode: str = "eager",
    impl: str = "",
) -> Case:
    """The one spelling of a case, so that equal cases have equal ids. `name` may be outside the catalogue."""
    op, attrs = catalogue.get(name), attrs or {}
    defaults: dict[str, AttrValue] = {}
    typed: tuple[str, ...] = ()
    if op is None:
        dtypes, shapes = _collapse(dtypes), _collapse(shapes)
    else:
        dtypes, shapes = spell_dtypes(op, dtypes), spell_shapes(op, shapes)
        sizes = sizes if shapes else _every_size(op, sizes)
        scalars = {key: value for key, value in attrs.items() if key != "out"}
        defaults = {**op.scalars, "out": dtypes[0] if inplace else op.result(dtypes, scalars)}
        typed = op.typed_scalars if op.typed_scalars and is_exact(op.result(dtypes)) else ()
    kept: list[tuple[str, Any]] = []
    for key, value in sorted(attrs.items()):
        spelled = value if key in typed else _plain(value)
        if repr(spelled) != repr(_plain(defaults.get(key))):
            kept.append((key, spelled))
    return Case(
        name,
        dtypes,
        shapes,
        inplace,
        "+".join(_collapse(layout.split("+"))),
        tuple(kept),
        cache,
        tuple(sizes),
        mode,
        impl,
    )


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
    if parameter.kind in ARRAYS:
        return tuple(map(spell_value, array_items(value)))
    if parameter.kind == "bool":
        return bool(value)
    if parameter.kind == "string":
        return str(value)
    return (
        float(value)
        if parameter.kind in ("float", "double") or isinstance(parameter.default, float)
        else value
    )


def _dense_arguments(op: Operator, case: Case, scalars: Values) -> tuple[dict[str, Any], str]:
    """Those of an operator that does not state its own, and its natural output dtype."""
    dtypes = _per_input(op, case.dtypes, op.spread_dtype, "dtypes")
    shapes = _per_input(op, case.shapes, op.spread_shape, "shapes")
    attrs = dict(case.attrs)
    # A destination stays dense beside a source in another layout, which is the copy that models make.
    unread = op.unread(scalars) if len(op.inputs) > 1 else ()
    layouts = _per_input(
        op,
        tuple(case.layout.split("+")),
        lambda layout: tuple("contiguous" if name in unread else layout for name in op.inputs),
        "layouts",
    )
    inputs = {
        name: tensor_spec(dtype, shape, layout, read=0 if name in op.unread(scalars) else None)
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
        return inputs, result
    first, of_input = str(attrs.get("out", result)), dict(zip(op.inputs, dtypes, strict=True))
    rest = (
        of_input.get(p.dtype, p.dtype) if p.dtype else op.operands(dtypes)[0]
        for p in op.output_parameters[1:]
    )
    each = zip(op.output_parameters, (first, *rest), written, strict=True)
    return inputs | {p.name: tensor_spec(dtype, shape) for p, dtype, shape in each}, result


def _stated_arguments(op: Operator, case: Case, scalars: Values) -> Mapping[str, Any]:
    assert op.arguments is not None
    named, sizes = op.geometry.named, {} if case.shapes else dict(case.sizes)
    if named and named.shapes is None:
        takes = f"{op.name} takes the sizes {', '.join(named.large)}"
        require(sizes.keys() == named.large.keys(), f"{takes}; give them with --size, and no shape")
        require(all(sizes.values()), f"{takes}, each 1 or more")
    attrs = {**scalars, **{name: value for name, value in case.attrs if name == "out"}}
    layouts = tuple(case.layout.split("+"))
    return op.arguments(Given(case.dtypes, case.shapes, sizes, attrs, case.inplace, layouts))


def _link(op: Operator, case: Case, stated: Mapping[str, Any], scalars: Values, result: str | None) -> Call:
    """Lay the tensors flat, those with contents first. A form with no output overwrites its first input."""
    passed = (p for entry in op.entry_points if entry.inplace == case.inplace for p in entry.parameters)
    roles = {p.name: p.role for p in (*passed, *op.choices) if p.role and stated.get(p.name) is not None}
    main = op.main_output
    places: dict[str, Place] = {}
    inputs: list[TensorSpec] = []
    results: list[TensorSpec] = []
    ordered = sorted(
        roles.items(), key=lambda item: (item[1] == "output", item[1] == "output" and item[0] != main)
    )
    for name, role in ordered:
        start, value = len(inputs) + len(results), stated[name]
        if isinstance(value, Same):
            places[name] = places[value.name]
            continue
        members = [value] if isinstance(value, TensorSpec) else value
        places[name] = start if isinstance(value, TensorSpec) else tuple(range(start, start + len(members)))
        (results if role == "output" else inputs).extend(members)
    written = [places[name] for name, role in roles.items() if role != "input"] or [
        next(iter(places.values()))
    ]
    flat = (member for place in written for member in ((place,) if isinstance(place, int) else place))
    updated = tuple(position for position in flat if position < len(inputs))
    values = {name: value for name, value in stated.items() if name not in roles}
    result = result or (results[0] if results else inputs[updated[0]]).dtype
    return Call(case, op, tuple(inputs), tuple(results), updated, places, scalars, result, values)


def resolve(case: Case, catalogue: Catalogue = BUILT_IN) -> Call:
    """The arguments of a case whose operator is in the catalogue. Raises Malformed."""
    op, attrs = catalogue[case.op], dict(case.attrs)
    if case.inplace not in op.forms:
        raise Malformed(f"{op.name} has only the entry point {op.api(not case.inplace)}")
    by_sizes = op.geometry.named and op.geometry.named.shapes is None
    require(case.shapes or by_sizes, f"{op.name} takes shapes; give them with --shape")
    rank = len(case.shapes[0]) if case.shapes else 0
    scalars = {
        name: _as_passed(op, op.attributes[name], attrs.get(name, default), rank)
        for name, default in op.scalars.items()
    }
    if op.arguments:
        call = _link(op, case, _stated_arguments(op, case, scalars), scalars, None)
    else:
        stated, result = _dense_arguments(op, case, scalars)
        call = _link(op, case, stated, scalars, result)
    if max(spec.numel for spec in call.tensors) > 2**56:
        raise Malformed("a tensor has too many elements; the limit is 2^56")
    code = catalogue.functions.get(case.impl, op.benchmark)
    return replace(call, code=code) if code else call


def effort(cases: Iterable[Case], catalogue: Catalogue) -> float:
    """What cases cost to measure, roughly, in units of a small one. Making and checking data dominate."""
    calls = (resolve(case, catalogue) for case in cases)
    return sum(1 + min(call.bytes, 2**33) / 2**23 + min(call.flops or 0, 2**36) / 2**30 for call in calls)
