"""The products of a mixture of experts: each group of rows with a weight of its own."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from aclbench.ops.call import Call
from aclbench.ops.define.stated import HALVES, version
from aclbench.ops.expected import At, Piece, Precision
from aclbench.ops.families.products import names
from aclbench.ops.families.products.npu import grouped_on_npu
from aclbench.ops.families.products.tiles import affordable_share, multiplied, tiles
from aclbench.ops.families.products.weights import (
    INT_MM_SINCE,
    block_of,
    define_product,
    factor,
    half_of,
    has_short_rows,
    scaled_product,
    sizes_of,
    weight_of,
)
from aclbench.ops.fills import SCALES, SPREADS, cumulative, exactly, group_sizes
from aclbench.ops.foreign.proposal import OTHER_ARGUMENTS, Proposal, only_if
from aclbench.ops.foreign.torchcalls import TorchCall
from aclbench.ops.foreign.views import gives, layouts_of
from aclbench.ops.geometry import require
from aclbench.ops.operator import FLOATS, EntryPoint, Given, Operator
from aclbench.ops.sizes import NamedSizes
from aclbench.ops.tensors import tensor_spec

_MOST_GROUPS, _USUAL_GROUPS = 1024, 16
_ONE_OUTPUT, _ALONG_M, _RUNNING_TOTALS, _NO_ACTIVATION = 2, 0, 0, 0
_SIZES = NamedSizes(
    "MxK+ExKxN",
    {"E": _USUAL_GROUPS, "M": 4096, "N": 1024, "K": 2048},
    {"E": 4, "M": 16, "N": 32, "K": 64},
    {"M": [4**n for n in range(2, 8)]},
)
_LEADING = (
    "input[] x, input[] weight, absent[] bias, input[] scale, absent[] offset, absent[] antiquant_scale, "
    "absent[] antiquant_offset, input[] per_token_scale, input group_list, absent[] activation_input, "
    "absent[] activation_quant_scale, absent[] activation_quant_offset, "
    "int64_t split_item, int64_t group_type, int64_t group_list_type, int64_t act_type"
)
_TUNED = f"{_LEADING}, aclIntArray tuning_config"
_OUTPUTS = "output[] out, absent[] activation_feature_out, absent[] dyn_quant_scale_out"


def _arguments(in_tiles: bool, given: Given) -> dict[str, Any]:
    m, k, n = sizes_of(given, rank=3)
    experts, spread, quantised = given.shapes[1][0], given.attrs["spread"], given.dtype == "int8"
    require(experts <= _MOST_GROUPS, f"a grouped product takes at most {_MOST_GROUPS} weights")
    require(spread in SPREADS, f"spread={spread}: give {' or '.join(SPREADS)}")
    sizes = group_sizes(m, experts, spread)
    used = sum(map(bool, sizes))
    weight = weight_of(given, in_tiles, read=used * k * n)
    require(
        not in_tiles or weight.storage_numel == weight.numel,
        "a grouped weight in NZ must fill its tiles: K and N are multiples of 16, "
        "and in int8 the one that is stored last is a multiple of 32",
    )
    out = half_of(given) if quantised else given.dtype
    # The vendor pairs each output dtype with one dtype of the weight's scales.
    scale = tensor_spec(out if out == "bfloat16" else "float32", (experts, n), fill=SCALES, read=used * n)
    return {
        "x": [factor(given.dtype, (m, k))],
        "weight": [weight],
        "scale": [scale] if quantised else None,
        "per_token_scale": [tensor_spec("float32", (m,), fill=SCALES)] if quantised else None,
        "group_list": tensor_spec("int64", (experts,), fill=exactly(cumulative(sizes))),
        "split_item": _ONE_OUTPUT,
        "group_type": _ALONG_M,
        "group_list_type": _RUNNING_TOTALS,
        "act_type": _NO_ACTIVATION,
        "tuning_config": (),
        "quant_group_size": 0,
        "out": [tensor_spec(out, (m, n))],
    }


def _expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    (x,), (weights,), ends = t.x, t.weight, t.group_list.tolist()
    groups, (_, depth, width) = list(zip([0, *ends], ends, strict=False)), weights.shape
    share = affordable_share((end - start for start, end in groups), depth, width)
    for expert, (start, end) in enumerate(groups):
        for own, columns in tiles(end - start, width, share):
            rows = slice(start + own.start, start + own.stop)
            values = multiplied(
                block_of(precision, x), block_of(precision, weights[expert]), rows, depth, columns
            )
            if t.scale:
                values *= precision.wide(t.scale[0][expert, columns])
                values *= precision.wide(t.per_token_scale[0][rows, None])
            yield {"out": [At((rows, columns), values)]}


def _eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    (x,), (weights,), (out,) = t.x, t.weight, t.out
    sizes = group_sizes(len(x), len(weights), call.scalars["spread"])
    products = []
    for expert, (size, end) in enumerate(zip(sizes, cumulative(sizes), strict=True)):
        rows = slice(end - size, end)
        if size and t.scale:
            scales = t.per_token_scale[0][rows], t.scale[0][expert]
            products.append(scaled_product(torch, x[rows], weights[expert], *scales, out[rows]))
        elif size:
            products.append(partial(torch.mm, x[rows], weights[expert], out=out[rows]))
    return lambda: [product() for product in products]


def _serves(call: Call, family: str | None) -> bool:
    if family == "310P" and (call.case.dtypes[0] != "float16" or call.output.shape[1] % 16):
        return False
    return family == "950" or has_short_rows(call)


def _of_call(op: Operator, call: TorchCall) -> Iterator[Proposal]:
    factors = [call["self"], call["mat2"]]
    only_if(call["offs"] and [len(one.shape) for one in factors] == [2, 3], OTHER_ARGUMENTS)
    shapes, assumed = [one.shape for one in factors], ["rows are assumed to be spread evenly over the groups"]
    layouts, fits = layouts_of(factors), gives(call.output)
    yield Proposal(
        op.name, [factors[0].dtype], shapes, fits, layouts=layouts, assumed=assumed, has_strides=True
    )


def _grouped(name: str, versions: Sequence[EntryPoint], summary: str, in_tiles: bool) -> Operator:
    return define_product(
        name,
        versions,
        summary,
        sizes=_SIZES,
        spread=lambda shape: (shape, (_USUAL_GROUPS, *shape[-1:] * 2)),
        choices="string spread=even",
        arguments=partial(_arguments, in_tiles),
        expected=_expected,
        eager=_eager,
        since_torch=INT_MM_SINCE,
        on_npu=partial(grouped_on_npu, in_tiles),
        torch="mm for each group, or _int_mm and the scales" + (", on plain weights" if in_tiles else ""),
        dtypes=(*(HALVES if in_tiles else FLOATS), "int8"),
        recorded={} if in_tiles else {"_grouped_mm": _of_call},
        profiled={"GroupedMatmul": partial(names.of_weights, in_tiles, "the groups are assumed to be even")},
    )


GROUPED = (
    _grouped(
        "GroupedMatmul",
        (
            version("GroupedMatmulV5", f"{_TUNED}, {_OUTPUTS}", serves=_serves),
            version("GroupedMatmulV4", f"{_LEADING}, {_OUTPUTS}", serves=_serves),
        ),
        "each group of rows times its own weight; spread is even or skewed",
        in_tiles=False,
    ),
    _grouped(
        "GroupedMatmulWeightNz",
        (
            version(
                "GroupedMatmulWeightNz", f"{_TUNED}, int64_t quant_group_size, {_OUTPUTS}", serves=_serves
            ),
        ),
        "GroupedMatmul with the weights in the tiled format NZ",
        in_tiles=True,
    ),
)
