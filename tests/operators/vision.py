import math
from itertools import compress

import numpy as np

from operators import case_of

_GRADIENTS = ("gradInput", "gradWeight", "gradBias")


def _sides(call, *names):
    """The attributes as they were given, for the height and the width."""
    return [(call.scalars[name] * 2)[:2] for name in names]


def _convolve(torch, call, x, weight, bias):
    sides = _sides(call, "stride", "padding", "dilation")
    return torch.nn.functional.conv2d(x, weight, bias, *sides, x.shape[1] // weight.shape[1])


def _convolution(torch, call, t):
    return {"output": _convolve(torch, call, t.input, t.weight, t.bias)}


def _gradients(torch, forward, gradient, *leaves):
    return torch.autograd.grad(forward(*(leaf.requires_grad_() for leaf in leaves)), leaves, gradient)


def _convolution_backward(torch, call, t):
    leaves = (t.input, t.weight, t.weight.new_zeros(len(t.weight)))
    found = _gradients(torch, lambda *given: _convolve(torch, call, *given), t.gradOutput, *leaves)
    return dict(compress(zip(_GRADIENTS, found, strict=True), call.scalars["output_mask"]))


def _pool_settings(call):
    return (*_sides(call, "kernel_size", "stride", "padding"), (1, 1), call.scalars["ceil_mode"])


def _max_pool(torch, call, t):
    out, indices = torch.ops.aten.max_pool2d_with_indices(t.self, *_pool_settings(call))
    return {"out": out, "indices": indices}


def _max_pool_backward(torch, call, t):
    out = torch.nn.functional.max_pool2d(t.self.requires_grad_(), *_pool_settings(call))
    return {"gradInput": torch.autograd.grad(out, t.self, t.gradOutput)[0]}


def _average(torch, call, t):
    return {"out": torch._adaptive_avg_pool2d(t.self, *_sides(call, "output_size"))}


def _average_backward(torch, call, t):
    t.self.requires_grad_()
    return {"out": torch.autograd.grad(_average(torch, call, t)["out"], t.self, t.gradOutput)[0]}


def _batch_norm(torch, call, t):
    given = (t.input, t.weight, t.bias, t.runningMean, t.runningVar, call.scalars["training"], 0.1, 1e-5)
    made = dict(zip(("output", "saveMean", "saveInvstd"), torch.native_batch_norm(*given), strict=True))
    return made | {"runningMean": t.runningMean, "runningVar": t.runningVar}


def _batch_norm_backward(torch, call, t):
    def forward(x, weight, bias):
        return torch.nn.functional.batch_norm(x, None, None, weight, bias, training=True)

    found = _gradients(torch, forward, t.gradOut, t.input, t.weight, torch.zeros_like(t.weight))
    return dict(zip(_GRADIENTS, found, strict=True))


def _apply(torch, call, t):
    bits = np.unpackbits(t.mask.numpy(), count=t.self.numel(), bitorder="little")
    return {"out": t.self * torch.from_numpy(bits).view(t.self.shape) / (1 - call.scalars["p"])}


INDEPENDENT = {
    "Convolution": _convolution,
    "ConvolutionBackward": _convolution_backward,
    "MaxPool2dWithMask": _max_pool,
    "MaxPool2dWithMaskBackward": _max_pool_backward,
    "MaxPool2dWithIndices": _max_pool,
    "MaxPool2dWithIndicesBackward": _max_pool_backward,
    "AdaptiveAvgPool2d": _average,
    "AdaptiveAvgPool2dBackward": _average_backward,
    "BatchNorm": _batch_norm,
    "BatchNormBackward": _batch_norm_backward,
    "DropoutDoMask": _apply,
}
CASES = [
    *(
        case_of(op, *case)
        for op in ("Convolution", "ConvolutionBackward")
        for case in (
            ("float32", "2x6x17x12+9x2x3x2", "stride=2+3,padding=1+2,dilation=2+1"),
            ("float32", "1x2x5x5+2x2x3x3", "cube_math_type=0"),
            ("float16", "2x8x9x9+8x1x3x3", "padding=4"),
            ("float16", "1x2x5x5+2x2x3x3", "cube_math_type=2"),
            ("float32", "3x4x11x11+5x4x1x1", "stride=4"),
            # The first layer of AlexNet, whose one image the reference cuts into rows.
            ("float32", "1x3x224x224+4x3x11x11", "stride=4,padding=2,cube_math_type=3"),
        )
    ),
    case_of("Convolution", attrs="with_bias=0"),
    *(case_of("ConvolutionBackward", attrs=f"output_mask={mask}") for mask in ("1+0+0", "0+1+1")),
    *(
        case_of(f"MaxPool2dWith{kind}{direction}", "float32", *case)
        for kind in ("Mask", "Indices")
        for direction in ("", "Backward")
        for case in (
            ("2x3x10x9", "kernel_size=3+2,stride=2+1,padding=1,ceil_mode=1"),
            ("1x2x5x8", "kernel_size=2,stride=3,padding=1,ceil_mode=1"),
        )
    ),
    *(
        case_of(op, "float32", "2x3x10x5", f"output_size={size}")
        for op in ("AdaptiveAvgPool2d", "AdaptiveAvgPool2dBackward")
        for size in ("1", "4+7")
    ),
    case_of("BatchNorm", attrs="training=0"),
    *(
        case_of(op, "float32", shape)
        for op in ("BatchNorm", "BatchNormBackward")
        for shape in ("9x5", "2x3x4x2x5")
    ),
    *(case_of(op, "float32", "3x5x7", "p=0.5") for op in ("DropoutGenMaskV2", "DropoutDoMask", "DropoutV3")),
]
# These installs have them, but torch_npu takes the entry points with a mask there.
LACKING = dict.fromkeys(
    ("A2", "A2 on 8.3", "A2 on 8.0"), ("aclnnMaxPool2dWithIndices", "aclnnMaxPool2dWithIndicesBackward")
)
RESPELLED = {
    # From A2 on, 1 and 3 both mean HF32.
    **{
        (op, "cube_math_type"): lambda kind: {1: 3}.get(kind, kind)
        for op in ("Convolution", "ConvolutionBackward")
    },
    ("DropoutGenMaskV2", "shape"): lambda shape: [math.prod(shape)],
}
NOT_IN_TORCH = [(case, "whole process") for case in CASES if dict(case.attrs).get("cube_math_type") in (0, 2)]
REFUSED = [
    (case_of("Convolution", extent="2x6x8x8+4x4x3x3"), "must divide the input's channels"),
    (case_of("Convolution", extent="2x6x8x8+4x2x3x3"), "the 3 groups"),
    (case_of("Convolution", attrs="dilation=7"), "spans 15x15"),
    (case_of("Convolution", attrs="stride=0"), "each 1 or more"),
    (case_of("Convolution", attrs="padding=256"), "at most 255"),
    (case_of("Convolution", "bfloat16", attrs="cube_math_type=2"), "does not take bfloat16"),
    (case_of("ConvolutionBackward", attrs="output_mask=0+0+0"), "at least one 1"),
    (case_of("MaxPool2dWithMask", attrs="padding=2"), "half of kernel_size"),
    (case_of("MaxPool2dWithMaskBackward", attrs="kernel_size=1"), "what the mask holds"),
    (case_of("MaxPool2dWithIndices", extent="H=32", attrs="kernel_size=32"), "without ties"),
    (case_of("BatchNorm", extent="1x8"), "more than one value"),
    (case_of("DropoutDoMask", attrs="p=1"), "between 0 and 1"),
]
COUNTS = [
    # The result is 2x4x6x6, and each of its 288 elements sums 3 x 3 x 3 products.
    (case_of("Convolution", "float16", "2x6x8x8+4x3x3x3"), 2 * (768 + 108 + 4 + 288), 2 * 288 * 27),
    (case_of("ConvolutionBackward", "float16", "2x6x8x8+4x3x3x3"), 2 * (288 + 2 * 876 + 4), 4 * 288 * 27),
    (
        case_of("ConvolutionBackward", "float16", "2x6x8x8+4x3x3x3", "output_mask=0+1+0"),
        2 * (288 + 768 + 108),
        2 * 288 * 27,
    ),
    # ResNet's shortcut steps over three pixels in four.
    (
        case_of("Convolution", "float16", "8x256x56x56+512x256x1x1", "stride=2,with_bias=false"),
        9_895_936,
        2 * 8 * 512 * 28 * 28 * 256,
    ),
    (case_of("MaxPool2dWithMask", "float16", "1x2x7x7"), 2 * 98 + (2 + 4) * 18, None),
    (case_of("MaxPool2dWithMaskBackward", "float16", "1x2x7x7"), (2 + 4) * 18 + 2 * 98, None),
    (case_of("AdaptiveAvgPool2dBackward", "float32", "1x2x14x14"), 4 * (98 + 392), None),
    (case_of("BatchNorm", "float16", "4x3x5"), 2 * 2 * 60 + 4 * 3 * (4 + 4), None),
    (case_of("BatchNorm", "float16", "4x3x5", "training=0"), 2 * 2 * 60 + 4 * 3 * 4, None),
    (case_of("DropoutGenMaskV2", "float32", "32x9216"), 36864, None),
    (case_of("DropoutDoMask", "float16", "3x50"), 2 * 2 * 150 + 32, None),
]
