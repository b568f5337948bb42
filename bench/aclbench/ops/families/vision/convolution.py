"""Convolution in two dimensions, and its gradients. The weight's shape gives the number of groups."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

from aclbench.model import Shape
from aclbench.ops.call import Call
from aclbench.ops.define.stated import FROM_A2, by_name, define_stated
from aclbench.ops.expected import MOST_FLOPS, At, Piece, Precision, spans
from aclbench.ops.families.products.matrix import cube_gain
from aclbench.ops.families.vision import names
from aclbench.ops.families.vision.images import Window, pair, require_images
from aclbench.ops.geometry import Shapes, require
from aclbench.ops.operator import Given
from aclbench.ops.sizes import NamedSizes
from aclbench.ops.tensors import Range, Tensor, tensor_spec

_SIZES = NamedSizes(
    "BxCxHxW+CoutxCgxKhxKw",
    {"B": 8, "C": 128, "H": 28, "W": "H", "Cout": "C", "Cg": "C", "Kh": 3, "Kw": "Kh"},
    {"B": 2, "C": 16, "H": 14},
    {"B": [1, 4, 16, 64]},
)
_ATTRIBUTES = (
    "aclIntArray stride=1, aclIntArray padding=0, aclIntArray dilation=1, bool transposed, "
    "aclIntArray outputPadding"
)
_GRADIENTS = ("gradInput", "gradWeight", "gradBias")
_KEEP_DTYPE, _ALLOW_LESS, _USE_FP16, _USE_HF32 = range(4)
# The default, 1, is the one value that takes float32 on every family. From A2 on it means HF32, as 3 does.
_CUBE = "int8_t cube_math_type=1"
_LONGEST_WINDOW, _LONGEST_AXIS, _MOST_GROUPS = 255, 1_000_000, 65535


def _spread(shape: Shape) -> Shapes:
    return shape, (*shape[1:2], *shape[1:2], 3, 3)


def _shared_arguments(given: Given) -> tuple[dict[str, Any], Shape]:
    """Those of both directions, and the shape of the forward result."""
    (images, weight), attrs = given.shapes, given.attrs
    require_images(images)
    require(len(weight) == 4 and all(weight), "the weight must be CoutxCgxKhxKw, with every size 1 or more")
    groups, rest = divmod(images[1], weight[1])
    require(not rest, "the weight's second size, the channels of a group, must divide the input's channels")
    require(weight[0] % groups == 0, f"the {groups} groups must divide the weight's first size")
    require(groups <= _MOST_GROUPS, f"there may be at most {_MOST_GROUPS:,} groups")
    require(max(*images, *weight) <= _LONGEST_AXIS, f"no size may be above {_LONGEST_AXIS:,}")
    window = Window(weight[2:], pair(attrs, "stride"), pair(attrs, "padding", 0), pair(attrs, "dilation"))
    require(
        max(*window.kernel, *window.padding, *window.dilation) <= _LONGEST_WINDOW,
        f"the kernel's sides, padding and dilation may be at most {_LONGEST_WINDOW}",
    )
    require(_KEEP_DTYPE <= attrs["cube_math_type"] <= _USE_HF32, "cube_math_type is 0, 1, 2 or 3")
    require(
        (attrs["cube_math_type"], given.dtype) != (_USE_FP16, "bfloat16"),
        "cube_math_type=2 does not take bfloat16",
    )
    result = (images[0], weight[0], *window.positions(images[2:]))
    arguments = {
        "input": tensor_spec(given.dtype, images, read=window.numel_under(images, result)),
        "weight": tensor_spec(given.dtype, weight),
        "stride": window.stride,
        "padding": window.padding,
        "dilation": window.dilation,
        "transposed": False,
        "outputPadding": (0, 0),
        "groups": groups,
    }
    return arguments, result


def _forward_arguments(given: Given) -> dict[str, Any]:
    (arguments, result), weight = _shared_arguments(given), given.shapes[1]
    return arguments | {
        "bias": tensor_spec(given.dtype, weight[:1]) if given.attrs["with_bias"] else None,
        "output": tensor_spec(given.dtype, result),
    }


def _backward_arguments(given: Given) -> dict[str, Any]:
    (arguments, result), (images, weight) = _shared_arguments(given), given.shapes
    wanted = tuple(map(bool, given.attrs["output_mask"]))
    require(
        len(wanted) == len(_GRADIENTS) and any(wanted),
        "output_mask has a 0 or 1 for the input, the weight and the bias, as in 0+1+1, and at least one 1",
    )
    for name, shape, want in zip(_GRADIENTS, (images, weight, weight[:1]), wanted, strict=True):
        arguments[name] = tensor_spec(given.dtype, shape) if want else None
    return arguments | {
        "gradOutput": tensor_spec(given.dtype, result),
        "input": arguments["input"] if wanted[1] else tensor_spec(given.dtype, images, read=0),
        "weight": tensor_spec(given.dtype, weight, read=None if wanted[0] else 0),
        "biasSizes": weight[:1],
        "output_mask": wanted,
    }


def _window(call: Call) -> Window:
    return Window(call.specs.weight.shape[2:], *map(call.value, ("stride", "padding", "dilation")))


def _product_flops(call: Call) -> int:
    """Of the forward call, and as many for each of the input's and the weight's gradient."""
    result = call.specs.gradOutput if "gradOutput" in call.places else call.specs.output
    return int(2 * result.numel * math.prod(call.specs.weight.shape[1:]))


def _window_numel(call: Call, result: Shape) -> int:
    """Of the contents of all windows, or of the result if that is larger."""
    contents = call.specs.input.shape[1] * math.prod(call.specs.weight.shape[2:])
    return int(math.prod(result) // result[1] * max(contents, result[1]))


def _tiles(shape: Shape, numel: int, flops: float = 0) -> Iterator[tuple[slice, slice]]:
    """Spans of the batch, and spans of the rows where a single image is too much."""
    batches = spans(shape[0], numel, flops, MOST_FLOPS / 2)
    for batch in batches:
        share = (batch.stop - batch.start) / shape[0]
        for rows in spans(shape[2], int(numel * share), flops * share, MOST_FLOPS / 2 / len(batches)):
            yield batch, rows


def _grouped(call: Call, tensor: Tensor, axis: int = 1) -> Tensor:
    return tensor.unflatten(axis, (call.values["groups"], -1))


def _forward_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    window, shape = _window(call), call.specs.output.shape
    weight = _grouped(call, precision.wide(t.weight), 0).flatten(2)
    bias = 0 if t.bias is None else precision.wide(t.bias).view(-1, 1, 1)
    for batch, rows in _tiles(shape, _window_numel(call, shape), _product_flops(call)):
        contents = _grouped(call, window.contents(t.input[batch], rows, shape[3], 0))
        sums = weight @ precision.wide(contents.flatten(2, 4).flatten(3))
        values = sums.flatten(1, 2).unflatten(2, (-1, shape[3])) + bias
        yield {"output": At((batch, slice(None), rows), values)}


def _input_gradient(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    """Each window hands its gradient back to the pixels under it. torch adds those up in the dtype."""
    window, (_, channels, _, width), result = _window(call), t.input.shape, t.gradOutput.shape
    stride, reach, (above, left) = window.stride[0], window.reach[0], window.padding
    weight = _grouped(call, precision.wide(t.weight), 0).flatten(2).mT
    for batch, rows in _tiles(t.input.shape, _window_numel(call, result), _product_flops(call)):
        top, bottom = rows.start + above, rows.stop + above
        first = min(max(0, (top - reach) // stride + 1), top // stride, result[2] - 1)
        gradient = precision.wide(t.gradOutput[batch, :, first : (bottom - 1) // stride + 1])
        count, start = gradient.shape[2], first * stride
        shares = precision.stored(weight @ _grouped(call, gradient).flatten(3))
        shares = shares.view(-1, channels, *window.kernel, count, result[3])
        height = max(bottom - start, (count - 1) * stride + reach)
        padded = gradient.new_zeros(len(gradient), channels, height, width + 2 * left)
        under = window.over(padded)
        for i, j in product(*map(range, window.kernel)):
            pixels = under[:, :, i, j, :count]
            pixels.copy_(precision.stored(pixels.add_(shares[:, :, i, j])))
        values = padded[:, :, top - start : bottom - start, left : left + width]
        yield {"gradInput": At((batch, slice(None), rows), values)}


def _weight_gradient(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    window, result = _window(call), t.gradOutput.shape
    for channels in spans(t.weight.shape[1], t.weight.numel(), _product_flops(call), MOST_FLOPS / 2):
        images = _grouped(call, t.input)[:, :, channels].flatten(1, 2)
        sums: Tensor = 0
        numel = _window_numel(call, result) * images.shape[1] // t.input.shape[1]
        for batch, rows in _tiles(result, max(numel, t.gradOutput.numel())):
            contents = _grouped(call, window.contents(images[batch], rows, result[3], 0))
            gradient = _grouped(call, t.gradOutput[batch, :, rows])
            # The batch goes beside the pixels, so that one product sums over both.
            left = precision.wide(gradient.movedim(0, 2).flatten(2))
            sums += left @ precision.wide(contents.movedim(0, 4).flatten(1, 3).flatten(2)).mT
        yield {"gradWeight": At((slice(None), channels), sums.view(result[1], -1, *window.kernel))}


def _backward_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    of_input, of_weight, of_bias = call.values["output_mask"]
    if of_input:
        yield from _input_gradient(call, t, precision)
    if of_weight:
        yield from _weight_gradient(call, t, precision)
    if of_bias:
        tiles = _tiles(t.gradOutput.shape, t.gradOutput.numel())
        yield {"gradBias": sum(precision.wide(t.gradOutput[b, :, rows]).sum((0, 2, 3)) for b, rows in tiles)}


def _settings(call: Call) -> list[Any]:
    return list(map(call.value, ("stride", "padding", "dilation", "transposed", "outputPadding", "groups")))


def _in_precision(torch: Any, call: Call, t: Any, run: Callable[[], object]) -> Callable[[], object]:
    """cuDNN computes float32 in TF32 unless it is told not to."""
    if not t.input.is_cuda or call.scalars["cube_math_type"] != _KEEP_DTYPE:
        return run
    without_tf32: Callable[[], object] = torch.backends.cudnn.flags(enabled=True, allow_tf32=False)(run)
    return without_tf32


def _forward_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    given = (t.input, t.weight, t.bias, *_settings(call))
    return _in_precision(torch, call, t, lambda: t.output.copy_(torch.convolution(*given)))


def _backward_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    wanted, outputs = call.values["output_mask"], [getattr(t, name) for name in _GRADIENTS]
    given = (t.gradOutput, t.input, t.weight, call.values["biasSizes"], *_settings(call), wanted)

    def run() -> None:
        gradients = torch.ops.aten.convolution_backward.default(*given)
        for output, gradient in zip(outputs, gradients, strict=True):
            if output is not None:
                output.copy_(gradient)

    return _in_precision(torch, call, t, run)


def _require_usual_precision(call: Call) -> None:
    require(
        call.scalars["cube_math_type"] in (_ALLOW_LESS, _USE_HF32),
        "torch_npu sets a convolution's precision for the whole process; leave cube_math_type at 1",
    )


def _forward_on_npu(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    _require_usual_precision(call)
    settings = map(call.value, ("stride", "padding", "dilation", "groups"))
    return partial(torch.nn.functional.conv2d, t.input, t.weight, t.bias, *settings)


def _backward_on_npu(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    _require_usual_precision(call)
    given = (t.gradOutput, t.input, t.weight, call.values["biasSizes"], *_settings(call))
    backward = partial(torch.ops.aten.convolution_backward, *given, call.values["output_mask"])
    return by_name([name if name in call.places else None for name in _GRADIENTS], backward)


_define = partial(
    define_stated,
    sizes=_SIZES,
    spread=_spread,
    domain=lambda call: (Range(-1, 1),),
    gain=cube_gain,
    two_references=True,
)

OPERATORS = (
    _define(
        "vision",
        "Convolution",
        f"input input, input weight, input bias, {_ATTRIBUTES}, int64_t groups, output output, {_CUBE}",
        "2-D convolution; give the input's shape and the weight's",
        choices="bool with_bias=1",
        arguments=_forward_arguments,
        expected=_forward_expected,
        eager=_forward_eager,
        on_npu=_forward_on_npu,
        torch="convolution, and a copy",
        flops=_product_flops,
        product=True,
        families=("310P", "310B", *FROM_A2),
        recorded={"convolution": names.of_convolution},
        profiled={"Conv2D": partial(names.of_convolution_kernel, None)},
    ),
    _define(
        "vision",
        "ConvolutionBackward",
        f"input gradOutput, input input, input weight, aclIntArray biasSizes, {_ATTRIBUTES}, int groups, "
        f"aclBoolArray output_mask=1+1+1, {_CUBE}, output gradInput, output gradWeight, output gradBias",
        "the gradients of Convolution, given its shapes",
        arguments=_backward_arguments,
        expected=_backward_expected,
        eager=_backward_eager,
        on_npu=_backward_on_npu,
        torch="convolution_backward, and a copy of each gradient",
        flops=lambda call: _product_flops(call) * sum(call.values["output_mask"][:2]),
        product=True,
        families=("310P", "910", *FROM_A2),
        recorded={"convolution_backward": names.of_convolution},
        profiled={
            "Conv2DBackpropInput": partial(names.of_convolution_kernel, "1+0+0"),
            "Conv2DBackpropFilter": partial(names.of_convolution_kernel, "0+1+0"),
        },
    ),
)
