"""Inputs that are valid only with the right values. The card does not check them, and a bad one faults it."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from aclbench.model import Shape
from aclbench.ops.tensors import Fill, Range, Tensor, TensorSpec

SCALES = Range(1 / 256, 1 / 64)  # of quantised values, which they bring to about 1
SPREADS = ("even", "skewed")


def exactly(values: Any) -> Fill:
    """A number, or nested lists of them."""
    return lambda torch, generator, spec: torch.tensor(
        values, dtype=torch.float64 if isinstance(values, float) else None
    )


def indices(length: int) -> Fill:
    """Into an axis of this length, with repeats."""
    return lambda torch, generator, spec: torch.randint(length, spec.shape, generator=generator)


def distinct(length: int) -> Fill:
    """Indices with no repeat: slots, a block table, or with as many as `length`, a permutation."""
    return lambda torch, generator, spec: torch.randperm(length, generator=generator)[: spec.numel].view(
        spec.shape
    )


def distinct_along(length: int, axis: int = -1) -> Fill:
    """Indices with no repeat along one axis, such as each token's experts."""

    def fill(torch: Any, generator: Any, spec: TensorSpec) -> Tensor:
        shape = list(spec.shape)
        shape[axis] = length
        return torch.rand(shape, generator=generator).topk(spec.shape[axis], axis).indices

    return fill


def in_lanes(torch: Any, generator: Any, shape: Shape, axis: int, length: int, different: int) -> Tensor:
    """Indices below `length`, with exactly so many different ones in each line along the axis (a lane).

    Each lane takes a window of its own from one permutation, since shuffling every lane would take too long.
    """
    count = shape[axis]
    repeats = torch.randint(different, (count - different,), generator=generator)
    steps = torch.cat([torch.arange(different), repeats])[torch.randperm(count, generator=generator)]
    starts = torch.randint(length, (*shape[:axis], 1, *shape[axis + 1 :]), generator=generator)
    places = starts + steps.view(-1, *[1] * (len(shape) - axis - 1))
    return torch.randperm(length, generator=generator)[places.remainder_(length)]


def causal_mask(torch: Any, generator: Any, spec: TensorSpec) -> Tensor:
    """A 1 hides a key from a query."""
    return torch.ones(spec.shape[-2:], dtype=torch.bool).triu_(1)


def group_sizes(total: int, groups: int, spread: str) -> list[int]:
    """Sizes that add up to `total`. When `skewed`, the n-th group has 1/n of the first one's share."""
    weights = [1 / (place + 1) if spread == "skewed" else 1.0 for place in range(groups)]
    whole = sum(weights)
    ends = [round(total * share / whole) for share in accumulate(weights)]
    return [end - start for start, end in zip([0, *ends], ends, strict=False)]


def cumulative(sizes: Sequence[int]) -> tuple[int, ...]:
    return tuple(accumulate(sizes))
