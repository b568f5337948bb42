"""The operators whose rules are established for each SoC family.

The rules are those of the op_api sources in hicann/ops-math and hicann/ops-nn.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from typing_extensions import Unpack

from aclbench.dtypes import INTEGERS, integer_range, is_exact
from aclbench.model import Number
from aclbench.ops.call import Call
from aclbench.ops.define.defaults import COMPLEX, NUMBERS, REALS, floating, outside_integers
from aclbench.ops.define.dense import Dense, define
from aclbench.ops.operator import FLOATS, Operator
from aclbench.ops.tensors import Range, Tensor

_INEXACT = (*REALS, *COMPLEX)
_FLOAT_MAX = {"float16": 65504.0, "bfloat16": 3.38e38, "float32": 3.4e38, "float64": math.inf}


def _real_function(
    name: str, summary: str, reach: float, writes: tuple[str, ...], **fields: Unpack[Dense]
) -> Operator:
    """A function of one tensor that torch has under the same name; integers and bools give float32."""
    return define(
        "unary",
        name,
        "input self, output out",
        f"{name.lower()}(self)",
        summary,
        Range(-reach, reach),
        **Dense(dtypes=(*writes, *INTEGERS, "bool"), promotion=floating, out_dtypes=writes) | fields,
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


def _hardtanh_domain(call: Call) -> list[Range]:
    """Inputs fall below, between and above the bounds."""
    low, high = (min(max(bound, -10_000), 10_000) for bound in _bounds(call))
    margin = max(high - low, 2) / 2
    return [Range(low - margin, high + margin)]


def _hardtanh_eager(torch: Any, call: Call, inputs: Sequence[Tensor], out: Tensor) -> Callable[[], object]:
    if call.case.inplace:
        return partial(torch.clamp_, out, *_bounds(call))
    return partial(torch.clamp, inputs[0], *_bounds(call), out=out)


def _comparable_min(call: Call) -> Number:
    """Beside an integer min, CANN compares max as an int64, which inf is not."""
    low: Number = call.scalars["min"]
    return low if abs(call.scalars["max"]) < 2**63 else float(low)


def _hardtanh_rule(call: Call) -> str | None:
    if call.output.dtype != call.inputs[0].dtype:
        return "the output of Hardtanh must have the dtype of its input"
    if call.scalars["min"] > call.scalars["max"]:
        return f"min ({call.scalars['min']}) must not exceed max ({call.scalars['max']})"
    return None


def _add_relu_domain(call: Call) -> list[Range]:
    """Integer sums stay within int8, the narrowest output, for as long as alpha allows."""
    if not is_exact(call.result_dtype):
        return [Range(-2, 2)]
    reach = max(1, 100 // (1 + abs(call.scalars["alpha"])))
    return [Range(-reach, reach)]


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


_ALSO_ACTIVATION = ("unary", "activation")

OPERATORS = (
    _real_function(
        "Tanh", "tanh(x)", 3, FLOATS, documented=("910", "A2", "A3", "950"), groups=_ALSO_ACTIVATION
    ),
    _real_function("Sinh", "sinh(x)", 4, _INEXACT, documented=("310P", "910", "A2", "A3")),
    define(
        "activation",
        "Hardtanh",
        "input self, aclScalar min=-1, aclScalar max=1, output out",
        "hardtanh(self, min_val=min, max_val=max)",
        "x clamped to [min, max]",
        dtypes=NUMBERS,
        documented=("310P", "910", "A2", "A3", "950"),
        out_dtypes=NUMBERS,
        domain=_hardtanh_domain,
        reference=lambda call, x: x.clamp(*_bounds(call)),
        eager=_hardtanh_eager,
        rule=_hardtanh_rule,
        derived={"min": _comparable_min},
    ),
    define(
        "activation",
        "AddRelu",
        "input self, input other, aclScalar alpha=1, output out",
        "_add_relu(self, other, alpha=alpha)",
        "max(x + alpha * other, 0)",
        typed_scalars=("alpha",),
        dtypes=(*FLOATS, *INTEGERS),
        documented=("910", "A2", "A3", "950"),
        out_dtypes=(*_INEXACT, *INTEGERS),
        domain=_add_relu_domain,
        reference=_add_relu_reference,
        eager=_add_relu_eager,
        undefined=lambda call: outside_integers(call, call.result_dtype),
    ),
    _real_function(
        "Sigmoid",
        "1 / (1 + exp(-x))",
        6,
        _INEXACT,
        documented=("310P", "910", "A2", "A3", "950"),
        groups=_ALSO_ACTIVATION,
    ),
)
