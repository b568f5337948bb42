"""What is asked of a run's workers beside its rows, and what they write."""

from __future__ import annotations

import logging
import math
from collections import deque
from dataclasses import dataclass, field

from aclbench.ids import function_of
from aclbench.messages import BEGINS, ENDS, Profiling

_KEPT_LINES, _SHOWN_LINES = 2000, 20

log = logging.getLogger(__name__)


class Output:
    """The end of what one worker writes. What a function writes as it is first called is shown at once."""

    def __init__(self) -> None:
        self.lines: deque[bytes] = deque(maxlen=_KEPT_LINES)
        self.shown: set[str] = set()
        self._heading = ""
        self._within: list[str] = []

    def add(self, line: bytes) -> str:
        """Returns its text, without a mark of ours."""
        text, mark, rest = line.decode(errors="replace").rstrip().partition(BEGINS)
        if text:
            if self._heading and not self._within:
                self.lines.append(f"{BEGINS}{self._heading}\n".encode())
            self.lines.append(f"{text}\n".encode())
            if self._heading and len(self._within) <= _SHOWN_LINES:
                self._within.append(text)
        if mark:
            self._show()
            self._heading = "" if mark + rest == ENDS else rest
        return text.strip()

    def _show(self) -> None:
        within, self._within = self._within, []
        if not within:
            return
        self.lines.append(f"{ENDS}\n".encode())
        if (who := function_of(self._heading.partition(" in ")[0])) not in self.shown:
            self.shown.add(who)
            told = [*within[:_SHOWN_LINES], *["..."] * (len(within) > _SHOWN_LINES)]
            log.warning("%s wrote:%s", self._heading, "".join(f"\n| {text}" for text in told))


@dataclass(frozen=True)
class Watch:
    capture: Profiling | None = None
    seconds: float = math.inf
    """After which the workers are ended, whatever they are at. A wait for another run's card is added."""
    output: dict[int, deque[bytes]] = field(default_factory=dict)
    """The end of what each worker has written, by its process id."""
    shown: set[str] = field(default_factory=set)

    def follow(self, pid: int, output: Output) -> None:
        self.output[pid], output.shown = output.lines, self.shown
