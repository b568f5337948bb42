"""Every element of a result against a reference of higher precision."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from aclbench.dtypes import DTYPES, is_exact
from aclbench.measure.data import torch_dtype
from aclbench.measure.protocol import CaseFailure
from aclbench.model import Shape, format_shape
from aclbench.ops.geometry import Split
from aclbench.ops.operator import Call, Results, TensorSpec
from aclbench.units import plural

# Two units in the last place for the half types. Wider types leave room for the polynomial approximations
# of accelerators, which are not correctly rounded.
RELATIVE_TOLERANCE = {
    "float16": 2**-9,
    "bfloat16": 2**-6,
    "float32": 1e-4,
    "complex64": 1e-4,
    "float64": 1e-9,
    "complex128": 1e-9,
}
_PIECE_NUMEL = 2**15  # small enough that the widened copies stay in cache
_PART_NUMEL = 2**20  # large enough that a matrix product runs at speed
# A host needs seconds for this much in float64. Of a larger product, rows from all over are checked.
_MOST_FLOPS = 2**37
_WIDE = {"bool": torch.int64, "int": torch.int64, "float": torch.float64, "complex": torch.complex128}

Index = tuple[int | slice, ...]


def _widen(tensor: Tensor, spec: TensorSpec) -> Tensor:
    """Always a copy, since a reference may write to its inputs."""
    return tensor.to(_WIDE[DTYPES[spec.dtype].kind], copy=True)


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


def _excess(call: Call, out: str, got: Tensor, expected: Tensor) -> Tensor:
    """Each element's error in units of what is allowed; above 1 is wrong."""
    if is_exact(out):
        if out == "bool":  # as bytes, or an unwritten one would pass for true
            got, expected = got.view(torch.uint8), expected.bool()
        expected = expected.to(got.dtype)
        return (got.double() - expected.double()).abs_().add_(got != expected).mul_(2)
    relative = max(RELATIVE_TOLERANCE.get(dtype, 0) for dtype in (call.result_dtype, out))
    wide = got.to(_WIDE[DTYPES[out].kind])
    error = (wide - (expected.to(wide.dtype) if expected.dtype == torch.bool else expected)).abs()
    least = call.op.scale(call) + torch.finfo(got.dtype).tiny + call.op.slack(call) / relative
    size = expected.abs() if expected.is_complex() else expected.double().abs()
    excess = error.div_(size.add_(least)).div_(relative)
    if not excess.max() <= 1:
        # An overflow to infinity is right where the reference overflows this dtype too.
        excess = excess.nan_to_num(math.inf).masked_fill(got == expected.to(got.dtype), 0)
    return excess


def _number(value: Tensor) -> str:
    item = value.item()
    return str(int(item)) if isinstance(item, int) else f"{item:.7g}"


def _place(index: Index, inner: Sequence[int]) -> list[int]:
    """The position in the whole tensor of the element `inner` of its part `index`."""
    rest = list(inner)
    return [i.start + rest.pop(0) if isinstance(i, slice) else i for i in index] + rest


@dataclass
class _Tally:
    wrong: int = 0
    checked: int = 0
    worst: float = 1.0
    description: str = ""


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


def mismatch(call: Call, inputs: Sequence[Tensor], output: Results) -> str | None:
    """A description of the worst element if any is out of tolerance, else None."""
    outputs = [output] if isinstance(output, Tensor) else output
    tallies = [_Tally() for _ in outputs]
    for wide, indexes in _parts(call, inputs):
        parts = [tensor[index] for tensor, index in zip(outputs, indexes, strict=True)]
        each = zip(call.outputs, tallies, indexes, parts, _expected(call, wide, parts), strict=True)
        for spec, tally, index, got, expected in each:
            if not got.numel():
                continue
            excess = _excess(call, spec.dtype, got, expected)
            highest = float(excess.max())
            tally.checked += got.numel()
            if highest > 1:
                tally.wrong += int((excess > 1).sum())
            if highest > tally.worst:
                inner = tuple(map(int, np.unravel_index(int(excess.argmax()), excess.shape)))
                tally.worst = highest
                tally.description = (
                    f"{_place(index, inner)}: got {_number(got[inner])}, expected {_number(expected[inner])}"
                )
                if call.op.geometry.outputs is None:
                    tally.description += f" for {', '.join(_number(tensor[inner]) for tensor in wide)}"
    for position, tally in enumerate(tallies):
        if tally.wrong:
            of = f" of {call.op.output_parameters[position].name}" if len(tallies) > 1 else ""
            return f"{tally.wrong:,} of {tally.checked:,} elements{of} differ; worst at {tally.description}"
    return None


def why_unchecked(call: Call, inputs: Sequence[Tensor], output: Results) -> str | None:
    """Why the result is neither right nor wrong, or None if it is right. A wrong one ends the case."""
    if call.op.reference is None:
        return f"{call.op.name} has no reference; give it one as `reference: module:function`"
    unlisted = (
        call.unlisted_dtype
        and f"the catalogue does not know what {call.op.name} gives for {call.unlisted_dtype}"
    )
    try:
        difference = mismatch(call, inputs, output)
    except NoReference as lack:
        if unlisted:
            return f"{unlisted}: {lack}"
        raise CaseFailure("error", str(lack)) from None
    if difference is None:
        return None
    if why := unlisted or call.op.undefined(call):
        return f"{why}, and the result is not the one we expected: {difference}"
    raise CaseFailure("wrong", difference)
