"""Softmax and the norms. Their flops count each step of the textbook formula once for each element."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from typing_extensions import Unpack

from aclbench.model import Shape, format_shape
from aclbench.ops.call import Call
from aclbench.ops.define import torchline
from aclbench.ops.define.defaults import REALS, of_first
from aclbench.ops.define.dense import Dense, define
from aclbench.ops.foreign.listed import ListedKernel, ListedTensor, neutral, result_first
from aclbench.ops.foreign.proposal import OTHER_ARGUMENTS, only_if
from aclbench.ops.foreign.torchcalls import TorchCall
from aclbench.ops.foreign.views import Proposals, of_views
from aclbench.ops.geometry import (
    ROW_SIZES,
    Geometry,
    Malformed,
    Shapes,
    Split,
    Values,
    axes_of,
    longest_other_axis,
)
from aclbench.ops.operator import OUT_OF_PLACE, Operator, Results
from aclbench.ops.tensors import AROUND_ZERO, Range, Tensor

_GAINS = Range(0.5, 1.5)


def _normalization(
    name: str, signature: str, torch: str, summary: str, steps: int, *ranges: Range, **fields: Unpack[Dense]
) -> Operator:
    shared: Dense = {
        "forms": OUT_OF_PLACE,
        "promotion": of_first,
        "flops": lambda call: steps * call.output.numel,
    }
    return define("normalization", name, signature, torch, summary, *ranges, **shared | fields)


def _same_shape(shapes: Shapes, values: Values) -> Shapes:
    if len(set(shapes)) > 1:
        raise Malformed("the inputs must have one shape")
    axes_of(values["dim"], shapes[0])
    return shapes[:1]


def _across_dim(shapes: Shapes, values: Values) -> Split | None:
    axis = longest_other_axis(shapes[0], axes_of(values["dim"], shapes[0]))
    return None if axis is None else Split((axis,) * len(shapes), (axis,))


def _length(call: Call) -> int:
    shape = call.output.shape
    return max(1, math.prod(shape[axis] for axis in axes_of(call.scalars["dim"], shape)))


def _probabilities(call: Call) -> list[Range]:
    """A gradient, and a forward result whose probabilities add up to about 1."""
    share = 1 / _length(call)
    logs = Range(math.log(share) - 1, math.log(share) + 0.75)
    return [Range(-1, 1), logs if call.op.name.startswith("Log") else Range(0, 2 * share)]


_ALONG_DIM = Geometry(_same_shape, split=_across_dim, **ROW_SIZES)


def _softmax(name: str, function: str, summary: str, **fields: Unpack[Dense]) -> Operator:
    signature, torch = "input self, int64_t dim=-1, output out", f"{function}(self, dim, False)"
    return _normalization(
        name, signature, torch, summary, 5, **Dense(geometry=_ALONG_DIM, dtypes=REALS) | fields
    )


def _softmax_backward(name: str, function: str, **fields: Unpack[Dense]) -> Operator:
    def kernel(torch: Any, call: Call, inputs: Sequence[Tensor], out: Tensor) -> Callable[[], object]:
        keyword = "out" if name == "LogSoftmax" else "grad_input"
        return partial(getattr(torch, function), *inputs, call.scalars["dim"], out.dtype, **{keyword: out})

    def reference(call: Call, grad: Tensor, result: Tensor) -> Tensor:
        total = partial(type(grad).sum, dim=call.scalars["dim"], keepdim=True)
        return (
            grad - result.exp() * total(grad)
            if name == "LogSoftmax"
            else result * (grad - total(grad * result))
        )

    return _normalization(
        f"{name}Backward",
        "input grad, input result, int64_t dim=-1, output out",
        f"{function}(grad, result, dim)",
        f"the gradient of {name}",
        4,
        **Dense(
            groups=("normalization", "backward"),
            geometry=_ALONG_DIM,
            domain=_probabilities,
            reference=reference,
            eager=kernel,
            on_npu=lambda torch, call, t: partial(
                getattr(torch, function), t.grad, t.result, call.scalars["dim"], t.grad.dtype
            ),
        )
        | fields,
    )


def _statistics_shape(shape: Shape, weights: Shapes) -> Shape:
    """The weights have the trailing axes of the input; each statistic has 1 for those."""
    rank = len(weights[0])
    if not rank or any(weight != shape[-rank:] for weight in weights):
        raise Malformed(f"each weight must have the last axes of {format_shape(shape)}, as in 64x1024+1024")
    return (*shape[:-rank], *[1] * rank)


def _over_last_axes(inputs: int, weights: int, outputs: str) -> Geometry:
    """`outputs` has a letter for each: x for one like the input, s for a statistic."""

    def shapes_of(shapes: Shapes, values: Values) -> Shapes:
        if len(set(shapes[:inputs])) > 1:
            raise Malformed("the summands must have one shape")
        statistics = _statistics_shape(shapes[0], shapes[inputs:])
        return tuple(shapes[0] if letter == "x" else statistics for letter in outputs)

    def split(shapes: Shapes, values: Values) -> Split | None:
        axis = longest_other_axis(shapes[0][: -len(shapes[-1])], ())
        return None if axis is None else Split((axis,) * inputs + (None,) * weights, (axis,) * len(outputs))

    return Geometry(shapes_of, lambda shape: (shape,) * inputs + (shape[-1:],) * weights, split, **ROW_SIZES)


def rms_normalised(x: Tensor, gamma: Tensor, eps: float) -> Tensor:
    """Along the last axis, for the operators that have such a norm inside them."""
    return x * (x.square().mean(-1, keepdim=True) + eps).rsqrt() * gamma


def _rms_reference(call: Call, x: Tensor, gamma: Tensor) -> Results:
    rstd = (x.square().mean(tuple(range(-gamma.dim(), 0)), keepdim=True) + call.scalars["eps"]).rsqrt()
    return x * rstd * gamma, rstd


def _rms_eager(
    torch: Any, call: Call, inputs: Sequence[Tensor], y: Tensor, rstd: Tensor
) -> Callable[[], object]:
    """torch's own rms_norm takes no outputs, and does not return rstd."""
    (x, gamma), eps = inputs, call.scalars["eps"]
    axes, count = tuple(range(-gamma.dim(), 0)), gamma.numel()

    def run() -> None:
        torch.linalg.vector_norm(x, 2, axes, True, dtype=rstd.dtype, out=rstd)
        torch.mul(x, rstd.square_().div_(count).add_(eps).rsqrt_(), out=y).mul_(gamma)

    return run


