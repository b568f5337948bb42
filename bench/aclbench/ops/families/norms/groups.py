"""GroupNorm and its gradients. A case has the shape of x, whose channels are its second axis."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from aclbench.ops.call import Call
from aclbench.ops.define.stated import FROM_A2, define_stated, version
from aclbench.ops.define.torchline import copying
from aclbench.ops.expected import At, Piece, Precision, spans
from aclbench.ops.foreign.kernels import KernelTensors
from aclbench.ops.foreign.proposal import OTHER_ARGUMENTS, Proposal, only_if
from aclbench.ops.foreign.torchcalls import TorchCall
from aclbench.ops.foreign.views import Proposals, of_views
from aclbench.ops.geometry import require
from aclbench.ops.operator import Given, Operator
from aclbench.ops.sizes import NamedSizes
from aclbench.ops.tensors import Range, Tensor, tensor_spec

_SIZES = NamedSizes(
    "BxCxHxW", {"B": 2, "C": 320, "H": 64, "W": "H"}, {"C": 64, "H": 8}, {"H": [8, 16, 32, 64, 128]}
)
_COUNTS = "int64_t N, int64_t C, int64_t HxW, int64_t group=32"


def _arguments(given: Given) -> dict[str, Any]:
    """Of both. The statistics have the dtype of x, as torch_npu allocates them."""
    (shape,), groups, spec = given.shapes, given.attrs["group"], partial(tensor_spec, given.dtype)
    require(len(shape) > 1 and math.prod(shape), "x needs a batch and channels, and must not be empty")
    require(groups > 0 and shape[1] % groups == 0, f"group={groups} must divide the {shape[1]} channels")
    require(given.attrs.get("eps", 1) > 0, "eps must be above 0")
    return {
        **dict(zip(("N", "C", "HxW"), (*shape[:2], math.prod(shape[2:])), strict=True)),
        **dict.fromkeys(("x", "out", "dx"), spec(shape, fill=Range(-2, 4))),
        **dict.fromkeys(("gamma", "beta", "dgamma", "dbeta"), spec(shape[1:2], fill=Range(0.5, 1.5))),
        **dict.fromkeys(("mean", "rstd"), spec((shape[0], groups))),
        "dy": spec(shape, fill=Range(-1, 1)),
        "output_mask": (True, True, True),
    }


def _parts(call: Call) -> Iterator[tuple[slice, slice]]:
    """Some of the groups, and their channels."""
    groups, channels = call.scalars["group"], call.values["C"]
    for part in spans(groups, call.specs.x.numel):
        yield part, slice(part.start * channels // groups, part.stop * channels // groups)


def _grouped(precision: Precision, tensor: Tensor, groups: slice, channels: slice) -> Tensor:
    """As batch, group, channel and place. A weight has one batch and one place."""
    part = precision.wide((tensor[None] if tensor.dim() == 1 else tensor)[:, channels])
    count = groups.stop - groups.start
    return part.reshape(len(part), count, part.shape[1] // count, -1)


def _expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    for groups, channels in _parts(call):
        x, gamma, beta = (_grouped(precision, one, groups, channels) for one in (t.x, t.gamma, t.beta))
        mean = x.mean((2, 3), keepdim=True)
        rstd = ((x - mean).square().mean((2, 3), keepdim=True) + call.scalars["eps"]).rsqrt()
        yield {
            "out": At((slice(None), channels), ((x - mean) * rstd * gamma + beta).view_as(t.x[:, channels])),
            "mean": At((slice(None), groups), mean.flatten(1)),
            "rstd": At((slice(None), groups), rstd.flatten(1)),
        }


def _prepare(torch: Any, call: Call, t: Any) -> None:
    t.dy.add_(t.x, alpha=0.25)  # or the terms that are means over a group would be too small to check
    variance, mean = torch.var_mean(t.x.reshape(*t.mean.shape, -1).float(), 2, correction=0)
    t.mean[:], t.rstd[:] = mean, (variance + 0.25).rsqrt()


def _gradients(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    for groups, channels in _parts(call):
        x, dy, gamma = (_grouped(precision, one, groups, channels) for one in (t.x, t.dy, t.gamma))
        mean, rstd = (precision.wide(one[:, groups, None, None]) for one in (t.mean, t.rstd))
        normed, weighted = (x - mean) * rstd, dy * gamma
        means = weighted.mean((2, 3), keepdim=True) + normed * (weighted * normed).mean((2, 3), keepdim=True)
        yield {
            "dx": At((slice(None), channels), ((weighted - means) * rstd).view_as(t.x[:, channels])),
            "dgamma": At(channels, (dy * normed).sum((0, 3)).flatten()),
            "dbeta": At(channels, dy.sum((0, 3)).flatten()),
        }


def _forward(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    counts = map(call.value, ("N", "C", "HxW", "group", "eps"))
    return partial(torch.native_group_norm, t.x, t.gamma, t.beta, *counts)


def _backward(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    counts = map(call.value, ("N", "C", "HxW", "group", "output_mask"))
    return partial(torch.ops.aten.native_group_norm_backward, t.dy, t.x, t.mean, t.rstd, t.gamma, *counts)


def _has_few_channels(call: Call, family: str | None) -> bool:
    channels = call.values["C"]
    return family not in ("A2", "A3") or channels <= min(240_000, 8000 * call.scalars["group"])


def _of_call(op: Operator, call: TorchCall) -> Proposals:
    only_if(call["weight"] and all(call.get("output_mask") or [call["bias"]]), OTHER_ARGUMENTS)
    only_if(call["weight"].dtype == call["input"].dtype, OTHER_ARGUMENTS)
    attrs = {name: call[name] for name in op.scalars}
    yield of_views(op.name, [call["input"]], call.output, **attrs)


def _of_kernel(op: Operator, k: KernelTensors) -> Iterator[Proposal]:
    """The means tell the groups. They are the second output, or of the gradient the second input."""
    x, means = k.inputs[0], (k.outputs if op.name == "GroupNorm" else k.inputs)[1]
    yield k.case(op, [x], attrs={"group": math.prod(means) // x[0]})


OPERATORS = (
    define_stated(
        "vision",
        "GroupNorm",
        f"input x, input gamma, input beta, {_COUNTS}, double eps=1e-05, "
        "output out, output mean, output rstd",
        "each sample normalised within each group of its channels",
        sizes=_SIZES,
        arguments=_arguments,
        expected=_expected,
        eager=lambda torch, call, t: copying(_forward(torch, call, t), (t.out, t.mean, t.rstd)),
        on_npu=_forward,
        torch="native_group_norm, and a copy of each result",
        families=("310P", "910", *FROM_A2),
        recorded={"native_group_norm": _of_call},
        of_kernel=_of_kernel,
    ),
    define_stated(
        "vision",
        "GroupNormBackward",
        [
            version(
                "GroupNormBackward",
                f"input dy, input x, input mean, input rstd, input gamma, {_COUNTS}, "
                "aclBoolArray output_mask, output dx, output dgamma, output dbeta",
                serves=_has_few_channels,
            )
        ],
        "the gradients of GroupNorm's x, weight and bias",
        sizes=_SIZES,
        arguments=_arguments,
        prepare=_prepare,
        expected=_gradients,
        eager=lambda torch, call, t: copying(_backward(torch, call, t), (t.dx, t.dgamma, t.dbeta)),
        on_npu=_backward,
        torch="native_group_norm_backward, and a copy of each gradient",
        families=("910", *FROM_A2),
        recorded={"native_group_norm_backward": _of_call},
        of_kernel=_of_kernel,
    ),
)
