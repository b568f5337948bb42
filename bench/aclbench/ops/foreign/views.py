"""Proposals from the tensors of a recorded call, with their strides in the catalogue's words."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from aclbench.model import LAYOUTS, AttrValue, Shape
from aclbench.ops.call import Call
from aclbench.ops.foreign.proposal import Proposal, joined, writes
from aclbench.ops.foreign.torchcalls import TorchCall, View
from aclbench.ops.operator import CallReader, Operator
from aclbench.ops.tensors import tensor_spec

Proposals = Iterator[Proposal | TorchCall]
OTHER_STRIDES = "strides that the case cannot have are replaced by dense ones"


def _lies_as(view: View, layout: str) -> bool:
    strides = tensor_spec(view.dtype, view.shape, layout).strides
    return all(size <= 1 or a == b for size, a, b in zip(view.shape, view.strides, strides, strict=True))


def layouts_of(views: Sequence[View]) -> tuple[list[str], str | None]:
    """The nearest layout of each, and what that assumes."""
    exact = [next((layout for layout in LAYOUTS if _lies_as(view, layout)), None) for view in views]
    nearest = [
        layout or ("transposed" if view.strides[-2:-1] == (1,) and view.shape[-2] > 1 else "contiguous")
        for layout, view in zip(exact, views, strict=True)
    ]
    return nearest, None if all(exact) else OTHER_STRIDES


def unless_contiguous(views: Iterable[View]) -> str | None:
    """What is assumed by an operator that has no layouts."""
    return None if all(_lies_as(view, "contiguous") for view in views) else OTHER_STRIDES


def unexpanded(view: View) -> View:
    """With 1 for each axis that `expand` has stretched."""
    sizes = zip(view.shape, view.strides, strict=True)
    return replace(view, shape=tuple(size if stride else min(size, 1) for size, stride in sizes))


def _stored_order(view: View) -> list[int]:
    """The axes from the outermost in memory. One of size 1 keeps its place."""
    moving = [axis for axis, size in enumerate(view.shape) if size > 1]
    ranked = iter(sorted(moving, key=lambda axis: -view.strides[axis]))
    return [next(ranked) if axis in moving else axis for axis in range(len(view.shape))]


def _permuted(view: View, order: Sequence[int]) -> View:
    return replace(
        view, shape=tuple(view.shape[a] for a in order), strides=tuple(view.strides[a] for a in order)
    )


def _whole(part: View) -> Shape | None:
    """The smallest dense tensor of which this is a slice."""
    whole, inner = list(part.shape), 1
    moving = [axis for axis, size in enumerate(part.shape) if size > 1]
    if part.strides[moving[-1]] != 1:
        return None
    for outer, axis in zip(moving[-2::-1], moving[:0:-1], strict=True):
        whole[axis], rest = divmod(part.strides[outer], inner)
        if rest or whole[axis] < part.shape[axis]:
            return None
        inner = part.strides[outer]
    return tuple(whole)


def gives(output: View) -> Callable[[Call], list[str]]:
    return writes(output.shape, output.dtype)


def of_views(
    op: str, inputs: Sequence[View], output: View, *assumed: str | None, **attrs: AttrValue
) -> Proposal:
    """The case has these inputs' shapes, and the dtype of the first."""
    shapes, told = [view.shape for view in inputs], [*assumed, unless_contiguous(inputs)]
    return Proposal(op, [inputs[0].dtype], shapes, gives(output), attrs, assumed=told)


def with_arguments(*inputs: str, assumed: str | None = None, attrs: Sequence[str] = ()) -> CallReader:
    """Reads a call whose arguments of these names are the inputs and the attributes."""

    def read(op: Operator, call: TorchCall) -> Proposals:
        given = {name: int(call[name]) for name in attrs}
        yield replace(
            of_views(op.name, [call[name] for name in inputs], call.output, assumed, **given),
            inplace=call.inplace,
        )

    return read


def each(names: str, reader: CallReader) -> dict[str, CallReader]:
    return dict.fromkeys(names.split(), reader)


def copy_of(source: View, target: View) -> Proposal:
    """Axes are taken in the target's order in memory, so that a copy between like layouts is a plain one."""
    if source.shape == target.shape:
        order = _stored_order(target)
        source, target = _permuted(source, order), _permuted(target, order)
    source, of_target = unexpanded(source), unless_contiguous([target])
    (layout,), of_source = layouts_of([source])
    if of_source and (source.dtype, source.shape) == (target.dtype, target.shape):
        order = _stored_order(source)
        stored = _permuted(source, order)
        if moved := [place for place, axis in enumerate(order) if place != axis]:
            dims = joined([order.index(axis) for axis in range(moved[-1] + 1)])
            assumed = [of_target, unless_contiguous([stored])]
            return Proposal(
                "CopyPermute", [source.dtype], [stored.shape], gives(target), {"dims": dims}, assumed=assumed
            )
        if whole := _whole(source):
            return Proposal(
                "CopySlice", [source.dtype], [whole, source.shape], gives(target), assumed=[of_target]
            )
    dtypes, shapes = [target.dtype, source.dtype], [target.shape, source.shape]
    return Proposal("Copy", dtypes, shapes, gives(target), layouts=[layout], assumed=[of_target, of_source])


def cast_of(source: View, output: View) -> Proposal:
    copy = copy_of(source, output)
    if copy.op != "Copy" or source.dtype == output.dtype or copy.shapes[0] != copy.shapes[1]:
        return copy
    return replace(
        copy, op="Cast", dtypes=[source.dtype], shapes=copy.shapes[1:], attrs={"out": output.dtype}
    )
