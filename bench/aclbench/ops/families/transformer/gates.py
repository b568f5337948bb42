"""SwiGlu and its gradient. A case has the shape of x, whose first half along `dim` gates the second."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from typing_extensions import Unpack

from aclbench.dtypes import bytes_of
from aclbench.ops.call import Call
from aclbench.ops.define.stated import FROM_A2, Stated, define_stated, version
from aclbench.ops.expected import At, Piece, Precision, parts
from aclbench.ops.foreign.kernels import along_any, with_inputs
from aclbench.ops.foreign.views import with_arguments
from aclbench.ops.geometry import ROWS, axes_of, require
from aclbench.ops.operator import Given, Operator
from aclbench.ops.tensors import Range, tensor_spec


def _arguments(given: Given) -> dict[str, Any]:
    (shape,) = given.shapes
    require(shape and math.prod(shape), "x must have an axis, and must not be empty")
    (axis,) = axes_of(given.attrs["dim"], shape)
    require(shape[axis] % 2 == 0, "x is halved along dim, so its size there must be even")
    half = (*shape[:axis], shape[axis] // 2, *shape[axis + 1 :])
    return {"x": tensor_spec(given.dtype, shape), "out": tensor_spec(given.dtype, half)}


def _grad_arguments(given: Given) -> dict[str, Any]:
    forward = _arguments(given)
    return {"dy": replace(forward["out"], fill=Range(-1, 1)), "x": forward["x"], "dx": forward["x"]}


def _expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    halves = t.x.chunk(2, call.scalars["dim"])
    for part in parts(halves[0].shape):
        gate, value = (precision.wide(half[part]) for half in halves)
        yield {"out": At(part, gate / (1 + (-gate).exp()) * value)}


def _grad_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    axis = call.scalars["dim"] % t.x.dim()
    length = t.dy.shape[axis]
    for first in parts(t.dy.shape):
        moved = slice(first[axis].start + length, first[axis].stop + length)
        second = (*first[:axis], moved, *first[axis + 1 :])
        dy, gate, value = map(precision.wide, (t.dy[first], t.x[first], t.x[second]))
        share = 1 / (1 + (-gate).exp())
        yield {"dx": At(first, dy * value * share * (1 + gate * (1 - share)))}
        yield {"dx": At(second, dy * gate * share)}


def _eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    gate, value = t.x.chunk(2, call.scalars["dim"])
    silu = torch.ops.aten.silu.out
    return lambda: silu(gate, out=t.out).mul_(value)


def _grad_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    (gate, value), (dgate, dvalue) = (tensor.chunk(2, call.scalars["dim"]) for tensor in (t.x, t.dx))
    silu, silu_backward = torch.ops.aten.silu.out, torch.ops.aten.silu_backward.grad_input

    def run() -> None:
        silu_backward(torch.mul(t.dy, value, out=dgate), gate, grad_input=dgate)
        silu(gate, out=dvalue).mul_(t.dy)

    return run


def _is_aligned(call: Call, family: str | None) -> bool:
    x = call.specs.x
    return family != "310P" or bytes_of(x.dtype, math.prod(x.shape[call.scalars["dim"] :]) // 2) % 64 == 0


def _gate(name: str, signature: str, summary: str, **fields: Unpack[Stated]) -> Operator:
    return define_stated(
        "transformer",
        name,
        [version(name, signature, serves=_is_aligned)],
        summary,
        **Stated(
            sizes=replace(ROWS, large={"T": 512, "H": 22016}, usual={"T": [4**n for n in range(7)]}),
            families=("310P", *FROM_A2),
        )
        | fields,
    )


OPERATORS = (
    _gate(
        "SwiGlu",
        "input x, int64_t dim=-1, output out",
        "silu(a) * b, where a and b are the halves of x along dim",
        arguments=_arguments,
        expected=_expected,
        eager=_eager,
        on_npu=lambda torch, call, t: partial(torch.ops.npu.npu_swiglu, t.x, call.scalars["dim"]),
        torch="silu, then mul",
        recorded={"npu_swiglu": with_arguments("self", attrs=["dim"])},
        profiled={"SwiGlu": along_any(0)},
    ),
    _gate(
        "SwiGluGrad",
        "input dy, input x, int64_t dim=-1, output dx",
        "the gradient of SwiGlu; give the shape of x",
        arguments=_grad_arguments,
        expected=_grad_expected,
        eager=_grad_eager,
        on_npu=lambda torch, call, t: partial(
            torch.ops.npu.npu_swiglu_backward, t.dy, t.x, call.scalars["dim"]
        ),
        torch="silu_backward, silu and two of mul",
        recorded={"npu_swiglu_backward": with_arguments("self", attrs=["dim"])},
        profiled={"SwiGluGrad": with_inputs(1, assumed="the last axis is assumed to be halved")},
    ),
)
