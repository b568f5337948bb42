"""A formula as a reference that goes piece by piece, so that no large tensor is widened whole."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

from aclbench.dtypes import DTYPES, is_exact
from aclbench.model import Shape
from aclbench.ops.call import Call
from aclbench.ops.expected import At, NoReference, Piece, Precision, spans, spread_out
from aclbench.ops.geometry import Split, broadcast
from aclbench.ops.operator import Results
from aclbench.ops.tensors import Tensor, TensorSpec
from aclbench.units import plural

_PIECE_NUMEL = 2**15  # small enough that the widened copies stay in cache
_MOST_NUMEL = 2**27  # of an elementwise result, which one core checks in about three seconds
Index = tuple[int | slice, ...]


def _widen(precision: Precision, tensor: Tensor, spec: TensorSpec, as_floats: bool = False) -> Tensor:
    """Always a copy, since a reference may write to its inputs."""
    torch, kind = precision.torch, DTYPES[spec.dtype].kind
    dtype = (
        torch.complex128
        if kind == "complex"
        else torch.float64
        if kind == "float" or as_floats
        else torch.int64
    )
    return precision.shaken(tensor.to(dtype, copy=True))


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
    if call.op.elementwise:
        shape = broadcast([tensor.shape for tensor in inputs])
        spread = [tensor.expand(shape) for tensor in inputs]
        if precision.jitter and not is_exact(call.result_dtype):  # a kernel computes on integers as floats
            widen = partial(_widen, precision, as_floats=True)
        pieces = list(_pieces(shape))
        for index in spread_out(pieces, _MOST_NUMEL / max(1, math.prod(shape))):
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


def whole_bytes(call: Call) -> int:
    """Of a reference that knows nothing of parts."""
    return 8 * sum(spec.numel for spec in (*call.inputs, *call.outputs * 4))


def held_bytes(call: Call) -> int:
    if call.op.elementwise:
        return 0
    if split := _split(call):
        return 8 * sum(
            spec.numel for spec, axis in zip(call.inputs, split.inputs, strict=True) if axis is None
        )
    return whole_bytes(call)


def in_pieces(
    formula: Callable[..., Results], call: Call, given: Any, precision: Precision
) -> Iterator[Piece]:
    if precision.jitter and not call.op.own:  # CANN may round a scalar to the tensors' dtype
        rounded = {name: one for name, one in call.scalars.items() if isinstance(one, float) and one % 1}
        moved = {name: one * (1 + precision.jitter) for name, one in rounded.items()}
        call = replace(call, scalars={**call.scalars, **moved})
    torch, names = precision.torch, list(map(call.name_of, call.output_positions))
    for wide, indexes in _parts(call, [getattr(given, name) for name in call.op.inputs], precision):
        results = formula(call, *wide)
        values = [
            torch.as_tensor(one) for one in (results if isinstance(results, tuple | list) else [results])
        ]
        if len(values) != len(indexes):
            raise NoReference(f"the reference gave {plural(len(values), 'tensor')}, not {len(indexes)}")
        if is_exact(call.result_dtype):  # integers wrap before they are cast to the output
            values[0] = values[0].to(getattr(torch, call.result_dtype))
        operands = wide if call.op.elementwise else ()
        yield {
            name: At(index, one, operands) for name, index, one in zip(names, indexes, values, strict=True)
        }
