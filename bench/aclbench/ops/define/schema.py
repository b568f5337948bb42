"""An operator of `torch.ops`, from its schema. Only torch knows its results, so the worker learns those."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import islice
from typing import Any

from aclbench.dtypes import DTYPES, ORDINARY
from aclbench.model import AttrValue, Case, Shape, collapsed
from aclbench.ops import contents
from aclbench.ops.call import Call
from aclbench.ops.define.defaults import of_first
from aclbench.ops.define.fields import record
from aclbench.ops.geometry import Geometry, Malformed, Values, require
from aclbench.ops.operator import FLOATS, EntryPoint, Operator, Tree
from aclbench.ops.schemas import NONE, REQUIRED, Argument, Schema, is_attribute, is_tensor, unspelled
from aclbench.ops.signature import TORCH_VALUE, Parameter, array_items
from aclbench.ops.sizes import NamedSizes
from aclbench.ops.tensors import TensorSpec, laid_out, placeholder
from aclbench.units import plural

GROUP = "torch"
RESULTS, UPSTREAM = "return", "upstream gradient"  # no argument can have these names
AUTO = "auto"
_USUAL_DTYPES = {"int64": re.compile(r"ind(ex|ices)\d?|offsets"), "bool": re.compile("mask|condition")}
_MATRICES = Geometry(
    small=((64, 64),), large=((2048, 2048),), usual=tuple(((4**n,) * 2,) for n in range(2, 6))
)
_EXAMPLES = {"int": 1, "float": 0.5, "Scalar": 2, "bool": "false", "ScalarType": "float32"}


class Incomplete(Malformed):
    """The case lacks an argument, or has one of the wrong type."""


def _tensors(schema: Schema) -> list[Argument]:
    return list(filter(is_tensor, schema["arguments"]))


def _is_sized(schema: Schema) -> bool:
    """Whether it makes a tensor from nothing, so that the case's shape is its `size`."""
    return not _tensors(schema) and any(one["name"] == "size" for one in schema["arguments"])


def attributes_of(schema: Schema) -> list[Argument]:
    """Where there is no tensor, the case's shape and dtype stand for `size` and `dtype`."""
    taken = () if _tensors(schema) else ("size", "dtype")
    return [one for one in schema["arguments"] if is_attribute(one) and one["name"] not in taken]


def example(name: str, schema: Schema) -> str:
    """A command with a value for every argument that has no default."""
    count = sum(not one["type"].endswith("?") for one in _tensors(schema)) or _is_sized(schema)
    shape = [f"--shape {'+'.join(['64x64'] * count)}"] * bool(count)
    lacking = (one for one in attributes_of(schema) if one["default"] == REQUIRED)
    attrs = [f"--attr {one['name']}={_EXAMPLES.get(one['type'].rstrip('[]'), 'WORD')}" for one in lacking]
    return " ".join(["aclbench run", name, *shape, *attrs])


