"""Every element of a result against a reference of higher precision."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from aclbench.measure.bounds import Gauge
from aclbench.measure.data import as_outputs, torch_dtype
from aclbench.measure.protocol import CaseFailure
from aclbench.measure.reference import Expectation, NoReference, expectations
from aclbench.measure.scales import FEW, SHARE, Terms, magnitudes, typical, usual_size, with_terms
from aclbench.measure.ties import differ_in_ties
from aclbench.model import Shape, format_shape
from aclbench.ops.operator import Call, Results
from aclbench.ops.tensors import TensorSpec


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


class _Ratios(NamedTuple):
    largest: float
    mean: float
    rms: float


# The vendor's default level, L1, and its loosest, L0: docs/Precision_Comparison.md in hicann/ops-test-kit.
_USUAL_RATIOS, _LOOSEST_RATIOS = _Ratios(5, 1.5, 1.5), _Ratios(10, 2, 2)


class Scrutiny(NamedTuple):
    """How a result is judged."""

    floors: Sequence[float] = ()
    """Each output's typical size on the timed values, below which no kernel is held to account."""
    most: float = math.inf
    """The elements of each output after which the comparison may stop."""
    extreme: bool = False
    """Only the worst element counts, and none where the reference jumps or leaves the dtype."""


WHOLE = Scrutiny()


@dataclass
class _Tally:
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
        _, index, expected, operands = expectation
        errors, largest = self.gauge.errors(got, expected, self._sizes(expected, terms))
        if self.extreme and largest > self.gauge.bounds.ours:
            open_ = ~self.gauge.is_held(expected)
            largest = float(errors.masked_fill_(open_ | terms.jumps if terms else open_, 0).max())
        self.checked += got.numel()
        if largest:
            self.total += float(errors.sum())
            self.squares += float(errors.square().sum())
        if largest > self.gauge.bounds.ours:
            self.past_ours += int((errors > self.gauge.bounds.ours).sum())
            self.past_vendors += int(self.gauge.refused(got, expected, errors).sum())
            if largest > self.largest:
                inner = tuple(map(int, np.unravel_index(int(errors.argmax()), errors.shape)))
                place = _place(index, inner, self.shape)
                self.worst = f"{place}: got {_number(got[inner])}, expected {_number(expected[inner])}"
                if operands:
                    self.worst += f" for {', '.join(_number(tensor[inner]) for tensor in operands)}"
        self.largest = max(self.largest, largest)

    def is_within(self, ratios: _Ratios, second: _Tally) -> bool:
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


@dataclass(frozen=True)
class Accuracy:
    """Of a result that may be timed."""

    max_error: float | None = None
    cautions: dict[str, str] = field(default_factory=dict)
    checked_share: float | None = None
    sizes: Sequence[float] = field(default=(), compare=False)
    """The typical size of each output."""


class WrongResult(CaseFailure):
    def __init__(self, reason: str, max_error: float) -> None:
        super().__init__("wrong", reason)
        self.max_error = max_error if math.isfinite(max_error) else None  # JSON has no infinity
        self.figures = {"max_error": self.max_error}


def _tallies(call: Call, scrutiny: Scrutiny) -> list[_Tally]:
    several, floors = len(call.outputs) > 1, scrutiny.floors or [0.0] * len(call.outputs)
    return [
        _Tally(
            Gauge(call, spec),
            f" of {call.name_of(position)}" if several else "",
            spec.shape,
            spec.scale,
            floor,
            scrutiny.extreme,
            due=0 if spec.check == "none" else spec.numel_written,
        )
        for position, spec, floor in zip(call.output_positions, call.outputs, floors, strict=True)
    ]


def _part(output: Tensor, spec: TensorSpec, expectation: Expectation, reported: Shape | None) -> Tensor:
    """What the call wrote where `expectation` belongs."""
    wanted = tuple(expectation.values.shape)
    if reported is not None and reported != wanted:
        raise WrongResult(
            f"the result has the shape {format_shape(reported)}, not {format_shape(wanted)}", math.inf
        )
    if spec.shrinks and math.prod(wanted) <= spec.numel:
        return output.reshape(-1)[: math.prod(wanted)].view(wanted)
    if (got := output[expectation.where]).shape != wanted:
        raise NoReference(
            f"the reference gave 1 tensor ({format_shape(wanted)}), not {format_shape(got.shape)}"
        )
    return got


def _varies(values: Tensor) -> bool:
    """Whether they are more than one constant, which a function could give without a look at its inputs."""
    flat = values.reshape(-1)
    flat = (flat if flat.is_complex() else flat.double()).nan_to_num(0, 0, 0)
    return bool((flat != flat[0]).any() if len(flat) > 1 else flat.any())


