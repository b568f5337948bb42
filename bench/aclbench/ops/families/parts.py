"""A tensor in parts, for a reference that works on each element or each row alone."""

from __future__ import annotations

import math
from collections.abc import Sequence

from aclbench.model import Shape
from aclbench.ops.expected import spans
from aclbench.ops.geometry import longest_other_axis

Index = tuple[slice, ...]
# `spans` cuts for matrix products. Parts this much smaller stay in cache through a chain of steps.
_FINER = 16


def parts(shape: Shape, whole: Sequence[int] = (), most: float = math.inf) -> list[Index]:
    """Indexes that cover the shape and cut none of the axes `whole`. Each has the bounds of every axis.

    Of a shape with more than `most` elements, they cover about that many, from all over it.
    """
    everything = tuple(slice(0, size) for size in shape)
    if (axis := longest_other_axis(shape, whole)) is None:
        return [everything]
    numel = math.prod(shape)
    cuts = spans(shape[axis], _FINER * numel, numel, min(most, numel))
    return [(*everything[:axis], cut, *everything[axis + 1 :]) for cut in cuts]
