"""Matrix products. A multiply-add counts as two operations, and the addend of Addmm as none."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

from typing_extensions import Unpack

from aclbench.model import Shape, format_shape
from aclbench.ops.call import Call
from aclbench.ops.define import torchline
from aclbench.ops.define.dense import Dense, define
from aclbench.ops.expected import At, Piece, Precision, spans
from aclbench.ops.families.products import names
from aclbench.ops.families.products.tiles import Block, affordable_share, batches, multiplied, tiles
from aclbench.ops.geometry import Geometry, Malformed, Shapes, Values, broadcast, require
from aclbench.ops.operator import OUT_OF_PLACE, Operator
from aclbench.ops.sizes import NamedSizes
from aclbench.ops.tensors import Range, Tensor

KEEP_DTYPE = 0  # the other values of cubeMathType let float32 be computed in float16 or HF32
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


def _wide(precision: Precision, tensor: Tensor) -> Tensor:
    """Dtypes outside the list are tried too. float32 would be no fair second reference for those."""
    torch = precision.torch
    if tensor.is_floating_point():
        return tensor if tensor.dtype == torch.float64 else precision.wide(tensor)
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.int64)


def _block(precision: Precision, tensor: Tensor, batch: tuple[Tensor, ...]) -> Block:
    return lambda rows, columns: _wide(precision, tensor[(*batch, rows, columns)])


def _expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    adds = "beta" in call.scalars
    left, right = t.mat1 if adds else t.self, t.mat2
    # A vector counts as a matrix of one row or column, which the result then lacks.
    has_rows, has_columns = left.dim() > 1, right.dim() > 1
    left, right = left if has_rows else left[None], right if has_columns else right[:, None]
    outer, (height, depth), width = (
        broadcast([left.shape[:-2], right.shape[:-2]]),
        left.shape[-2:],
        right.shape[-1],
    )
    left, right = left.expand(*outer, height, depth), right.expand(*outer, depth, width)
    count = math.prod(outer)
    share = affordable_share([height], depth, width, count)
    chosen = batches(count, height, depth, width, share)
    share_of_each = min(1.0, share * count / max(1, sum(span.stop - span.start for span in chosen)))
    for span, (rows, columns) in product(chosen, tiles(height, width, share_of_each)):
        places = precision.torch.arange(span.start, span.stop)
        batch = tuple(places // math.prod(outer[axis + 1 :]) % size for axis, size in enumerate(outer))
        values = multiplied(
            _block(precision, left, batch), _block(precision, right, batch), rows, depth, columns
        )
        if adds:
            addend = _block(precision, t.self.expand(call.output.shape), batch)(rows, columns)
            values = call.scalars["beta"] * addend + call.scalars["alpha"] * values
        where = (*batch, *([rows] if has_rows else []), *([columns] if has_columns else []))
        values = values[..., slice(None) if has_rows else 0, slice(None) if has_columns else 0]
        yield {"self" if call.case.inplace else "out": At(where, values)}


def _checksums(call: Call, t: Any, fold: Callable[[Tensor], Tensor]) -> Tensor | None:
    adds = "beta" in call.scalars
    left, right = t.mat1 if adds else t.self, t.mat2
    if min(left.dim(), right.dim()) < 2:
        return None
    folded = fold(right)
    sums = folded.new_empty(*call.output.shape[:-1], folded.shape[-1])
    for rows in spans(left.shape[-2], left.numel()):
        sums[..., rows, :] = left[..., rows, :].double() @ folded
    if adds:
        return call.scalars["beta"] * fold(t.self.expand(call.output.shape)) + call.scalars["alpha"] * sums
    return sums


def _depth(call: Call) -> int:
    return call.inputs[-2].shape[-1]


def cube_gain(call: Call) -> float:
    """HF32, TF32 and float16 keep ten bits of each factor."""
    return 2**6 if call.result_dtype == "float32" and call.scalars["cube_math_type"] != KEEP_DTYPE else 1


def _on_npu(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    require(
        call.scalars["cube_math_type"] == KEEP_DTYPE,
        "torch_npu sets a product's precision for the whole process; leave cube_math_type at 0",
    )
    inputs = [getattr(t, name) for name in call.op.inputs]
    return torchline.bind(torch, str(call.op.torch.text), call, inputs, call.case.inplace)


def _product(
    name: str, torch: str, summary: str, rank: int | None, adds: bool = False, **fields: Unpack[Dense]
) -> Operator:
    batch = (_BATCH,) if rank == 3 else ()

    def shapes(m: int, k: int, n: int) -> Shapes:
        return (*[(*batch, m, n)] * adds, (*batch, m, k), (*batch, k, n))

    # Squares from launch-bound to compute-bound, then the thin product of decoding, which memory bounds.
    sides = (64, 128, 256, 512, 1024) if batch else (128, 256, 512, 1024, 2048, 4096)
    geometry = Geometry(
        outputs=partial(_outputs, rank),
        spread=partial(_spread, adds),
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
        f"{operands}, output out, int8_t cube_math_type={KEEP_DTYPE}",
        torch,
        summary,
        Range(-1, 1),
        **Dense(
            geometry=geometry,
            expected=_expected,
            two_references=True,
            checksums=_checksums,
            flops=lambda call: 2 * call.output.numel * _depth(call),
            product=True,
            factors=(-2, -1),
            of_kernel=names.of_matrices,
            unread=lambda values: ("self",) if values.get("beta") == 0 else (),
            gain=cube_gain,
            on_npu=_on_npu,
        )
        | fields,
    )


OPERATORS = (
    _product(
        "Matmul",
        "matmul(self, mat2)",
        "x @ mat2, of any ranks",
        None,
        forms=OUT_OF_PLACE,
        recorded={"matmul_backward": names.of_gradients},
        from_kernel=names.from_matrices,
    ),
    _product("Mm", "mm(self, mat2)", "x @ mat2, of matrices", 2, forms=OUT_OF_PLACE, same_as="Matmul"),
    _product(
        "BatchMatMul",
        "bmm(self, mat2)",
        "x @ mat2, of batches",
        3,
        forms=OUT_OF_PLACE,
        same_as="Matmul",
        from_kernel=names.from_matrices,
    ),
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
