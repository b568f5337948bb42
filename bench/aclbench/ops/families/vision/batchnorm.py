"""Batch norm and its gradients. Whatever has one value for each channel is float32, as under autocast.

The tensor `saveInvstd` holds the variance up to A3, and the reciprocal of its root on the 950.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from aclbench.model import Shape
from aclbench.ops.call import Call
from aclbench.ops.define.stated import define_stated
from aclbench.ops.define.torchline import copying
from aclbench.ops.expected import At, Piece, Precision, spans
from aclbench.ops.families.vision.images import IMAGES, TRAINING_FAMILIES
from aclbench.ops.fills import exactly
from aclbench.ops.foreign.kernels import with_inputs
from aclbench.ops.foreign.proposal import OTHER_ARGUMENTS, only_if
from aclbench.ops.foreign.torchcalls import TorchCall
from aclbench.ops.foreign.views import Proposals, each, of_views
from aclbench.ops.geometry import require
from aclbench.ops.operator import Given, Operator
from aclbench.ops.tensors import Range, Tensor, tensor_spec

_MOMENTUM, _EPS = 0.1, 1e-5
_NEAR_ZERO, _NEAR_ONE, _OFF_CENTRE = Range(-1, 1), Range(0.5, 1.5), Range(-2, 4)


def _count(shape: Shape) -> int:
    """The values in each channel."""
    return math.prod(shape) // shape[1]


def _checked_shape(given: Given, training: bool) -> Shape:
    (shape,) = given.shapes
    require(
        2 <= len(shape) <= 5 and all(shape), "the input must be BxC and up to 3 more sizes, each 1 or more"
    )
    require(not training or _count(shape) > 1, "training needs more than one value in each channel")
    return shape


def _forward_arguments(given: Given) -> dict[str, Any]:
    training = given.attrs["training"]
    shape = _checked_shape(given, training)
    per_channel = partial(tensor_spec, "float32", shape[1:2])
    statistic: dict[str, Any] = {} if training else {"written": 0, "check": "none"}
    saved = partial(tensor_spec, "float32" if training else given.dtype, shape[1:2])
    return {
        "input": tensor_spec(given.dtype, shape, fill=_OFF_CENTRE),
        "weight": per_channel(fill=_NEAR_ONE),
        "bias": per_channel(fill=_NEAR_ZERO),
        "runningMean": per_channel(fill=_NEAR_ZERO, **statistic),
        "runningVar": per_channel(fill=_NEAR_ONE, **statistic),
        "momentum": _MOMENTUM,
        "eps": _EPS,
        "output": tensor_spec(given.dtype, shape),
        "saveMean": saved(**statistic),
        "saveInvstd": saved(**statistic | {"check": "none"}),
    }


def _by_channel(precision: Precision, tensor: Tensor, channels: slice) -> Tensor:
    """A row for each channel."""
    part = tensor[channels] if tensor.dim() == 1 else tensor[:, channels].transpose(0, 1)
    return precision.wide(part.reshape(len(part), -1))


def _in_place_of(tensor: Tensor, channels: slice, rows: Tensor) -> At:
    """The reverse of `_by_channel`."""
    values = rows.view(len(rows), len(tensor), *tensor.shape[2:]).transpose(0, 1)
    return At((slice(None), channels), values)


def _channel_spans(t: Any) -> list[slice]:
    return spans(t.input.shape[1], t.input.numel())


def _forward_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    for channels in _channel_spans(t):
        x, weight, bias, mean, variance = (
            _by_channel(precision, tensor, channels)
            for tensor in (t.input, t.weight, t.bias, t.runningMean, t.runningVar)
        )
        if call.scalars["training"]:
            old_mean, old_variance, count = mean, variance, x.shape[1]
            mean = x.mean(1, keepdim=True)
            variance = (x - mean).square_().mean(1, keepdim=True)
            statistics = {
                "saveMean": mean,
                "runningMean": old_mean.lerp(mean, _MOMENTUM),
                "runningVar": old_variance.lerp(variance * count / (count - 1), _MOMENTUM),
            }
            yield {name: At(channels, values.view(-1)) for name, values in statistics.items()}
        y = x.sub_(mean).mul_(weight / (variance + _EPS).sqrt()).add_(bias)
        yield {"output": _in_place_of(t.input, channels, y)}


def _forward(torch: Any, call: Call, t: Any) -> Callable[..., Any]:
    tensors = (t.input, t.weight, t.bias, t.runningMean, t.runningVar)
    return partial(torch.native_batch_norm, *tensors, call.scalars["training"], _MOMENTUM, _EPS)


def _forward_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    training = call.scalars["training"]
    saved = (t.saveMean, t.saveInvstd) if training else (t.weight.new_empty(0), t.weight.new_empty(0))
    return partial(_forward(torch, call, t), out=(t.output, *saved))


def _backward_arguments(given: Given) -> dict[str, Any]:
    shape = _checked_shape(given, training=True)
    per_channel = partial(tensor_spec, "float32", shape[1:2])
    return {
        "gradOut": tensor_spec(given.dtype, shape, fill=_NEAR_ZERO),
        "input": tensor_spec(given.dtype, shape, fill=_OFF_CENTRE),
        "weight": per_channel(fill=_NEAR_ONE),
        "runningMean": per_channel(fill=_NEAR_ZERO, read=0),
        "runningVar": per_channel(fill=_NEAR_ONE, read=0),
        "saveMean": per_channel(fill=_NEAR_ZERO),
        "saveInvstd": per_channel(fill=exactly(1.0)),
        "training": True,
        "eps": _EPS,
        "outputMask": (True, True, True),
        "gradInput": tensor_spec(given.dtype, shape),
        "gradWeight": per_channel(),
        "gradBias": per_channel(),
    }


def _prepare_backward(torch: Any, call: Call, t: Any) -> None:
    """Give each channel its saved mean and a variance of 1, at which both meanings of saveInvstd agree.

    The gradient gets a part that follows the input, or the terms that correct for that would vanish.
    """
    precision = Precision(torch)
    for channels in _channel_spans(t):
        x, gradient, mean = (
            _by_channel(precision, one, channels) for one in (t.input, t.gradOut, t.saveMean)
        )
        x -= x.mean(1, keepdim=True)
        x /= x.square().mean(1, keepdim=True).clamp_(min=_EPS).sqrt_()
        t.input[:, channels] = _in_place_of(t.input, channels, x + mean).values
        t.gradOut[:, channels] = _in_place_of(t.input, channels, gradient + x / 2 + 0.25).values


def _backward_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    for channels in _channel_spans(t):
        gradient, x, weight, mean, invstd = (
            _by_channel(precision, tensor, channels)
            for tensor in (t.gradOut, t.input, t.weight, t.saveMean, t.saveInvstd)
        )
        normal, count = x.sub_(mean).mul_(invstd), x.shape[1]
        of_weight, of_bias = (gradient * normal).sum(1, keepdim=True), gradient.sum(1, keepdim=True)
        of_input = gradient.sub_(of_bias / count).sub_(normal.mul_(of_weight / count)).mul_(weight * invstd)
        yield {
            "gradInput": _in_place_of(t.input, channels, of_input),
            "gradWeight": At(channels, of_weight.view(-1)),
            "gradBias": At(channels, of_bias.view(-1)),
        }


def _backward(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    tensors = (t.gradOut, t.input, t.weight, t.runningMean, t.runningVar, t.saveMean, t.saveInvstd)
    return partial(torch.ops.aten.native_batch_norm_backward.default, *tensors, True, _EPS, (True,) * 3)


def _backward_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    return copying(_backward(torch, call, t), (t.gradInput, t.gradWeight, t.gradBias))


def _has_all(call: TorchCall) -> bool:
    kept = [call[name] for name in ("weight", "running_mean", "running_var")]
    return all(one and one.dtype == "float32" for one in kept) and all(
        call.get("output_mask") or [call.get("bias")]
    )


def _of_call(op: Operator, call: TorchCall) -> Proposals:
    only_if(_has_all(call), OTHER_ARGUMENTS)
    training = int(call.get("training") is not False and "no_" not in call.stem)
    yield of_views(op.name, [call["input"]], call.output, training=training)


def _of_gradients(op: Operator, call: TorchCall) -> Proposals:
    only_if(_has_all(call) and call.get("train") is not False, OTHER_ARGUMENTS)
    yield of_views(op.name, [call["input"]], call.output)


OPERATORS = (
    define_stated(
        "vision",
        "BatchNorm",
        "input input, input weight, input bias, inout runningMean, inout runningVar, bool training=1, "
        "double momentum, double eps, output output, output saveMean, output saveInvstd",
        "each channel normalised over the batch, or by its running statistics",
        sizes=IMAGES,
        arguments=_forward_arguments,
        expected=_forward_expected,
        eager=_forward_eager,
        on_npu=_forward,
        torch="native_batch_norm",
        families=("310P", *TRAINING_FAMILIES),
        recorded=each("native_batch_norm cudnn_batch_norm _native_batch_norm_legit", _of_call)
        | each("_native_batch_norm_legit_no_training _batch_norm_with_update", _of_call),
        profiled={"BatchNorm": with_inputs(0)},
    ),
    define_stated(
        "vision",
        "BatchNormBackward",
        "input gradOut, input input, input weight, input runningMean, input runningVar, input saveMean, "
        "input saveInvstd, bool training, double eps, aclBoolArray outputMask, output gradInput, "
        "output gradWeight, output gradBias",
        "the gradients of BatchNorm in training",
        sizes=IMAGES,
        arguments=_backward_arguments,
        prepare=_prepare_backward,
        expected=_backward_expected,
        eager=_backward_eager,
        on_npu=_backward,
        torch="native_batch_norm_backward, and a copy of each gradient",
        families=TRAINING_FAMILIES,
        recorded=each("native_batch_norm_backward cudnn_batch_norm_backward", _of_gradients),
        profiled={"BatchNormGrad": with_inputs(0)},
    ),
)
