"""Matrix products. A multiply-add counts as two operations, and the addend of Addmm as none."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

from aclbench.model import Shape, format_shape
from aclbench.ops.families.defaults import define
from aclbench.ops.geometry import Geometry, Malformed, Shapes, Split, Values, broadcast
from aclbench.ops.operator import OUT_OF_PLACE, SMALLEST_SCALE, Call, Operator
from aclbench.ops.sizes import NamedSizes
from aclbench.ops.tensors import Range

_KEEP_DTYPE = 0  # the other values of cubeMathType let float32 be computed in float16 or HF32
_BATCH = 16


def product_shape(left: Shape, right: Shape) -> Shape:
    """As NumPy's matmul: a vector is a row on the left and a column on the right, and batches broadcast."""
    if not left or not right or left[-1] != right[-min(2, len(right))]:
        raise Malformed(
            f"{format_shape(left)} cannot be multiplied by {format_shape(right)}; "
            "give shapes like 64x128+128x32"
        )
    return (*broadcast([left[:-2], right[:-2]]), *left[-2:-1], *(right[-1:] if len(right) > 1 else ()))


def _outputs(rank: int | None, shapes: Shapes, values: Values) -> Shapes:
    *addend, left, right = shapes
    if rank and (len(left), len(right)) != (rank, rank):
        example = "64x128+128x32" if rank == 2 else "8x64x128+8x128x32"
        raise Malformed(f"both factors must have rank {rank}, as in {example}")
    shape = product_shape(left, right)
    if broadcast([*addend, shape]) != shape:
        raise Malformed(
            f"the addend {format_shape(addend[0])} is larger than the product {format_shape(shape)}"
        )
    return (shape,)


def _spread(adds: bool, shape: Shape) -> Shapes:
    """One shape is the left factor's. The right one is then square, and an addend is like the product."""
    right = (*shape[:-2], shape[-1], shape[-1]) if len(shape) > 1 else shape
    return (*[shape] * adds, shape, right)


def _by_rows(shapes: Shapes, values: Values) -> Split | None:
    *addend, left, right = shapes
    if len(left) < 2:
        return None
    rows = [-2 if shape[-2:-1] == left[-2:-1] else None for shape in addend]
    return Split((*rows, -2, None), (-2 if len(right) > 1 else -1,))


def _depth(call: Call) -> int:
    return call.inputs[-2].shape[-1]


def _scale(call: Call) -> float:
    """Terms of random sign add up to about the root of their number."""
    terms = math.sqrt(_depth(call)) * abs(call.scalars.get("alpha", 1)) + abs(call.scalars.get("beta", 0))
    return float(SMALLEST_SCALE * (1 + terms))


def _slack(call: Call) -> float:
    return 0.0 if call.scalars["cube_math_type"] == _KEEP_DTYPE else _scale(call) / 2**7


def _product(
    name: str, torch: str, summary: str, rank: int | None, adds: bool = False, **fields: Any
) -> Operator:
    batch = (_BATCH,) if rank == 3 else ()

    def shapes(m: int, k: int, n: int) -> Shapes:
        return (*[(*batch, m, n)] * adds, (*batch, m, k), (*batch, k, n))

    # Squares from launch-bound to compute-bound, then the thin product of decoding, which memory bounds.
    sides = (64, 128, 256, 512, 1024) if batch else (128, 256, 512, 1024, 2048, 4096)
    geometry = Geometry(
        outputs=partial(_outputs, rank),
        spread=partial(_spread, adds),
        split=_by_rows,
        small=shapes(16, 64, 32),
        large=shapes(*[sides[-2]] * 3),
        usual=(*(shapes(side, side, side) for side in sides), shapes(16, sides[-1], sides[-1])),
        named=NamedSizes(
            "+".join(
                f"{'Bx' if batch else ''}{shape}" for shape in ("MxN", "MxK", "KxN")[0 if adds else 1 :]
            ),
            {**({"B": _BATCH} if batch else {}), **dict.fromkeys("MNK", sides[-1])},
            {"M": 16, "N": 32, "K": 64},
            {"M": [4**power for power in range(7) if 4**power <= sides[-1]]},
        ),
    )
    operands = (
        "input self, input mat1, input mat2, aclScalar beta=1, aclScalar alpha=1"
        if adds
        else "input self, input mat2"
    )
    return define(
        "matrix",
        name,
        f"{operands}, output out, int8_t cube_math_type={_KEEP_DTYPE}",
        torch,
        summary,
        Range(-1, 1),
        geometry=geometry,
        flops=lambda call: 2 * call.output.numel * _depth(call),
        unread=lambda values: ("self",) if values.get("beta") == 0 else (),
        scale=_scale,
        slack=_slack,
        **fields,
    )


OPERATORS = (
    _product("Matmul", "matmul(self, mat2)", "x @ mat2, of any ranks", None, forms=OUT_OF_PLACE),
    _product("Mm", "mm(self, mat2)", "x @ mat2, of matrices", 2, forms=OUT_OF_PLACE),
    _product("BatchMatMul", "bmm(self, mat2)", "x @ mat2, of batches", 3, forms=OUT_OF_PLACE),
    _product(
        "Addmm",
        "addmm(self, mat1, mat2, beta=beta, alpha=alpha)",
        "beta * x + alpha * mat1 @ mat2",
        2,
        adds=True,
    ),
    _product(
        "Baddbmm", "baddbmm(self, mat1, mat2, beta=beta, alpha=alpha)", "Addmm of batches", 3, adds=True
    ),
)
