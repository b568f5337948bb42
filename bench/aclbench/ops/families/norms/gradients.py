"""The gradients of RmsNorm and LayerNorm. A case has the shapes of x and of the weight, as theirs have."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from aclbench.dtypes import bytes_of
from aclbench.ops.call import Call
from aclbench.ops.define.stated import FROM_A2, define_stated, version
from aclbench.ops.define.torchline import copying
from aclbench.ops.expected import At, Piece, Precision, parts
from aclbench.ops.families.norms.rows import of_norm
from aclbench.ops.foreign.kernels import with_inputs
from aclbench.ops.foreign.views import with_arguments
from aclbench.ops.geometry import ROWS, require
from aclbench.ops.operator import Given
from aclbench.ops.tensors import Range, tensor_spec

# The forward call's epsilon. So large a one keeps rstd below 2 even in a short row of nearly equal values.
EPSILON = 0.25
_define = partial(
    define_stated,
    sizes=replace(ROWS, shapes="TxH+H", large={"T": 1024, "H": 4096}),
    spread=lambda shape: (shape, shape[-1:]),
)


def _axes(t: Any) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Those that count the rows, and those that are normalized."""
    first = t.x.dim() - t.weight.dim()
    return tuple(range(first)), tuple(range(first, t.x.dim()))


def _rms_arguments(given: Given) -> dict[str, Any]:
    shape, weight = given.shapes
    rank = len(weight)
    require(
        0 < rank < len(shape) and weight == shape[-rank:],
        "the weight must have the last axes of x, but not all of them, as in 64x1024+1024",
    )
    require(math.prod(shape), "x must not be empty")
    return {
        "dy": tensor_spec(given.dtype, shape, fill=Range(-1, 1)),
        "x": tensor_spec(given.dtype, shape, fill=Range(-2, 4)),
        "rstd": tensor_spec("float32", (*shape[:-rank], *[1] * rank)),
        "weight": tensor_spec(given.dtype, weight, fill=Range(0.5, 1.5)),
        "dx": tensor_spec(given.dtype, shape),
        "dweight": tensor_spec("float32", weight),
    }


def _layer_arguments(given: Given) -> dict[str, Any]:
    shared = _rms_arguments(given)
    return shared | {
        "normalized_shape": given.shapes[1],
        "mean": shared["rstd"],
        "bias": replace(shared["weight"], read=0),
        "output_mask": (True, True, True),
        "dbias": shared["dweight"],
    }


def _forward(torch: Any, call: Call, t: Any, centered: bool) -> None:
    _, inner = _axes(t)
    for part in parts(t.x.shape, inner):
        x = t.x[part].to(torch.float32, copy=True)
        # If dy were independent of x, the terms that are means over a row would be too small to check.
        t.dy[part] += x / 4
        if centered:
            t.mean[part] = x.mean(inner, keepdim=True)
            x -= t.mean[part]
        t.rstd[part] = (x.square_().mean(inner, keepdim=True) + EPSILON).rsqrt()


def _expected(call: Call, t: Any, precision: Precision, centered: bool) -> Iterator[Piece]:
    (outer, inner), weight = _axes(t), precision.wide(t.weight)
    dweight, dbias = weight * 0, weight * 0
    for part in parts(t.x.shape, inner):
        dy, x, rstd = (precision.wide(tensor[part]) for tensor in (t.dy, t.x, t.rstd))
        normed = (x - t.mean[part] if centered else x) * rstd
        dweight += (dy * normed).sum(outer)
        weighted = dy * weight
        dx = weighted - normed * (weighted * normed).mean(inner, keepdim=True)
        if centered:
            dbias += dy.sum(outer)
            dx -= weighted.mean(inner, keepdim=True)
        yield {"dx": At(part, dx * rstd)}
    yield {"dweight": dweight, "dbias": dbias} if centered else {"dweight": dweight}


def _rms_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    (outer, inner), weight = _axes(t), t.weight.float()

    def run() -> None:
        normed, weighted = t.x * t.rstd, t.dy * weight
        torch.sum(t.dy * normed, outer, out=t.dweight)
        weighted.addcmul_(normed, (weighted * normed).mean(inner, keepdim=True), value=-1)
        torch.mul(weighted, t.rstd, out=t.dx)

    return run


def _layer_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    backward, shape = torch.ops.aten.native_layer_norm_backward, t.weight.shape
    # The CPU's kernel would add the rows up in a half type, which is too coarse.
    dtype = torch.float32 if t.x.is_cpu else t.x.dtype
    weights = t.weight.to(dtype), t.bias.to(dtype)

    def compute() -> Any:
        return backward(t.dy.to(dtype), t.x.to(dtype), shape, t.mean, t.rstd, *weights, [True] * 3)

    return copying(compute, (t.dx, t.dweight, t.dbias))


def _layer_on_npu(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    given = (t.dy, t.x, t.weight.shape, t.mean, t.rstd, t.weight, t.bias, call.value("output_mask"))
    return partial(torch.ops.aten.native_layer_norm_backward, *given)


def _has_long_rows(call: Call, family: str | None) -> bool:
    return family != "310P" or bytes_of(call.specs.x.dtype, call.specs.x.shape[-1]) >= 32


OPERATORS = (
    _define(
        "transformer",
        "RmsNormGrad",
        [
            version(
                "RmsNormGrad",
                "input dy, input x, input rstd, input weight, output dx, output dweight",
                serves=_has_long_rows,
            )
        ],
        "the gradients of RmsNorm's x and weight",
        arguments=_rms_arguments,
        prepare=partial(_forward, centered=False),
        expected=partial(_expected, centered=False),
        eager=_rms_eager,
        on_npu=lambda torch, call, t: partial(
            torch.ops.npu.npu_rms_norm_backward, t.dy, t.x, t.weight, t.rstd
        ),
        torch="products and sums in float32",
        families=("310P", *FROM_A2),
        recorded={"rms_norm_backward": of_norm, "npu_rms_norm_backward": with_arguments("self", "gamma")},
        profiled={"RmsNormGrad": with_inputs(1, 3)},
    ),
    _define(
        "transformer",
        "LayerNormBackward",
        "input dy, input x, aclIntArray normalized_shape, input mean, input rstd, input weight, input bias, "
        "aclBoolArray output_mask, output dx, output dweight, output dbias",
        "the gradients of LayerNorm's x, weight and bias",
        arguments=_layer_arguments,
        prepare=partial(_forward, centered=True),
        expected=partial(_expected, centered=True),
        eager=_layer_eager,
        on_npu=_layer_on_npu,
        torch="native_layer_norm_backward(...), in float32 on a CPU, and a copy of each result",
        families=("310P", "910", *FROM_A2),
        recorded={"native_layer_norm_backward": of_norm},
    ),
)
