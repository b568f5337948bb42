"""An operator that states its own arguments: lists, optional tensors, formats, versions and named sizes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

from typing_extensions import Unpack

from aclbench.model import Case, Shape, collapsed
from aclbench.ops.call import Call
from aclbench.ops.define.defaults import of_first
from aclbench.ops.define.fields import Fields, record
from aclbench.ops.foreign import listed
from aclbench.ops.geometry import Geometry, Shapes, Values, require
from aclbench.ops.operator import Binder, EntryPoint, Given, Operator, Tree
from aclbench.ops.signature import parse_signature
from aclbench.ops.sizes import NamedSizes, Template
from aclbench.ops.tensors import Tensor

HALVES = ("float16", "bfloat16")
FROM_A2 = ("A2", "A3", "950")


class Version(TypedDict, total=False):
    inplace: bool
    serves: Callable[[Call, str | None], object]


class Stated(Fields, total=False):
    sizes: NamedSizes
    arguments: Callable[[Given], Mapping[str, Any]]
    """States the call as a `Tree` has it."""
    eager: Binder | None
    """(torch, call, every tensor by name) gives a function that writes the results."""
    torch: str | None
    """Says for people what that function runs."""
    choices: str
    """Attributes that are not passed, as a signature has them."""
    spread: Callable[[Shape], Shapes]
    """Makes all the shapes of a case from its first."""
    layouts: bool
    per_input_dtypes: bool
    any_count: bool
    """These three say that `arguments` deals with a layout, several dtypes, or any number of shapes."""


def version(api: str, signature: str, **fields: Unpack[Version]) -> EntryPoint:
    """`api` is without `aclnn`. The versions of an operator call the same argument by the same name."""
    return EntryPoint(f"aclnn{api}", parse_signature(signature), **fields)


def by_name(names: Sequence[str | None], function: Callable[[], Sequence[Any]]) -> Callable[[], Any]:
    """Names the first results of a function that gives others than ours. None skips one."""
    places = [(name, place) for place, name in enumerate(names) if name]

    def run() -> dict[str, Any]:
        results = function()
        return {name: results[place] for name, place in places}

    return run


def _spell_shapes(op: Operator, shapes: Sequence[Shape]) -> tuple[Shape, ...]:
    return op.geometry.spread(shapes[0]) if op.geometry.spread and len(shapes) == 1 else tuple(shapes)


def stated(name: str, summary: str, entries: Sequence[EntryPoint], fields: Stated, **more: Any) -> Operator:
    """`more` are fields of the record that no family gives."""
    given: dict[str, Any] = {**fields, **more}
    arguments, eager, rule = (
        given.pop("arguments"),
        given.pop("eager", None),
        given.get("rule", lambda call: None),
    )

    def tree(op: Operator, case: Case, scalars: Values) -> Tree:
        named, sizes = op.geometry.named, {} if case.shapes else dict(case.sizes)
        if named and named.shapes is None:
            takes = f"{name} takes the sizes {', '.join(named.large)}"
            require(sizes.keys() == named.large.keys(), f"{takes}; give them with --size, and no shape")
            require(all(sizes.values()), f"{takes}, each 1 or more")
        attrs, layouts = (
            {**scalars, **{k: v for k, v in case.attrs if k == "out"}},
            tuple(case.layout.split("+")),
        )
        return Tree(
            arguments(Given(case.dtypes, case.shapes, sizes, attrs, case.inplace, layouts)), case.dtypes[:1]
        )

    def broken_rule(call: Call) -> str | None:
        asked = dict(call.case.attrs).get("out", out := call.output.dtype)
        return rule(call) if asked == out else f"{name} writes {out} here; not {asked}"

    def kernel(torch: Any, call: Call, inputs: Sequence[Tensor], *outputs: Tensor) -> Callable[[], object]:
        function: Callable[[], object] = eager(
            torch, call, call.named([*inputs, *outputs[: len(call.results)]])
        )
        return function

    defaults = {
        "parameters": tuple({p.name: p for entry in reversed(entries) for p in entry.parameters}.values()),
        "forms": tuple(sorted({entry.inplace for entry in entries})),
        "promotion": of_first,
    }
    settled = {
        "name": name,
        "summary": summary,
        "entry_points": tuple(entries),
        "text": given.pop("torch", None),
        "tree": tree,
        "spell_dtypes": lambda op, dtypes: collapsed(dtypes),
        "spell_shapes": _spell_shapes,
        "rule": broken_rule,
        "kernel": eager and kernel,
        "of_listed": listed.by_sizes,
    }
    return record(defaults | given | settled)


def define_stated(
    group: str, name: str, signature: str | Sequence[EntryPoint], summary: str, **fields: Unpack[Stated]
) -> Operator:
    sizes, arguments = fields.pop("sizes"), fields["arguments"]
    layouts, dtypes = fields.pop("layouts", False), fields.pop("per_input_dtypes", False)
    count = (
        None
        if fields.pop("any_count", False)
        else len(Template.of(sizes.shapes).shapes)
        if sizes.shapes
        else 0
    )

    def checked(given: Given) -> Mapping[str, Any]:
        require(layouts or given.layouts == ("contiguous",), f"{name} is measured on contiguous inputs only")
        require(dtypes or len(given.dtypes) == 1, f"{name} takes one dtype")
        require(count in (None, len(given.shapes)), f"{name} takes shapes like {sizes.shapes}")
        return arguments(given)

    geometry = Geometry(spread=fields.pop("spread", None), named=sizes, usual=())
    entries, unpassed = (
        [version(name, signature)] if isinstance(signature, str) else signature,
        parse_signature(fields.pop("choices", "")),
    )
    given = Stated(groups=(group,)) | fields | Stated(arguments=checked)
    return stated(name, summary, entries, given, geometry=geometry, unpassed=unpassed)


def define_called(
    group: str, name: str, signature: str | EntryPoint, summary: str, **fields: Unpack[Stated]
) -> Operator:
    """On an NPU, `on_npu` is the call, and torch_npu builds the C calls of whichever version it takes.

    So the signature lists only our own tensors and attributes, and the entry point is only a name.
    """
    entries = signature if isinstance(signature, str) else [signature]
    defaults = Stated(through_torch=True, families=FROM_A2, dtypes=HALVES)
    return define_stated(group, name, entries, summary, **defaults | fields)
