"""The errors of one output, added up piece by piece, and what they amount to."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from aclbench.measure.bounds import Gauge
from aclbench.measure.reference import Expectation
from aclbench.measure.scales import FEW, SHARE, Terms, magnitudes, typical
from aclbench.model import Shape


def _number(value: Tensor) -> str:
    item = value.item()
    return str(int(item)) if isinstance(item, int) else f"{item:.7g}"


def _place(index: Any, inner: Sequence[int], shape: Shape) -> list[int]:
    """The position in the whole tensor of the element `inner` of its part `index`."""
    place = []
    for axis, size in enumerate(shape):
        along = torch.arange(size).view(-1, *[1] * (len(shape) - axis - 1)).expand(shape)
        place.append(int(along[index][tuple(inner)]))
    return place


class Scrutiny(NamedTuple):
    """How a result is judged."""

    floors: Sequence[float] = ()
    """Each output's typical size on the timed values, below which no kernel is held to account."""
    most: float = math.inf
    """The elements of each output after which the comparison may stop."""
    extreme: bool = False
    """Only the worst element counts, and none where the reference jumps or leaves the dtype."""


WHOLE = Scrutiny()


class _Ratios(NamedTuple):
    largest: float
    mean: float
    rms: float


# The vendor's default level, L1, and its loosest, L0: docs/Precision_Comparison.md in hicann/ops-test-kit.
USUAL_RATIOS, LOOSEST_RATIOS = _Ratios(5, 1.5, 1.5), _Ratios(10, 2, 2)


@dataclass
class Tally:
    """What has been seen of one output."""

    gauge: Gauge
    label: str
    shape: Shape
    scale: float | None
    floor: float
    extreme: bool
    due: int
    checked: int = 0
    total: float = 0.0
    squares: float = 0.0
    largest: float = 0.0
    past_ours: int = 0
    past_vendors: int = 0
    worst: str = ""
    typical: float = 0.0
    varies: bool = False
    drowned: bool | None = None
    """Whether its terms are so large that zeros would pass. None until there are terms."""
    faulty: Tensor | None = None
    """The elements that are past our bound, once there is one."""

    def _sizes(self, expected: Tensor, terms: Terms | None) -> Tensor | None:
        if not self.gauge.is_relative:
            return None
        sizes = magnitudes(expected)
        own = max(typical(sizes), self.floor)
        self.typical = self.typical or own
        if self.scale is not None:
            return sizes.add_(self.scale)
        if not terms:
            return sizes.add_(SHARE * own)
        scale = SHARE * (own + terms.sizes)
        if self.extreme and own:  # terms are then so uneven that the worst element must speak for the others
            magnified = (terms.sizes / (sizes + own)).nan_to_num_(0, 0).max()
            scale += SHARE * magnified * (sizes + own)
        if self.drowned is not False and sizes.any():
            self.drowned = not (sizes > self.gauge.bounds.vendors_worst * (sizes + scale)).any()
        return sizes.add_(scale)

    def add(self, got: Tensor, expectation: Expectation, terms: Terms | None) -> None:
        _, index, expected, operands, _ = expectation
        errors, largest = self.gauge.errors(got, expected, self._sizes(expected, terms))
        if self.extreme and largest > self.gauge.bounds.ours:
            open_ = ~self.gauge.is_held(expected)
            largest = float(errors.masked_fill_(open_ | terms.jumps if terms else open_, 0).max())
        self.checked += got.numel()
        if largest:
            self.total += float(errors.sum())
            self.squares += float(errors.square().sum())
        if largest > self.gauge.bounds.ours:
            if self.faulty is None:
                self.faulty = torch.zeros(self.shape, dtype=torch.bool)
            self.faulty[index] = past = errors > self.gauge.bounds.ours
            self.past_ours += int(past.sum())
            self.past_vendors += int(self.gauge.refused(got, expected, errors).sum())
            if largest > self.largest:
                inner = tuple(map(int, np.unravel_index(int(errors.argmax()), errors.shape)))
                place = _place(index, inner, self.shape)
                self.worst = f"{place}: got {_number(got[inner])}, expected {_number(expected[inner])}"
                if operands:
                    self.worst += f" for {', '.join(_number(tensor[inner]) for tensor in operands)}"
        self.largest = max(self.largest, largest)

    def is_within(self, ratios: _Ratios, second: Tally) -> bool:
        """Whether its errors are at most so many times those of the second reference."""
        return (
            self.largest <= ratios.largest * second.largest < math.inf
            and self.total <= ratios.mean * second.total
            and self.squares <= ratios.rms**2 * second.squares
        )

    @property
    def _difference(self) -> str:
        return f"{self.past_ours:,} of {self.checked:,} elements{self.label} differ; worst at {self.worst}"

    @property
    def wrong(self) -> str | None:
        if self.past_vendors:
            return self._difference
        if self.past_ours and self.checked >= FEW and not self.extreme:
            mean, bound = self.total / self.checked, self.gauge.bounds.vendors_mean
            if mean > bound:
                return f"{self._difference}; the mean error, {mean:.3g}, is past the vendor's {bound:.3g}"
        return None

    @property
    def imprecise(self) -> str | None:
        if not self.past_ours:
            return None
        bounds = self.gauge.bounds
        theirs = f"{bounds.vendors_worst:.3g}"
        if self.wrong:
            theirs = "rule of two references"
        elif self.largest > bounds.vendors_worst:
            theirs = f"difference of {bounds.near_zero_difference:.3g} near zero"
        return (
            f"{self._difference}; its error, {self.largest:.3g}, is past our bound of {bounds.ours:.3g} "
            f"but within the vendor's {theirs}"
        )
