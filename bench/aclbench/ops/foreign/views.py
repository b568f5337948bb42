"""Proposals from the tensors of a recorded call, with their strides in the catalogue's words."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from aclbench.model import LAYOUTS, AttrValue, Shape
from aclbench.ops.call import Call
from aclbench.ops.foreign.proposal import OTHER_ARGUMENTS, Proposal, joined, only_if, writes
from aclbench.ops.foreign.torchcalls import TorchCall, View
from aclbench.ops.operator import CallReader, Operator
from aclbench.ops.tensors import laid_out

Proposals = Iterator[Proposal | TorchCall]
OTHER_STRIDES = "the catalogue has no such strides"


def lies_as(view: View, layout: str = "contiguous") -> bool:
    strides = laid_out(view.dtype, view.shape, layout).strides
    pairs = zip(view.shape, view.strides, strides, strict=True)
    return not view.numel or all(size == 1 or ours == theirs for size, theirs, ours in pairs)


def layout_of(view: View, among: Sequence[str] = LAYOUTS) -> str | None:
    return next((layout for layout in among if lies_as(view, layout)), None)


def layouts_of(views: Sequence[View]) -> list[str]:
    found = [layout for view in views if (layout := layout_of(view))]
    only_if(len(found) == len(views), OTHER_STRIDES)
    return found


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
    op: str, inputs: Sequence[View], output: View, assumed: str | None = None, **attrs: AttrValue
) -> Proposal:
    """The case has these inputs' shapes, and the dtype of the first. `assumed` is about contents alone."""

    def misfits(call: Call) -> Iterator[str]:
        yield from gives(output)(call)
        for view in inputs:
            if (
                dtypes := {one.dtype for one in call.tensors if one.shape == view.shape}
            ) and view.dtype not in dtypes:
                yield OTHER_ARGUMENTS

    only_if(all(map(lies_as, inputs)), OTHER_STRIDES)
    return Proposal(op, [inputs[0].dtype], [view.shape for view in inputs], misfits, attrs, assumed=[assumed])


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
    source, copy = unexpanded(source), partial(Proposal, misfits=gives(target), has_strides=True)
    only_if(lies_as(target), OTHER_STRIDES)
    if not layout_of(source) and (source.dtype, source.shape) == (target.dtype, target.shape):
        order = _stored_order(source)
        stored = _permuted(source, order)
        if moved := [place for place, axis in enumerate(order) if place != axis]:
            only_if(lies_as(stored), OTHER_STRIDES)
            dims = joined([order.index(axis) for axis in range(moved[-1] + 1)])
            return copy("CopyPermute", [source.dtype], [stored.shape], attrs={"dims": dims})
        if whole := _whole(source):
            return copy("CopySlice", [source.dtype], [whole, source.shape])
    layouts = layouts_of([source])
    return copy("Copy", [target.dtype, source.dtype], [target.shape, source.shape], layouts=layouts)


def cast_of(source: View, output: View) -> Proposal:
    copy = copy_of(source, output)
    if copy.op != "Copy" or source.dtype == output.dtype or copy.shapes[0] != copy.shapes[1]:
        return copy
    return replace(
        copy, op="Cast", dtypes=[source.dtype], shapes=copy.shapes[1:], attrs={"out": output.dtype}
    )
