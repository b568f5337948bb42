"""Inputs, made on the CPU as raw bytes, since copies are all that every device can do with every dtype."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor

from aclbench.dtypes import DTYPES, integer_range
from aclbench.ops.operator import Call, Range, Results, TensorSpec

ALIGNMENT = 512

# Outputs start as this byte. It reads as NaN or as a number near the limit in every dtype, so a kernel that
# writes nothing cannot pass the check.
POISON_BYTE = 0x7F

# Drawing every element would cost more than timing the case. The lengths are distinct primes, so that no
# tiling of a kernel lines up with the pattern and two inputs pair up differently all along.
_PATTERN_LENGTHS = (65521, 65519, 65497, 65479)


def torch_dtype(name: str) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, name)
    return dtype


def padded_bytes(spec: TensorSpec) -> int:
    return max(1, -(-spec.storage_bytes // ALIGNMENT)) * ALIGNMENT


def view(storage: Tensor, spec: TensorSpec) -> Tensor:
    """The tensor that `spec` describes, over raw bytes."""
    return storage.view(torch_dtype(spec.dtype)).as_strided(spec.shape, spec.strides)


def as_results(outputs: Sequence[Tensor]) -> Results:
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


@lru_cache(maxsize=32)
def _pattern(dtype: str, values: Range, position: int, seed: int) -> Tensor:
    low, high, step, non_finite = values
    generator = torch.Generator().manual_seed((seed * len(_PATTERN_LENGTHS) + position) % 2**63)
    length = _PATTERN_LENGTHS[position % len(_PATTERN_LENGTHS)]
    kind = DTYPES[dtype].kind
    if kind in ("bool", "int"):
        least, most = integer_range(dtype)
        first, last = (
            min(max(end, least), most - (dtype == "int64")) for end in (math.ceil(low), math.floor(high))
        )
        return torch.randint(first, max(first, last) + 1, (length,), generator=generator).to(
            torch_dtype(dtype)
        )
    shares = torch.rand(length, 2, dtype=torch.float64, generator=generator)
    parts = low + ((shares * ((high - low) // step + 1)).floor() * step if step else shares * (high - low))
    if non_finite:
        parts[1::7], parts[2::11], parts[3::13] = math.inf, -math.inf, math.nan
    return (torch.view_as_complex(parts) if kind == "complex" else parts[:, 0]).to(torch_dtype(dtype))


def make_storages(call: Call, seed: int) -> list[Tensor]:
    """The bytes of each input, with values from the operator's domain."""
    storages, ranges = [], call.op.domain(call)
    for position, spec in enumerate(call.inputs):
        storage = torch.empty(padded_bytes(spec), dtype=torch.uint8)
        elements = storage.view(torch_dtype(spec.dtype))
        pattern = _pattern(spec.dtype, ranges[min(position, len(ranges) - 1)], position, seed)
        whole, rest = divmod(elements.numel(), pattern.numel())
        elements[: whole * pattern.numel()].view(whole, pattern.numel()).copy_(pattern)
        elements[whole * pattern.numel() :].copy_(pattern[:rest])
        storages.append(storage)
    return storages
