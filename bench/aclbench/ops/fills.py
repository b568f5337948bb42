"""Inputs that are valid only with the right values. The card does not check them, and a bad one faults it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate
from statistics import NormalDist
from typing import Any

from aclbench.model import Shape
from aclbench.ops.geometry import Values, require
from aclbench.ops.tensors import Fill, Range, Tensor, TensorSpec

SCALES = Range(1 / 256, 1 / 64)  # of quantised values, which they bring to about 1
SPREADS = ("even", "skewed", "random")
GROUPING = "string spread=even, double filled=1"
_GOLDEN = (5**0.5 - 1) / 2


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


def activations(torch: Any, generator: Any, spec: TensorSpec) -> Tensor:
    """Rows of unlike sizes, so that a scale from the wrong row or block shows."""
    gains = torch.empty(*spec.shape[:-1], 1).uniform_(-2, 2, generator=generator).exp2_()
    return torch.randn(spec.shape, generator=generator).mul_(gains)


def _parted(total: int, weights: Sequence[float]) -> list[int]:
    whole = sum(weights)
    ends = [round(total * share / whole) for share in accumulate(weights)]
    return [end - start for start, end in zip([0, *ends], ends, strict=False)]


def _as_if_drawn(total: int, groups: int) -> list[int]:
    """As many groups get a row as uniform draws hit on average, and their sizes scatter as those would."""
    hit = min(total, round(groups * (1 - (1 - 1 / groups) ** total)))
    if not hit:
        return [0] * groups
    more = (total - hit) / hit
    scatter = (NormalDist().inv_cdf((rank + 0.5) / hit) for rank in range(hit))
    sizes = _parted(total - hit, [max(0, more**0.5 + z) for z in scatter]) if more else [0] * hit
    sizes = [*(size + 1 for size in sizes), *[0] * (groups - hit)]
    return [sizes[rank] for rank in sorted(range(groups), key=lambda rank: (rank + 1) * _GOLDEN % 1)]


def group_sizes(total: int, groups: int, spread: str) -> list[int]:
    """Sizes that add up to `total`. When `skewed`, the n-th group has 1/n of the first one's share."""
    if spread == "random":
        return _as_if_drawn(total, groups)
    return _parted(total, [1 / (place + 1) if spread == "skewed" else 1.0 for place in range(groups)])


def filled_rows(rows: int, share: float) -> int:
    """With experts spread over cards, a tensor has room for every token's choices, and holds this card's."""
    require(
        0 < share <= 1, f"filled={share}: give the share of the rows that are in use, above 0 and up to 1"
    )
    return max(1, math.ceil(rows * share * (1 - 1e-12)))


def rows_of_groups(rows: int, groups: int, attrs: Values) -> list[int]:
    """By the attributes of GROUPING."""
    require(attrs["spread"] in SPREADS, f"spread={attrs['spread']}: give one of {', '.join(SPREADS)}")
    return group_sizes(filled_rows(rows, attrs["filled"]), groups, attrs["spread"])


def group_spans(sizes: Sequence[int]) -> list[tuple[int, slice]]:
    """Each group that has rows, with those."""
    each = enumerate(zip(sizes, accumulate(sizes), strict=True))
    return [(group, slice(end - size, end)) for group, (size, end) in each if size]


def cumulative(sizes: Sequence[int]) -> tuple[int, ...]:
    return tuple(accumulate(sizes))
