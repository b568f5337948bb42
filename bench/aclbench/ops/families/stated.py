"""An operator that states its own arguments: lists, optional tensors, formats, versions and named sizes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from aclbench.model import Shape
from aclbench.ops.expected import Piece, Precision
from aclbench.ops.families.defaults import AROUND_ZERO, of_first
from aclbench.ops.geometry import Geometry, Shapes, require
from aclbench.ops.operator import FLOATS, Call, EntryPoint, Given, Operator
from aclbench.ops.signature import parse_signature
from aclbench.ops.sizes import NamedSizes, Template
from aclbench.ops.tensors import Tensor

HALVES = ("float16", "bfloat16")
FROM_A2 = ("A2", "A3", "950")


def version(api: str, signature: str, **fields: Any) -> EntryPoint:
    """`api` is without `aclnn`. The versions of an operator call the same argument by the same name."""
    return EntryPoint(f"aclnn{api}", parse_signature(signature), **fields)


def by_name(names: Sequence[str | None], function: Callable[[], Sequence[Any]]) -> Callable[[], Any]:
    """Names the first results of a function that gives others than ours. None skips one."""
    places = [(name, place) for place, name in enumerate(names) if name]

    def run() -> dict[str, Any]:
        results = function()
        return {name: results[place] for name, place in places}

    return run


def define_stated(
    group: str,
    name: str,
    signature: str | Sequence[EntryPoint],
    summary: str,
    *,
    sizes: NamedSizes,
    arguments: Callable[[Given], Mapping[str, Any]],
    expected: Callable[[Call, Any, Precision], Piece | Iterable[Piece]] | None,
    eager: Callable[[Any, Call, Any], Callable[[], object]],
    torch: str,
    on_npu: Callable[[Any, Call, Any], Callable[[], Any]],
    choices: str = "",
    spread: Callable[[Shape], Shapes] | None = None,
    layouts: bool = False,
    per_input_dtypes: bool = False,
    any_count: bool = False,
    **fields: Any,
) -> Operator:
    """`eager` is (torch, call, every tensor by name), and gives a function that writes the results.

    `torch` says for people what that function runs. `on_npu` is (torch, call, the inputs by name), and gives
    one call through torch_npu. `spread` makes all the shapes of a case from its first.
    A case is refused if it has a layout, several dtypes, or another number of shapes than `sizes` has, unless
    `layouts`, `per_input_dtypes` or `any_count` says that `arguments` deals with that.
    """
    versions = (version(name, signature),) if isinstance(signature, str) else tuple(signature)
    parameters = {p.name: p for entry in reversed(versions) for p in entry.parameters}
    example = Template.of(sizes.shapes).shapes if sizes.shapes else ()

    def checked(given: Given) -> Mapping[str, Any]:
        require(layouts or given.layouts == ("contiguous",), f"{name} is measured on contiguous inputs only")
        require(per_input_dtypes or len(given.dtypes) == 1, f"{name} takes one dtype")
        require(any_count or len(given.shapes) == len(example), f"{name} takes shapes like {sizes.shapes}")
        return arguments(given)

    def bound(torch: Any, call: Call, inputs: Sequence[Tensor], *outputs: Tensor) -> Callable[[], object]:
        return eager(torch, call, call.named([*inputs, *outputs[: len(call.results)]]))

    defaults: dict[str, Any] = {
        "groups": (group,),
        "forms": tuple(sorted({entry.inplace for entry in versions})),
        "dtypes": FLOATS,
        "promotion": of_first,
        "domain": lambda call: (AROUND_ZERO,),
        "reference": None,
    }
    return Operator(
        name,
        summary,
        parameters=tuple(parameters.values()),
        versions=versions,
        choices=parse_signature(choices),
        geometry=Geometry(spread=spread, named=sizes),
        arguments=checked,
        expected=expected,
        eager=bound,
        torch=torch,
        on_npu=on_npu,
        **defaults | fields,
    )
