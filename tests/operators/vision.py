from contextlib import contextmanager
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


def _convolution_backward_on_npu(torch, call, t):
    found = torch.ops.aten.convolution_backward(
        t.gradOutput,
        t.input,
        t.weight,
        [len(t.weight)],
        *_sides(call, "stride", "padding", "dilation"),
        False,
        [0, 0],
        t.input.shape[1] // t.weight.shape[1],
        list(map(bool, call.scalars["output_mask"])),
    )
    return dict(zip(_GRADIENTS, found, strict=True))


@contextmanager
def _options(**changes):
    """Each of torch_npu's options has a value for inside the block, and one for after it."""
    import torch_npu

    torch_npu._C._npu_setOption({name: inside for name, (inside, _) in changes.items()})
    try:
        yield
    finally:
        torch_npu._C._npu_setOption({name: after for name, (_, after) in changes.items()})


def _with_cube_math_type(function):
    """torch_npu works the type out from whether float16 and HF32 may stand in for float32."""

    def on_npu(torch, call, t):
        kind = call.scalars["cube_math_type"]
        with _options(
            ALLOW_INTERNAL_FORMAT=("disable", "enable"),
            ALLOW_CONV_HF32=("enable" if kind in (1, 3) else "disable", "enable"),
            ACL_PRECISION_MODE=(
                "allow_fp32_to_fp16" if kind in (1, 2) else "must_keep_origin_dtype",
                "must_keep_origin_dtype",
            ),
        ):
            return function(torch, call, t)

    return on_npu


def _pool_settings(call):
    return (*_sides(call, "kernel_size", "stride", "padding"), (1, 1), call.scalars["ceil_mode"])


def _max_pool(torch, call, t):
    out, indices = torch.ops.aten.max_pool2d_with_indices(t.self, *_pool_settings(call))
    return {"out": out, "indices": indices}


def _max_pool_backward(torch, call, t):
    out = torch.nn.functional.max_pool2d(t.self.requires_grad_(), *_pool_settings(call))
    return {"gradInput": torch.autograd.grad(out, t.self, t.gradOutput)[0]}


def _mask_backward_on_npu(torch, call, t):
    backward = torch.ops.aten.max_pool2d_with_indices_backward
    return {"gradInput": backward(t.gradOutput, t.self, *_pool_settings(call), t.indices)}


# Before the 950, this option picks indices over the mask. Each of torch_npu's functions reads it only once,
# so the forms that take their outputs are kept for it.
_WITH_INDICES = {"TORCH_NPU_USE_COMPATIBLE_IMPL": ("1", "0")}


def _indices_on_npu(torch, call, t):
    shape = torch.nn.functional.max_pool2d(torch.zeros(t.self.shape), *_pool_settings(call)).shape
    made = {"out": t.self.new_empty(shape), "indices": t.self.new_empty(shape, dtype=torch.int32)}
    with _options(**_WITH_INDICES):
        torch.ops.aten.max_pool2d_with_indices.out(t.self, *_pool_settings(call), **made)
    return made


def _indices_backward_on_npu(torch, call, t):
    backward, out = torch.ops.aten.max_pool2d_with_indices_backward.grad_input, t.self.new_empty(t.self.shape)
    with _options(**_WITH_INDICES):
        backward(t.gradOutput, t.self, *_pool_settings(call), t.indices, grad_input=out)
    return {"gradInput": out}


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


def _batch_norm_backward_on_npu(torch, call, t):
    tensors = (t.gradOut, t.input, t.weight, t.runningMean, t.runningVar, t.saveMean, t.saveInvstd)
    found = torch.ops.aten.native_batch_norm_backward(*tensors, True, 1e-5, [True] * 3)
    return dict(zip(_GRADIENTS, found, strict=True))


def _dropout_on_npu(torch, call, x):
    torch.npu.manual_seed(1)
    return torch.native_dropout(x, call.scalars["p"], True)


def _generate_on_npu(torch, call, t):
    x = torch.empty(call.case.shapes[0], dtype=getattr(torch, call.case.dtypes[0]), device="npu")
    return {"out": _dropout_on_npu(torch, call, x)[1]}


def _apply(torch, call, t):
    bits = np.unpackbits(t.mask.numpy(), count=t.self.numel(), bitorder="little")
    return {"out": t.self * torch.from_numpy(bits).view(t.self.shape) / (1 - call.scalars["p"])}


ON_NPU = {
    "Convolution": _with_cube_math_type(_convolution),
    "ConvolutionBackward": _with_cube_math_type(_convolution_backward_on_npu),
    "MaxPool2dWithMask": _max_pool,
    "MaxPool2dWithMaskBackward": _mask_backward_on_npu,
    "MaxPool2dWithIndices": _indices_on_npu,
    "MaxPool2dWithIndicesBackward": _indices_backward_on_npu,
    "AdaptiveAvgPool2d": _average,
    "AdaptiveAvgPool2dBackward": lambda torch, call, t: {
        "out": torch.ops.aten._adaptive_avg_pool2d_backward(t.gradOutput, t.self)
    },
    "BatchNorm": _batch_norm,
    "BatchNormBackward": _batch_norm_backward_on_npu,
    "DropoutGenMaskV2": _generate_on_npu,
    "DropoutDoMask": lambda torch, call, t: {
        "out": torch.ops.npu.npu_dropout_backward(t.self, t.mask, call.scalars["p"])
    },
    "DropoutV3": lambda torch, call, t: dict(
        zip(("out", "maskOut"), _dropout_on_npu(torch, call, t.input), strict=True)
    ),
}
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
            ("float32", "2x6x17x12+9x2x3x2", "stride=2+3,padding=1+2,dilation=2+1,cube_math_type=0"),
            ("float16", "2x8x9x9+8x1x3x3", "padding=4,cube_math_type=2"),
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
    (case_of("MaxPool2dWithMask", "float16", "1x2x7x7"), 2 * 98 + (2 + 4) * 18, None),
    (case_of("MaxPool2dWithMaskBackward", "float16", "1x2x7x7"), (2 + 4) * 18 + 2 * 98, None),
    (case_of("AdaptiveAvgPool2dBackward", "float32", "1x2x14x14"), 4 * (98 + 392), None),
    (case_of("BatchNorm", "float16", "4x3x5"), 2 * 2 * 60 + 4 * 3 * (4 + 4), None),
    (case_of("BatchNorm", "float16", "4x3x5", "training=0"), 2 * 2 * 60 + 4 * 3 * 4, None),
    (case_of("DropoutGenMaskV2", "float32", "32x9216"), 36864, None),
    (case_of("DropoutDoMask", "float16", "3x50"), 2 * 2 * 150 + 32, None),
]
