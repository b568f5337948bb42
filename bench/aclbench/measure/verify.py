"""Every element of a result against a reference of higher precision."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from aclbench.measure.bounds import Gauge
from aclbench.measure.data import as_outputs, torch_dtype
from aclbench.measure.evidence import as_file, whole_references
from aclbench.measure.faults import Faulty, explanation
from aclbench.measure.protocol import CaseFailure
from aclbench.measure.reference import Expectation, expectations
from aclbench.measure.scales import Terms, usual_size, with_terms
from aclbench.measure.tally import LOOSEST_RATIOS, USUAL_RATIOS, WHOLE, Scrutiny, Tally
from aclbench.measure.ties import differ_in_ties
from aclbench.model import Cautions, Shape, format_shape
from aclbench.ops.call import Call
from aclbench.ops.expected import NoReference
from aclbench.ops.operator import Results
from aclbench.ops.tensors import TensorSpec


@dataclass(frozen=True)
class Accuracy:
    """Of a result that may be timed."""

    max_error: float | None = None
    cautions: Cautions = field(default_factory=dict)
    checked_share: float | None = None
    sizes: Sequence[float] = field(default=(), compare=False)
    """The typical size of each output."""


class WrongResult(CaseFailure):
    def __init__(self, reason: str, max_error: float) -> None:
        super().__init__("wrong", reason)
        self.max_error = max_error if math.isfinite(max_error) else None  # JSON has no infinity
        self.figures = {"max_error": self.max_error}


def _tallies(call: Call, scrutiny: Scrutiny) -> list[Tally]:
    several, floors = len(call.outputs) > 1, scrutiny.floors or [0.0] * len(call.outputs)
    return [
        Tally(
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

    def _add(self, tally: Tally, output: Tensor, expectation: Expectation, terms: Terms | None) -> None:
        call, spec = self.call, self.call.outputs[expectation.output]
        got = _part(output, spec, expectation, self.shapes.get(expectation.output))
        if spec.shrinks:
            tally.due, tally.shape = got.numel(), got.shape
        if not got.numel() or spec.check == "none":
            return
        if expectation.also_right and expectation.also_right(got):
            got = expectation.values.to(got.dtype)
        if call.op.own:
            tally.varies = tally.varies or _varies(expectation.values)
            if differ_in_ties(got, expectation.values, self.inputs):
                got = expectation.values.to(got.dtype)
        tally.add(got, expectation, terms)

    def tallies(self, careful: bool) -> tuple[list[Tally], list[Tally]]:
        """The result's and the second reference's. Only the `careful` way pays for the terms and for that."""
        call, inputs, scrutiny = self.call, self.inputs, self.scrutiny
        if careful and (usual := usual_size(call)):
            scrutiny = scrutiny._replace(floors=[max([usual, *scrutiny.floors])])
        own, others = _tallies(call, scrutiny), _tallies(call, scrutiny)
        for tally, output in zip(own, self.outputs, strict=True):
            tally.due *= output is not None
        pieces = with_terms(call, inputs) if careful else ((one, None) for one in expectations(call, inputs))
        seconds = (
            expectations(call, inputs, second=True) if careful and call.op.check.two_references else None
        )
        for expectation, terms in pieces:
            number = expectation.output
            if seconds and (second := next(seconds).values).numel():
                others[number].add(second.to(torch_dtype(call.outputs[number].dtype)), expectation, terms)
            if (output := self.outputs[number]) is not None:
                self._add(own[number], output, expectation, terms)
            if scrutiny.most < math.inf and all(one.checked >= min(one.due, scrutiny.most) for one in own):
                break
        return own, others

    def _explained(self, number: int, tally: Tally, largest: float) -> WrongResult:
        call, got, wrong = self.call, self.outputs[number], WrongResult(tally.wrong or "", largest)
        references = whole_references(call, self.inputs)
        if got is not None and tally.faulty is not None and tally.faulty.shape == got.shape:
            named = {call.name_of(position): tensor for position, tensor in enumerate(self.inputs)}
            close = tally.gauge.bounds.ours * tally.gauge.is_relative
            whole = tally.checked >= got.numel() and not self.scrutiny.extreme
            wrong.reason += explanation(Faulty(got, references[number], tally.faulty, close, whole), named)
        wrong.evidence = as_file(call, self.inputs, self.outputs, references, self.scrutiny)
        return wrong

    def accuracy(self) -> Accuracy:
        call, extreme = self.call, self.scrutiny.extreme
        tallies, seconds = self.tallies(careful=False)
        if any(tally.past_vendors if extreme else tally.past_ours for tally in tallies):
            tallies, seconds = self.tallies(careful=True)
        if extreme and any(second.wrong for second in seconds):
            raise NoReference("the second reference fails on these values too")
        largest = max(tally.largest for tally in tallies)
        doubtful = [
            (one, one.is_within(LOOSEST_RATIOS, second))
            for one, second in zip(tallies, seconds, strict=True)
            if one.past_ours and not one.is_within(USUAL_RATIOS, second)
        ]
        if wrong := next((tally for tally, excused in doubtful if tally.wrong and not excused), None):
            raise self._explained(next(n for n, one in enumerate(tallies) if one is wrong), wrong, largest)
        cautions: Cautions = {"imprecise": why} if doubtful and (why := doubtful[0][0].imprecise) else {}
        each = zip(call.output_positions, call.outputs, self.outputs, strict=True)
        absent = [at for at, spec, one in each if one is None and spec.check != "none" and spec.numel_written]
        due = sum(tally.due for tally in tallies)
        if absent and call.code:
            names = ", ".join(map(call.name_of, absent))
            cautions["unchecked"] = (
                f"{call.case.impl} does not return {names}, so it may do less than {call.op.name}"
            )
        elif due and call.op.own and not any(tally.varies for tally in tallies):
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
    if call.op.check.compare:
        if flaw := call.op.check.compare(call, inputs, outputs):
            raise WrongResult(flaw, math.inf)
        return Accuracy(checked_share=1.0)
    if call.op.check.random:
        whole = all(one is not None for one in outputs)
        after = dict(enumerate(inputs)) | dict(zip(call.output_positions, outputs, strict=True))
        if whole and (flaw := call.op.check.random(torch, call, call.named(list(after.values())))):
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
    if not (call.op.check.expected or call.op.check.random):
        lack = f"{call.op.name} has no reference; give it one as `reference: module:function`"
        return _unchecked(call.op.check.undefined(call) or lack)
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
        if why := unlisted or call.op.check.undefined(call):
            return _unchecked(f"{why}, and the result is not the one we expected: {wrong.reason}")
        raise


def _unchecked(why: str) -> Accuracy:
    return Accuracy(cautions={"unchecked": why})
