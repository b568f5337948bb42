"""What a tensor's strides are in the catalogue's words, and the copies that they call for."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from aclbench.model import LAYOUTS, Shape
from aclbench.ops.tensors import tensor_spec
from aclbench.recording.torchcalls import Reading, View, joined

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


def copy_of(source: View, target: View) -> Reading:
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
            return Reading(
                "CopyPermute", [source.dtype], [stored.shape], target, {"dims": dims}, assumed=assumed
            )
        if whole := _whole(source):
            return Reading("CopySlice", [source.dtype], [whole, source.shape], target, assumed=[of_target])
    dtypes, shapes = [target.dtype, source.dtype], [target.shape, source.shape]
    return Reading("Copy", dtypes, shapes, target, layouts=[layout], assumed=[of_target, of_source])
