"""An operator as torch's own kernels, which is what the CPU and CUDA backends time."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from aclbench.measure.protocol import CaseFailure
from aclbench.ops.operator import Call


def bind(call: Call, tensors: Sequence[Tensor]) -> Callable[[], object]:
    """`tensors` are views of the call's tensors. The function writes to the outputs among them."""
    if call.op.eager is None:
        raise CaseFailure("unsupported", f"{call.op.name} has no reference, so only an NPU can run it")
    outputs = (tensors[position] for position in call.output_positions)
    return call.op.eager(torch, call, tensors[: len(call.inputs)], *outputs)


def try_once(call: Call, function: Callable[[], object]) -> None:
    """The first call, in which torch may refuse the case."""
    try:
        function()
    except Exception as error:  # a user's reference can raise anything
        text = " ".join(str(error).split())
        if isinstance(error, MemoryError) or "memory" in text or "CUDA error" in text:
            raise
        # The catalogue vouches only for an operator's listed dtypes, unmixed, with its default attributes.
        plain = not (call.unlisted_dtype or call.case.attrs or len(call.case.dtypes) > 1)
        ours = call.op.established or (plain and "not implemented for" not in text)
        raise CaseFailure("error" if ours else "unsupported", f"torch: {text}") from None
