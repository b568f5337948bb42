"""The host time of a C call, without the time that Python takes to make it."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from time import perf_counter_ns
from typing import Any

from aclbench.cann.libraries import declare

_ABS = ctypes.cast(ctypes.CDLL(None).abs, ctypes.c_void_p).value or 0


class TimedFunction:
    """ctypes and the clock add a microsecond or two, a third of a fast query.

    So each call follows calls of C's `abs` with the same prototype and arguments, which it ignores. They
    bring that machinery into the host's caches, and the fastest one's time is taken off.
    """

    def __init__(self, address: int, *parameters: Any) -> None:
        blank = declare(_ABS, ctypes.c_int32, *parameters)
        self._functions = blank, blank, blank, declare(address, ctypes.c_int32, *parameters)

    def __call__(self, arguments: Sequence[Any], corrected: bool) -> tuple[int, float]:
        """The status code and the microseconds. Uncorrected, the call is made with no delay."""
        times = []
        for function in self._functions if corrected else self._functions[-1:]:
            began = perf_counter_ns()
            code = function(*arguments)
            times.append(perf_counter_ns() - began)
        return code, max(0, times.pop() - min(times, default=0)) / 1000
