"""A user's own operators, built from their definitions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from aclbench.dtypes import ORDINARY
from aclbench.ops.call import Call
from aclbench.ops.catalogue import BUILT_IN, USERS_GROUP, Catalogue, split_name
from aclbench.ops.code import BACKWARD, NO_BACKWARD, Code, Declared
from aclbench.ops.define import torchline
from aclbench.ops.define.defaults import promoted
from aclbench.ops.define.dense import Dense, dense
from aclbench.ops.define.fields import Fields
from aclbench.ops.define.pieces import whole_bytes
from aclbench.ops.define.schema import of_schemas
from aclbench.ops.define.stated import Stated, stated, version
from aclbench.ops.foreign.kernels import leading_inputs
from aclbench.ops.geometry import Geometry, Shapes, Values, require
from aclbench.ops.operator import EntryPoint, Given, Operator, Own, Results
from aclbench.ops.signature import Parameter, parse_signature
from aclbench.ops.sizes import NamedSizes
from aclbench.ops.tensors import Range, Tensor, placeholder
from aclbench.own import loading
from aclbench.own.arguments import Description
from aclbench.own.definition import Definition, functions_of, is_written
from aclbench.own.functions import UserFunctions
from aclbench.own.trial import NamedFunction, require_loadable

# Every call has an output. This stands for it where none is passed, under a name that no argument can have.
_NOTHING = Parameter("output", "no output")


def _named_sizes(template: str | None, sizes: Mapping[str, Sequence[int | str]]) -> NamedSizes:
    large, small = ({name: values[end] for name, values in sizes.items()} for end in (-1, 0))
    usual = {name: list(map(int, values)) for name, values in sizes.items() if len(values) > 1}
    return NamedSizes(template, large, small, usual)


def _geometry(definition: Definition, **fields: Any) -> Geometry:
    if sizes := definition.get("sizes"):
        return Geometry(named=_named_sizes(definition.get("template"), sizes), usual=(), **fields)
    if shapes := tuple(tuple(map(tuple, shapes)) for shapes in definition["shapes"]):
        return Geometry(small=shapes[0], large=shapes[-1], usual=shapes, **fields)
    return Geometry(**fields)


def _dense(definition: Definition, description: Description, fields: Fields) -> Operator:
    """An operator whose inputs are all plain tensors of the case's shapes."""
    parameters = description.parameters
    fixed = {p.name: p.dtype for p in parameters if p.kind == "input"}
    free = [name for name, dtype in fixed.items() if not dtype]
    first = next((p.dtype for p in parameters if p.kind == "output"), None)

    def promotion(dtypes: Sequence[str], values: Values) -> str:
        if first in free:
            return dtypes[min(free.index(first), len(dtypes) - 1)]
        return (first and (fixed.get(first) or first)) or promoted(dtypes, values)

    def outputs(shapes: Shapes, values: Values) -> Shapes:
        scope = description.scope(Given((), shapes, {}, values, False, ()))
        return tuple(scope[p.name] for p in parameters if p.kind == "output") or shapes[:1]

    def bound(call: Call, inputs: Sequence[Tensor]) -> Callable[[], Results]:
        given = {**call.scalars, **dict(zip(call.op.inputs, inputs, strict=True))}
        function = loading.load(str(definition["reference"]), definition["folder"])
        return partial(function, *(given[name] for name in description.passed))

    def reference(call: Call, *wide: Tensor) -> Results:
        masks = (spec.dtype == "bool" for spec in call.inputs)
        return bound(call, [t.bool() if mask else t for t, mask in zip(wide, masks, strict=True)])()

    def eager(torch: Any, call: Call, inputs: Sequence[Tensor], *outputs: Tensor) -> Callable[[], object]:
        return torchline.copying(bound(call, inputs), outputs)

    own = Dense(
        **fields,
        promotion=promotion,
        domain=lambda call: [Range(low, high) for low, high in definition["ranges"]],
        reference=reference if definition["reference"] else None,
        eager=eager if definition["reference"] else None,
        geometry=_geometry(definition, outputs=outputs),
    )
    return dense(definition["name"], definition["summary"], parameters, own, text=definition["reference"])


def _loses_nothing(omitted: Sequence[Parameter], call: Call, family: str | None) -> bool:
    """Whether a version that lacks these arguments still makes the same call."""
    tensors = (getattr(call.specs, p.name) for p in omitted if p.role)
    specs = (spec for given in tensors if given for spec in (given if isinstance(given, list) else [given]))
    changed = {name for name, _ in call.case.attrs} & {p.name for p in omitted}
    return not changed and not any(spec.numel for spec in specs)


def _entry_points(definition: Definition, description: Description) -> list[EntryPoint]:
    found, parameters, name = [], description.parameters, definition["name"]
    for inplace in definition["forms"]:
        own = {p.name: p for p in parameters}
        if inplace and description.overwrites_first_input:
            own = {p.name: p for p in parameters if p.role != "output"}
            first = own[description.first_input]
            own[first.name] = replace(first, kind=first.kind.replace("input", "inout"))
        usual = f"aclnnInplace{name}" if inplace else f"aclnn{name}"
        for api, *names in definition.get("versions") or [[usual, *own]]:
            serves = partial(_loses_nothing, [p for p in own.values() if p.name not in names])
            found.append(EntryPoint(api, tuple(own[n] for n in names if n in own), inplace, serves))
    return found


