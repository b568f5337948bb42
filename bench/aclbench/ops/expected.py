"""What a reference needs to state a result piece by piece, in little time and memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from aclbench.model import Shape
from aclbench.ops.geometry import longest_other_axis
from aclbench.ops.tensors import Tensor

T = TypeVar("T")

_PART_NUMEL = 2**20  # large enough that a matrix product runs at speed
# One core needs a second or two for this much in float64. Of more work, parts from all over are checked.
MOST_FLOPS = 2**35


class At(NamedTuple):
    """The values of `result[where]`."""

    where: Any
    values: Tensor
    operands: Sequence[Tensor] = ()  # element by element, where the operator works so
    also_right: Callable[[Tensor], bool] | None = None
    """Whether other values are as right as these, such as the same indices in another order."""


class NoReference(Exception):
    """The reference failed, so nothing is known of the result."""


Piece = Mapping[str, Any]
"""By a result's name: a tensor or an At, or for a list, a sequence of those. Other results are left out."""


@dataclass(frozen=True)
class Precision:
    """How a reference computes: in float64, or as a good kernel would, which is the second reference."""

    torch: Any
    held: Any = None
    """For the second reference, torch's dtype of the case."""
    jitter: float = 0
    """The share by which each input is moved up or down, to learn the size of a result's terms."""
    generator: Any = None

    def wide(self, tensor: Tensor) -> Tensor:
        """A copy to compute with. Integers become floats too, so keep indices as they are."""
        return self.shaken(tensor.to(self.torch.float32 if self.held else self.torch.float64, copy=True))

    def shaken(self, copy: Tensor) -> Tensor:
        """Every widened input passes through here."""
        if not (self.jitter and (copy.is_floating_point() or copy.is_complex())):
            return copy
        ups = self.torch.randint(2, copy.shape, generator=self.generator, dtype=self.torch.float64)
        return copy.mul_(ups.mul_(2 * self.jitter).add_(1 - self.jitter))

    def stored(self, tensor: Tensor) -> Tensor:
        """An intermediate result that a kernel keeps in the case's dtype."""
        return tensor.to(self.held).to(tensor.dtype) if self.held else tensor


def spread_out(parts: Sequence[T], share: float) -> list[T]:
    """That share of the parts, evenly apart, with the first and the last among them."""
    count = min(len(parts), max(2, math.floor(len(parts) * share)))
    return [parts[i * (len(parts) - 1) // max(1, count - 1)] for i in range(count)]


def spans(length: int, numel: int, flops: float = 0, most_flops: float = MOST_FLOPS) -> list[slice]:
    """An axis in parts of bounded size, for work on `numel` elements in all.

    If all of it costs more than `most_flops`, only some are given, the first and the last among them.
    """
    step = max(1, _PART_NUMEL * length // max(1, numel))
    if flops > most_flops:
        step = min(step, max(1, int(length * most_flops / flops / 2)))
    starts = range(0, length, step)
    chosen = spread_out(starts, most_flops / max(1, flops))
    return [slice(start, min(start + step, length)) for start in chosen]


def parts(
    shape: Shape, whole: Sequence[int] = (), most: float = math.inf, finer: int = 16
) -> list[tuple[slice, ...]]:
    """Indexes that cover the shape. They leave the axes `whole` open, and have the bounds of the others.

    Of a shape with more than `most` elements, they cover about that many, from all over it. Parts are `finer`
    times smaller than those of `spans`, so that they stay in cache through a chain of steps.
    """
    everything = tuple(slice(None) if axis in whole else slice(0, size) for axis, size in enumerate(shape))
    if (axis := longest_other_axis(shape, whole)) is None:
        return [everything]
    numel = math.prod(shape)
    cuts = spans(shape[axis], finer * numel, numel, min(most, numel))
    return [(*everything[:axis], cut, *everything[axis + 1 :]) for cut in cuts]
