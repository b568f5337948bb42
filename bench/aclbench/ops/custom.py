"""A user's own operators, from definitions of plain data that travel to the worker and into the manifest."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypedDict

from aclbench.ops import references, torchcall
from aclbench.ops.catalogue import BUILT_IN, USERS_GROUP, Catalogue, split_name
from aclbench.ops.families.defaults import promoted
from aclbench.ops.geometry import Geometry, Shapes, Values
from aclbench.ops.operator import Call, Operator, Results
from aclbench.ops.shaperule import Rule, parse_rule
from aclbench.ops.signature import INTEGER_RANGES, Parameter, parse_parameter
from aclbench.ops.tensors import Range, Tensor


class Definition(TypedDict):
    """What an operator file says of one operator, already checked."""

    name: str
    summary: str
    arguments: list[str]
    outputs: list[str]  # a rule for the shape of each
    forms: list[bool]
    dtypes: list[str]
    ranges: list[list[float]]  # for each input
    shapes: list[list[list[int]]]
    tolerance: float
    reference: str | None
    folder: str
    place: str


# The parts of a definition that decide what a case with a given id does.
MEASURED_PARTS = ("arguments", "outputs", "ranges", "reference")


def digest(definition: Mapping[str, Any]) -> str:
    measured = json.dumps([definition[part] for part in MEASURED_PARTS])
    return hashlib.sha256(measured.encode()).hexdigest()[:12]


def shape_rule(text: str, parameters: Sequence[Parameter]) -> Rule:
    inputs = [p.name for p in parameters if p.kind == "input"]
    return parse_rule(text, inputs, [p.name for p in parameters if p.kind in INTEGER_RANGES])


def _passed(parameters: Iterable[Parameter]) -> list[str]:
    """What the reference is given, in this order."""
    return [p.name for p in parameters if p.kind == "input" or p.is_value]


def _geometry(definition: Definition, parameters: Sequence[Parameter]) -> Geometry:
    inputs = [p.name for p in parameters if p.kind == "input"]
    rules = [shape_rule(text, parameters) for text in definition["outputs"]]

    def outputs(shapes: Shapes, values: Values) -> Shapes:
        return tuple(rule(dict(zip(inputs, shapes, strict=True)), values) for rule in rules) or shapes[:1]

    if sizes := tuple(tuple(map(tuple, shapes)) for shapes in definition["shapes"]):
        return Geometry(outputs, small=sizes[0], large=sizes[-1], usual=sizes)
    return Geometry(outputs)


def build(definition: Definition) -> Operator:
    parameters = tuple(map(parse_parameter, definition["arguments"]))
    fixed = {p.name: p.dtype for p in parameters if p.kind == "input"}
    free = [name for name, dtype in fixed.items() if not dtype]
    first = next((p.dtype for p in parameters if p.kind == "output"), None)

    def promotion(dtypes: Sequence[str], values: Values) -> str:
        if first in free:
            return dtypes[min(free.index(first), len(dtypes) - 1)]
        return (first and (fixed.get(first) or first)) or promoted(dtypes, values)

    def bound(call: Call, inputs: Sequence[Tensor]) -> Callable[[], Results]:
        given = {**call.scalars, **dict(zip(call.op.inputs, inputs, strict=True))}
        function = references.load(str(definition["reference"]), definition["folder"])
        return partial(function, *(given[name] for name in _passed(parameters)))

    def reference(call: Call, *wide: Tensor) -> Results:
        masks = (spec.dtype == "bool" for spec in call.inputs)
        return bound(call, [t.bool() if mask else t for t, mask in zip(wide, masks, strict=True)])()

    def eager(torch: Any, call: Call, inputs: Sequence[Tensor], *outputs: Tensor) -> Callable[[], object]:
        return torchcall.copying(bound(call, inputs), outputs)

    return Operator(
        name=definition["name"],
        summary=definition["summary"],
        groups=(USERS_GROUP,),
        parameters=parameters,
        forms=tuple(definition["forms"]),
        dtypes=tuple(definition["dtypes"]),
        promotion=promotion,
        domain=lambda call: [Range(low, high) for low, high in definition["ranges"]],
        reference=reference if definition["reference"] else None,
        eager=eager if definition["reference"] else None,
        geometry=_geometry(definition, parameters),
        slack=lambda call: definition["tolerance"],
        definition=definition,
    )


def catalogue_of(definitions: Iterable[Definition]) -> Catalogue:
    """The built-in operators and these, each of which takes the place of a built-in one of its name."""
    own = list(map(build, definitions))
    taken = {split_name(op.name)[0] for op in own}
    kept = (op for op in BUILT_IN.values() if split_name(op.name)[0] not in taken)
    return Catalogue([*kept, *own]) if own else BUILT_IN


def require_references(definitions: Iterable[Definition]) -> None:
    references.require_loadable(
        [
            references.NamedFunction(
                d["reference"], d["folder"], _passed(map(parse_parameter, d["arguments"])), d["place"]
            )
            for d in definitions
            if d["reference"]
        ]
    )