def _add_rms_eager(
    torch: Any, call: Call, inputs: Sequence[Tensor], y: Tensor, rstd: Tensor, total: Tensor
) -> Callable[[], object]:
    add = partial(torch.add, *inputs[:2], out=total)
    norm = _rms_eager(torch, call, (total, inputs[2]), y, rstd)
    return lambda: (add(), norm())


def _nothing_to_normalize(call: Call) -> str | None:
    return None if call.inputs[-1].numel else "the normalized axes are empty, and have no mean"


_LAYER_NORM = "native_layer_norm(self, normalized_shape, weight, bias, eps)"


def of_norm(op: Operator, call: TorchCall) -> Proposals:
    """rms_norm is taken as the one kernel of npu_rms_norm."""
    weights = [call[name] for name in ("weight", "bias") if name in dict(call.arguments)]
    only_if(all(weights) and all(call.get("output_mask") or ()), OTHER_ARGUMENTS)
    attrs = {"eps": eps} if (eps := call.get("eps")) is not None and "eps" in op.scalars else {}
    call.looked_at.add("normalized_shape")
    yield of_views(
        op.name, [call["input"], *weights[: 1 + (op.name == "LayerNorm")]], call.output, None, **attrs
    )


def _from_layer_norm(kernel: ListedKernel) -> ListedKernel:
    tensors, attrs = list(kernel.tensors), kernel.attrs
    if kernel.kind == "LayerNormV4" and len(tensors) == 4:
        del tensors[1]  # the normalized shape, which is the weight's
    if len(tensors) == 3:
        x, weight, _ = (tensor.shape if isinstance(tensor, ListedTensor) else () for tensor in tensors)
        said = {
            (f"begin_{name}_axis", axis)
            for name in ("norm", "params")
            for axis in (-len(weight), len(x) - len(weight))
        }
        attrs = {
            name: value for name, value in attrs.items() if not any((name, value) == one for one in said)
        }
    return replace(kernel, tensors=tensors, attrs=attrs)


OPERATORS = (
    # A probability is about 1 / length, far below the absolute error that other operators are allowed.
    _softmax(
        "Softmax", "_softmax", "exp(x) / sum(exp(x)) along dim", from_kernel=neutral(half_to_float=False)
    ),
    _softmax("LogSoftmax", "_log_softmax", "ln(softmax(x)) along dim"),
    _softmax_backward("Softmax", "_softmax_backward_data", from_kernel=result_first),
    _softmax_backward("LogSoftmax", "_log_softmax_backward_data"),
    # The API page gives mean and rstd the input's dtype, but torch_npu passes float32, as models do.
    _normalization(
        "LayerNorm",
        "input self, aclIntArray normalized_shape, input weight, input bias, double eps=1e-5, "
        "output out, output mean:float32, output rstd:float32",
        _LAYER_NORM,
        "(x - mean) * rstd * weight + bias",
        7,
        Range(-2, 4),
        _GAINS,
        Range(-1, 1),
        geometry=_over_last_axes(1, 2, "xss"),
        derived={"normalized_shape": lambda call: call.inputs[1].shape},
        eager=torchline.eager_by_copy(_LAYER_NORM),
        rule=_nothing_to_normalize,
        recorded={"native_layer_norm": of_norm},
        from_kernel=_from_layer_norm,
    ),
    _normalization(
        "RmsNorm",
        "input self, input gamma, double eps=1e-6, output out, output rstd:float32",
        "npu_rms_norm(self, gamma, eps)",
        "x / sqrt(mean(x^2) + eps) * gamma",
        4,
        AROUND_ZERO,
        _GAINS,
        geometry=_over_last_axes(1, 1, "xs"),
        reference=_rms_reference,
        eager=_rms_eager,
        on_npu=lambda torch, call, t: partial(
            torch.ops.npu.npu_rms_norm, t.self, t.gamma, call.scalars["eps"]
        ),
        rule=_nothing_to_normalize,
        recorded={"rms_norm": of_norm},
    ),
    _normalization(
        "AddRmsNorm",
        "input self, input other, input gamma, double eps=1e-6, "
        "output out, output rstd:float32, output total",
        "npu_add_rms_norm(self, other, gamma, eps)",
        "RmsNorm of x + other, and that sum",
        5,
        AROUND_ZERO,
        AROUND_ZERO,
        _GAINS,
        geometry=_over_last_axes(2, 1, "xsx"),
        reference=lambda call, x, other, gamma: (*_rms_reference(call, x + other, gamma), x + other),
        eager=_add_rms_eager,
        on_npu=lambda torch, call, t: partial(
            torch.ops.npu.npu_add_rms_norm, t.self, t.other, t.gamma, call.scalars["eps"]
        ),
        rule=_nothing_to_normalize,
    ),
)
