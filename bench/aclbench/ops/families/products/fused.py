"""Products that serving fuses with what follows them: an expert's gate, and a change of axes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from aclbench.ops.call import Call
from aclbench.ops.define.stated import by_name, define_called, version
from aclbench.ops.expected import At, Piece, Precision, spans, spread_out
from aclbench.ops.families.products import grouped, names
from aclbench.ops.families.products.int8 import gated
from aclbench.ops.families.products.npu import converted
from aclbench.ops.families.products.packed import packed_scales
from aclbench.ops.families.products.quantization import quantise_rows, with_row_scales
from aclbench.ops.families.products.tiles import affordable_share, multiplied, tiles
from aclbench.ops.families.products.weights import INT_MM_SINCE, LONGEST_AXIS, block_of, exact_sums, factor
from aclbench.ops.fills import GROUPING, SCALES
from aclbench.ops.foreign.kernels import KernelTensors
from aclbench.ops.foreign.proposal import Proposal
from aclbench.ops.geometry import require
from aclbench.ops.operator import FLOATS, Given, Operator
from aclbench.ops.sizes import NamedSizes
from aclbench.ops.tensors import Range, tensor_spec
from aclbench.socs import family_of

_WIDEST_GATE, _DEEPEST_INT4 = 10240, 19999


def _gate_arguments(given: Given) -> dict[str, Any]:
    g, int4 = grouped.Groups(given), given.attrs["int4"]
    require(g.n % 2 == 0, "the columns are halved, so N is even")
    # The gate sees values of about 1, where it is neither flat nor straight.
    size = (32 if int4 else 2) / g.k**0.5
    return {
        "x": g.by_row(factor("int8", (g.m, g.k))),
        "weight": g.weight(in_tiles=False),
        "weight_scale": g.by_column("int64", packed_scales(SCALES))
        if int4
        else g.by_column("float32", SCALES),
        "bias": g.by_column("float32") if int4 else None,
        "x_scale": g.by_row(
            tensor_spec("float32", (g.m,), fill=Range(size * SCALES.low, size * SCALES.high))
        ),
        "group_list": g.listed(0),
        "y": g.by_row(tensor_spec("int8", (g.m, g.n // 2), check="step")),
        "scale": g.by_row(tensor_spec("float32", (g.m,), through="float16" if int4 else None)),
    }


def _gate_prepare(torch: Any, call: Call, t: Any) -> None:
    if t.bias is not None:
        grouped.prepare_int4_bias(torch, call, t.weight, t.weight_scale, t.bias)


def _gate_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    """A row's scale needs all its columns, so of a large product some whole rows are checked."""
    groups, (_, depth, width) = grouped.spans_of(call), call.case.shapes[1]
    parts = [
        (group, slice(span.start + own.start, span.start + own.stop))
        for group, span in groups
        for own in spans(span.stop - span.start, (span.stop - span.start) * max(width, depth))
    ]
    share = affordable_share((rows.stop - rows.start for _, rows in parts), depth, width)
    for group, rows in spread_out(parts, share):
        if t.bias is None:
            left, right = block_of(precision, t.x), block_of(precision, t.weight[group])
        else:
            left, right = grouped.int4_factors(precision, t.x, t.weight[group], t.weight_scale[group])
        columns = (multiplied(left, right, rows, depth, span) for _, span in tiles(1, width, 1))
        sums = precision.torch.cat(list(columns), 1)
        if t.bias is None:
            sums *= precision.wide(t.weight_scale[group])
        else:
            sums += precision.wide(t.bias[group])
        y, scale = with_row_scales(gated(sums * precision.wide(t.x_scale[rows, None])))
        yield {"y": At(rows, y), "scale": At(rows, scale)}


def _gate_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    groups = grouped.spans_of(call)

    def run() -> None:
        for group, rows in groups:
            if t.bias is None:
                sums = exact_sums(torch, t.x[rows], t.weight[group]) * t.weight_scale[group]
            else:
                sums = grouped.int4_sums(
                    torch, t.x[rows], t.weight[group], t.weight_scale[group], t.bias[group]
                )
            quantise_rows(gated(sums * t.x_scale[rows, None]), t.y[rows], t.scale[rows])

    return run


