"""The gradients of activations: `grad` comes from above, and `self` or `result` from the forward pass."""

from __future__ import annotations

from dataclasses import replace

from typing_extensions import Unpack

from aclbench.ops.call import Call
from aclbench.ops.define import torchline
from aclbench.ops.define.defaults import OFF_THRESHOLDS
from aclbench.ops.define.dense import Dense, define
from aclbench.ops.families.elementwise.activation import GELU_GAP
from aclbench.ops.foreign.listed import result_first
from aclbench.ops.operator import OUT_OF_PLACE, Operator
from aclbench.ops.tensors import Range

_GRADIENTS = Range(-1, 1)


def _mixed(call: Call) -> str | None:
    return "a kernel may work in either of two dtypes" if len(call.case.dtypes) > 1 else None


def _backward(
    name: str,
    arguments: str,
    rest: str = "input self",
    saved: Range = OFF_THRESHOLDS,
    **fields: Unpack[Dense],
) -> Operator:
    """`arguments` are torch's after `grad`, and `rest` are aclnn's."""
    function = {"LeakyRelu": "leaky_relu"}.get(name, name.lower())
    return define(
        "backward",
        f"{name}Backward",
        f"input grad, {rest}, output grad_input",
        f"aten.{function}_backward(grad, {arguments})",
        f"the gradient of {name}",
        _GRADIENTS,
        saved,
        **Dense(forms=OUT_OF_PLACE, undefined=_mixed) | fields,
    )


OPERATORS = (
    _backward("Tanh", "result", "input result", Range(-1, 1), from_kernel=result_first),
    _backward("Sigmoid", "result", "input result", Range(0, 1), from_kernel=result_first),
    # This is the gradient of Relu too.
    _backward(
        "Threshold",
        "self, threshold",
        "input self, aclScalar threshold=0",
        kernels=("ReluGrad",),
        namesakes=("ReluGradV2",),
    ),
    _backward(
        "LeakyRelu",
        "self, negative_slope, is_result",
        "input self, aclScalar negative_slope=0.01, bool is_result=false",
    ),
    _backward(
        "Elu",
        "alpha=alpha, scale=scale, input_scale=input_scale, is_result=is_result, self_or_result=self",
        "aclScalar alpha=1.0, aclScalar scale=1, aclScalar input_scale=1, bool is_result=false, input self",
        from_kernel=lambda k: replace(k, attrs={"is_result": True, **k.attrs}) if k.kind == "EluGrad" else k,
    ),
    _backward("Gelu", "self", slack=lambda call: 2 * GELU_GAP),
    _backward("Silu", "self"),
    _backward("Mish", "self", eager=torchline.eager_by_copy("aten.mish_backward(grad, self)")),
    _backward(
        "Softplus",
        "self, beta=beta, threshold=threshold",
        "input self, aclScalar beta=1, aclScalar threshold=20",
    ),
    _backward("Hardtanh", "self, min_val=min, max_val=max", "input self, aclScalar min=-1, aclScalar max=1"),
    _backward("Hardsigmoid", "self"),
    _backward("Hardswish", "self"),
    _backward("Hardshrink", "self, lambd", "input self, aclScalar lambd=0.5"),
    _backward("Softshrink", "self, lambd", "input self, aclScalar lambd=0.5"),
)
