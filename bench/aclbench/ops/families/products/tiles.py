"""A matrix product's reference, in tiles of rows and columns, so that no factor is widened whole."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from itertools import product

from aclbench.ops.expected import MOST_FLOPS, spans
from aclbench.ops.tensors import Tensor

Block = Callable[[slice, slice], Tensor]
"""(rows, columns) of a factor to its values there, widened."""

_SIDE, _DEPTH = 512, 2048
# Widening a weight costs as much as this many rows of the product, and judging a result as this many terms.
_LEAST_ROWS, _LEAST_DEPTH = 32, 512


def affordable_share(heights: Iterable[int], depth: int, width: int, count: int = 1) -> float:
    """How much there is time to check of `count` products of each height."""
    rows = count * sum(max(height, _LEAST_ROWS) for height in heights if height)
    return min(1.0, MOST_FLOPS / max(1, 2 * rows * max(depth, _LEAST_DEPTH) * width))


def tiles(height: int, width: int, share: float) -> list[tuple[slice, slice]]:
    """Rows and columns that cover about this share of a matrix, its four corners included."""
    if not height or not width:
        return []
    area = max(1, int(height * width * share))
    rows = min(height, max(math.isqrt(area), area // width))
    kept = ((height, rows), (width, min(width, area // rows)))
    down, across = (spans(length, length * _DEPTH, length, most) for length, most in kept)
    return list(product(down, across))


def batches(count: int, height: int, depth: int, width: int, share: float) -> list[slice]:
    """About this share of so many products, with small ones taken together."""
    height, depth, width = min(height, _SIDE), min(depth, _DEPTH), min(width, _SIDE)
    return spans(count, count * max(height * depth, depth * width, height * width), count, count * share)


def multiplied(left: Block, right: Block, rows: slice, depth: int, columns: slice) -> Tensor:
    parts = spans(depth, depth * _SIDE) or [slice(0, 0)]
    return sum(left(rows, part) @ right(part, columns) for part in parts)
