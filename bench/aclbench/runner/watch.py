"""What `profile` and `doctor --full` ask of a run's workers beside its rows."""

from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass, field

from aclbench.messages import Profiling

_KEPT_LINES = 2000


@dataclass(frozen=True)
class Watch:
    capture: Profiling | None = None
    seconds: float = math.inf
    """After which the workers are ended, whatever they are at. A wait for another run's card is added."""
    output: dict[int, deque[bytes]] = field(default_factory=dict)
    """The end of what each worker has written, by its process id."""

    def output_of(self, pid: int) -> deque[bytes]:
        return self.output.setdefault(pid, deque(maxlen=_KEPT_LINES))
