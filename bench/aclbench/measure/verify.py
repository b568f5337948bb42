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
from aclbench.measure.data import torch_dtype
from aclbench.measure.protocol import CaseFailure
from aclbench.measure.reference import Expectation, NoReference, expectations
from aclbench.model import Shape, format_shape
from aclbench.ops.operator import Call, Results
from aclbench.ops.tensors import TensorSpec

# The mean error of a few elements says no more than their worst, and would leave no room between the bounds.
_FEWEST_FOR_MEAN = 32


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


@dataclass
class _Tally:
    """What has been seen of one output."""

    gauge: Gauge
    label: str
    shape: Shape
    checked: int = 0
    total: float = 0.0
    squares: float = 0.0
    largest: float = 0.0
    past_ours: int = 0
    past_vendors: int = 0
    worst: str = ""

    def add(self, got: Tensor, expectation: Expectation) -> None:
        _, index, expected, operands = expectation
        errors, largest = self.gauge.errors(got, expected)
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
        if self.past_ours and self.checked >= _FEWEST_FOR_MEAN:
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


class WrongResult(CaseFailure):
    def __init__(self, reason: str, max_error: float) -> None:
        super().__init__("wrong", reason)
        self.max_error = max_error if math.isfinite(max_error) else None  # JSON has no infinity


def _tallies(call: Call) -> list[_Tally]:
    several = len(call.outputs) > 1
    return [
        _Tally(Gauge(call, spec), f" of {call.name_of(position)}" if several else "", spec.shape)
        for position, spec in zip(call.output_positions, call.outputs, strict=True)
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


def _second_tallies(call: Call, inputs: Sequence[Tensor]) -> list[_Tally]:
    tallies = _tallies(call)
    for first, second in zip(
        expectations(call, inputs), expectations(call, inputs, second=True), strict=True
    ):
        if first.values.numel():
            tallies[first.output].add(second.values.to(torch_dtype(call.outputs[first.output].dtype)), first)
    return tallies


def _compare(call: Call, inputs: Sequence[Tensor], output: Results, shapes: Mapping[int, Shape]) -> Accuracy:
    """Raises WrongResult or NoReference."""
    outputs, tallies = output if isinstance(output, tuple) else [output], _tallies(call)
    if call.op.random:
        whole = all(one is not None for one in outputs)
        if whole and (flaw := call.op.random(torch, call, call.named([*inputs, *outputs]))):
            raise WrongResult(flaw, math.inf)
        return _unchecked(f"{call.op.name} draws at random, so its result is only known to be plausible")
    due = [0 if spec.check == "none" else spec.numel_written for spec in call.outputs]
    absent = [number for number, one in enumerate(outputs) if one is None and due[number]]
    due = [0 if number in absent else count for number, count in enumerate(due)]
    for expectation in expectations(call, inputs):
        number, spec = expectation.output, call.outputs[expectation.output]
        if outputs[number] is None:
            continue
        got = _part(outputs[number], spec, expectation, shapes.get(number))
        if spec.shrinks:
            due[number], tallies[number].shape = got.numel(), got.shape
        if got.numel() and spec.check != "none":
            tallies[number].add(got, expectation)
    largest = max(tally.largest for tally in tallies)
    doubtful = [(tally, False) for tally in tallies if tally.past_ours]
    if doubtful and call.op.two_references:
        pairs = zip(tallies, _second_tallies(call, inputs), strict=True)
        worse = [
            (one, second)
            for one, second in pairs
            if one.past_ours and not one.is_within(_USUAL_RATIOS, second)
        ]
        doubtful = [(one, one.is_within(_LOOSEST_RATIOS, second)) for one, second in worse]
    if why := next((tally.wrong for tally, excused in doubtful if tally.wrong and not excused), None):
        raise WrongResult(why, largest)
    why = doubtful[0][0].imprecise if doubtful else None
    checked = sum(min(tally.checked, count) for tally, count in zip(tallies, due, strict=True))
    cautions = {"imprecise": why} if why else {}
    if absent and call.code:
        names = ", ".join(call.name_of(call.output_positions[number]) for number in absent)
        cautions["unchecked"] = (
            f"{call.case.impl} does not return {names}, so it may do less than {call.op.name}"
        )
    return Accuracy(largest, cautions, checked / sum(due) if any(due) else 1.0)


def mismatch(call: Call, inputs: Sequence[Tensor], output: Results) -> str | None:
    """A description of the worst element if the result is wrong, else None."""
    try:
        _compare(call, inputs, output, {})
    except WrongResult as wrong:
        return wrong.reason
    return None


def judge(
    call: Call, inputs: Sequence[Tensor], output: Results, shapes: Mapping[int, Shape] | None = None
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
        return _compare(call, inputs, output, shapes or {})
    except NoReference as lack:
        if unlisted:
            return _unchecked(f"{unlisted}: {lack}")
        raise CaseFailure("error", str(lack)) from None
    except WrongResult as wrong:
        if why := unlisted or call.op.undefined(call):
            return _unchecked(f"{why}, and the result is not the one we expected: {wrong.reason}")
        raise


def _unchecked(why: str) -> Accuracy:
    return Accuracy(cautions={"unchecked": why})
