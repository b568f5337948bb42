"""Quantising a tensor, with its scales."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from aclbench.dtypes import DTYPES
from aclbench.ops.call import Call
from aclbench.ops.define.stated import FROM_A2, HALVES, define_stated, version
from aclbench.ops.expected import At, Piece, Precision, spans
from aclbench.ops.families.products.packed import MX_BLOCK, MX_PAIR
from aclbench.ops.fills import activations
from aclbench.ops.foreign.kernels import KernelTensors
from aclbench.ops.foreign.proposal import Proposal
from aclbench.ops.geometry import ROWS, require
from aclbench.ops.operator import Given, Operator
from aclbench.ops.tensors import Range, Tensor, tensor_spec

_LARGEST = {"int8": 127, "float8_e4m3fn": 448, "float8_e5m2": 57344}
_BEFORE_A2 = ("310P", "910")
_LEAST_EXPONENT = -127
_MX_LEADING = (
    "input x, int64_t axis, string round_mode, int64_t dst_type, int64_t block_size, int64_t scale_alg=0"
)
_MX_OUTPUTS = "output y, output scale"


def _out_of(given: Given, *dtypes: str) -> str:
    out = str(given.attrs.get("out", dtypes[0]))
    require(out in dtypes, f"out={out}: give one of {', '.join(dtypes)}")
    return out


def row_parts(x: Tensor) -> Iterator[tuple[Any, ...]]:
    """Indexes that cover the rows in parts."""
    outer = x.shape[:-1]
    if not outer:
        yield ()
        return
    axis = max(range(len(outer)), key=outer.__getitem__)
    for span in spans(outer[axis], x.numel()):
        yield (*[slice(None)] * axis, span)


def _dynamic_arguments(given: Given) -> dict[str, Any]:
    (shape,), out = given.shapes, _out_of(given, *_LARGEST)
    require(len(shape) > 1 and all(shape), "DynamicQuant needs two axes or more, and none of them empty")
    return {
        "x": tensor_spec(given.dtype, shape, fill=activations),
        "smooth_scales": tensor_spec(given.dtype, shape[-1:], fill=Range(0.5, 2))
        if given.attrs["smooth"]
        else None,
        "dst_type": DTYPES[out].acl_code,
        "y": tensor_spec(out, shape, check="step"),
        "scale": tensor_spec("float32", shape[:-1]),
    }


def with_row_scales(rows: Tensor, dtype: str = "int8") -> tuple[Tensor, Tensor]:
    """The rows over their scales, not yet rounded, and those scales."""
    scale = rows.abs().amax(-1) / _LARGEST[dtype]
    return rows / scale[..., None], scale


def quantise_rows(rows: Tensor, y: Tensor, scale: Tensor, dtype: str = "int8") -> Tensor:
    """torch's form, from float32."""
    scaled, found = with_row_scales(rows, dtype)
    scale.copy_(found)
    return y.copy_(scaled if y.is_floating_point() else scaled.round_())


def _dynamic_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    for rows in row_parts(t.x):
        x = precision.wide(t.x[rows])
        if t.smooth_scales is not None:
            x *= precision.wide(t.smooth_scales)
        y, scale = with_row_scales(x, call.output.dtype)
        yield {"y": At(rows, y), "scale": At(rows, scale)}


def _dynamic_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    def run() -> object:
        x = t.x.float() if t.smooth_scales is None else t.x.float().mul_(t.smooth_scales)
        return quantise_rows(x, t.y, t.scale, call.output.dtype)

    return run


def _dynamic_serves(call: Call, family: str | None) -> bool:
    if call.output.dtype != "int8":
        return family == "950"
    # These families take smooth scales and ignore them.
    return family not in _BEFORE_A2 or (call.output.shape[-1] % 32 == 0 and not call.scalars["smooth"])


