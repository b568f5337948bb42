"""Max pools that record where each maximum lay, the adaptive average pool, and their gradients."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from typing_extensions import Unpack

from aclbench.model import Shape
from aclbench.ops.call import Call
from aclbench.ops.define.stated import FROM_A2, HALVES, Stated, by_name, define_stated, version
from aclbench.ops.expected import At, Piece, Precision, spans
from aclbench.ops.families.vision import names
from aclbench.ops.families.vision.images import IMAGES, TRAINING_FAMILIES, Window, pair, require_images
from aclbench.ops.geometry import require
from aclbench.ops.operator import Given, Operator
from aclbench.ops.tensors import Range, Tensor, TensorSpec, tensor_spec

_ATTRIBUTES = (
    "aclIntArray kernel_size=3, aclIntArray stride=2, aclIntArray padding=0, aclIntArray dilation, "
    "bool ceil_mode=0"
)
_LEVELS = 512  # the whole numbers from -256 up, which bfloat16 holds exactly
# Short sums of these are exact in every dtype and in any order.
_EIGHTHS = Range(-1, 1, 0.125)
_BITS = "an older CANN reads the mask as bits, in a layout that is not published"


def _planes(*shapes: Shape) -> Iterator[tuple[slice, slice]]:
    """Spans of the batch and of the channels, for work on tensors of these shapes."""
    batch, channels = shapes[0][:2]
    numel = max(map(math.prod, shapes))
    for images in spans(batch, numel):
        for planes in spans(channels, numel * (images.stop - images.start) // batch):
            yield images, planes


def _untied(kernel: Shape, torch: Any, generator: Any, spec: TensorSpec) -> Tensor:
    """Random values that differ within every window, each of whose pixels has another remainder."""
    (height, width), count = spec.shape[2:], math.prod(kernel)
    remainders = torch.arange(height).view(-1, 1) % kernel[0] * kernel[1] + torch.arange(width) % kernel[1]
    values = torch.randint(max(1, _LEVELS // count), spec.shape, generator=generator, dtype=torch.float32)
    return values.mul_(count).add_(remainders - _LEVELS // 2).div_(64)


def _max_arguments(masked: bool, given: Given) -> dict[str, Any]:
    (shape,), attrs = given.shapes, given.attrs
    require_images(shape)
    require(
        math.prod(shape[2:]) < 2**31, "an image must have fewer than 2^31 pixels, since indices are int32"
    )
    window = Window(pair(attrs, "kernel_size"), pair(attrs, "stride"), pair(attrs, "padding", 0), (1, 1))
    require(
        all(2 * padding <= side for padding, side in zip(window.padding, window.kernel, strict=True)),
        "padding may be at most half of kernel_size",
    )
    result = (*shape[:2], *window.positions(shape[2:], attrs["ceil_mode"]))
    mask = (*shape[:2], math.prod(window.kernel), 32 * (-(-math.prod(result[2:]) // 16) + 1))
    # What is used of the mask on A2 and A3: an int32 for each result.
    used = min(4 * math.prod(result), math.prod(mask))
    return {
        "self": tensor_spec(
            given.dtype, shape, fill=partial(_untied, window.kernel), read=window.numel_under(shape, result)
        ),
        "kernel_size": window.kernel,
        "stride": window.stride,
        "padding": window.padding,
        "dilation": window.dilation,
        "out": tensor_spec(given.dtype, result),
        "indices": tensor_spec("int8", mask, read=used, written=used, check="none", fill=Range(0, 0))
        if masked
        else tensor_spec("int32", result),
    }


def _forward_arguments(masked: bool, given: Given) -> dict[str, Any]:
    arguments = _max_arguments(masked, given)
    require(
        masked or math.prod(arguments["kernel_size"]) <= _LEVELS,
        f"indices can be checked only without ties, so a window may have at most {_LEVELS} pixels",
    )
    return arguments


def _backward_arguments(masked: bool, given: Given) -> dict[str, Any]:
    arguments = _max_arguments(masked, given)
    require(
        not masked or arguments["kernel_size"] != (1, 1),
        "the vendor does not say what the mask holds for kernel_size=1",
    )
    result = arguments.pop("out").shape
    return arguments | {
        "gradOutput": tensor_spec(given.dtype, result, fill=_EIGHTHS),
        "self": replace(arguments["self"], read=0),
        "gradInput": tensor_spec(given.dtype, given.shapes[0]),
    }


def _settings(call: Call) -> list[Any]:
    return list(map(call.value, ("kernel_size", "stride", "padding", "dilation", "ceil_mode")))


def _maxima(torch: Any, call: Call, images: Tensor, result: Shape) -> Iterator[tuple[Any, Tensor, Tensor]]:
    """Parts of the result: where each belongs, its maxima, and their places in the flattened image."""
    window, (height, width) = Window(*_settings(call)[:4]), result[2:]
    tops = torch.arange(height).view(-1, 1) * window.stride[0] - window.padding[0]
    lefts = torch.arange(width) * window.stride[1] - window.padding[1]
    for where in _planes(images.shape, (*result, *window.kernel)):
        contents = window.contents(images[where].float(), slice(0, height), width, -math.inf)
        values, taps = contents.permute(0, 1, 4, 5, 2, 3).flatten(4).max(4)
        rows, columns = tops + taps // window.kernel[1], lefts + taps % window.kernel[1]
        yield where, values, rows * images.shape[3] + columns


def _forward_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    for where, values, places in _maxima(precision.torch, call, t.self, call.specs.out.shape):
        indices = None if call.specs.indices.check == "none" else At(where, places)
        yield {"out": At(where, values), "indices": indices}


def _forward_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    places = torch.empty_like(t.out, dtype=torch.int64)
    pool = torch.ops.aten.max_pool2d_with_indices.out
    run = partial(pool, t.self, *_settings(call), out=t.out, indices=places)
    return run if call.specs.indices.check == "none" else lambda: t.indices.copy_(run()[1])


def _places(torch: Any, t: Any) -> Tensor:
    """The indices, which on A2 and A3 lie dense at the start of a mask.

    hicann/ops-nn: IndicesInputProcess3D in pooling/max_pool3d_grad_with_argmax/op_api.
    """
    return t.indices.view(-1).view(torch.int32)[: t.gradOutput.numel()].view(t.gradOutput.shape)


def _prepare_places(torch: Any, call: Call, t: Any) -> None:
    for where, _, places in _maxima(torch, call, t.self, t.gradOutput.shape):
        _places(torch, t)[where] = places


def _backward_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    places, image = _places(precision.torch, t), t.self.shape[2:]
    for where in _planes(t.self.shape, places.shape):
        gradient = precision.wide(t.gradOutput[where]).flatten(2)
        sums = gradient.new_zeros(*gradient.shape[:2], math.prod(image))
        sums.scatter_add_(2, places[where].flatten(2).long(), gradient)
        yield {"gradInput": At(where, sums.unflatten(2, image))}


def _backward_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    backward, places = torch.ops.aten.max_pool2d_with_indices_backward.grad_input, _places(torch, t).long()
    return partial(backward, t.gradOutput, t.self, *_settings(call), places, grad_input=t.gradInput)


def _pool_on_npu(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    """Beside the maxima, torch_npu gives indices on a 950, and before that a mask."""
    return partial(torch._C._nn.max_pool2d_with_indices, t.self, *_settings(call))


def _forward_on_npu(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    pool = _pool_on_npu(torch, call, t)
    return pool if pool()[1].dtype == getattr(torch, call.specs.indices.dtype) else by_name(["out"], pool)


def _backward_on_npu(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    _, places = _pool_on_npu(torch, call, t)()
    backward = torch.ops.aten.max_pool2d_with_indices_backward
    return partial(backward, t.gradOutput, t.self, *_settings(call), places)


def _max_pool(
    name: str, summary: str, masked: bool, only_float32: tuple[str, ...], **fields: Unpack[Stated]
) -> Operator:
    return define_stated(
        "vision",
        name,
        [
            version(
                name, f"input self, {_ATTRIBUTES}, output out, output indices", serves=_serves(only_float32)
            )
        ],
        summary,
        **Stated(
            sizes=IMAGES,
            arguments=partial(_forward_arguments, masked),
            expected=_forward_expected,
            eager=_forward_eager,
            on_npu=_forward_on_npu,
            torch="max_pool2d_with_indices"
            if masked
            else "max_pool2d_with_indices, and a copy of the indices",
        )
        | fields,
    )


def _max_pool_backward(
    name: str, masked: bool, only_float32: tuple[str, ...], **fields: Unpack[Stated]
) -> Operator:
    signature = f"input gradOutput, input self, input indices, {_ATTRIBUTES}, output gradInput"
    return define_stated(
        "vision",
        f"{name}Backward",
        [version(f"{name}Backward", signature, serves=_serves(only_float32))],
        f"the gradient of {name}, given its shape",
        **Stated(
            sizes=IMAGES,
            arguments=partial(_backward_arguments, masked),
            prepare=_prepare_places,
            expected=_backward_expected,
            eager=_backward_eager,
            on_npu=_backward_on_npu,
            torch="max_pool2d_with_indices_backward",
        )
        | fields,
    )


def _serves(only_float32: tuple[str, ...]) -> Callable[[Call, str | None], bool]:
    return lambda call, family: family not in only_float32 or call.result_dtype == "float32"


def _pooled_shape(given: Given) -> Shape:
    require_images(given.shapes[0])
    return (*given.shapes[0][:2], *pair(given.attrs, "output_size"))


def _average_arguments(given: Given) -> dict[str, Any]:
    result = _pooled_shape(given)
    return {
        "self": tensor_spec(given.dtype, given.shapes[0], fill=_EIGHTHS),
        "output_size": result[2:],
        "out": tensor_spec(given.dtype, result),
    }


def _average_backward_arguments(given: Given) -> dict[str, Any]:
    result, (shape,) = _pooled_shape(given), given.shapes
    return {
        "gradOutput": tensor_spec(given.dtype, result, fill=_EIGHTHS),
        "self": tensor_spec(given.dtype, shape, read=0),
        "out": tensor_spec(given.dtype, shape),
    }


def _bins(precision: Precision, size: int, count: int) -> Tensor:
    """A matrix whose rows each average one of `count` bins of an axis. Neighbours can overlap."""
    bins, pixels = precision.torch.arange(count).view(-1, 1), precision.torch.arange(size)
    inside = precision.wide((pixels >= bins * size // count) & (pixels * count < (bins + 1) * size))
    return inside / inside.sum(1, keepdim=True)


def _average_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    result = call.specs.out.shape
    down, across = (_bins(precision, t.self.shape[axis], result[axis]) for axis in (2, 3))
    for where in _planes(t.self.shape, result):
        yield {"out": At(where, down @ (precision.wide(t.self[where]) @ across.T))}


def _average_backward_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    down, across = (_bins(precision, t.self.shape[axis], t.gradOutput.shape[axis]) for axis in (2, 3))
    for where in _planes(t.self.shape, t.gradOutput.shape):
        yield {"out": At(where, down.T @ precision.wide(t.gradOutput[where]) @ across)}


def _average_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    return partial(torch.ops.aten.adaptive_avg_pool2d.out, t.self, call.values["output_size"], out=t.out)


def _average_backward_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    return lambda: t.out.copy_(torch.ops.aten._adaptive_avg_pool2d_backward.default(t.gradOutput, t.self))


OPERATORS = (
    _max_pool(
        "MaxPool2dWithMask",
        "each window's maximum, and a mask of where it lay, which is not checked",
        masked=True,
        only_float32=("310P",),
        families=("310P", "910", "A2", "A3"),
        recorded={"max_pool2d_with_indices": names.of_max_pool},
        profiled={"MaxPoolWithArgmax": partial(names.of_max_pool_kernel, False)},
    ),
    _max_pool_backward(
        "MaxPool2dWithMask",
        masked=True,
        only_float32=(),
        families=("A2", "A3"),  # the 910 has it too, with a mask of bits whose layout is not published
        undefined=lambda call: None if call.code else _BITS,
        recorded={"max_pool2d_with_indices_backward": names.of_max_pool},
        profiled={"MaxPoolGradWithArgmax": partial(names.of_max_pool_kernel, True)},
    ),
    _max_pool(
        "MaxPool2dWithIndices",
        "each window's maximum, and its index",
        masked=False,
        only_float32=(),
        families=FROM_A2,
    ),
    _max_pool_backward(
        "MaxPool2dWithIndices",
        masked=False,
        only_float32=("A2", "A3"),
        families=FROM_A2,
        dtypes=("float32", *HALVES),
    ),
    define_stated(
        "vision",
        "AdaptiveAvgPool2d",
        "input self, aclIntArray output_size=7, output out",
        "the means of a grid of bins over each image",
        sizes=IMAGES,
        arguments=_average_arguments,
        expected=_average_expected,
        eager=_average_eager,
        on_npu=lambda torch, call, t: partial(torch._adaptive_avg_pool2d, t.self, call.values["output_size"]),
        torch="adaptive_avg_pool2d",
        families=("310P", *TRAINING_FAMILIES),
        recorded={"_adaptive_avg_pool2d": names.of_average_pool},
    ),
    define_stated(
        "vision",
        "AdaptiveAvgPool2dBackward",
        [
            version(
                "AdaptiveAvgPool2dBackward",
                "input gradOutput, input self, output out",
                # Older families take float32, but multiply matrices in float16 for it.
                serves=lambda call, family: family not in ("310P", "910") or call.result_dtype != "float32",
            )
        ],
        "the gradient of AdaptiveAvgPool2d, given its shape",
        choices="aclIntArray output_size=7",
        sizes=IMAGES,
        arguments=_average_backward_arguments,
        expected=_average_backward_expected,
        eager=_average_backward_eager,
        on_npu=lambda torch, call, t: partial(
            torch.ops.aten._adaptive_avg_pool2d_backward, t.gradOutput, t.self
        ),
        torch="_adaptive_avg_pool2d_backward, and a copy",
        families=("310P", *TRAINING_FAMILIES),
        recorded={"_adaptive_avg_pool2d_backward": names.of_average_pool},
    ),
)
