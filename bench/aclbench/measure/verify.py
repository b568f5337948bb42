"""Every element of a result against a reference of higher precision."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import torch
from torch import Tensor

from aclbench.dtypes import DTYPES, is_exact
from aclbench.measure.data import torch_dtype
from aclbench.model import Shape
from aclbench.ops.operator import Call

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
# Results nearer to zero than this are held to its absolute error, since kernels get them by subtraction.
_SMALLEST_SCALE = 0.25
_PIECE_NUMEL = 2**15  # small enough that the widened copies stay in cache
_WIDE = {"bool": torch.int64, "int": torch.int64, "float": torch.float64, "complex": torch.complex128}


def _pieces(shape: Shape) -> Iterator[tuple[int | slice, ...]]:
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


def _excess(call: Call, got: Tensor, expected: Tensor) -> Tensor:
    """Each element's error in units of what is allowed; above 1 is wrong."""
    out = call.output.dtype
    if is_exact(out):
        expected = expected.to(torch_dtype(out))
        return (got.double() - expected.double()).abs_().add_(got != expected).mul_(2)
    relative = max(RELATIVE_TOLERANCE.get(dtype, 0) for dtype in (call.result_dtype, out))
    error = (got.to(_WIDE[DTYPES[out].kind]) - expected).abs()
    scale = expected.abs().double().add_(_SMALLEST_SCALE + call.op.cancellation(call))
    excess = error.div_(scale).div_(relative)
    if not excess.max() <= 1:
        # An overflow to infinity is right where the reference overflows this dtype too.
        excess = excess.nan_to_num(math.inf).masked_fill(got == expected.to(got.dtype), 0)
    return excess


def _number(value: Tensor) -> str:
    item = value.item()
    return str(item) if isinstance(item, int) else f"{item:.7g}"


def mismatch(call: Call, inputs: Sequence[Tensor], output: Tensor) -> str | None:
    """A description of the worst element if any is out of tolerance, else None."""
    shape = call.output.shape
    spread = [tensor.expand(shape) for tensor in inputs]
    wrong, worst, description = 0, 1.0, ""
    for index in _pieces(shape):
        wide = [t[index].to(_WIDE[DTYPES[s.dtype].kind]) for t, s in zip(spread, call.inputs, strict=True)]
        got, expected = output[index], call.op.reference(call, *wide)
        excess = _excess(call, got, expected)
        highest = float(excess.max())
        if highest > 1:
            wrong += int((excess > 1).sum())
        if highest > worst:
            inner = tuple(map(int, np.unravel_index(int(excess.argmax()), excess.shape)))
            place = [i.start + inner[0] if isinstance(i, slice) else i for i in index] + list(inner[1:])
            given = ", ".join(_number(tensor[inner]) for tensor in wide)
            worst = highest
            description = (
                f"{place}: got {_number(got[inner])}, expected {_number(expected[inner])} for {given}"
            )
    return f"{wrong:,} of {call.output.numel:,} elements differ; worst at {description}" if wrong else None
