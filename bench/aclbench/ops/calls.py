"""From a case to a call: canonical spelling, output shapes, strides."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from aclbench.dtypes import is_exact
from aclbench.ids import function_of
from aclbench.model import LAYOUTS, AttrValue, Case, Shape, Sizes, collapsed
from aclbench.ops.call import Call, Place
from aclbench.ops.catalogue import BUILT_IN, Catalogue
from aclbench.ops.geometry import Malformed as Malformed
from aclbench.ops.geometry import Values, require
from aclbench.ops.operator import Operator, Tree
from aclbench.ops.signature import (
    ARRAYS,
    EVERY_AXIS,
    TORCH_VALUE,
    Parameter,
    array_items,
    misfit,
    spell_value,
)
from aclbench.ops.sizes import combinations
from aclbench.ops.tensors import Same, TensorSpec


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
        dtypes, shapes = collapsed(dtypes), collapsed(shapes)
    else:
        dtypes, shapes = op.calling.spell_dtypes(op, dtypes), op.calling.spell_shapes(op, shapes)
        sizes = sizes if shapes else _every_size(op, sizes)
        scalars = {key: value for key, value in attrs.items() if key != "out"}
        defaults = {**op.scalars, "out": dtypes[0] if inplace else op.result(dtypes, scalars)}
        if op.support.typed_scalars and (op.torch.schemas or is_exact(op.result(dtypes))):
            typed = op.support.typed_scalars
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
        "+".join(collapsed(layout.split("+"))),
        tuple(kept),
        cache,
        tuple(sizes),
        mode,
        impl,
    )


def _as_passed(op: Operator, parameter: Parameter, value: AttrValue, rank: int) -> Any:
    if wanted := misfit(parameter.kind, value):
        raise Malformed(f"{parameter.name}={value}: {op.name} takes {wanted} there")
    if parameter.kind == TORCH_VALUE:
        return value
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


def _link(op: Operator, case: Case, tree: Tree, scalars: Values) -> Call:
    """Lay the tensors flat, those with contents first. A form with no output overwrites its first input."""
    stated, result = tree.arguments, tree.result_dtype
    passed = (p for entry in op.entry_points if entry.inplace == case.inplace for p in entry.parameters)
    roles = {
        p.name: p.role for p in (*passed, *op.calling.unpassed) if p.role and stated.get(p.name) is not None
    }
    main = op.calling.main_output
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
    return Call(
        case, op, tuple(inputs), tuple(results), updated, places, scalars, result, tree.operands, values
    )


def resolve(case: Case, catalogue: Catalogue = BUILT_IN) -> Call:
    """The arguments of a case whose operator is in the catalogue. Raises Malformed."""
    op, attrs = catalogue[case.op], dict(case.attrs)
    if case.inplace not in op.forms:
        raise Malformed(f"{op.name} has only the entry point {op.api(not case.inplace)}")
    by_sizes = op.geometry.named and op.geometry.named.shapes is None
    require(case.shapes or by_sizes, f"{op.name} takes shapes; give them with --shape")
    if odd := set(case.layout.split("+")).difference(LAYOUTS):
        require(op.torch.schemas, f"only an operator of torch.ops takes the layout {min(odd)}")
    rank = len(case.shapes[0]) if case.shapes else 0
    scalars = {
        name: _as_passed(op, op.attributes[name], attrs.get(name, default), rank)
        for name, default in op.scalars.items()
    }
    call = _link(op, case, op.calling.tree(op, case, scalars), scalars)
    if max(spec.numel for spec in call.tensors) > 2**56:
        raise Malformed("a tensor has too many elements; the limit is 2^56")
    code = catalogue.functions.get(function_of(case.impl), op.workload)
    return replace(call, code=code) if code else call


def effort(cases: Iterable[Case], catalogue: Catalogue) -> float:
    """What cases cost to measure, roughly, in units of a small one. Making and checking data dominate."""
    calls = (resolve(case, catalogue) for case in cases)
    return sum(1 + min(call.bytes, 2**33) / 2**23 + min(call.flops or 0, 2**36) / 2**30 for call in calls)
