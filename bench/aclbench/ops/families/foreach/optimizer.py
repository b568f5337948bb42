"""A step of an optimizer on one parameter."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from aclbench.ops.call import Call
from aclbench.ops.define.stated import FROM_A2, define_stated, version
from aclbench.ops.expected import At, Piece, Precision, parts
from aclbench.ops.fills import exactly
from aclbench.ops.foreign.kernels import with_inputs
from aclbench.ops.foreign.proposal import OTHER_ARGUMENTS, only_if
from aclbench.ops.foreign.torchcalls import TorchCall
from aclbench.ops.foreign.views import Proposals, of_views
from aclbench.ops.geometry import require
from aclbench.ops.operator import Given, Operator
from aclbench.ops.sizes import NamedSizes
from aclbench.ops.tensors import Range, Tensor, tensor_spec

# With a model's settings, a step would be lost in the rounding of a half type, and could not be checked.
_SETTINGS = {"lr": 0.25, "beta1": 0.875, "beta2": 0.75, "weight_decay": 0.5, "eps": 2.0**-20}
_MOST_CHECKED = 2**25  # elements, which take one core about two seconds
_STEPS_TAKEN = 1  # the kernel adds 1 to the count that it is given


def _arguments(given: Given) -> dict[str, Any]:
    (shape,) = given.shapes
    require(shape and math.prod(shape), "the weight must have an axis, and must not be empty")
    signed, squares = (tensor_spec(given.dtype, shape, fill=r) for r in (Range(-1, 1), Range(0.25, 2)))
    return {
        "weight": signed,
        "m": signed,
        "v": squares,
        "largest_v": squares if given.attrs["amsgrad"] else None,
        "grad": signed,
        "step": tensor_spec("int64", (1,), fill=exactly(_STEPS_TAKEN)),
        "maximize": False,
        **_SETTINGS,
    }


def _expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    lr, beta1, beta2, weight_decay, eps = _SETTINGS.values()
    step = int(t.step) + 1
    for part in parts(t.weight.shape, most=_MOST_CHECKED):
        weight, m, v, grad = (precision.wide(tensor[part]) for tensor in (t.weight, t.m, t.v, t.grad))
        m.mul_(beta1).add_(grad, alpha=1 - beta1)
        v.mul_(beta2).addcmul_(grad, grad, value=1 - beta2)
        yield {"m": At(part, m), "v": At(part, v)}
        if call.scalars["amsgrad"]:
            v = v.maximum(precision.wide(t.largest_v[part]))
            yield {"largest_v": At(part, v)}
        spread = (v / (1 - beta2**step)).sqrt_().add_(eps)
        weight.mul_(1 - lr * weight_decay).addcdiv_(m, spread, value=-lr / (1 - beta1**step))
        yield {"weight": At(part, weight)}


def _fused(torch: Any, call: Call, t: Any, step: Tensor) -> Callable[[], object]:
    """torch's count includes this step. torch_npu takes that 1 off again, with a kernel."""
    amsgrad = call.scalars["amsgrad"]
    state = [t.m], [t.v], [t.largest_v] if amsgrad else [], [step]
    return partial(
        torch._fused_adamw_, [t.weight], [t.grad], *state, **_SETTINGS, amsgrad=amsgrad, maximize=False
    )


def _of_call(op: Operator, call: TorchCall) -> Proposals:
    only_if(not call["maximize"], OTHER_ARGUMENTS)
    for weight in call["self"]:
        yield of_views(op.name, [weight], weight, amsgrad=int(call["amsgrad"]))


OPERATORS = (
    define_stated(
        "optimizer",
        "ApplyAdamWV2",
        [
            version(
                "ApplyAdamWV2",
                "inout weight, inout m, inout v, inout largest_v, input grad, input step, float lr, "
                "float beta1, float beta2, float weight_decay, float eps, bool amsgrad=false, bool maximize",
                inplace=True,
            )
        ],
        "a step of AdamW, which overwrites the weight and both averages",
        sizes=NamedSizes("N", {"N": 2**24}, {"N": 2**10}, {"N": [4**n for n in range(4, 13)]}),
        arguments=_arguments,
        expected=_expected,
        eager=lambda torch, call, t: _fused(torch, call, t, t.step[0].float() + 1),
        on_npu=lambda torch, call, t: _fused(torch, call, t, (t.step.cpu() + 1).to(t.step.device)),
        torch="_fused_adamw_(...)",
        since_torch="2.4",
        dtypes=("float32", "float16", "bfloat16"),
        families=FROM_A2,
        recorded={"_fused_adamw": _of_call},
        profiled={"ApplyAdamW": with_inputs(0)},
    ),
)
