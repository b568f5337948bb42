"""Products with a weight that is tiled, quantised, or one of a group."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from aclbench.ops.call import Call
from aclbench.ops.define.stated import FROM_A2, HALVES, version
from aclbench.ops.expected import At, Piece, Precision
from aclbench.ops.families.products import names
from aclbench.ops.families.products.grouped import GROUPED
from aclbench.ops.families.products.matrix import KEEP_DTYPE
from aclbench.ops.families.products.npu import nz_on_npu, quant_on_npu, weight_quant_on_npu
from aclbench.ops.families.products.packed import (
    IN_A_WORD,
    MX_BLOCK,
    WORDS,
    as_floats,
    mx_factors,
    mx_product,
    mx_scales,
    nibbles,
    packed_scales,
    unpacked,
)
from aclbench.ops.families.products.tiles import Block, affordable_share, multiplied, tiles
from aclbench.ops.families.products.weights import (
    INT_MM_SINCE,
    LONGEST_AXIS,
    block_of,
    define_product,
    exact_sums,
    factor,
    half_of,
    has_short_rows,
    is_transposed,
    sizes_of,
    weight_of,
)
from aclbench.ops.fills import SCALES
from aclbench.ops.geometry import require
from aclbench.ops.operator import Given
from aclbench.ops.tensors import Range, Tensor, placeholder, tensor_spec

_QUANT_MATMUL = (
    "input x1, input x2, input x1_scale, input x2_scale, absent y_scale, input x1_offset, absent x2_offset, "
    "input y_offset, input bias, bool transpose_x1, bool transpose_x2, int64_t group_size, output out"
)
_QUANT_MATMUL_V4 = (
    "input x1, input x2, input x2_scale, absent x2_offset, input x1_scale, input bias, bool transpose_x1, "
    "bool transpose_x2, output out"
)
_WEIGHT_QUANT = (
    "input x, input weight, input antiquant_scale, input antiquant_offset, absent quant_scale, "
    "absent quant_offset, absent bias, int group_size=0, output out"
)
_MX_GROUP = 2**32 + 2**16 + MX_BLOCK  # one row, one column and a block along K
_SCALINGS = "bool static=false, bool bfloat16_scale=false"
_WEIGHT_SCALES = {"int8": SCALES, "int4": Range(16 * SCALES.low, 16 * SCALES.high)}
_WEIGHT_OFFSETS = {"int8": Range(-32, 32, 1), "int4": Range(-2, 2, 1)}  # a quarter of the weights' range


def _tiles_of(call: Call, left: Block, right: Block) -> Iterator[At]:
    (height, depth), (_, width) = call.case.shapes
    for rows, columns in tiles(height, width, affordable_share([height], depth, width)):
        yield At((rows, columns), multiplied(left, right, rows, depth, columns))


def _nz_arguments(given: Given) -> dict[str, Any]:
    m, k, n = sizes_of(given)
    return {
        "self": factor(given.dtype, (m, k)),
        "mat2": weight_of(given, in_tiles=True),
        "out": tensor_spec(given.dtype, (m, n)),
        "cube_math_type": KEEP_DTYPE,
    }


def _nz_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    return (
        {"out": tile} for tile in _tiles_of(call, block_of(precision, t.self), block_of(precision, t.mat2))
    )


def _quant_scales(given: Given, out: str) -> dict[str, Any]:
    """Dynamic scales are by row and by column. Static ones are by column, beside a bias of the sums."""
    (m, k, n), attrs, is_int8 = sizes_of(given), given.attrs, given.dtype == "int8"
    if attrs.get("mx"):
        require(
            not (is_int8 or attrs["static"] or attrs["bfloat16_scale"]),
            "mx takes 8-bit floats, and no other scales",
        )
        of_weight = mx_scales(n, k, of_weight=True, transposed=given.layouts[-1] == "transposed")
        return {"x1_scale": mx_scales(m, k), "x2_scale": of_weight, "group_size": _MX_GROUP}
    require(is_int8 or not attrs["static"], "static scales go with int8 factors")
    require(
        not attrs["bfloat16_scale"] or (is_int8 and out == "bfloat16"),
        "bfloat16_scale goes with int8 factors and out=bfloat16",
    )
    scales = SCALES if is_int8 else Range(0.5, 2)  # the floats are near 1 already
    by_column = "bfloat16" if attrs["bfloat16_scale"] else "float32"
    if not attrs["static"]:
        return {
            "x1_scale": tensor_spec("float32", (m,), fill=scales),
            "x2_scale": tensor_spec(by_column, (n,), fill=scales),
        }
    scales, reach = Range(SCALES.low / 128, SCALES.high / 128), 4096 * k**0.5  # about the size of the sums
    packed = tensor_spec("int64", (n,), fill=packed_scales(scales))
    return {
        "x2_scale": packed if out == "float16" else tensor_spec(by_column, (n,), fill=scales),
        "bias": tensor_spec("int32", (n,), fill=Range(-reach, reach)),
    }


def _quant_arguments(in_tiles: bool, given: Given) -> dict[str, Any]:
    (m, k, n), out = sizes_of(given), half_of(given)
    return {
        "x1": factor(given.dtype, (m, k)),
        "x2": weight_of(given, in_tiles),
        "x1_offset": placeholder(out),
        "y_offset": placeholder(out),
        "transpose_x1": False,
        "transpose_x2": False,
        "group_size": 0,
        "out": tensor_spec(out, (m, n)),
        **_quant_scales(given, out),
    }


def _quant_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    if call.scalars.get("mx"):
        factors = mx_factors(precision, t.x1, t.x1_scale, t.x2, t.x2_scale)
        yield from ({"out": tile} for tile in _tiles_of(call, *factors))
        return
    for (rows, columns), sums, *_ in _tiles_of(call, block_of(precision, t.x1), block_of(precision, t.x2)):
        if t.bias is None:
            sums *= precision.wide(t.x1_scale[rows, None])
        else:
            sums += precision.wide(t.bias[columns])
        by_column = precision.wide(as_floats(precision.torch, t.x2_scale[columns]))
        yield {"out": At((rows, columns), sums * by_column)}


def _quant_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    if call.scalars.get("mx"):
        return lambda: t.out.copy_(mx_product(t.x1, t.x1_scale, t.x2, t.x2_scale))

    def run() -> object:
        sums = exact_sums(torch, t.x1, t.x2)
        sums = sums * t.x1_scale[:, None] if t.bias is None else (sums + t.bias).float()
        return torch.mul(sums, as_floats(torch, t.x2_scale), out=t.out)

    return run


def _quant_serves(call: Call, family: str | None) -> bool:
    if call.case.dtypes[0] != "int8":
        return family == "950"
    return family != "310P" or (has_short_rows(call) and not call.scalars["static"])


def _older_quant_serves(call: Call, family: str | None) -> bool:
    return call.case.dtypes[0] == "int8" and _quant_serves(call, family)


def _tiled_quant_serves(call: Call, family: str | None) -> bool:
    """A 310P accepts a weight stored K by N, but its one kernel reads it as N by K, and past its end.

    hicann/ops-nn: matmul/quant_batch_matmul_v3/op_host/op_tiling/arch20
    """
    return _quant_serves(call, family) and (family != "310P" or is_transposed(call))


def _weight_quant_arguments(given: Given) -> dict[str, Any]:
    m, k, n = sizes_of(given)
    kind, group, layout = given.attrs["weight_dtype"], given.attrs["group_size"], given.layouts[-1]
    require(kind in _WEIGHT_SCALES, f"weight_dtype={kind}: give {' or '.join(_WEIGHT_SCALES)}")
    require(0 <= group < k and group % 32 == 0, f"group_size={group}: give 0, or a multiple of 32 below K")
    weight = factor("int8", (k, n), layout)
    if kind == "int4":  # as torch_npu passes it: packed into int32 along the axis that is stored last
        name, packed = ("K", k) if layout == "transposed" else ("N", n)
        require(packed % IN_A_WORD == 0, f"an int4 weight in this layout needs {name} to be a multiple of 8")
        words = (k // IN_A_WORD, n) if layout == "transposed" else (k, n // IN_A_WORD)
        weight = tensor_spec("int32", words, layout, fill=WORDS)
    beside_weight = partial(tensor_spec, given.dtype, (-(-k // group), n) if group else (n,), layout)
    return {
        "x": factor(given.dtype, (m, k)),
        "weight": weight,
        "antiquant_scale": beside_weight(fill=_WEIGHT_SCALES[kind]),
        "antiquant_offset": beside_weight(fill=_WEIGHT_OFFSETS[kind]) if given.attrs["offset"] else None,
        "out": tensor_spec(given.dtype, (m, n)),
    }


def _weight_quant_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    torch, group = precision.torch, call.scalars["group_size"]

    def beside(tensor: Tensor, rows: slice, columns: slice) -> Tensor:
        wide = precision.wide(tensor[..., columns])
        return wide[torch.arange(rows.start, rows.stop) // group] if group else wide

    def weight(rows: slice, columns: slice) -> Tensor:
        if call.scalars["weight_dtype"] == "int8":
            values = precision.wide(t.weight[rows, columns])
        elif is_transposed(call):
            values = precision.wide(nibbles(torch, t.weight.T[columns], rows).T)
        else:
            values = precision.wide(nibbles(torch, t.weight[rows], columns))
        if t.antiquant_offset is not None:
            values += beside(t.antiquant_offset, rows, columns)
        return precision.stored(values.mul_(beside(t.antiquant_scale, rows, columns)))

    return ({"out": tile} for tile in _tiles_of(call, block_of(precision, t.x), weight))


def _weight_quant_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    depth, transposed = t.x.shape[1], is_transposed(call)
    group = call.scalars["group_size"]

    def plain() -> Tensor:
        return unpacked(torch, t.weight.T).T if transposed else unpacked(torch, t.weight)

    def spread(tensor: Tensor) -> Tensor:
        return tensor.repeat_interleave(group, 0)[:depth] if group else tensor

    def run() -> object:
        weight = (plain() if call.scalars["weight_dtype"] == "int4" else t.weight).to(t.x.dtype)
        if t.antiquant_offset is not None:
            weight += spread(t.antiquant_offset)
        return torch.mm(t.x, weight.mul_(spread(t.antiquant_scale)), out=t.out)

    return run


def _weight_quant_serves(call: Call, family: str | None) -> bool:
    if family == "310P":
        return bool(call.scalars["weight_dtype"] == "int8")
    return family == "950" or max(call.case.shapes[1]) <= LONGEST_AXIS


OPERATORS = (
    define_product(
        "MatmulWeightNz",
        "input self, input mat2, output out, int8_t cube_math_type",
        "x @ mat2, with mat2 in the tiled format NZ",
        arguments=_nz_arguments,
        expected=_nz_expected,
        eager=lambda torch, call, t: partial(torch.mm, t.self, t.mat2, out=t.out),
        torch="mm, on a plain weight",
        on_npu=nz_on_npu,
        dtypes=HALVES,
        profiled={"MatMul": names.of_tiled_weight},
    ),
    *GROUPED,
    define_product(
        "QuantMatmul",
        (
            version("QuantMatmulV5", _QUANT_MATMUL, serves=_quant_serves),
            version("QuantMatmulV4", _QUANT_MATMUL_V4, serves=_older_quant_serves),
        ),
        "x1 @ x2 of 8-bit factors, times their scales",
        choices=f"{_SCALINGS}, bool mx=false",
        arguments=partial(_quant_arguments, False),
        on_npu=partial(quant_on_npu, False),
        expected=_quant_expected,
        eager=_quant_eager,
        since_torch=INT_MM_SINCE,
        torch="_int_mm, or mm of copies in float32, then the scales",
        dtypes=("int8", "float8_e4m3fn"),
        families=FROM_A2,  # 310P takes the weight only in NZ
        profiled={"QuantBatchMatmul": partial(names.of_quantised, False)},
    ),
    define_product(
        "QuantMatmulWeightNz",
        (version("QuantMatmulWeightNz", _QUANT_MATMUL, serves=_tiled_quant_serves),),
        "QuantMatmul with x2 in the tiled format NZ",
        choices=_SCALINGS,
        arguments=partial(_quant_arguments, True),
        on_npu=partial(quant_on_npu, True),
        expected=_quant_expected,
        eager=_quant_eager,
        since_torch=INT_MM_SINCE,
        torch="_int_mm on a plain weight, then the scales",
        dtypes=("int8",),
        profiled={"QuantBatchMatmul": partial(names.of_quantised, True)},
    ),
    define_product(
        "WeightQuantBatchMatmul",
        (version("WeightQuantBatchMatmulV2", _WEIGHT_QUANT, serves=_weight_quant_serves),),
        "x @ ((weight + offset) * scale), of a weight in int8 or int4",
        choices="string weight_dtype=int8, bool offset=false",
        arguments=_weight_quant_arguments,
        expected=_weight_quant_expected,
        eager=_weight_quant_eager,
        on_npu=weight_quant_on_npu,
        torch="mm with a dequantised copy of the weight",
        dtypes=HALVES,
        profiled={
            "WeightQuantBatchMatmul": partial(names.of_weights, False, "a scale for each column is assumed")
        },
    ),
)
