"""Every element of a result against a reference of higher precision."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from aclbench.dtypes import DTYPES, is_exact
from aclbench.measure.bounds import WIDE, Gauge
from aclbench.measure.data import torch_dtype
from aclbench.measure.protocol import CaseFailure
from aclbench.model import Shape, format_shape
from aclbench.ops.geometry import Split
from aclbench.ops.operator import Call, Results, TensorSpec
from aclbench.units import plural

_PIECE_NUMEL = 2**15  # small enough that the widened copies stay in cache
_PART_NUMEL = 2**20  # large enough that a matrix product runs at speed
# A host needs seconds for this much in float64. Of a larger product, rows from all over are checked.
_MOST_FLOPS = 2**37
# The mean error of a few elements says no more than their worst, and would leave no room between the bounds.
_FEWEST_FOR_MEAN = 32

Index = tuple[int | slice, ...]


def _widen(tensor: Tensor, spec: TensorSpec) -> Tensor:
    """Always a copy, since a reference may write to its inputs."""
    return tensor.to(WIDE[DTYPES[spec.dtype].kind], copy=True)


def _pieces(shape: Shape) -> Iterator[Index]:
    """Indexes that cover a tensor in pieces of bounded size."""
    axis = 0
    while axis < len(shape) and math.prod(shape[axis + 1 :]) > _PIECE_NUMEL:
        axis += 1
    if not shape:
        yield ()
    elif math.prod(shape):
        step = _PIECE_NUMEL // math.prod(shape[axis + 1 :])
        for outer in product(*map(range, shape[:axis])):
            for start in range(0, shape[axis], step):
                yield (*outer, slice(start, start + step))


def _split(call: Call) -> Split | None:
    return call.op.geometry.split(tuple(spec.shape for spec in call.inputs), call.scalars)


def _spans(call: Call, split: Split) -> list[slice]:
    length = call.output.shape[split.outputs[0]]
    axes = (*split.inputs, *split.outputs)
    cut = [spec for spec, axis in zip((*call.inputs, *call.outputs), axes, strict=True) if axis is not None]
    step = max(1, _PART_NUMEL * length // max(spec.numel for spec in cut))
    starts = range(0, length, step)
    count = min(len(starts), max(2, len(starts) * _MOST_FLOPS // max(1, call.flops or 0)))
    chosen = (starts[i * (len(starts) - 1) // max(1, count - 1)] for i in range(count))
    return [slice(start, start + step) for start in chosen]


def _parts(call: Call, inputs: Sequence[Tensor]) -> Iterator[tuple[list[Tensor], list[Index]]]:
    """Widened inputs, and where in each output their results belong."""
    if call.op.geometry.outputs is None:
        spread = [tensor.expand(call.output.shape) for tensor in inputs]
        for index in _pieces(call.output.shape):
            yield [_widen(t[index], spec) for t, spec in zip(spread, call.inputs, strict=True)], [index]
    elif not any(spec.numel for spec in call.outputs):
        return
    elif (split := _split(call)) is None:
        yield list(map(_widen, inputs, call.inputs)), [()] * len(call.outputs)
    else:
        given = list(zip(inputs, call.inputs, split.inputs, strict=True))
        whole = [_widen(tensor, spec) if axis is None else tensor for tensor, spec, axis in given]
        for span in _spans(call, split):
            wide = [
                kept if axis is None else _widen(tensor[_along(spec, axis, span)], spec)
                for kept, (tensor, spec, axis) in zip(whole, given, strict=True)
            ]
            yield (
                wide,
                [_along(spec, axis, span) for spec, axis in zip(call.outputs, split.outputs, strict=True)],
            )


def _along(spec: TensorSpec, axis: int, span: slice) -> Index:
    return (*[slice(0, None)] * (axis % len(spec.shape)), span)


def working_bytes(call: Call) -> int:
    """Roughly the host memory that the check takes for what it cannot cut into parts."""
    if call.op.geometry.outputs is None or call.op.reference is None:
        return 0
    if split := _split(call):
        return 8 * sum(
            spec.numel for spec, axis in zip(call.inputs, split.inputs, strict=True) if axis is None
        )
    return 8 * sum(spec.numel for spec in (*call.inputs, *call.outputs * 4))


def _number(value: Tensor) -> str:
    item = value.item()
    return str(int(item)) if isinstance(item, int) else f"{item:.7g}"


def _place(index: Index, inner: Sequence[int]) -> list[int]:
    """The position in the whole tensor of the element `inner` of its part `index`."""
    rest = list(inner)
    return [i.start + rest.pop(0) if isinstance(i, slice) else i for i in index] + rest


@dataclass
class _Tally:
    """What has been seen of one output."""

    gauge: Gauge
    label: str
    checked: int = 0
    total: float = 0.0
    largest: float = 0.0
    past_ours: int = 0
    past_vendors: int = 0
    worst: str = ""

    def add(self, index: Index, got: Tensor, expected: Tensor, operands: Sequence[Tensor]) -> None:
        errors, largest = self.gauge.errors(got, expected)
        self.checked += got.numel()
        if largest:
            self.total += float(errors.sum())
        if largest > self.gauge.bounds.ours:
            self.past_ours += int((errors > self.gauge.bounds.ours).sum())
            self.past_vendors += int(self.gauge.refused(got, expected, errors).sum())
            if largest > self.largest:
                inner = tuple(map(int, np.unravel_index(int(errors.argmax()), errors.shape)))
                self.worst = (
                    f"{_place(index, inner)}: got {_number(got[inner])}, expected {_number(expected[inner])}"
                )
                if operands:
                    self.worst += f" for {', '.join(_number(tensor[inner]) for tensor in operands)}"
        self.largest = max(self.largest, largest)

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
        if self.largest > bounds.vendors_worst:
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


class WrongResult(CaseFailure):
    def __init__(self, reason: str, max_error: float) -> None:
        super().__init__("wrong", reason)
        self.max_error = max_error if math.isfinite(max_error) else None  # JSON has no infinity


class NoReference(Exception):
    """The reference failed, so nothing is known of the result."""


def _expected(call: Call, wide: Sequence[Tensor], parts: Sequence[Tensor]) -> list[Tensor]:
    assert call.op.reference is not None
    try:
        results: Any = call.op.reference(call, *wide)
        several = results if isinstance(results, tuple | list) else [results]
        expected = [torch.as_tensor(result).detach() for result in several]
    except Exception as error:  # it may be a user's code
        if isinstance(error, MemoryError) or "allocate memory" in str(error):
            raise
        raise NoReference(f"the reference raised {type(error).__name__}: {error}") from None
    if [tensor.shape for tensor in expected] != [part.shape for part in parts]:
        gave, wanted = (", ".join(format_shape(t.shape) for t in group) for group in (expected, parts))
        raise NoReference(f"the reference gave {plural(len(expected), 'tensor')} ({gave}), not {wanted}")
    if is_exact(call.result_dtype):  # integers wrap before they are cast to the output
        expected[0] = expected[0].to(torch_dtype(call.result_dtype))
    return expected


def _compare(call: Call, inputs: Sequence[Tensor], output: Results) -> Accuracy:
    """Raises WrongResult or NoReference."""
    outputs = [output] if isinstance(output, Tensor) else output
    labels = [f" of {p.name}" for p in call.op.output_parameters] if len(outputs) > 1 else [""]
    tallies = [_Tally(Gauge(call, spec.dtype), of) for spec, of in zip(call.outputs, labels, strict=True)]
    for wide, indexes in _parts(call, inputs):
        parts = [tensor[index] for tensor, index in zip(outputs, indexes, strict=True)]
        each = zip(tallies, indexes, parts, _expected(call, wide, parts), strict=True)
        for tally, index, got, expected in each:
            if got.numel():
                tally.add(index, got, expected, wide if call.op.geometry.outputs is None else ())
    largest = max(tally.largest for tally in tallies)
    if why := next(filter(None, (tally.wrong for tally in tallies)), None):
        raise WrongResult(why, largest)
    why = next(filter(None, (tally.imprecise for tally in tallies)), None)
    return Accuracy(largest, {"imprecise": why} if why else {})


def mismatch(call: Call, inputs: Sequence[Tensor], output: Results) -> str | None:
    """A description of the worst element if the result is wrong, else None."""
    try:
        _compare(call, inputs, output)
    except WrongResult as wrong:
        return wrong.reason
    return None


def judge(call: Call, inputs: Sequence[Tensor], output: Results) -> Accuracy:
    """A result is clean, `imprecise` or `unchecked`. A wrong one ends the case."""
    if call.op.reference is None:
        return _unchecked(f"{call.op.name} has no reference; give it one as `reference: module:function`")
    unlisted = (
        call.unlisted_dtype
        and f"the catalogue does not know what {call.op.name} gives for {call.unlisted_dtype}"
    )
    try:
        return _compare(call, inputs, output)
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
