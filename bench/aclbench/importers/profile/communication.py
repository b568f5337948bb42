"""The time that a profile spends in collectives, which its shares leave out."""

from __future__ import annotations

import math
from collections import defaultdict

from aclbench.importers.profile.kernels import Kernel


class Communication:
    """A collective has a row of its own, and another for the kernel that drives it, if there is one."""

    def __init__(self) -> None:
        self.rows = 0
        self._spans_ns: dict[str, list[tuple[int, int]]] = defaultdict(list)
        self._sums_us = {True: 0.0, False: 0.0}
        self._all_dated = True

    def add(self, kernel: Kernel) -> None:
        self.rows += 1
        self._sums_us[kernel.name.endswith("Kernel")] += kernel.duration_us
        if (start := kernel.exact_start_ns) is None:
            self._all_dated = False
        else:
            self._spans_ns[kernel.device].append((start, start + round(kernel.duration_us * 1000)))

    @property
    def total_us(self) -> float:
        """In which any of them ran, summed over devices. Without start times, that of the longer kind."""
        if not self._all_dated:
            return max(self._sums_us.values())
        total = 0.0
        for spans in self._spans_ns.values():
            reached = -math.inf
            for start, end in sorted(spans):
                total += max(0, end - max(start, reached))
                reached = max(reached, end)
        return total / 1000