def _stated(definition: Definition, description: Description, fields: Fields) -> Operator:
    functions, parameters = UserFunctions(definition, description), description.parameters
    first = next((p for p in parameters if p.name == description.first_output), _NOTHING)
    writes = any(map(is_written, parameters)) or True in definition["forms"]
    nothing = {} if writes else {_NOTHING.name: placeholder(definition["dtypes"][0])}
    count = len(description.shaped_by_case)
    own = Stated(
        promotion=lambda dtypes, values: description.dtype(first.dtype, first.name, dtypes),
        expected=functions.expected if definition["reference"] else None,
        held_bytes=whole_bytes if definition["reference"] else lambda call: 0,
        eager=functions.eager if definition["reference"] else None,
        torch=definition["reference"],
        prepare=functions.prepare if "prepare" in definition else None,
        two_references=definition.get("two_references", False),
        arguments=lambda given: description.arguments(given) | nothing,
        of_kernel=leading_inputs,
    )
    return stated(
        *(definition["name"], definition["summary"], _entry_points(definition, description), own),
        **fields,
        parameters=parameters,
        geometry=_geometry(definition, spread=lambda shape: (shape,) * max(1, count)),
        unpassed=description.choices if writes else (*description.choices, _NOTHING),
    )


def build(definition: Definition) -> Operator:
    python = functions_of(definition)
    own = Own(place=definition["place"], folder=definition["folder"], python=python, definition=definition)
    if "schemas" in definition:
        schemas = dict(zip(definition["forms"], definition["schemas"], strict=True))
        spellings = tuple(definition.get("spellings", ()))
        return of_schemas(
            definition["name"], schemas, own=own, product=definition["product"], spellings=spellings
        )
    description, states = Description(definition), "tensors" in definition

    def flops(call: Call) -> int:
        assert description.flops
        shapes = call.case.shapes if states else tuple(spec.shape for spec in call.inputs)
        sizes = {} if shapes else dict(call.case.sizes)
        return int(description.flops(description.scope(Given((), shapes, sizes, call.scalars, False, ()))))

    fields = Fields(
        groups=(USERS_GROUP,),
        forms=tuple(definition["forms"]),
        dtypes=tuple(definition["dtypes"]),
        usual_dtypes=tuple(definition["dtypes"]),
        flops=flops if description.flops else None,
        product=definition.get("product", "flops" in definition),
        slack=lambda call: definition["tolerance"],
        to_function=description.passed,
        own=own,
    )
    return (_stated if states else _dense)(definition, description, fields)


def _of_benchmark(code: Code, declared: Declared) -> Operator:
    """Its one empty output stands for tensors that `measure.workload` makes."""

    def arguments(given: Given) -> dict[str, Any]:
        plain = not given.shapes and len(given.dtypes) == 1 and given.layouts == ("contiguous",)
        require(plain, f"{code['name']} makes its own inputs, from sizes and one dtype")
        require(given.attrs["backward"] in BACKWARD, f"backward is one of {', '.join(BACKWARD)}")
        return {"outputs": [placeholder(given.dtype)]}

    fields = Stated(
        groups=(USERS_GROUP,),
        dtypes=tuple(dict.fromkeys([*declared["dtypes"], *(ORDINARY if declared["takes_dtype"] else ())])),
        usual_dtypes=tuple(declared["dtypes"]),
        product=declared.get("has_flops", False),
        arguments=arguments,
        to_function=declared["arguments"],
        own=Own(place=code["place"], folder=code["folder"], workload=code, impls=tuple(declared["impls"])),
    )
    entry, sizes = (
        version(code["name"], "input[] inputs, output[] outputs"),
        _named_sizes(None, declared["sizes"]),
    )
    return stated(
        code["name"],
        declared["summary"],
        [entry],
        fields,
        geometry=Geometry(named=sizes, usual=()),
        unpassed=parse_signature(f"string backward={NO_BACKWARD}"),
    )


def catalogue_of(definitions: Iterable[Definition], code: Sequence[Code] = ()) -> Catalogue:
    """The built-in operators and the user's, each of which takes the place of a built-in one of its name."""
    own = [*map(build, definitions), *(_of_benchmark(c, c["benchmark"]) for c in code if c["benchmark"])]
    taken = {split_name(op.name)[0] for op in own}
    kept = (op for op in BUILT_IN.values() if split_name(op.name)[0] not in taken)
    return Catalogue([*kept, *own], code) if own or code else BUILT_IN


def references_of(definitions: Iterable[Definition]) -> list[NamedFunction]:
    return [
        NamedFunction(
            function,
            d["folder"],
            None if "schemas" in d else Description(d).passed,
            d["place"] if key == "reference" else d.get("prepare_place", d["place"]),
            "reference" if key == "reference" else "function",
        )
        for d in definitions
        for key, function in functions_of(d).items()
    ]


def require_python(catalogue: Catalogue) -> None:
    """Try all the user's Python, where a plan that was made elsewhere or earlier is to be measured."""
    functions = [
        NamedFunction(f"{one['function']}.inputs", one["folder"], None, one["place"], "benchmark")
        if one["benchmark"]
        else NamedFunction(one["function"], one["folder"], None, one["place"], "function")
        for one in catalogue.code
    ]
    require_loadable([*references_of(catalogue.definitions), *functions])
