"""What a call should write, piece by piece, so that no large tensor is widened whole."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import torch
from torch import Tensor

from aclbench.dtypes import DTYPES, is_exact
from aclbench.errors import is_out_of_memory
from aclbench.measure.data import WIDE, torch_dtype
from aclbench.model import Shape
from aclbench.ops.expected import At, Precision, spans, spread_out
from aclbench.ops.geometry import Split
from aclbench.ops.operator import Call
from aclbench.ops.tensors import TensorSpec
from aclbench.units import plural

_PIECE_NUMEL = 2**15  # small enough that the widened copies stay in cache
_MOST_NUMEL = 2**27  # of an elementwise result, which one core checks in about three seconds
Index = tuple[int | slice, ...]


def _widen(
    precision: Precision, tensor: Tensor, spec: TensorSpec, least: torch.dtype = torch.int64
) -> Tensor:
    """Always a copy, since a reference may write to its inputs."""
    wide: Tensor = precision.shaken(
        tensor.to(torch.promote_types(WIDE[DTYPES[spec.dtype].kind], least), copy=True)
    )
    return wide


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
    return spans(length, max(spec.numel for spec in cut), call.flops or 0)


def _parts(
    call: Call, inputs: Sequence[Tensor], precision: Precision
) -> Iterator[tuple[list[Tensor], list[Index]]]:
    """Widened inputs, and where in each output their results belong."""
    widen = partial(_widen, precision)
    if call.op.geometry.outputs is None:
        spread = [tensor.expand(call.output.shape) for tensor in inputs]
        if precision.jitter and not is_exact(call.result_dtype):  # a kernel computes on integers as floats
            widen = partial(_widen, precision, least=torch.float64)
        pieces = list(_pieces(call.output.shape))
        for index in spread_out(pieces, _MOST_NUMEL / max(1, call.output.numel)):
            yield [widen(t[index], spec) for t, spec in zip(spread, call.inputs, strict=True)], [index]
    elif not any(spec.numel for spec in call.outputs):
        return
    elif (split := _split(call)) is None:
        yield list(map(widen, inputs, call.inputs)), [()] * len(call.outputs)
    else:
        given = list(zip(inputs, call.inputs, split.inputs, strict=True))
        whole = [widen(tensor, spec) if axis is None else tensor for tensor, spec, axis in given]
        for span in _spans(call, split):
            wide = [
                kept if axis is None else widen(tensor[_along(spec, axis, span)], spec)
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
    is_whole = call.op.definition and call.op.expected  # a user's function knows nothing of parts
    if not is_whole and (call.op.geometry.outputs is None or call.op.reference is None or call.op.expected):
        return 0
    if split := _split(call):
        return 8 * sum(
            spec.numel for spec, axis in zip(call.inputs, split.inputs, strict=True) if axis is None
        )
    return 8 * sum(spec.numel for spec in (*call.inputs, *call.outputs * 4))


class NoReference(Exception):
    """The reference failed, so nothing is known of the result."""


class Expectation(NamedTuple):
    """`values` belong at `where` in the call's output of this number."""

    output: int
    where: Any
    values: Tensor
    operands: Sequence[Tensor] = ()  # element by element, where the operator works so


def _of_reference(call: Call, inputs: Sequence[Tensor], precision: Precision) -> Iterator[Expectation]:
    if precision.jitter and not call.op.is_own:  # CANN may round a scalar to the tensors' dtype
        rounded = {name: one for name, one in call.scalars.items() if isinstance(one, float) and one % 1}
        moved = {name: one * (1 + precision.jitter) for name, one in rounded.items()}
        call = replace(call, scalars={**call.scalars, **moved})
    assert call.op.reference is not None
    for wide, indexes in _parts(call, inputs, precision):
        results: Any = call.op.reference(call, *wide)
        expected = [
            torch.as_tensor(one) for one in (results if isinstance(results, tuple | list) else [results])
        ]
        if len(expected) != len(indexes):
            raise NoReference(f"the reference gave {plural(len(expected), 'tensor')}, not {len(indexes)}")
        if is_exact(call.result_dtype):  # integers wrap before they are cast to the output
            expected[0] = expected[0].to(torch_dtype(call.result_dtype))
        for output, (index, values) in enumerate(zip(indexes, expected, strict=True)):
            yield Expectation(
                output, index, values.detach(), wide if call.op.geometry.outputs is None else ()
            )


def _of_expected(call: Call, inputs: Sequence[Tensor], precision: Precision) -> Iterator[Expectation]:
    assert call.op.expected is not None
    pieces = call.op.expected(call, call.named(inputs), precision)
    for piece in [pieces] if isinstance(pieces, Mapping) else pieces:
        for name, given in piece.items():
            place = call.places[name]
            for position, one in (
                [(place, given)] if isinstance(place, int) else zip(place, given, strict=True)
            ):
                if one is not None:
                    index, values = one if isinstance(one, At) else ((), one)
                    yield Expectation(call.output_positions.index(position), index, values.detach())


def expectations(
    call: Call, inputs: Sequence[Tensor], second: bool = False, jitter: float = 0
) -> Iterator[Expectation]:
    """From the reference in float64, or from the `second`, which computes as a good kernel would.

    Whatever the size of the `jitter`, the same inputs go up and the same go down.
    """
    held = torch_dtype(call.case.dtypes[0]) if second else None
    precision = Precision(torch, held, jitter, torch.Generator().manual_seed(0) if jitter else None)
    try:
        yield from (_of_expected if call.op.expected else _of_reference)(call, inputs, precision)
    except Exception as error:  # it may be a user's code
        if isinstance(error, NoReference) or is_out_of_memory(error):
            raise
        raise NoReference(f"the reference raised {type(error).__name__}: {error}") from None
