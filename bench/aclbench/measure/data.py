"""Inputs, made on the CPU as raw bytes, since copies are all that every device can do with every dtype."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten

from aclbench.cann.install import release
from aclbench.dtypes import DTYPES, integer_range, parse_dtype
from aclbench.measure.draws import SHIFT, TIMED, Draw
from aclbench.ops.call import Call
from aclbench.ops.operator import Results
from aclbench.ops.tensors import AROUND_ZERO, NZ, Fill, Range, TensorSpec

ALIGNMENT = 512
WIDE = {"bool": torch.int64, "int": torch.int64, "float": torch.float64, "complex": torch.complex128}

# Outputs start as this byte. It reads as NaN or as a number near the limit in every dtype, so a kernel that
# writes nothing cannot pass the check.
POISON_BYTE = 0x7F

# Drawing every element would cost more than timing the case. The lengths are distinct primes, so that no
# tiling of a kernel lines up with the pattern and two inputs pair up differently all along.
_PATTERN_LENGTHS = (65521, 65519, 65497, 65479)


def why_too_old(what: str, since_torch: str | None) -> str | None:
    if since_torch and release(torch.__version__) < release(since_torch):
        return f"{what} needs torch {since_torch} or later, and this is {torch.__version__}"
    return None


def torch_dtype(name: str) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, DTYPES[name].held_as or name)
    return dtype


def dtype_name(dtype: torch.dtype) -> str:
    return parse_dtype(str(dtype))


def padded_bytes(spec: TensorSpec) -> int:
    return max(1, -(-spec.storage_bytes // ALIGNMENT)) * ALIGNMENT


def _swap_tiles(elements: Tensor, shape: Sequence[int]) -> Tensor:
    """Between rows of tiles and columns of tiles. `shape` has the two axes to swap, and a tile's width."""
    return elements.view(-1, *shape).transpose(1, 2).reshape(-1)


def _padded(spec: TensorSpec) -> tuple[list[int], list[int]]:
    """The matrices of an NZ tensor: padded to whole tiles, and their own size as they are stored."""
    *outer, across, down, height, width = spec.storage_shape
    return [*outer, down * height, across * width], list(
        spec.shape[:-3:-1] if spec.is_transposed else spec.shape[-2:]
    )


def view(storage: Tensor, spec: TensorSpec) -> Tensor:
    """The tensor that `spec` describes, over raw bytes. It is a copy unless the spec is plain."""
    elements = storage.view(torch_dtype(spec.dtype))
    if DTYPES[spec.dtype].bits == 4:  # the earlier one is in the low half; the shifts extend a sign
        elements = torch.stack([(elements << 4) >> 4, elements >> 4], 1).view(-1)
    if spec.format != NZ:
        return elements.as_strided(spec.shape, spec.strides, elements.storage_offset() + spec.offset)
    (padded, (rows, columns)), tiles = _padded(spec), spec.storage_shape
    matrices = _swap_tiles(elements[: spec.storage_numel], (tiles[-4], padded[-2], tiles[-1])).view(padded)
    return matrices[..., :rows, :columns].mT if spec.is_transposed else matrices[..., :rows, :columns]


def store(values: Tensor, spec: TensorSpec) -> Tensor:
    """Raw bytes of which `view` gives these values. Whatever lies between them is 0."""
    count = padded_bytes(spec) * 8 // DTYPES[spec.dtype].bits
    elements = torch.zeros(count, dtype=torch_dtype(spec.dtype))
    if spec.format == NZ:
        (padded, (rows, columns)), tiles = _padded(spec), spec.storage_shape
        matrices = elements[: spec.storage_numel].view(padded)
        matrices[..., :rows, :columns] = values.expand(spec.shape).mT if spec.is_transposed else values
        elements[: spec.storage_numel] = _swap_tiles(matrices, (padded[-2], tiles[-4], tiles[-1]))
    else:
        once = tuple(slice(None) if stride else slice(1) for stride in spec.strides)  # of an expanded axis
        elements.as_strided(spec.shape, spec.strides, spec.offset)[once].copy_(
            values.expand(spec.shape)[once]
        )
    if DTYPES[spec.dtype].bits == 4:
        elements = elements[::2] & 15 | elements[1::2] << 4
    return elements.view(torch.uint8)


def leaves(tree: Any) -> list[Any]:
    """What nested lists, tuples and dicts hold, in order. torch has `tree_leaves` only from 2.2."""
    return tree_flatten(tree)[0]


