"""An operator as a model calls it on an NPU, through torch_npu."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from aclbench.ops import torchcall
from aclbench.ops.operator import Call


def bind(call: Call, inputs: Sequence[Tensor]) -> Callable[[], Any]:
    """The function allocates its results, and returns them in the order of the call's or by their names."""
    if call.op.on_npu:
        return call.op.on_npu(torch, call, call.named(inputs))
    return torchcall.bind(torch, str(call.op.torch), call, inputs, call.case.inplace)
