"""Factors and scales that are not stored as plain numbers: int4 in words, scales in int64, and MX blocks."""

from __future__ import annotations

from typing import Any

from aclbench.model import Shape
from aclbench.ops.expected import Precision
from aclbench.ops.families.products.tiles import Block
from aclbench.ops.tensors import Fill, Range, Tensor, TensorSpec, tensor_spec

IN_A_WORD = 8  # int4 values in an int32
WORDS = Range(-(2**31), 2**31 - 1)
MX_BLOCK = 32
MX_PAIR = 2 * MX_BLOCK  # scales come in pairs, and a spare one is 0 in every bit
_KEPT_BITS = -(2**13)  # of a float32 in a packed scale: the cube units read only its upper 19


def nibbles(torch: Any, words: Tensor, span: slice) -> Tensor:
    """These int4 values of each row of words. The first of a word is in its lowest bits."""
    covering = words[:, span.start // IN_A_WORD : -(-span.stop // IN_A_WORD), None]
    values = (covering << torch.arange(28, -1, -4, dtype=torch.int32)) >> 28
    return values.flatten(1).narrow(1, span.start % IN_A_WORD, span.stop - span.start)


def unpacked(torch: Any, words: Tensor) -> Tensor:
    """All the int4 values of a dense matrix of words, as int8."""
    pairs = words.flatten().view(torch.int8)
    return torch.stack([(pairs << 4) >> 4, pairs >> 4], -1).view(len(words), -1)


def packed_scales(scales: Range) -> Fill:
    """Each is a float32 in the lower half of an int64."""

    def fill(torch: Any, generator: Any, spec: TensorSpec) -> Tensor:
        drawn = torch.empty(spec.shape).uniform_(scales.low, scales.high, generator=generator)
        return drawn.view(torch.int32) & _KEPT_BITS

    return fill


def as_floats(torch: Any, scales: Tensor) -> Tensor:
    return scales if scales.is_floating_point() else scales.int().view(torch.float32)


def mx_scales(
    rows: int, depth: int, *outer: int, of_weight: bool = False, transposed: bool = False
) -> TensorSpec:
    """[rows, pairs, 2], or of a weight [pairs, rows, 2], which lies transposed where the weight does."""
    pairs = -(-depth // MX_PAIR)
    spec = tensor_spec("float8_e8m0", (*outer, rows, pairs, 2), fill=Range(0.25, 4))
    if not of_weight:
        return spec
    shape: Shape = (*outer, pairs, rows, 2)
    laid: dict[str, Any] = {"strides": (*spec.strides[:-3], 2, 2 * pairs, 1)} if transposed else {}
    return tensor_spec(spec.dtype, shape, fill=spec.fill, **laid)


def mx_scaled(values: Tensor, scales: Tensor) -> Tensor:
    """Rows of floats from their start, each value times the scale of its block."""
    return values * scales.flatten(1).repeat_interleave(MX_BLOCK, 1)[:, : values.shape[1]]


def mx_factors(
    precision: Precision, x: Tensor, by_x: Tensor, weight: Tensor, by_weight: Tensor
) -> list[Block]:
    def block(matrix: Tensor, scales: Tensor) -> Block:
        def values(rows: slice, along: slice) -> Tensor:
            blocks = precision.torch.arange(along.start, along.stop) // MX_BLOCK
            return precision.wide(matrix[rows, along]) * precision.wide(scales[rows]).flatten(1)[:, blocks]

        return values

    of_columns = block(weight.T, by_weight.transpose(0, 1))
    return [block(x, by_x), lambda along, columns: of_columns(columns, along).T]


def mx_product(x: Tensor, by_x: Tensor, weight: Tensor, by_weight: Tensor) -> Tensor:
    """torch's form, in float32."""
    right = mx_scaled(weight.T.float(), by_weight.transpose(0, 1).float())
    return mx_scaled(x.float(), by_x.float()) @ right.T