def members(schema: Schema, count: int, attrs: Values) -> dict[str, list[bool]]:
    """For each tensor argument, which of its places get one of `count` tensors.

    Lists share equally what the required ones leave. Without a list, that goes to the first optional ones.
    """
    found: dict[str, list[bool]] = {}
    lists, optional = list[str](), list[str]()
    for one in _tensors(schema):
        name, said = one["name"], attrs.get(one["name"], AUTO) if one["type"] != "Tensor" else 1
        most = 2**12 if "[" in one["type"] else 1
        if said == AUTO:
            (lists if one["type"].endswith("]") else optional).append(name)
            found[name] = []
        elif one["type"] == "Tensor?[]" and re.fullmatch(r"[01](\+[01])+", str(said)):
            found[name] = [item == "1" for item in array_items(said)]
        else:
            require(said in (NONE, *range(most + 1)), f"{name}={said}: give how many tensors it has, or none")
            found[name] = [True] * (0 if said == NONE else said)
    left = max(0, count - sum(map(sum, found.values())))
    return found | ({n: [True] * (left // len(lists)) for n in lists} or {n: [True] for n in optional[:left]})


def _usual_dtype(name: str, dtype: str) -> str:
    return next((usual for usual, names in _USUAL_DTYPES.items() if names.fullmatch(name)), dtype)


def _each(given: Sequence[Any], count: int, what: str) -> list[Any]:
    require(len(given) in (1, count), f"the case has {plural(count, 'tensor')}, and {len(given)} {what}")
    return list(given) * (count if len(given) == 1 else 1)


def _value(argument: Argument, value: AttrValue) -> Any:
    if value == REQUIRED:
        raise Incomplete(f"the argument {argument['name']} has no default, and no value was given")
    try:
        return unspelled(argument, value)
    except ValueError as wanted:
        raise Incomplete(f"{argument['name']}={value}: it takes {wanted}") from None


def _tree(op: Operator, case: Case, scalars: Values) -> Tree:
    schema = op.torch.schemas[case.inplace]
    require("out" not in dict(case.attrs), "torch settles the dtype of the result; remove the attribute out")
    stated: dict[str, Any] = {one["name"]: _value(one, scalars[one["name"]]) for one in attributes_of(schema)}
    stated |= {RESULTS: [placeholder(case.dtypes[0])], "members": members(schema, len(case.shapes), scalars)}
    names = [name for name, places in stated["members"].items() for given in places if given]
    if not _tensors(schema):
        require(len(case.shapes) == _is_sized(schema), f"it takes {plural(_is_sized(schema), 'shape')}")
        return Tree({**stated, "size": list(*case.shapes), "dtype": case.dtypes[0]}, ())
    if len(case.shapes) not in (1, len(names)):
        raise Incomplete(f"it takes {plural(len(names), 'tensor')} here, not {len(case.shapes)} shapes")
    dtypes = case.dtypes if len(case.dtypes) > 1 else [_usual_dtype(name, case.dtypes[0]) for name in names]
    said = array_items(scalars["contents"]) if op.scalars["contents"] == contents.ANY else [contents.ANY]
    parts = {"dtypes": dtypes, "shapes": case.shapes, "layouts": case.layout.split("+"), "contents": said}
    specs = []
    for dtype, shape, layout, held in zip(*(_each(v, len(names), k) for k, v in parts.items()), strict=True):
        spec = laid_out(dtype, shape, layout)
        specs.append(replace(spec, fill=contents.stated(held, spec)))
    require(
        case.layout == "contiguous" or any(s.strides != laid_out(s.dtype, s.shape).strides for s in specs),
        f"no tensor has enough axes for the layout {case.layout}",
    )
    left = iter(specs)
    for one in _tensors(schema):
        own: list[TensorSpec] = list(islice(left, sum(stated["members"][one["name"]])))
        stated[one["name"]] = own if own and "[" in one["type"] else next(iter(own), None)
    wanted = [] if scalars["backward"] == NONE else array_items(scalars["backward"])
    require(
        all(name in names for name in wanted), f"backward names some of {', '.join(dict.fromkeys(names))}"
    )
    require(not (wanted and case.inplace), "backward is only for the form that is out of place")
    return Tree({**stated, "gradients of": wanted}, ())


def overload_of(torch: Any, schema: Schema) -> Any:
    return reduce(getattr, schema["overload"].split("."), torch.ops)


def _passed(torch: Any, call: Call, t: Any, argument: Argument) -> Any:
    name, kind = argument["name"], argument["type"]
    if is_tensor(argument):
        given, places = getattr(t, name), call.values["members"][name]
        if "[" not in kind or (kind.endswith("?") and not places):
            return given
        left = iter(given or ())
        return [next(left) if place else None for place in places]
    if kind.startswith("Device") and not (call.inputs and kind.endswith("?")):
        return torch.device(call.values["device"])
    value = call.values.get(name) if is_attribute(argument) else None
    if value is not None and kind.startswith("ScalarType"):
        is_widened = DTYPES[value].kind == "float" and call.values.get("widened to")
        return getattr(torch, call.values["widened to"] if is_widened else DTYPES[value].held_as or value)
    return getattr(torch, value) if value is not None and kind.startswith("MemoryFormat") else value


def passed(torch: Any, call: Call, t: Any) -> list[Any]:
    """What a user's function gets."""
    arguments = call.op.torch.schemas[call.case.inplace]["arguments"]
    return [_passed(torch, call, t, one) for one in arguments if is_tensor(one) or is_attribute(one)]


def forward(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    overload = overload_of(torch, schema := call.op.torch.schemas[call.case.inplace])
    each = list(zip(schema["arguments"], overload._schema.arguments, strict=True))
    listed = [_passed(torch, call, t, ours) for ours, _ in each if not ours["keyword"]]
    named = {theirs.name: _passed(torch, call, t, ours) for ours, theirs in each if ours["keyword"]}
    return partial(overload, *listed, **named)


def bind(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    """With `backward`, the forward call is made now, and the function makes the backward pass."""
    if not (names := call.values.get("gradients of")):
        return forward(torch, call, t)
    given = (getattr(t, name) for name in names)
    leaves = [one for own in given for one in (own if isinstance(own, list) else [own])]
    with torch.enable_grad():
        for leaf in leaves:
            leaf.requires_grad_()
        result = forward(torch, call, t)()
    first = result[0] if isinstance(result, tuple | list) else result
    return partial(torch.autograd.grad, first, leaves, getattr(t, UPSTREAM), retain_graph=True)


def _spell_dtypes(schema: Schema, op: Operator, dtypes: Sequence[str]) -> tuple[str, ...]:
    """One dtype stands for all tensors but indices and masks."""
    names = [one["name"] for one in _tensors(schema)]
    if not any(_usual_dtype(name, "") for name in names):
        return collapsed(dtypes)
    is_settled = all(one["type"] == "Tensor" for one in _tensors(schema))
    first = next((d for name, d in zip(names, dtypes, strict=False) if not _usual_dtype(name, "")), dtypes[0])
    return (
        (first,) if is_settled and list(dtypes) == [_usual_dtype(n, first) for n in names] else tuple(dtypes)
    )


def _spell_shapes(schema: Schema, op: Operator, shapes: Sequence[Shape]) -> tuple[Shape, ...]:
    return (
        collapsed(shapes)
        if [one["type"] for one in _tensors(schema)] == ["Tensor"] * len(shapes)
        else tuple(shapes)
    )


def of_schemas(name: str, schemas: Mapping[bool, Schema], **fields: Any) -> Operator:
    """`schemas` are by form, and take the same arguments."""
    schema = schemas[min(schemas)]
    tensors = _tensors(schema)
    passed = (
        *(Parameter("input[]" if "[" in one["type"] else "input", one["name"]) for one in tensors),
        *(Parameter(TORCH_VALUE, one["name"], one["default"]) for one in attributes_of(schema)),
        Parameter("output[]", RESULTS),
    )
    chosen = {one["name"]: AUTO for one in tensors if one["type"] != "Tensor" and one["name"] != "out"}
    chosen |= {"contents": contents.ANY, "backward": NONE} if tensors else {}
    given = {
        "name": name,
        "summary": schema["text"],
        "groups": (GROUP,),
        "parameters": passed,
        "forms": tuple(sorted(schemas)),
        "entry_points": tuple(EntryPoint(one["overload"], passed, form) for form, one in schemas.items()),
        "geometry": _MATRICES
        if tensors or _is_sized(schema)
        else Geometry(named=NamedSizes(None, {}), usual=()),
        "tree": _tree,
        "spell_dtypes": partial(_spell_dtypes, schema),
        "spell_shapes": partial(_spell_shapes, schema),
        "promotion": of_first,
        "unpassed": tuple(
            Parameter(TORCH_VALUE, *one)
            for one in chosen.items()
            if one[0] not in {p.name for p in passed if not p.role}
        ),
        "to_function": [one["name"] for one in schema["arguments"] if is_tensor(one) or is_attribute(one)],
        "through_torch": True,
        "dtypes": (*FLOATS, *(dtype for dtype in ORDINARY if dtype not in FLOATS)),
        "typed_scalars": tuple(
            one["name"] for one in attributes_of(schema) if one["type"].startswith("Scalar")
        ),
        "text": f"torch.ops.{schema['overload']}",
        "on_npu": bind,
        "schemas": schemas,
        "of_listed": lambda op, listed: (),
    }
    return record(given | fields)
