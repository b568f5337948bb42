"""Where the wrong elements of a result lie, and what they are. Each claim holds of every one of them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from aclbench.measure.data import POISON_BYTE
from aclbench.units import listed_with_and

UNWRITTEN = "never written"
_MOST_RUNS, _LONGEST_PERIOD = 3, 1024
_MOST = 0.88
_DENSE = 0.5  # of the elements where the named rows and columns cross, the share that must be wrong
_LEAST_FOR_A_RULE = 8  # elements, and for each value that the rule takes from them


@dataclass(frozen=True)
class Faulty:
    got: Tensor
    expected: Tensor | None
    faulty: Tensor
    close: float
    """The relative error that is still right."""
    whole: bool
    """Whether the other elements are known to be right."""

    @cached_property
    def wide(self) -> Tensor:
        return self.got.to(torch.complex128 if self.got.is_complex() else torch.float64)

    @cached_property
    def _floor(self) -> float:
        return float(self.wide[self.faulty].abs().nan_to_num(0, 0).median())

    def is_(self, values: Tensor) -> bool:
        """Whether the wrong elements have these values."""
        got, wanted = self.wide[self.faulty], values.expand(self.got.shape)[self.faulty]
        return bool(((got - wanted).abs() <= self.close * (wanted.abs() + self._floor)).all())


def _runs(places: np.ndarray) -> list[str]:
    """Only enough of them to tell that there are too many."""
    parts = np.split(places, np.flatnonzero(np.diff(places) > 1)[:_MOST_RUNS] + 1)
    return [f"{one[0]} to {one[-1]}" if len(one) > 1 else str(one[0]) for one in parts]


def _along(hit: np.ndarray, noun: str) -> str | None:
    """The places along one axis, if a few words name exactly those."""
    places, size = np.flatnonzero(hit), len(hit)
    runs, named = _runs(places), noun + "s" * (len(places) > 1)
    if len(runs) == 1 and places[-1] == size - 1:
        return f"the last {f'{len(places):,} ' * (len(places) > 1)}{named} ({runs[0]})"
    for period in range(2, min(size // 2, _LONGEST_PERIOD) + 1) if len(runs) > 2 else ():
        first = np.flatnonzero(hit[:period])
        repeats = np.array_equal(hit[:period], hit[period : 2 * period]) and np.array_equal(
            hit[period:], hit[:-period]
        )
        if repeats and len(inner := _runs(first)) <= _MOST_RUNS:
            return f"{noun}{'s' * (len(first) > 1)} {listed_with_and(inner)} of every {period}"
    return f"{named} {listed_with_and(runs)}" if len(runs) <= _MOST_RUNS else None


def _noun(axis: int, rank: int) -> str:
    return "element" if rank == 1 else {1: "column", 2: "row"}.get(rank - axis, f"axis-{axis} place")


def _where(faulty: Tensor) -> str:
    mask, parts, crossing = faulty.numpy(), [], 1
    is_most = mask.mean() > _MOST
    for axis in range(mask.ndim):
        hit = np.asarray(mask.any(tuple(other for other in range(mask.ndim) if other != axis)))
        told = None if hit.all() else _along(hit, _noun(axis, mask.ndim))
        if is_most and len(_runs(np.flatnonzero(hit))) > 1:  # the few others are right by chance
            told = None
        parts += [told] if told else []
        crossing *= int(hit.sum()) if told else len(hit)
    flat = _along(mask.reshape(-1), "element") if mask.ndim > 1 and mask.sum() < crossing else None
    if flat and not (is_most and len(_runs(np.flatnonzero(mask))) > 1):
        return f"are {flat} of the flattened result"
    if mask.sum() >= _DENSE * crossing:
        return f"are in {', in '.join(parts)}" if parts else "are all over it"
    return f"are scattered within {', within '.join(parts)}" if parts else "are scattered"


def _plain_kinds(fault: Faulty) -> Iterator[str]:
    got = fault.got[fault.faulty]
    unwritten = (got.view(torch.uint8).view(len(got), -1) == POISON_BYTE).all(1) & (got.element_size() > 1)
    wide = fault.wide[fault.faulty]
    kinds = {
        UNWRITTEN: unwritten,
        "zero": wide == 0,
        "NaN": wide.isnan() & ~unwritten,
        "infinite": wide.isinf(),
    }
    for name, own in kinds.items():
        if 2 * (count := int(own.sum())) >= len(got) or (count and name != "zero"):
            verb = ("was", "were") if name == UNWRITTEN else ("is", "are")
            yield f"{'they' if count == len(got) > 1 else f'{count:,}'} {verb[count > 1]} {name}"


def _transposed(fault: Faulty, expected: Tensor) -> Iterator[str]:
    *outer, rows, columns = expected.shape
    if fault.is_(expected.mT.reshape(expected.shape)):
        yield "they are the reference transposed"
    for side in (2**power for power in range(1, min(rows, columns).bit_length())):
        high, wide = rows // side * side, columns // side * side
        tiles = expected[..., :high, :wide].reshape(*outer, high // side, side, wide // side, side)
        ways = {"each transposed": tiles.transpose(-3, -1)}
        ways |= {"with their places transposed": tiles.transpose(-4, -2)} if high == wide else {}
        for how, moved in ways.items():
            (whole := expected.clone())[..., :high, :wide] = moved.reshape(*outer, high, wide)
            if fault.is_(whole):
                yield f"they are the reference's tiles of {side}x{side}, {how}"


def _scaled(fault: Faulty, expected: Tensor, inputs: Mapping[str, Tensor]) -> Iterator[str]:
    got, wanted = (one.where(fault.faulty, 0).nan_to_num(0, 0, 0) for one in (fault.wide, expected))
    if fault.is_(expected * (factor := (got * wanted).sum() / wanted.square().sum())):
        inverse = f", or 1 / {float(1 / factor):.3g} of it" * bool(abs(factor) < 1)
        yield f"they are {float(factor):.3g} times the reference{inverse}"
    if fault.is_(expected + (offset := (got - wanted).sum() / fault.faulty.sum())):
        yield f"they are the reference {'plus' if offset > 0 else 'minus'} {abs(float(offset)):.4g}"
    for name, given in inputs.items():
        sizes = zip(reversed(given.shape), reversed(got.shape), strict=False)
        if (
            given.is_floating_point()
            and given.dim() <= got.dim()
            and all(own in (1, size) for own, size in sizes)
        ):
            ways = {
                "divided by": expected / given.double(),
                "times": expected * given.double(),
                "minus": expected - given.double(),
            }
            yield from (
                f"they are the reference {how} {name}" for how, values in ways.items() if fault.is_(values)
            )
    for axis, other in ((-1, "row"), (-2, "column")) if got.dim() > 1 else ():
        factors = (got * wanted).sum(axis, keepdim=True) / wanted.square().sum(axis, keepdim=True)
        if fault.faulty.sum() >= _LEAST_FOR_A_RULE * factors.isfinite().sum() and fault.is_(
            expected * factors
        ):
            yield f"each {other} is off by a factor of its own"


def _what(fault: Faulty, inputs: Mapping[str, Tensor]) -> Iterator[str]:
    """The first is told."""
    if kinds := list(_plain_kinds(fault)):
        yield listed_with_and(kinds)
    expected = fault.expected
    if expected is not None and not expected.is_complex() and fault.faulty.sum() >= _LEAST_FOR_A_RULE:
        yield from _transposed(fault, expected) if expected.dim() > 1 else ()
        yield from _scaled(fault, expected, inputs)


def explanation(fault: Faulty, inputs: Mapping[str, Tensor]) -> str:
    """A further line for the reason. `inputs` are by their names."""
    where = _where(fault.faulty) if fault.whole and fault.faulty.sum() > 1 else None
    what = next(_what(fault, inputs), None)
    if where:
        return f"\nThe wrong elements {where}{f', and {what}' if what else ''}."
    return f"\nOf the wrong elements that were seen: {what}." if what else ""
