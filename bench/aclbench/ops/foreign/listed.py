"""The cases that one of the vendor's tests may stand for, by the tensors that it lists."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import TYPE_CHECKING, Any, NamedTuple

from aclbench.model import AttrValue, Shape, collapsed
from aclbench.ops.foreign.proposal import Proposal, joined, only_if
from aclbench.ops.signature import Parameter
from aclbench.ops.sizes import Template

if TYPE_CHECKING:
    from aclbench.ops.operator import Operator


class ListedTensor(NamedTuple):
    dtype: str
    shape: Shape
    layout: str = "contiguous"


TensorArgument = ListedTensor | list[ListedTensor] | None


class ListedInputs(NamedTuple):
    tensors: Mapping[Parameter, TensorArgument]
    attrs: Mapping[str, AttrValue]


@dataclass(frozen=True)
class ListedKernel:
    """A test of a kernel, whose inputs and attributes need not be those of the call that launches it."""

    kind: str  # such as `SoftmaxV2`
    op: str
    tensors: Sequence[TensorArgument]
    attrs: Mapping[str, Any]
    formats: frozenset[str]
    broadcasts: bool = True  # as an elementwise operator does


def neutral(**values: object) -> Callable[[ListedKernel], ListedKernel]:
    """For attributes that the entry point lacks, each with the value at which it changes nothing."""
    return lambda k: replace(k, attrs={n: v for n, v in k.attrs.items() if n not in values or v != values[n]})


def result_first(kernel: ListedKernel) -> ListedKernel:
    """Of a gradient's kernel that takes the forward result before the gradient."""
    return replace(kernel, tensors=kernel.tensors[::-1]) if kernel.kind.endswith("Grad") else kernel


def members(argument: TensorArgument) -> list[ListedTensor]:
    return [argument] if isinstance(argument, ListedTensor) else argument or []


def each_input(op: Operator, listed: ListedInputs) -> Iterator[Proposal]:
    """The case has the shape, the dtype and the layout of each."""
    plain = [
        given for p, given in listed.tensors.items() if p.kind == "input" and isinstance(given, ListedTensor)
    ]
    only_if(
        len(plain) == len(op.inputs), f"has {len(plain)} tensors in, and {op.name} takes {len(op.inputs)}"
    )
    dtypes, shapes, layouts = zip(*plain, strict=True)
    yield Proposal(op.name, dtypes, shapes, attrs=listed.attrs, layouts=layouts)


def by_sizes(op: Operator, listed: ListedInputs) -> Iterator[Proposal]:
    """The case has the members of a list, or as many of the inputs as the operator's own shapes number."""
    template, inputs, attrs = (
        op.geometry.named and op.geometry.named.shapes,
        list(listed.tensors.values()),
        listed.attrs,
    )
    only_if(template, "aclbench makes its arguments from sizes, and cannot take the vendor's")
    tensors = [member for given in inputs for member in members(given)]
    choices = dict.fromkeys(
        combinations([one.shape for one in tensors], len(Template.of(str(template)).shapes))
    )
    shapes = (
        [[one.shape for one in inputs[0]]] if inputs and isinstance(inputs[0], list) else map(list, choices)
    )
    if tensors and any(
        parameter.name == "output_size" for parameter in op.calling.unpassed
    ):  # the gradient's
        attrs = {**attrs, "output_size": joined(collapsed(tensors[0].shape[-2:]) or [0])}
    # A switch such as with_bias is not passed, and shows only in the tensors.
    switches = [[(p.name, 0), (p.name, 1)] for p in op.calling.unpassed if p.kind == "bool"]
    for chosen, dtype, switched in product(
        shapes, dict.fromkeys(one.dtype for one in tensors), product(*switches)
    ):
        yield Proposal(op.name, [dtype], chosen, attrs={**attrs, **dict(switched)})
