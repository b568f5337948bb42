"""How an operator's shapes hang together."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, NamedTuple

from aclbench.model import Shape, format_shape
from aclbench.ops.sizes import NamedSizes

Shapes = tuple[Shape, ...]
Values = Mapping[str, Any]

SIZE_WORDS = ("small", "large", "usual")


class Malformed(Exception):
    """A case that does not even have an output shape."""


class Split(NamedTuple):
    """An axis of each tensor along which the work falls into independent parts. None takes an input whole."""

    inputs: tuple[int | None, ...]
    outputs: tuple[int, ...]


def require(holds: object, rule: str) -> None:
    """Refuse a case that breaks one of its operator's rules. The rule becomes the reason in its row."""
    if not holds:
        raise Malformed(rule)


def broadcast(shapes: Sequence[Shape]) -> Shape:
    sizes = []
    for axis in zip_longest(*map(reversed, shapes), fillvalue=1):
        others = set(axis) - {1}
        if len(others) > 1:
            raise Malformed(f"shapes {' and '.join(map(format_shape, shapes))} do not broadcast")
        sizes.append(others.pop() if others else 1)
    return tuple(reversed(sizes))


def axes_of(dims: int | Sequence[int], shape: Shape) -> tuple[int, ...]:
    """The named axes, counted from 0. As in torch, a rank-0 tensor answers to 0 and -1 and has none."""
    named, rank = (dims,) if isinstance(dims, int) else dims, max(1, len(shape))
    for dim in named:
        if not -rank <= dim < rank:
            raise Malformed(f"the shape {format_shape(shape)} has no axis {dim}")
    axes = tuple(dim % rank for dim in named)
    if len(set(axes)) < len(axes):
        raise Malformed(f"dim names an axis of {format_shape(shape)} twice")
    return axes if shape else ()


def longest_other_axis(shape: Shape, taken: Sequence[int]) -> int | None:
    return max((axis for axis in range(len(shape)) if axis not in taken), key=shape.__getitem__, default=None)


@dataclass(frozen=True)
class Geometry:
    """The defaults are those of an elementwise operator."""

    outputs: Callable[[Shapes, Values], Shapes] | None = None
    """The outputs' shapes, or Malformed. None: the inputs broadcast, and each element stands alone."""
    spread: Callable[[Shape], Shapes] | None = None
    """The inputs' shapes where a case gives only one. None: they all have it."""
    split: Callable[[Shapes, Values], Split | None] = lambda shapes, values: None
    """Lets a large result be checked in parts."""
    small: Shapes = ((2**12,),)
    large: Shapes = ((2**22,),)
    usual: tuple[Shapes, ...] = tuple(((2**power,),) for power in range(8, 23, 2))

    named: NamedSizes | None = None
    """For `--size`. Where `usual` is empty, the three words come from these too."""

    def sizes(self, word: str) -> tuple[Shapes, ...]:
        """What one of SIZE_WORDS stands for."""
        return {"small": (self.small,), "large": (self.large,), "usual": self.usual}[word]


# For operators that work along the last axis: tokens by a hidden size.
ROWS = NamedSizes("TxH", {"T": 4096, "H": 1024}, {"T": 16, "H": 256}, {"T": [4**n for n in range(1, 8)]})
ROW_SIZES: dict[str, Any] = {
    "small": ((16, 256),),
    "large": ((4096, 1024),),
    "usual": tuple(((2**power, 1024),) for power in range(2, 15, 2)),
    "named": ROWS,
}
