"""Making the int8 rows of a W8A8 model: by given scales, and fused with the norm or the gate before."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from aclbench.model import Shape
from aclbench.ops.call import Call
from aclbench.ops.define.stated import by_name, define_called, version
from aclbench.ops.expected import At, Piece, Precision, spans
from aclbench.ops.families.norms.rows import rms_normalised
from aclbench.ops.families.products import grouped, names
from aclbench.ops.families.products.quantization import quantise_rows, row_parts, with_row_scales
from aclbench.ops.fills import GROUPING, SCALES, activations, exactly, rows_of_groups
from aclbench.ops.foreign.kernels import KernelTensors, with_inputs
from aclbench.ops.foreign.proposal import Proposal
from aclbench.ops.geometry import ROWS, require
from aclbench.ops.operator import Given, Operator
from aclbench.ops.sizes import NamedSizes
from aclbench.ops.tensors import Range, Tensor, tensor_spec

_OFFSETS = Range(-16, 16, 1)
_EPSILON = 1e-6
_SUMS = Range(-(2**15), 2**15)  # which two SCALES bring to about 1
_DYNAMIC = 1


def _rows_of(given: Given) -> Shape:
    (shape,) = given.shapes
    require(len(shape) > 1 and all(shape), "x needs two axes or more, and none of them empty")
    return shape


def _static_arguments(given: Given) -> dict[str, Any]:
    shape = _rows_of(given)
    return {
        "x": tensor_spec(given.dtype, shape, fill=activations),
        "scale": tensor_spec(given.dtype, shape[-1:], fill=Range(8, 24)),
        "offset": tensor_spec(given.dtype, shape[-1:], fill=_OFFSETS),
        "y": tensor_spec("int8", shape, check="step"),
    }


def _static_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    scale, offset = precision.wide(t.scale), precision.wide(t.offset)
    for rows in row_parts(t.x):
        yield {"y": At(rows, (precision.wide(t.x[rows]) * scale + offset).clamp_(-128, 127))}


def _rounded(y: Tensor, values: Tensor) -> Tensor:
    return y.copy_(values.round_().clamp_(-128, 127))


def _norm_arguments(given: Given) -> dict[str, Any]:
    shape = _rows_of(given)
    return {
        **dict.fromkeys(("x1", "x2"), tensor_spec(given.dtype, shape, fill=activations)),
        "gamma": tensor_spec(given.dtype, shape[-1:], fill=Range(0.5, 1.5)),
        "y": tensor_spec("int8", shape, check="step"),
        "x": tensor_spec(given.dtype, shape),
    }


def _static_norm_arguments(given: Given) -> dict[str, Any]:
    """Before the 950, each dtype of the rows has one dtype of scales and one of offsets."""
    scale, offset = ("float32", "int32") if given.dtype == "float16" else (given.dtype, given.dtype)
    return _norm_arguments(given) | {
        "scale": tensor_spec(scale, given.shapes[0][-1:], fill=Range(1 / 32, 1 / 16)),
        "offset": tensor_spec(offset, given.shapes[0][-1:], fill=_OFFSETS),
    }


def _dynamic_norm_arguments(given: Given) -> dict[str, Any]:
    scale = tensor_spec("float32", given.shapes[0][:-1], through=given.dtype)
    return _norm_arguments(given) | {"row_scale": scale}


def _norm_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    for rows in row_parts(t.x1):
        x = precision.wide(t.x1[rows]) + precision.wide(t.x2[rows])
        y, piece = rms_normalised(x, precision.wide(t.gamma), _EPSILON), {"x": At(rows, x)}
        if "row_scale" in call.places:
            y, scale = with_row_scales(y)
            yield {"y": At(rows, y), **piece, "row_scale": At(rows, scale)}
        else:
            y = y / precision.wide(t.scale) + precision.wide(t.offset)
            yield {"y": At(rows, y.clamp_(-128, 127)), **piece}


def _norm_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    def run() -> object:
        t.x.copy_(x := t.x1.float() + t.x2)
        y = rms_normalised(x, t.gamma, _EPSILON)
        if "row_scale" in call.places:
            return quantise_rows(y, t.y, t.row_scale)
        return _rounded(t.y, y.div_(t.scale).add_(t.offset))

    return run


def _gate_arguments(given: Given) -> dict[str, Any]:
    sums, scales = given.shapes
    require(
        len(sums) == len(scales) == 2 and sums[1] == scales[1] and all((*sums, *scales)) and sums[1] % 2 == 0,
        "the shapes are rows x H and groups x H, with an even H, as in 16x256+4x256",
    )
    (count, width), sizes = sums, rows_of_groups(sums[0], scales[0], given.attrs)
    rows = sum(sizes)
    return {
        "x": tensor_spec("int32", sums, fill=_SUMS, read=rows * width),
        "weight_scale": tensor_spec("float32", scales, fill=SCALES, read=sum(map(bool, sizes)) * width),
        "activation_scale": tensor_spec("float32", (count,), fill=SCALES, read=rows),
        "group_index": tensor_spec("int64", scales[:1], fill=exactly(sizes)),
        "y": tensor_spec("int8", (count, width // 2), check="step", written=rows * width // 2),
        "scale": tensor_spec("float32", (count,), written=rows),
    }


def gated(values: Tensor) -> Tensor:
    """SwiGlu along the last axis."""
    gate, value = values.chunk(2, -1)
    return gate * gate.sigmoid() * value


def _gate_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    for group, span in grouped.spans_of(call):
        for own in spans(count := span.stop - span.start, count * t.x.shape[1]):
            rows = slice(span.start + own.start, span.start + own.stop)
            values = precision.wide(t.x[rows]) * precision.wide(t.weight_scale[group])
            y, scale = with_row_scales(gated(values * precision.wide(t.activation_scale[rows, None])))
            yield {"y": At(rows, y), "scale": At(rows, scale)}


def _gate_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    groups = grouped.spans_of(call)

    def run() -> None:
        for group, rows in groups:
            values = t.x[rows] * t.weight_scale[group] * t.activation_scale[rows, None]
            quantise_rows(gated(values), t.y[rows], t.scale[rows])

    return run


def _gate_on_npu(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    tensors = {name: getattr(t, name) for name in ("weight_scale", "activation_scale", "group_index")}
    return partial(
        torch.ops.npu.npu_dequant_swiglu_quant, t.x, **tensors, activate_left=True, quant_mode=_DYNAMIC
    )


def _gate_limits(call: Call, family: str) -> None:
    width = call.case.shapes[0][1]
    require(width <= 10240, "H is at most 10240")
    require(family == "950" or (width % 64 == 0 and width <= 7232), "H is a multiple of 64, up to 7232")


def _of_gate(op: Operator, k: KernelTensors) -> Iterator[Proposal]:
    sums, scales = k.inputs[:2]
    found = k.case(op, [sums, (1, *scales)[-2:]], assumed=names.EVEN_GROUPS if len(scales) > 1 else None)
    yield names.with_fewer_rows(found)


_define = partial(define_called, "quantization", promotion=lambda dtypes, values: "int8")
_define_norm = partial(_define, sizes=ROWS, expected=_norm_expected, eager=_norm_eager)
OPERATORS = (
    _define(
        "AscendQuant",
        version("AscendQuantV3", "input x, input scale, input offset, output y"),
        "x * scale + offset in int8, with a given scale and offset for each column",
        sizes=ROWS,
        arguments=_static_arguments,
        expected=_static_expected,
        eager=lambda torch, call, t: lambda: _rounded(t.y, t.x.float().mul_(t.scale).add_(t.offset)),
        on_npu=lambda torch, call, t: partial(
            torch.ops.npu.npu_quantize, t.x, t.scale, t.offset, torch.qint8, -1, False
        ),
        torch="mul, add, round and clamp, on a copy in float32",
        profiled={"AscendQuant": with_inputs(0)},
    ),
    _define_norm(
        "AddRmsNormQuant",
        version(
            "AddRmsNormQuantV2",
            "input x1, input x2, input gamma, input scale, input offset, output y, output x",
        ),
        "x = x1 + x2, and its RMS norm in int8, over a given scale and plus an offset for each column",
        arguments=_static_norm_arguments,
        on_npu=lambda torch, call, t: by_name(
            ("y", None, "x"),
            partial(
                torch.ops.npu.npu_add_rms_norm_quant, t.x1, t.x2, t.gamma, t.scale, t.offset, epsilon=_EPSILON
            ),
        ),
        torch="the norm, div, add, round and clamp, in float32",
        profiled={"AddRmsNormQuant": with_inputs(0)},
    ),
    _define_norm(
        "AddRmsNormDynamicQuant",
        version(
            "AddRmsNormDynamicQuantV2",
            "input x1, input x2, input gamma, output y, output x, output row_scale",
        ),
        "x = x1 + x2, and its RMS norm in int8 with a scale for each row",
        arguments=_dynamic_norm_arguments,
        on_npu=lambda torch, call, t: by_name(
            ("y", None, "x", "row_scale"),
            partial(torch.ops.npu.npu_add_rms_norm_dynamic_quant, t.x1, t.x2, t.gamma, epsilon=_EPSILON),
        ),
        torch="the norm, amax, div and round, in float32",
        profiled={"AddRmsNormDynamicQuant": with_inputs(0)},
    ),
    _define(
        "DequantSwigluQuant",
        version(
            "DequantSwigluQuantV2",
            "input x, input weight_scale, input activation_scale, input group_index, output y, output scale",
        ),
        "int32 sums times a scale for each column and row, then SwiGlu, then int8 with a scale for each row",
        sizes=NamedSizes("TxH+ExH", {"T": 4096, "H": 4096, "E": 16}, {"T": 16, "H": 256, "E": 4}, ROWS.usual),
        spread=lambda shape: (shape, (1, *shape[-1:])),
        choices=GROUPING,
        arguments=_gate_arguments,
        expected=_gate_expected,
        eager=_gate_eager,
        on_npu=_gate_on_npu,
        torch="mul, sigmoid, amax, div and round for each group",
        dtypes=("int32",),
        limits=_gate_limits,
        profiled={"DequantSwigluQuant": _of_gate},
    ),
)
