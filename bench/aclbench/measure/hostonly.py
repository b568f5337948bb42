"""Running a function on the host's tensors, provided that it is only torch, NumPy and Python.

A device's kernel would take their addresses for its own memory, and fault the card or compute on garbage.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from types import FrameType
from typing import Any

import torch

_OF_THE_HOST = {*sys.stdlib_module_names, "numpy", "torch"}
_CONTAINERS = (dict, list, tuple, str, set, torch.Tensor)
_PLAIN_OPERATORS = ("aten", "prims", "profiler")


class LeavesTorch(BaseException):
    """No Exception, so that the function cannot catch it and go on."""


def _watch(frame: FrameType, event: str, called: Any) -> None:
    """Python tells this of each call into compiled code before it is made."""
    if event != "c_call":
        return
    owner, name = called.__self__, called.__name__
    module = called.__module__ or type(owner).__module__
    module = getattr(module, "__name__", module)  # an extension may have put the module itself there
    if module.startswith("torch._ops."):
        is_plain = module.rpartition(".")[2] in _PLAIN_OPERATORS
    else:
        is_plain = module.partition(".")[0] in _OF_THE_HOST or isinstance(owner, _CONTAINERS)
    if name == "data_ptr" or not is_plain:
        raise LeavesTorch(name)


@contextmanager
def only_torch() -> Iterator[None]:
    """Raises ValueError in place of any other call. What `torch.compile` made runs as it was written."""
    stance = getattr(torch.compiler, "set_stance", None) if "torch._dynamo" in sys.modules else None
    before = sys.getprofile()
    try:
        with stance("force_eager") if stance else nullcontext():
            sys.setprofile(_watch)
            try:
                yield
            finally:
                sys.setprofile(before)
    except LeavesTorch as left:
        raise ValueError(f"it calls {left}, which may launch a kernel on the device") from None
