"""torch_npu computes an operator for which it has no kernel on the host, and warns only the first time."""

from __future__ import annotations

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from aclbench.measure.data import leaves
from aclbench.measure.learning import COMPOSITE, has_kernel
from aclbench.measure.protocol import CaseFailure


class OnTheCard(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """Follows each call through the operators that make it up, and refuses one that would leave the NPU."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        tensors = (one for one in leaves((args, kwargs)) if isinstance(one, torch.Tensor))
        on_card = any(one.device.type == "npu" for one in tensors)
        if not on_card or func.is_view or has_kernel(func, ["PrivateUse1"]):
            return func(*args, **kwargs or {})
        if not (key := next((key for key in COMPOSITE if has_kernel(func, [key])), None)):
            raise CaseFailure(
                "unsupported", f"torch_npu has no kernel for {func}, and would compute it on the host"
            )
        with self:
            return func._op_dk(getattr(torch._C.DispatchKey, key), *args, **kwargs or {})
