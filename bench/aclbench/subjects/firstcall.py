"""What is done around the first call of a user's function, which compiles and tunes."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import torch

from aclbench.messages import BEGINS, ENDS

# Left alone, torch compiles the second size into one kernel for all sizes, and runs the ninth eagerly.
_COMPILING: dict[str, dict[str, object]] = {
    "torch._dynamo.config": {
        **dict.fromkeys(("cache_size_limit", "accumulated_cache_size_limit"), 2**20),
        "fail_on_cache_limit_hit": True,
        "suppress_errors": False,
        "automatic_dynamic_shapes": False,
    },
    "torch._functorch.config": {"donated_buffer": False},  # or a backward pass could be made only once
}


def compile_each_size() -> None:
    """Loading the compiler takes seconds, so that is left to the function."""
    for module, settings in _COMPILING.items():
        for name, value in settings.items():
            if hasattr(config := sys.modules.get(module), name):
                setattr(config, name, value)


@contextmanager
def announced(what: str) -> Iterator[None]:
    """The supervisor shows what is written inside."""
    os.write(2, f"{BEGINS}{what}\n".encode(errors="replace"))
    try:
        yield
    finally:
        sys.stdout.flush()
        os.write(2, f"{ENDS}\n".encode())


def with_peak_on_the_host(function: Callable[[], Any]) -> tuple[Any, int | None]:
    """What it returns, and the most that torch had allocated for it at once, if this torch can tell."""
    try:
        known = torch._C._profiler
        wanted = (known.ProfilerState.CPU, False, True, False, False, False, known._ExperimentalConfig())
        torch._C._autograd._enable_profiler_legacy(known.ProfilerConfig(*wanted))
    except (AttributeError, TypeError, RuntimeError):
        return function(), None
    try:
        returned = function()
    finally:
        threads: Any = torch._C._autograd._disable_profiler_legacy()
    changes = (one.cpu_memory_usage() for events in threads for one in events if one.kind() == "memory_alloc")
    return returned, max(accumulate(changes, initial=0))
