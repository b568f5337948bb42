"""The products of a mixture of experts: each group of rows with a weight of its own."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from aclbench.model import Shape
from aclbench.ops.call import Call
from aclbench.ops.define.stated import HALVES, version
from aclbench.ops.expected import At, Piece, Precision
from aclbench.ops.families.products import names
from aclbench.ops.families.products.npu import grouped_on_npu
from aclbench.ops.families.products.packed import (
    IN_A_WORD,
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
    block_of,
    define_product,
    exact_sums,
    factor,
    half_of,
    has_short_rows,
    sizes_of,
    weight_of,
)
from aclbench.ops.fills import GROUPING, SCALES, cumulative, exactly, group_spans, rows_of_groups
from aclbench.ops.foreign.proposal import OTHER_ARGUMENTS, Proposal, only_if
from aclbench.ops.foreign.torchcalls import TorchCall
from aclbench.ops.foreign.views import gives, layouts_of
from aclbench.ops.geometry import Shapes, require
from aclbench.ops.operator import FLOATS, EntryPoint, Given, Operator
from aclbench.ops.sizes import NamedSizes
from aclbench.ops.tensors import Range, Tensor, TensorSpec, tensor_spec

_MOST_GROUPS, _USUAL_GROUPS = 1024, 16
_ONE_OUTPUT, _ALONG_M, _NO_ACTIVATION = 2, 0, 0
_RUNNING_TOTALS, _COUNTS = 0, 1
_MX = "float8_e4m3fn"
_INT4_GROUP, _INT4_DEPTH = 256, 18432  # along K, beside int8 rows
_INT4_SCALES = Range(16 * SCALES.low, 16 * SCALES.high)
# A kernel parts an int8 into two int4, takes this off the lower one, and has a bias that gives it back.
_TAKEN_OFF = 8
SIZES = NamedSizes(
    "MxK+ExKxN",
    {"E": _USUAL_GROUPS, "M": 4096, "N": 1024, "K": 2048},
    {"E": 4, "M": 16, "N": 32, "K": 64},
    {"M": [4**n for n in range(2, 8)]},
)
_LEADING = (
    "input[] x, input[] weight, input[] bias, input[] scale, absent[] offset, input[] antiquant_scale, "
    "input[] antiquant_offset, input[] per_token_scale, input group_list, absent[] activation_input, "
    "absent[] activation_quant_scale, absent[] activation_quant_offset, "
    "int64_t split_item, int64_t group_type, int64_t group_list_type=0, int64_t act_type"
)
_TUNED = f"{_LEADING}, aclIntArray tuning_config"
_OUTPUTS = "output[] out, absent[] activation_feature_out, absent[] dyn_quant_scale_out"


def with_square_weights(shape: Shape) -> Shapes:
    return shape, (_USUAL_GROUPS, *shape[-1:] * 2)


class Groups:
    """What the tensors of a grouped product have in common. Only what belongs to a group's rows is read."""

    def __init__(self, given: Given) -> None:
        self.m, self.k, self.n = sizes_of(given, rank=3)
        self.given, self.count = given, given.shapes[1][0]
        require(self.count <= _MOST_GROUPS, f"a grouped product takes at most {_MOST_GROUPS} weights")
        self.sizes = rows_of_groups(self.m, self.count, given.attrs)
        self.rows, self.used = sum(self.sizes), sum(map(bool, self.sizes))

    def by_row(self, spec: TensorSpec) -> TensorSpec:
        part = spec.numel // self.m * self.rows
        return replace(spec, read=part, written=part)

    def by_group(self, spec: TensorSpec) -> TensorSpec:
        return replace(spec, read=spec.numel // self.count * self.used)

    def by_column(self, dtype: str, fill: Any = None) -> TensorSpec:
        return self.by_group(tensor_spec(dtype, (self.count, self.n), fill=fill))

    def listed(self, kind: int) -> TensorSpec:
        return tensor_spec(
            "int64", (self.count,), fill=exactly(self.sizes if kind else cumulative(self.sizes))
        )

    def weight(self, in_tiles: bool) -> TensorSpec:
        if self.given.attrs.get("int4"):
            require(
                self.given.layouts == ("contiguous",) and self.n % IN_A_WORD == 0,
                "int4 weights are contiguous, and N is a multiple of 8",
            )
            return self.by_group(tensor_spec("int32", (self.count, self.k, self.n // IN_A_WORD), fill=WORDS))
        weight = weight_of(self.given, in_tiles)
        require(
            weight.storage_numel == weight.numel,
            "a grouped weight in NZ must fill its tiles: K and N are multiples of 16, "
            "and in int8 the one that is stored last is a multiple of 32",
        )
        return self.by_group(weight)


def spans_of(call: Call) -> list[tuple[int, slice]]:
    (rows, _), (count, *_) = call.case.shapes
    return group_spans(rows_of_groups(rows, count, call.scalars))


def _beside_int8(g: Groups, out: str) -> dict[str, TensorSpec]:
    attrs, by_row = g.given.attrs, g.by_row(tensor_spec("float32", (g.m,), fill=SCALES))
    if attrs.get("int4"):
        require(
            out != "int32" and not attrs["with_bias"], "int4 weights bring their own bias, and need scales"
        )
        require(attrs["group_list_type"] == _COUNTS, "int8 rows with int4 weights need group_list_type=1")
        require(
            g.k % _INT4_GROUP == 0 and g.k <= _INT4_DEPTH,
            f"int8 rows with int4 weights need a K that is a multiple of {_INT4_GROUP}, up to {_INT4_DEPTH}",
        )
        scale = tensor_spec("int64", (g.count, g.k // _INT4_GROUP, g.n), fill=packed_scales(SCALES))
        return {"scale": g.by_group(scale), "bias": g.by_column("float32"), "per_token_scale": by_row}
    reach = 4096 * g.k**0.5  # about the size of the sums
    found = {"bias": g.by_column("int32", Range(-reach, reach))} if attrs["with_bias"] else {}
    # The vendor pairs each output dtype with one dtype of the weight's scales.
    scale = g.by_column(out if out == "bfloat16" else "float32", SCALES)
    return found if out == "int32" else {**found, "scale": scale, "per_token_scale": by_row}


def _beside_floats(g: Groups) -> dict[str, TensorSpec]:
    given, found = g.given, {}
    if given.dtype == _MX:
        require(
            not (given.attrs["int4"] or given.attrs["with_bias"]), "8-bit floats take no int4 and no bias"
        )
        scale = mx_scales(g.n, g.k, g.count, of_weight=True, transposed=given.layouts[-1] == "transposed")
        return {"scale": g.by_group(scale), "per_token_scale": g.by_row(mx_scales(g.m, g.k))}
    if given.attrs["with_bias"]:
        found["bias"] = g.by_column("float16" if given.dtype == "float16" else "float32", Range(-1, 1))
    if given.attrs.get("int4"):
        require(given.dtype in HALVES, "int4 weights go with rows of int8, float16 or bfloat16")
        found["antiquant_scale"] = g.by_column(given.dtype, _INT4_SCALES)
        found["antiquant_offset"] = g.by_column(given.dtype, Range(-2, 2, 1))
    return found


def _arguments(in_tiles: bool, given: Given) -> dict[str, Any]:
    g, kind = Groups(given), given.attrs["group_list_type"]
    require(kind in (_RUNNING_TOTALS, _COUNTS), "group_list_type is 0 for running totals or 1 for counts")
    sums = given.dtype == "int8" and given.attrs.get("out") == "int32"
    out = "int32" if sums else given.dtype if given.dtype in FLOATS else half_of(given)
    beside = _beside_int8(g, out) if given.dtype == "int8" else _beside_floats(g)
    return {
        "x": [g.by_row(factor(given.dtype, (g.m, g.k)))],
        "weight": [g.weight(in_tiles)],
        **{name: [spec] for name, spec in beside.items()},
        "group_list": g.listed(kind),
        "split_item": _ONE_OUTPUT,
        "group_type": _ALONG_M,
        "act_type": _NO_ACTIVATION,
        "tuning_config": (),
        "quant_group_size": 0,
        "out": [g.by_row(tensor_spec(out, (g.m, g.n)))],
    }


def _scaled_int4(torch: Any, words: Tensor, scales: Tensor) -> Tensor:
    """One group's weight in float32. `scales` has a row for each part of K."""
    scales = as_floats(torch, scales).view(-1, 1, scales.shape[-1])
    return (unpacked(torch, words).unflatten(0, (len(scales), -1)) * scales).flatten(0, 1)


def prepare_int4_bias(torch: Any, call: Call, weights: Tensor, scales: Tensor, bias: Tensor) -> None:
    for group, _ in spans_of(call):
        bias[group] = _TAKEN_OFF * _scaled_int4(torch, weights[group], scales[group]).sum(
            0, dtype=torch.float64
        )


def int4_factors(precision: Precision, x: Tensor, words: Tensor, scales: Tensor) -> list[Block]:
    """Beside int8 rows. Their product lacks the bias."""
    torch, scales = precision.torch, as_floats(precision.torch, scales).view(-1, scales.shape[-1])

    def weight(along: slice, columns: slice) -> Tensor:
        parts = torch.arange(along.start, along.stop) // (len(words) // len(scales))
        return (
            precision.wide(nibbles(torch, words[along], columns)) * precision.wide(scales[:, columns])[parts]
        )

    return [lambda rows, along: precision.wide(x[rows, along]) - _TAKEN_OFF, weight]


def int4_sums(torch: Any, x: Tensor, words: Tensor, scales: Tensor, bias: Tensor) -> Tensor:
    return torch.addmm(bias, x.float().sub_(_TAKEN_OFF), _scaled_int4(torch, words, scales))


def _prepare(torch: Any, call: Call, t: Any) -> None:
    if call.scalars.get("int4") and t.scale:
        prepare_int4_bias(torch, call, t.weight[0], t.scale[0], t.bias[0])


def _factors(call: Call, t: Any, precision: Precision, group: int) -> list[Block]:
    x, weight = t.x[0], t.weight[0][group]
    if call.case.dtypes[0] == _MX:
        return mx_factors(precision, x, t.per_token_scale[0], weight, t.scale[0][group])
    if not call.scalars.get("int4"):
        return [block_of(precision, x), block_of(precision, weight)]
    if t.scale:
        return int4_factors(precision, x, weight, t.scale[0][group])

    def dequantised(along: slice, columns: slice) -> Tensor:
        offset, scale = (
            precision.wide(one[0][group, columns]) for one in (t.antiquant_offset, t.antiquant_scale)
        )
        return precision.stored(
            (precision.wide(nibbles(precision.torch, weight[along], columns)) + offset) * scale
        )

    return [block_of(precision, x), dequantised]


def _expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    groups, (_, depth, width), is_int8 = spans_of(call), call.case.shapes[1], call.case.dtypes[0] == "int8"
    share = affordable_share((span.stop - span.start for _, span in groups), depth, width)
    for group, span in groups:
        left, right = _factors(call, t, precision, group)
        for own, columns in tiles(span.stop - span.start, width, share):
            rows = slice(span.start + own.start, span.start + own.stop)
            values = multiplied(left, right, rows, depth, columns)
            if t.bias:
                values += precision.wide(t.bias[0][group, columns])
            if is_int8 and t.scale:
                values *= precision.wide(t.per_token_scale[0][rows, None])
                if not call.scalars.get("int4"):
                    values *= precision.wide(t.scale[0][group, columns])
            yield {"out": [At((rows, columns), values)]}


def _eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    (x,), (weights,), (out,), dtype = t.x, t.weight, t.out, call.case.dtypes[0]

    def of_int8(group: int, rows: slice) -> Tensor:
        if call.scalars.get("int4"):
            sums = int4_sums(torch, x[rows], weights[group], t.scale[0][group], t.bias[0][group])
            return sums * t.per_token_scale[0][rows, None]
        sums = exact_sums(torch, x[rows], weights[group])
        sums = sums + t.bias[0][group] if t.bias else sums
        return sums * t.per_token_scale[0][rows, None] * t.scale[0][group] if t.scale else sums

    def product(group: int, rows: slice) -> object:
        weight = weights[group]
        if dtype == "int8":
            return out[rows].copy_(of_int8(group, rows))
        if dtype == _MX:
            return out[rows].copy_(mx_product(x[rows], t.per_token_scale[0][rows], weight, t.scale[0][group]))
        if t.antiquant_scale:
            weight = (unpacked(torch, weight) + t.antiquant_offset[0][group]).mul_(
                t.antiquant_scale[0][group]
            )
        if t.bias:
            return torch.addmm(t.bias[0][group].to(x.dtype), x[rows], weight, out=out[rows])
        return torch.mm(x[rows], weight, out=out[rows])

    groups = spans_of(call)
    return lambda: [product(*one) for one in groups]


def _serves(call: Call, family: str | None) -> bool:
    attrs = call.scalars
    if family == "310P" and (
        call.case.dtypes[0] != "float16" or call.output.shape[1] % 16 or attrs.get("int4")
    ):
        return False
    if call.case.dtypes[0] == _MX:
        return family == "950"
    if family == "950":  # where int4 weights beside int8 rows take other scales
        return not (attrs.get("int4") and call.case.dtypes[0] == "int8")
    return has_short_rows(call)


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
        sizes=SIZES,
        spread=with_square_weights,
        choices=f"{GROUPING}, bool with_bias=false{'' if in_tiles else ', bool int4=false'}",
        prepare=_prepare,
        arguments=partial(_arguments, in_tiles),
        expected=_expected,
        eager=_eager,
        since_torch=INT_MM_SINCE,
        on_npu=partial(grouped_on_npu, in_tiles),
        torch="mm for each group, or _int_mm and the scales" + (", on plain weights" if in_tiles else ""),
        dtypes=(*HALVES, "int8") if in_tiles else (*FLOATS, "int8", _MX),
        recorded={} if in_tiles else {"_grouped_mm": _of_call},
        profiled={"GroupedMatmul": partial(names.of_groups, in_tiles)},
    )


GROUPED = (
    _grouped(
        "GroupedMatmul",
        (
            version("GroupedMatmulV5", f"{_TUNED}, {_OUTPUTS}", serves=_serves),
            version("GroupedMatmulV4", f"{_LEADING}, {_OUTPUTS}", serves=_serves),
        ),
        "each group of rows times its own weight; spread is even, skewed or random",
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
