"""Convolutions and pools as torch and a profile have them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import product

from aclbench.model import AttrValue, Shape, collapsed
from aclbench.ops.foreign.kernels import KernelTensors
from aclbench.ops.foreign.proposal import OTHER_ARGUMENTS, Proposal, joined, only_if
from aclbench.ops.foreign.torchcalls import TorchCall
from aclbench.ops.foreign.views import Proposals, of_views
from aclbench.ops.operator import Operator

_LARGEST_STRIDE = 16


def _pair(sizes: Sequence[int]) -> AttrValue:
    return joined(collapsed(sizes))


def _image(shape: Shape) -> Shape:
    """From NCHW, or from NC1HWC0, in which the channels are padded."""
    return (shape[0], shape[1] * shape[4], *shape[2:4]) if len(shape) == 5 else shape


def _windows(size: int, window: int, out: int) -> Iterator[dict[str, AttrValue]]:
    for stride, padding in product(range(1, _LARGEST_STRIDE + 1), range(window // 2 + 1)):
        if (size + 2 * padding - window) // stride + 1 == out:
            yield {"stride": stride, "padding": padding}


def of_convolution(op: Operator, call: TorchCall) -> Proposals:
    only_if(not call["transposed"] and len(call["weight"].shape) == 4, OTHER_ARGUMENTS)
    attrs = {name: _pair(call[name]) for name in ("stride", "padding", "dilation")}
    if mask := call.get("output_mask"):
        attrs["output_mask"] = joined(list(map(int, mask)))
    else:
        attrs["with_bias"] = int(call["bias"] is not None)
    yield of_views(op.name, [call["input"], call["weight"]], call.output, None, **attrs)


def of_convolution_kernel(gradients: str | None, op: Operator, k: KernelTensors) -> Iterator[Proposal]:
    """`gradients` is the `output_mask` of a backward kernel."""
    orders: dict[str | None, Callable[[], Sequence[Shape]]] = {
        None: lambda: (*k.inputs[:2], k.outputs[0]),
        "1+0+0": lambda: (k.outputs[0], *k.inputs[1:3]),
        "0+1+0": lambda: (k.inputs[0], k.outputs[0], k.inputs[2]),
    }
    stored, weight, out = orders[gradients]()
    image, out = _image(stored), _image(out)
    assumed = "the least stride and padding that fit are assumed"
    if len(stored) == 5:  # the weight is in FRACTAL_Z
        side = math.isqrt(weight[0] // stored[1])
        weight, assumed = (
            (out[1], image[1], side, side),
            f"{assumed}, with a square window, one group and padded channels",
        )
    for attrs in _windows(image[2], weight[2], out[2]):
        more = {"output_mask": gradients} if gradients else {"with_bias": int(any(k.inputs[2:3]))}
        written = {None: out, "1+0+0": image, "0+1+0": weight}[gradients]
        yield k.case(op, [image, weight], attrs={**attrs, **more}, assumed=assumed, output=written)


def of_max_pool(op: Operator, call: TorchCall) -> Proposals:
    only_if(set(call["dilation"]) == {1}, OTHER_ARGUMENTS)
    yield of_views(
        op.name,
        [call["self"]],
        call.output,
        kernel_size=_pair(call["kernel_size"]),
        stride=_pair(call["stride"] or call["kernel_size"]),
        padding=_pair(call["padding"]),
        ceil_mode=int(call["ceil_mode"]),
    )


def of_average_pool(op: Operator, call: TorchCall) -> Proposals:
    pooled = call.get("grad_output") or call.output
    yield of_views(op.name, [call["self"]], call.output, output_size=_pair(pooled.shape[-2:]))


def of_max_pool_kernel(backward: bool, op: Operator, k: KernelTensors) -> Iterator[Proposal]:
    image = _image(k.inputs[0])
    out, mask = k.inputs[1:3] if backward else k.outputs[:2]
    side, out = math.isqrt(mask[2]), _image(out)
    assumed = "a square window is assumed, with the least stride and padding that fit"
    for attrs in _windows(image[2], side, out[2]):
        yield k.case(
            op, [image], {}, {"kernel_size": side, **attrs}, assumed, output=image if backward else out
        )