def _gate_on_npu(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    """Only A2 and A3 have the first version, which takes int8 weights in NZ."""
    npu = torch.ops.npu
    if t.bias is None and family_of(torch.npu.get_device_name()) != "950":
        weight = converted(torch, call, t.weight, in_tiles=True)
        first = partial(
            npu.npu_grouped_matmul_swiglu_quant, t.x, weight, t.group_list, t.weight_scale, t.x_scale
        )
        return by_name(("y", "scale"), first)
    return partial(
        npu.npu_grouped_matmul_swiglu_quant_v2,
        *(t.x, [t.weight], [t.weight_scale], t.x_scale, t.group_list),
        weight_assist_matrix=None if t.bias is None else [t.bias],
        dequant_dtype=torch.float32,
    )


def _gate_limits(call: Call, family: str) -> None:
    (_, depth, width), int4 = call.case.shapes[1], call.scalars["int4"]
    if family == "950":
        require(not int4, "GroupedMatmulSwigluQuant takes no int4 weights")
        return
    require(width <= _WIDEST_GATE, f"N is at most {_WIDEST_GATE}")
    require(depth <= (most := _DEEPEST_INT4 if int4 else LONGEST_AXIS), f"K is at most {most}")
    require(int4 or depth % 16 == width % 32 == 0, "the weights are in NZ, so 16 divides K, and 32 divides N")


def _of_gate(op: Operator, k: KernelTensors) -> Iterator[Proposal]:
    (rows, depth), (groups, *_), (_, half) = *k.inputs[:2], k.outputs[0]
    int4 = int(k.given[1].dtype != "int8")
    found = k.case(
        op, [(rows, depth), (groups, depth, 2 * half)], attrs={"int4": int4}, assumed=names.EVEN_GROUPS
    )
    yield names.with_fewer_rows(found)


def _swapped_arguments(given: Given) -> dict[str, Any]:
    left, right = given.shapes
    require(
        len(left) == len(right) == 3 and left[::2] == right[:2] and all((*left, *right)),
        "these shapes cannot be multiplied; give shapes like 4x16x64+4x64x32",
    )
    out = tensor_spec(given.dtype, (left[1], left[0], right[2]))
    return {"x1": factor(given.dtype, left), "x2": factor(given.dtype, right), "out": out}


def _swapped_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    (count, height, depth), width = t.x1.shape, t.x2.shape[2]
    share = affordable_share([height], depth, width, count)
    for batch in range(count):
        left, right = block_of(precision, t.x1[batch]), block_of(precision, t.x2[batch])
        for rows, columns in tiles(height, width, share):
            yield {"out": At((rows, batch, columns), multiplied(left, right, rows, depth, columns))}


def _of_swapped(op: Operator, k: KernelTensors) -> Iterator[Proposal]:
    if k.inputs[0][:2] == k.outputs[0][1::-1]:
        yield k.case(op, k.inputs[:2])


_define = partial(define_called, "products", product=True)
OPERATORS = (
    _define(
        "GroupedMatmulSwigluQuant",
        version(
            "GroupedMatmulSwigluQuantWeightNZ",
            "input x, input weight, input weight_scale, input bias, input x_scale, input group_list, "
            "output y, output scale",
        ),
        "an expert's first product of int8 rows, its scales, SwiGlu, and int8 with a scale for each row",
        sizes=replace(grouped.SIZES, small={**grouped.SIZES.small, "N": 64}),
        spread=grouped.with_square_weights,
        choices=f"{GROUPING}, bool int4=false",
        arguments=_gate_arguments,
        prepare=_gate_prepare,
        expected=_gate_expected,
        eager=_gate_eager,
        on_npu=_gate_on_npu,
        since_torch=INT_MM_SINCE,
        torch="_int_mm, the scales, sigmoid, amax, div and round for each group",
        dtypes=("int8",),
        limits=_gate_limits,
        flops=lambda call: 4 * call.output.numel_written * call.case.shapes[0][1],
        profiled={"GroupedMatmulSwigluQuant": _of_gate},
    ),
    _define(
        "TransposeBatchMatMul",
        "input x1, input x2, output out",
        "x1 @ x2 for each batch, written as rows by batches by columns",
        sizes=NamedSizes(
            "BxMxK+BxKxN",
            {"B": 16, "M": 256, "K": 512, "N": 128},
            {"B": 4, "M": 16, "K": 128},
            {"M": [4**n for n in range(6)]},
        ),
        spread=lambda shape: (shape, (*shape[:1], *shape[-1:] * 2)),
        arguments=_swapped_arguments,
        expected=_swapped_expected,
        eager=lambda torch, call, t: lambda: t.out.copy_(torch.bmm(t.x1, t.x2).transpose(0, 1)),
        on_npu=lambda torch, call, t: partial(
            torch.ops.npu.npu_transpose_batchmatmul, t.x1, t.x2, perm_y=(1, 0, 2)
        ),
        torch="bmm and a copy",
        dtypes=FLOATS,
        two_references=True,
        limits=lambda call, family: require(
            family == "950" or max(call.case.shapes[1]) <= LONGEST_AXIS,
            f"B, K and N are at most {LONGEST_AXIS}",
        ),
        flops=lambda call: 2 * call.output.numel * call.case.shapes[0][2],
        profiled={"TransposeBatchMatMul": _of_swapped},
    ),
)