def _mx_arguments(given: Given) -> dict[str, Any]:
    (shape,), out = given.shapes, _out_of(given, "float8_e4m3fn", "float8_e5m2")
    require(
        0 < len(shape) < 8 and all(shape), "DynamicMxQuant needs from 1 to 7 axes, and none of them empty"
    )
    require(given.attrs["scale_alg"] in (0, 1), "scale_alg is 0 or 1 for 8-bit floats")
    return {
        "x": tensor_spec(given.dtype, shape, fill=activations),
        "axis": -1,
        "round_mode": "rint",
        "dst_type": DTYPES[out].acl_code,
        "block_size": MX_BLOCK,
        "dst_type_max": 0.0,
        "max_low_bound": 0.0,
        "y": tensor_spec(out, shape, check="step"),
        "scale": tensor_spec("float8_e8m0", (*shape[:-1], -(-shape[-1] // MX_PAIR), 2)),
    }


def _blocks(torch: Any, x: Tensor) -> Tensor:
    """The last axis as pairs of blocks, filled up with zeros."""
    spare = -x.shape[-1] % MX_PAIR
    return (torch.nn.functional.pad(x, (0, spare)) if spare else x).unflatten(-1, (-1, 2, MX_BLOCK))


def with_mx_scales(torch: Any, x: Tensor, dtype: str, algorithm: int) -> tuple[Tensor, Tensor]:
    """Algorithm 0 matches the exponents, and so may saturate. Algorithm 1 rounds the scale up."""
    largest, blocks = _LARGEST[dtype], _blocks(torch, x)
    peaks = blocks.abs().amax(-1)
    if algorithm:
        exponents = (peaks / largest).log2().ceil()
    else:
        exponents = peaks.log2().floor() - math.floor(math.log2(largest))
    scale = exponents.clamp(min=_LEAST_EXPONENT).exp2()
    return blocks.div_(scale[..., None]).clamp_(-largest, largest).flatten(-3)[..., : x.shape[-1]], scale


def _mx_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    for rows in row_parts(t.x):
        x = precision.wide(t.x[rows])
        y, scale = with_mx_scales(precision.torch, x, call.output.dtype, call.scalars["scale_alg"])
        yield {"y": At(rows, y), "scale": At(rows, scale)}


def quantise_blocks(torch: Any, x: Tensor, y: Tensor, scale: Tensor, dtype: str, algorithm: int) -> Tensor:
    """torch's form. A scale is the exponent field of a float32, which lies above 23 bits of fraction."""
    largest, blocks = _LARGEST[dtype], _blocks(torch, x.to(torch.float32, copy=True))
    peaks = blocks.abs().amax(-1)
    if algorithm:  # CUDA would multiply by a plain number's inverse, which is not exact
        codes = ((peaks / peaks.new_full((), largest)).view(torch.int32) + (2**23 - 1)) >> 23
    else:
        codes = ((peaks.view(torch.int32) >> 23) - (largest.bit_length() - 1)).clamp_(min=0)
    scale.view(torch.uint8).copy_(codes.view(scale.shape))
    blocks.mul_(((254 - codes) << 23).view(torch.float32)[..., None]).clamp_(-largest, largest)
    return y.copy_(blocks.flatten(-3)[..., : x.shape[-1]])


def _mx_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    return partial(quantise_blocks, torch, t.x, t.y, t.scale, call.output.dtype, call.scalars["scale_alg"])


def _of_kernel(op: Operator, k: KernelTensors) -> Iterator[Proposal]:
    smooth = {"smooth": 1} if op.name == "DynamicQuant" and any(k.inputs[1:2]) else {}
    yield k.case(op, k.inputs[:1], attrs={"out": str(k.made[0].dtype), **smooth})


OPERATORS = (
    define_stated(
        "quantization",
        "DynamicQuant",
        (
            version(
                "DynamicQuantV2",
                "input x, input smooth_scales, absent group_index, int64_t dst_type, "
                "output y, output scale, absent offset",
                serves=_dynamic_serves,
            ),
            version(
                "DynamicQuant", "input x, input smooth_scales, output y, output scale", serves=_dynamic_serves
            ),
        ),
        "each row in 8 bits, with the scale that makes its largest element the dtype's",
        sizes=ROWS,
        choices="bool smooth=false",
        arguments=_dynamic_arguments,
        expected=_dynamic_expected,
        eager=_dynamic_eager,
        on_npu=lambda torch, call, t: partial(
            torch.ops.npu.npu_dynamic_quant,
            t.x,
            smooth_scales=t.smooth_scales,
            dst_type=getattr(torch, call.output.dtype),
        ),
        torch="amax, div and round, on a copy in float32",
        dtypes=HALVES,
        promotion=lambda dtypes, values: "int8",
        families=(*_BEFORE_A2, *FROM_A2),
        profiled={"DynamicQuant": _of_kernel},
    ),
    define_stated(
        "quantization",
        "DynamicMxQuant",
        (
            version(
                "DynamicMxQuantV3", f"{_MX_LEADING}, double dst_type_max, double max_low_bound, {_MX_OUTPUTS}"
            ),
            version("DynamicMxQuantV2", f"{_MX_LEADING}, double dst_type_max, {_MX_OUTPUTS}"),
            version("DynamicMxQuant", f"{_MX_LEADING}, {_MX_OUTPUTS}"),
        ),
        "8-bit floats, with a power of two as the scale of every 32 in a row",
        sizes=ROWS,
        arguments=_mx_arguments,
        expected=_mx_expected,
        eager=_mx_eager,
        on_npu=lambda torch, call, t: partial(
            torch.ops.npu.npu_dynamic_mx_quant,
            t.x,
            dst_type=getattr(torch, call.output.dtype),
            **call.scalars,
        ),
        torch="amax, shifts and mul, on a copy in float32",
        dtypes=HALVES,
        promotion=lambda dtypes, values: "float8_e4m3fn",
        families=("950",),
        profiled={"DynamicMxQuant": _of_kernel},
    ),
)