@dataclass
class _Comparison:
    call: Call
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor | None]
    shapes: Mapping[int, Shape]
    scrutiny: Scrutiny

    def _add(self, tally: _Tally, output: Tensor, expectation: Expectation, terms: Terms | None) -> None:
        call, spec = self.call, self.call.outputs[expectation.output]
        got = _part(output, spec, expectation, self.shapes.get(expectation.output))
        if spec.shrinks:
            tally.due, tally.shape = got.numel(), got.shape
        if not got.numel() or spec.check == "none":
            return
        if call.op.is_own:
            tally.varies = tally.varies or _varies(expectation.values)
            if differ_in_ties(got, expectation.values, self.inputs):
                got = expectation.values.to(got.dtype)
        tally.add(got, expectation, terms)

    def tallies(self, careful: bool) -> tuple[list[_Tally], list[_Tally]]:
        """The result's and the second reference's. Only the `careful` way pays for the terms and for that."""
        call, inputs, scrutiny = self.call, self.inputs, self.scrutiny
        if careful and (usual := usual_size(call)):
            scrutiny = scrutiny._replace(floors=[max([usual, *scrutiny.floors])])
        own, others = _tallies(call, scrutiny), _tallies(call, scrutiny)
        for tally, output in zip(own, self.outputs, strict=True):
            tally.due *= output is not None
        pieces = with_terms(call, inputs) if careful else ((one, None) for one in expectations(call, inputs))
        seconds = expectations(call, inputs, second=True) if careful and call.op.two_references else None
        for expectation, terms in pieces:
            number = expectation.output
            if seconds and (second := next(seconds).values).numel():
                others[number].add(second.to(torch_dtype(call.outputs[number].dtype)), expectation, terms)
            if (output := self.outputs[number]) is not None:
                self._add(own[number], output, expectation, terms)
            if scrutiny.most < math.inf and all(one.checked >= min(one.due, scrutiny.most) for one in own):
                break
        return own, others

    def accuracy(self) -> Accuracy:
        call, extreme = self.call, self.scrutiny.extreme
        tallies, seconds = self.tallies(careful=False)
        if any(tally.past_vendors if extreme else tally.past_ours for tally in tallies):
            tallies, seconds = self.tallies(careful=True)
        if extreme and any(second.wrong for second in seconds):
            raise NoReference("the second reference fails on these values too")
        largest = max(tally.largest for tally in tallies)
        doubtful = [
            (one, one.is_within(_LOOSEST_RATIOS, second))
            for one, second in zip(tallies, seconds, strict=True)
            if one.past_ours and not one.is_within(_USUAL_RATIOS, second)
        ]
        if why := next((tally.wrong for tally, excused in doubtful if tally.wrong and not excused), None):
            raise WrongResult(why, largest)
        cautions = {"imprecise": why} if doubtful and (why := doubtful[0][0].imprecise) else {}
        each = zip(call.output_positions, call.outputs, self.outputs, strict=True)
        absent = [at for at, spec, one in each if one is None and spec.check != "none" and spec.numel_written]
        due = sum(tally.due for tally in tallies)
        if absent and call.code:
            names = ", ".join(map(call.name_of, absent))
            cautions["unchecked"] = (
                f"{call.case.impl} does not return {names}, so it may do less than {call.op.name}"
            )
        elif due and call.op.is_own and not any(tally.varies for tally in tallies):
            cautions["unchecked"] = (
                "the reference's result is a constant, which proves nothing; give inputs on which it depends"
            )
        elif lost := next((tally for tally in tallies if tally.drowned and tally.largest), None):
            cautions["unchecked"] = (
                f"the result{lost.label} is smaller than the rounding of its terms in this dtype, "
                "so that zeros would pass too"
            )
        checked = sum(min(tally.checked, tally.due) for tally in tallies)
        return Accuracy(largest, cautions, checked / due if due else 1.0, [one.typical for one in tallies])


def _compare(
    call: Call,
    inputs: Sequence[Tensor],
    output: Results,
    shapes: Mapping[int, Shape],
    scrutiny: Scrutiny = WHOLE,
) -> Accuracy:
    """Raises WrongResult or NoReference."""
    outputs = as_outputs(output)
    if call.op.compare:
        if flaw := call.op.compare(call, inputs, outputs):
            raise WrongResult(flaw, math.inf)
        return Accuracy(checked_share=1.0)
    if call.op.random:
        whole = all(one is not None for one in outputs)
        if whole and (flaw := call.op.random(torch, call, call.named([*inputs, *outputs]))):
            raise WrongResult(flaw, math.inf)
        return _unchecked(f"{call.op.name} draws at random, so its result is only known to be plausible")
    return _Comparison(call, inputs, outputs, shapes, scrutiny).accuracy()


def mismatch(call: Call, inputs: Sequence[Tensor], output: Results) -> str | None:
    """A description of the worst element if the result is wrong, else None."""
    try:
        _compare(call, inputs, output, {})
    except WrongResult as wrong:
        return wrong.reason
    return None


def judge(
    call: Call,
    inputs: Sequence[Tensor],
    output: Results,
    shapes: Mapping[int, Shape] | None = None,
    scrutiny: Scrutiny = WHOLE,
) -> Accuracy:
    """A result is clean, `imprecise` or `unchecked`. A wrong one ends the case.

    `shapes` are those that the device reported for outputs that shrink, by the output's number.
    """
    if not (call.op.reference or call.op.expected or call.op.random):
        lack = f"{call.op.name} has no reference; give it one as `reference: module:function`"
        return _unchecked(call.op.undefined(call) or lack)
    if all(spec.check == "none" for spec in call.outputs):
        return _unchecked(f"no output of {call.op.name} is checked")
    unlisted = (
        call.unlisted_dtype
        and f"the catalogue does not know what {call.op.name} gives for {call.unlisted_dtype}"
    )
    try:
        return _compare(call, inputs, output, shapes or {}, scrutiny)
    except NoReference as lack:
        if unlisted or scrutiny is not WHOLE:
            return _unchecked(f"{unlisted or 'these values have no reference'}: {lack}")
        raise CaseFailure("error", str(lack)) from None
    except WrongResult as wrong:
        if why := unlisted or call.op.undefined(call):
            return _unchecked(f"{why}, and the result is not the one we expected: {wrong.reason}")
        raise


def _unchecked(why: str) -> Accuracy:
    return Accuracy(cautions={"unchecked": why})
