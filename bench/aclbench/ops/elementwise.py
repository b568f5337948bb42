"""Elementwise operators. The rules are those of the op_api sources in hicann/ops-math and hicann/ops-nn."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

from aclbench.dtypes import INTEGERS, integer_range, is_exact, promote
from aclbench.model import Number
from aclbench.ops.operator import Call, Operator, Tensor

_FLOATS = ("float16", "bfloat16", "float32")
_INEXACT = (*_FLOATS, "float64", "complex64", "complex128")
_FLOAT_MAX = {"float16": 65504.0, "bfloat16": 3.38e38, "float32": 3.4e38, "float64": math.inf}


def _real_function(
    name: str, summary: str, reach: float, dtypes: tuple[str, ...], documented: tuple[str, ...]
) -> Operator:
    """A function of one tensor that torch has under the same name; integers and bools give float32."""
    method = name.lower()

    def eager(torch: Any, call: Call, inputs: Sequence[Tensor], out: Tensor) -> Callable[[], object]:
        if call.case.inplace:
            return partial(getattr(torch, f"{method}_"), out)
        return partial(getattr(torch, method), inputs[0], out=out)

    return Operator(
        name=name,
        summary=summary,
        inputs=("self",),
        dtypes=(*dtypes, *INTEGERS, "bool"),
        documented=documented,
        result=lambda given: "float32" if is_exact(given[0]) else given[0],
        out_dtypes=dtypes,
        domain=lambda call: (-reach, reach),
        reference=lambda call, x: getattr(x if x.is_complex() else x.double(), method)(),
        eager=eager,
    )


def _bounds(call: Call) -> tuple[Number, Number]:
    """Hardtanh's bounds as the dtype of `self` holds them."""
    dtype = call.inputs[0].dtype
    low, high = call.scalars["min"], call.scalars["max"]
    if is_exact(dtype):
        least, most = integer_range(dtype)
        return int(min(max(low, least), most)), int(min(max(high, least), most))
    limit = _FLOAT_MAX[dtype]
    return min(max(low, -limit), limit), min(max(high, -limit), limit)


def _hardtanh_domain(call: Call) -> tuple[float, float]:
    """Inputs fall below, between and above the bounds."""
    low, high = (min(max(bound, -10_000), 10_000) for bound in _bounds(call))
    margin = max(high - low, 2) / 2
    return low - margin, high + margin


def _hardtanh_eager(torch: Any, call: Call, inputs: Sequence[Tensor], out: Tensor) -> Callable[[], object]:
    if call.case.inplace:
        return partial(torch.clamp_, out, *_bounds(call))
    return partial(torch.clamp, inputs[0], *_bounds(call), out=out)


def _hardtanh_rule(call: Call) -> str | None:
    if call.output.dtype != call.inputs[0].dtype:
        return "the output of Hardtanh must have the dtype of its input"
    if call.scalars["min"] > call.scalars["max"]:
        return f"min ({call.scalars['min']}) must not exceed max ({call.scalars['max']})"
    return None


def _outside_integers(call: Call, dtype: str) -> str | None:
    if is_exact(dtype):
        least, most = integer_range(dtype)
        for name, value in call.scalars.items():
            if not least <= value <= most:
                return f"CANN does not say how {name}={value} converts to {dtype}"
    return None


def _add_relu_domain(call: Call) -> tuple[float, float]:
    """Integer sums stay within int8, the narrowest output, for as long as alpha allows."""
    if not is_exact(call.result_dtype):
        return -2, 2
    reach = max(1, 100 // (1 + abs(call.scalars["alpha"])))
    return -reach, reach


def _add_relu_reference(call: Call, x: Tensor, other: Tensor) -> Tensor:
    if not is_exact(call.result_dtype):
        return (x.double() + call.scalars["alpha"] * other.double()).clamp(min=0)
    total = x + call.scalars["alpha"] * other
    if call.result_dtype != "int64":
        least, most = integer_range(call.result_dtype)
        total = (total - least) % (most - least + 1) + least  # the sum wraps before the Relu sees it
    return total.clamp(min=0)


def _add_relu_eager(torch: Any, call: Call, inputs: Sequence[Tensor], out: Tensor) -> Callable[[], object]:
    """Add, then Relu, as on an NPU. torch's fused `_add_relu` lacks half types and CUDA."""
    # torch lets a rank-0 tensor take the other's dtype; aclnn promotes it like any tensor.
    x, other = (t.reshape(1) if t.dim() < min(1, out.dim()) else t for t in inputs)
    add, relu, alpha = torch.add, torch.relu_, call.scalars["alpha"]
    return lambda: relu(add(x, other, alpha=alpha, out=out))


OPERATORS = (
    _real_function("Tanh", "tanh(x)", 3, _FLOATS, ("910", "A2", "A3", "950")),
    _real_function("Sinh", "sinh(x)", 4, _INEXACT, ("310P", "910", "A2", "A3")),
    Operator(
        name="Hardtanh",
        summary="x clamped to [min, max]",
        inputs=("self",),
        scalars={"min": -1, "max": 1},
        dtypes=(*_FLOATS, "float64", *INTEGERS),
        documented=("310P", "910", "A2", "A3", "950"),
        result=lambda given: given[0],
        out_dtypes=(*_FLOATS, "float64", *INTEGERS),
        domain=_hardtanh_domain,
        reference=lambda call, x: x.clamp(*_bounds(call)),
        eager=_hardtanh_eager,
        rule=_hardtanh_rule,
        undefined=lambda call: _outside_integers(call, call.output.dtype),
    ),
    Operator(
        name="AddRelu",
        summary="max(x + alpha * other, 0)",
        inputs=("self", "other"),
        scalars={"alpha": 1},
        typed_scalars=("alpha",),
        dtypes=(*_FLOATS, *INTEGERS),
        documented=("910", "A2", "A3", "950"),
        result=lambda given: reduce(promote, given),
        out_dtypes=(*_INEXACT, *INTEGERS),
        domain=_add_relu_domain,
        reference=_add_relu_reference,
        eager=_add_relu_eager,
        undefined=lambda call: _outside_integers(call, call.result_dtype),
        cancellation=lambda call: abs(call.scalars["alpha"]),
    ),
    _real_function("Sigmoid", "1 / (1 + exp(-x))", 6, _INEXACT, ("310P", "910", "A2", "A3", "950")),
)