def as_results(outputs: Sequence[Tensor | None]) -> Results:
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def as_outputs(results: Results) -> Sequence[Tensor | None]:
    return results if isinstance(results, tuple) else [results]


def _generator(position: int, seed: int) -> torch.Generator:
    return torch.Generator().manual_seed((seed * len(_PATTERN_LENGTHS) + position) % 2**63)


@lru_cache(maxsize=32)
def _pattern(dtype: str, values: Range, position: int, seed: int) -> Tensor:
    low, high, step, non_finite = values
    generator = _generator(position, seed)
    length = _PATTERN_LENGTHS[position % len(_PATTERN_LENGTHS)]
    kind = DTYPES[dtype].kind
    if kind in ("bool", "int"):
        least, most = integer_range(dtype)
        first, last = (min(max(end, least), most, 2**63 - 2) for end in (math.ceil(low), math.floor(high)))
        return torch.randint(first, max(first, last) + 1, (length,), generator=generator).to(
            torch_dtype(dtype)
        )
    shares = torch.rand(length, 2, dtype=torch.float64, generator=generator)
    parts = low + ((shares * ((high - low) // step + 1)).floor() * step if step else shares * (high - low))
    if non_finite:
        parts[1::7], parts[2::11], parts[3::13] = math.inf, -math.inf, math.nan
    return (torch.view_as_complex(parts) if kind == "complex" else parts[:, 0]).to(torch_dtype(dtype))


def _drawn(spec: TensorSpec, pattern: Tensor) -> Tensor:
    """The bytes of a plain tensor."""
    storage = torch.empty(padded_bytes(spec), dtype=torch.uint8)
    elements = storage.view(torch_dtype(spec.dtype))
    whole, rest = divmod(elements.numel(), pattern.numel())
    elements[: whole * pattern.numel()].view(whole, pattern.numel()).copy_(pattern)
    elements[whole * pattern.numel() :].copy_(pattern[:rest])
    return storage


def _fills(call: Call) -> list[Fill]:
    ranges = call.op.check.domain(call)
    return [spec.fill or ranges[min(position, len(ranges) - 1)] for position, spec in enumerate(call.inputs)]


def usual_values(call: Call, count: int) -> list[Tensor]:
    """Widened values for each input of an elementwise operator."""
    return [
        _pattern(spec.dtype, fill, position, 0)[:count].to(WIDE[DTYPES[spec.dtype].kind], copy=True)
        for position, (spec, fill) in enumerate(zip(call.inputs, _fills(call), strict=True))
    ]


def changeable(call: Call) -> dict[int, float | None]:
    """The inputs that a draw may change, by position, with the reach of those that may leave their range.

    A range on one side of zero is taken for the operator's domain, and so is any that the user gave.
    """
    return {
        position: max(-fill.low, fill.high)
        if fill.low < 0 < fill.high and (fill == AROUND_ZERO or not call.op.own)
        else None
        for position, (spec, fill) in enumerate(zip(call.inputs, _fills(call), strict=True))
        if isinstance(fill, Range) and not (fill.step or fill.non_finite) and spec.numel
        if DTYPES[spec.dtype].kind == "float" and DTYPES[spec.dtype].bits > 8
    }


def make_storages(call: Call, seed: int, draw: Draw = TIMED) -> list[Tensor]:
    """The bytes of each input, with values that are valid for the operator."""
    storages, reaches = [], changeable(call) if draw.change else {}
    for position, (spec, fill) in enumerate(zip(call.inputs, _fills(call), strict=True)):
        if not isinstance(fill, Range):
            storages.append(store(fill(torch, _generator(position, seed + draw.shift), spec), spec))
            continue
        pattern = _pattern(spec.dtype, fill, position, seed)
        start = draw.shift * SHIFT % len(pattern)
        storage = _drawn(spec.plain(), torch.cat([pattern[start:], pattern[:start]]) if start else pattern)
        if position in reaches:
            values = (whole := view(storage, spec.plain())).contiguous()
            draw.apply(values, list(reaches).index(position), reaches[position])
            whole.copy_(values)
        storages.append(storage if spec.is_plain else store(view(storage, spec.plain()), spec))
    if call.op.check.prepare:
        tensors = list(map(view, storages, call.inputs))
        call.op.check.prepare(torch, call, call.named(tensors))
        each = zip(storages, tensors, call.inputs, strict=True)
        storages = [storage if spec.is_plain else store(tensor, spec) for storage, tensor, spec in each]
    return storages
