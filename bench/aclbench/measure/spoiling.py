"""Filling the memory that a function allocates, so that what it leaves unwritten can be told."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from aclbench.measure.data import POISON_BYTE

_BLANK = (torch.empty, torch.empty_like, torch.empty_strided, Tensor.new_empty, Tensor.new_empty_strided)


class Spoiling(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        made = func(*args, **kwargs or {})
        if func in _BLANK and made.layout == torch.strided:
            count = made.untyped_storage().nbytes() // made.element_size()
            made.detach().as_strided([count], [1]).view(torch.uint8).fill_(POISON_BYTE)
        return made
