"""An operator as a model calls it on an NPU, through torch_npu."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from aclbench.measure.protocol import CaseFailure
from aclbench.ops.call import Call
from aclbench.ops.define import torchline
from aclbench.ops.geometry import Malformed, require


def bind(call: Call, inputs: Sequence[Tensor]) -> Callable[[], Any]:
    """One call of torch. It allocates its results, and returns them in the order of the call's or by name.

    Binding may itself launch kernels, such as those that convert a weight.
    """
    try:
        _require_natural_output(call)
        if call.op.torch.on_npu:
            return call.op.torch.on_npu(torch, call, call.named(inputs))
    except Malformed as error:
        raise CaseFailure("unsupported", str(error)) from None
    if call.op.elementwise and call.output.shape and len(call.case.dtypes) > 1:
        # torch lets a rank-0 tensor take the other's dtype; aclnn promotes it like any tensor.
        inputs = [tensor if tensor.dim() else tensor.view(1) for tensor in inputs]
    return torchline.bind(torch, str(call.op.torch.text), call, inputs, call.case.inplace)


def _require_natural_output(call: Call) -> None:
    require(
        call.case.inplace or call.output.dtype == call.result_dtype,
        f"torch returns this result in {call.result_dtype}; leave the attribute out unset",
    )
