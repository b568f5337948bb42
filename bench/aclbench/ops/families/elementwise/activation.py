"""Activation functions. Tanh, Sigmoid, Hardtanh and AddRelu are among the established operators."""

from __future__ import annotations

from functools import partial

from typing_extensions import Unpack

from aclbench.ops.call import Call
from aclbench.ops.define import torchline
from aclbench.ops.define.defaults import OFF_THRESHOLDS
from aclbench.ops.define.dense import Dense, define
from aclbench.ops.foreign.listed import neutral
from aclbench.ops.operator import BOTH_FORMS, FLOATS, OUT_OF_PLACE, Operator
from aclbench.ops.tensors import Range

# GELU by tanh is within this of GELU by erf, and aclnnGelu has no argument that says which it computes.
GELU_GAP = 5e-4
_SELU = "1.6732632423543772, 1.0507009873554805"
_BOTH_TAILS = Range(-5, 5)


def _activation(
    name: str,
    torch: str,
    summary: str,
    between: str = "",
    values: Range = _BOTH_TAILS,
    **fields: Unpack[Dense],
) -> Operator:
    signature = f"input self, {between}, output out"
    return define("activation", name, signature, torch, summary, values, **Dense(forms=OUT_OF_PLACE) | fields)


def _not_negative(call: Call) -> str | None:
    return "lambd must not be negative" if call.scalars["lambd"] < 0 else None


# torch's relu, celu and selu take no output. Each is the call of clamp_min or elu that stands for it here.
OPERATORS = (
    _activation(
        "Relu",
        "relu(self)",
        "max(x, 0)",
        forms=BOTH_FORMS,
        dtypes=(*FLOATS, "int8", "int32", "int64"),
        eager=torchline.eager("clamp_min(self, 0)"),
        namesakes=("ReluV2",),
    ),
    _activation(
        "LeakyRelu",
        "leaky_relu(self, negative_slope)",
        "x, or negative_slope * x below 0",
        "aclScalar negative_slope=0.01",
        forms=BOTH_FORMS,
    ),
    _activation(
        "Threshold",
        "threshold(self, threshold=threshold, value=value)",
        "x above threshold, else value",
        "aclScalar threshold=1, aclScalar value=0",
        OFF_THRESHOLDS,
        forms=BOTH_FORMS,
    ),
    _activation(
        "Elu",
        "elu(self, alpha=alpha, scale=scale, input_scale=input_scale)",
        "scale * (x, or alpha * expm1(input_scale * x) below 0)",
        "aclScalar alpha=1.0, aclScalar scale=1, aclScalar input_scale=1",
        forms=BOTH_FORMS,
    ),
    _activation(
        "Celu",
        "celu(self, alpha)",
        "x, or alpha * expm1(x / alpha) below 0",
        "aclScalar alpha=1.0",
        forms=BOTH_FORMS,
        eager=torchline.eager("elu(self, alpha, 1, inverse)"),
        derived={"inverse": lambda call: 1 / call.scalars["alpha"]},
        rule=lambda call: "alpha must not be 0" if call.scalars["alpha"] == 0 else None,
    ),
    _activation(
        "Selu",
        "selu(self)",
        "ELU with the self-normalizing constants",
        forms=BOTH_FORMS,
        eager=torchline.eager(f"elu(self, {_SELU})"),
    ),
    _activation("Gelu", "gelu(self)", "x * Phi(x)", slack=lambda call: GELU_GAP),
    _activation(
        "GeluV2",
        "gelu(self, approximate=method)",
        "x * Phi(x); by tanh if approximate is 1",
        "int64_t approximate=0",
        on_npu=lambda torch, call, t: partial(
            torch.ops.npu.npu_gelu, t.self, approximate=call.value("method")
        ),
        derived={"method": lambda call: ("none", "tanh")[call.scalars["approximate"]]},
        rule=lambda call: None if call.scalars["approximate"] in (0, 1) else "approximate must be 0 or 1",
    ),
    _activation("Silu", "silu(self)", "x * sigmoid(x)"),
    _activation("Mish", "mish(self)", "x * tanh(softplus(x))", forms=BOTH_FORMS),
    _activation(
        "Softplus",
        "softplus(self, beta=beta, threshold=threshold)",
        "ln(1 + exp(beta * x)) / beta",
        "aclScalar beta=1, aclScalar threshold=20",
        OFF_THRESHOLDS,
    ),
    _activation(
        "LogSigmoid",
        "log_sigmoid(self)",
        "ln(sigmoid(x))",
        recorded={"log_sigmoid_forward": lambda op, call: [call.made_as("log_sigmoid", self=call["self"])]},
    ),
    _activation(
        "Hardsigmoid",
        "hardsigmoid(self)",
        "clamp(x / 6 + 1/2, 0, 1)",
        forms=BOTH_FORMS,
        from_kernel=neutral(alpha=1 / 6, beta=0.5),
    ),
    _activation("Hardswish", "hardswish(self)", "x * hardsigmoid(x)", forms=BOTH_FORMS),
    _activation(
        "Hardshrink",
        "hardshrink(self, lambd)",
        "x, or 0 within lambd of 0",
        "aclScalar lambd=0.5",
        OFF_THRESHOLDS,
        rule=_not_negative,
    ),
    _activation(
        "Softshrink",
        "softshrink(self, lambd)",
        "x moved toward 0 by lambd",
        "aclScalar lambd=0.5",
        rule=_not_negative,
    ),
)
