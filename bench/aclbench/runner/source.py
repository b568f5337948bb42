"""What the run loop needs of whatever measures: one host's cards, a pair of installs, or a cluster."""

from __future__ import annotations

from collections.abc import Generator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from aclbench.model import Case, Outcome

Deliveries = Generator[tuple[int, Sequence[Outcome]], None, None]


class Ending(NamedTuple):
    """What a source knows of one run when it has stopped."""

    health: dict[str, Any]
    cards: Mapping[str, dict[str, Any]] = {}  # for the manifest, where there are several
    gone: str | None = None  # why it could do no more for this run


class Source(Protocol):
    def deliver(self, pending: Sequence[Sequence[Case]], deadline: float) -> Deliveries:
        """Outcomes for the cases of each run, in groups, each with its run's place in `pending`.

        `deadline` is on the monotonic clock. Raises DeviceGone if nothing is left to measure on.
        """

    def ending(self, run: int) -> Ending: ...
