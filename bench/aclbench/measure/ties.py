"""Indices that differ from the reference's only in the order of equal values."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor


def _repeats(indices: Tensor, axis: int) -> Tensor:
    return (indices.sort(axis).values.diff(dim=axis) == 0).sum(axis)


def _pick_alike(values: Tensor, axis: int, got: Tensor, expected: Tensor) -> bool:
    if got.dim() == values.dim() - 1:
        got, expected = got.unsqueeze(axis), expected.unsqueeze(axis)
    lanes = [[size for along, size in enumerate(one.shape) if along != axis] for one in (values, got)]
    if got.dim() != values.dim() or lanes[0] != lanes[1]:
        return False
    both = torch.stack([got, expected])
    return (
        0 <= int(both.min()) <= int(both.max()) < values.shape[axis]
        and torch.equal(values.gather(axis, got), values.gather(axis, expected))
        and torch.equal(_repeats(got, axis), _repeats(expected, axis))
    )


def differ_in_ties(got: Tensor, expected: Tensor, inputs: Sequence[Tensor]) -> bool:
    """Whether both pick the same values from a float input, along one axis or from all of it."""
    if got.dtype not in (torch.int32, torch.int64) or torch.equal(got.long(), expected.long()):
        return False
    floats = (one.double() for one in inputs if one.is_floating_point() and one.numel())
    return any(
        _pick_alike(values, axis, got.long(), expected.long())
        for tensor in floats
        for values in (tensor, tensor.reshape(-1))
        for axis in range(values.dim())
        if values.diff(dim=axis).any()  # any index at all picks the same from a constant
    )
