"""What the products of activations and a weight share: their sizes, their layouts and their scales."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from typing_extensions import Unpack

from aclbench.model import TRANSPOSED_WEIGHT, Shape
from aclbench.ops.call import Call
from aclbench.ops.define.stated import FROM_A2, HALVES, Stated, define_stated
from aclbench.ops.expected import Precision
from aclbench.ops.families.products.tiles import Block
from aclbench.ops.geometry import Shapes, Values, require
from aclbench.ops.operator import FLOATS, EntryPoint, Given, Operator
from aclbench.ops.sizes import NamedSizes
from aclbench.ops.tensors import NZ, Range, Tensor, TensorSpec, tensor_spec

WITH_310P = ("310P", *FROM_A2)
LONGEST_AXIS = 65535
INT_MM_SINCE = "2.4"  # the release of torch that brought `_int_mm` to the CPU
SIZES = NamedSizes(
    "MxK+KxN", {"M": 512, "N": 4096, "K": 4096}, {"M": 16, "N": 32, "K": 64}, {"M": [4**n for n in range(7)]}
)


def sizes_of(given: Given, rank: int = 2) -> tuple[int, int, int]:
    """M, K and N. `rank` is the weight's."""
    left, right = given.shapes
    example = "16x64+64x32" if rank == 2 else "16x64+4x64x32"
    require(
        (len(left), len(right)) == (2, rank) and left[-1] == right[-2],
        f"these shapes cannot be multiplied; give shapes like {example}",
    )
    require(all((*left, *right)), "every size of this product must be 1 or more")
    require(
        "+".join(given.layouts) in ("contiguous", TRANSPOSED_WEIGHT),
        f"only the weight may be transposed; give the layout contiguous or {TRANSPOSED_WEIGHT}",
    )
    return left[0], left[1], right[-1]


def factor(dtype: str, shape: Shape, layout: str = "contiguous", **fields: Any) -> TensorSpec:
    """Floats lie within 1 of zero, and integers take every value."""
    return tensor_spec(
        dtype, shape, layout, fill=Range(-128, 127) if dtype == "int8" else Range(-1, 1), **fields
    )


def weight_of(given: Given, in_tiles: bool, **fields: Any) -> TensorSpec:
    shape = given.shapes[1]
    require(not in_tiles or min(shape[-2:]) > 1, "a weight in NZ needs K and N of 2 or more")
    return factor(given.dtype, shape, given.layouts[-1], format=NZ if in_tiles else None, **fields)


def is_transposed(call: Call) -> bool:
    return call.case.layout != "contiguous"


def has_short_rows(call: Call) -> bool:
    """Whether both factors' last axes, as they are stored, are within the limit of the older families."""
    *_, depth, width = call.case.shapes[1]
    return (depth if is_transposed(call) else max(depth, width)) <= LONGEST_AXIS


def dequantised(dtypes: Sequence[str], values: Values) -> str:
    return dtypes[0] if dtypes[0] in FLOATS else "float16"


def half_of(given: Given) -> str:
    """The output dtype of a product of quantised factors."""
    out = str(given.attrs.get("out", "float16"))
    require(out in HALVES, f"a quantised product writes float16 or bfloat16; not {out}")
    return out


def block_of(precision: Precision, matrix: Tensor) -> Block:
    return lambda rows, columns: precision.wide(matrix[rows, columns])


def exact_sums(torch: Any, left: Tensor, right: Tensor) -> Tensor:
    """torch's form of a product of 8-bit factors. CUDA multiplies integers only in some sizes."""
    (height, depth), width = left.shape, right.shape[1]
    if left.dtype != torch.int8:
        return left.float() @ right.float()
    if not left.is_cuda or (height > 16 and depth % 8 == width % 8 == 0):
        return torch._int_mm(left, right)
    return (left.double() @ right.double()).int()


def _square_weight(shape: Shape) -> Shapes:
    return shape, shape[-1:] * 2


def define_product(
    name: str, signature: str | Sequence[EntryPoint], summary: str, **fields: Unpack[Stated]
) -> Operator:
    defaults: Stated = {
        "sizes": SIZES,
        "spread": _square_weight,
        "layouts": True,
        "families": WITH_310P,
        "promotion": dequantised,
        "flops": lambda call: 2 * call.output.numel_written * call.case.shapes[0][1],
        "product": True,
        "two_references": True,
    }
    return define_stated("products", name, signature, summary, **defaults | fields)
