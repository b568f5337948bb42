"""What measuring needs from a device."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from torch import Tensor

from aclbench.model import Case, Cautions, DeviceInfo, Health, Outcome, Sample, Shape
from aclbench.ops.call import Call
from aclbench.ops.operator import Results


class CaseFailure(Exception):
    """Ends one case with a status. The process can go on with others."""

    def __init__(self, status: str, reason: str) -> None:
        super().__init__(reason)
        self.status, self.reason = status, reason
        self.figures: dict[str, Any] = {}
        self.evidence: bytes | None = None

    def outcome(self, case: Case) -> Outcome:
        return Outcome(case, self.status, self.reason, self.figures, evidence=self.evidence)


class Fault(Exception):
    """Ends the process too, which can no longer be trusted to measure."""

    def __init__(self, status: str, reason: str) -> None:
        super().__init__(reason)
        self.status, self.reason = status, reason


class NoRoom(Exception):
    """The case needs more memory than it was offered."""

    def __init__(self, needed_bytes: int) -> None:
        super().__init__(needed_bytes)
        self.needed_bytes = needed_bytes


@dataclass(frozen=True)
class Visit:
    """One round of one case."""

    device_us: float
    samples: tuple[Sample, ...]
    query_event_us: float | None = None
    launch_event_us: float | None = None
    disturbed: bool = False
    """Other work is known to have slowed every sample."""

    @property
    def host_bound(self) -> bool:
        return all(sample.host_bound for sample in self.samples)


Timed = TypeVar("Timed", Sample, Visit)


def clean_or_all(taken: Sequence[Timed]) -> Sequence[Timed]:
    """Those that are free of host time, if any is."""
    return [one for one in taken if not one.host_bound] or taken


class Bench(Protocol):
    """One case with its buffers on the device. The device is idle whenever a method returns."""

    launches: int
    stops: int
    """How often a round comes by. Stops lie apart in time, so that one disturbance cannot spoil them all."""
    cautions: Cautions
    """Those of which it knows the cause, once it is tuned."""

    @property
    def figures(self) -> Mapping[str, Any]:
        """The columns that it knows beside the times."""

    @property
    def result_shapes(self) -> Mapping[int, Shape]:
        """After `result`: the shapes that the device reported for outputs that shrink, by their number."""

    @property
    def held_bytes(self) -> int: ...

    def result(self, room_bytes: int) -> Results:
        """Run once on fresh inputs, within `room_bytes` in all, and return the outputs on the host.

        An output that a function did not return is None.
        """

    def tune(self, spare_bytes: int) -> float:
        """Choose the launches a sample, taking up to `spare_bytes` more. Returns a launch's rough us."""

    def visit(self, round_index: int) -> Visit | None:
        """Make one stop. The last of a round returns the round's result."""

    def launch_within(self, mark: AbstractContextManager[object]) -> None:
        """Launch once, cold or warm as a sample would, with only the launch inside `mark`."""

    def close(self) -> None: ...


class Inspected(Bench, Protocol):
    """The bench of any kernel but torch's own, which is checked only once."""

    again_us: float
    """The wall time of the launch in the latest `again`."""

    def again(self) -> Results:
        """After `result`: run once more, into spoiled outputs."""

    def timed_results(self, most: int) -> list[Results]:
        """Right after a round: the outputs of its last launches, as far as they still exist."""

    def load(self, storages: Sequence[Tensor]) -> None:
        """Put other values into the inputs' buffers."""

    def inputs(self) -> list[Tensor]:
        """The bytes that each launch is given, on the host."""

    def trespass(self, storages: Sequence[Tensor]) -> str | None:
        """What the launches since these were loaded have written that they must not."""


class Backend(Protocol):
    info: DeviceInfo
    block_bytes: int
    """The most memory that a block of several cases may hold."""

    def free_bytes(self) -> int: ...

    def least_bytes(self, call: Call) -> int:
        """The memory that a case needs at one launch a sample, before its workspace."""

    def open(self, call: Call, storages: Sequence[Tensor]) -> Bench:
        """`storages` holds the bytes of each input, on the host."""

    def settle(self) -> None:
        """Keep the device busy until its clock has come up."""

    def begin_round(self, any_cold: bool, seconds_left: float = math.inf) -> None:
        """`seconds_left` is what the budget still allows this block."""

    def release(self) -> None:
        """Hand back the memory of closed benches."""

    def copy_gbps(self) -> float | None:
        """The bandwidth of a large cold copy, or None if there is no memory for one."""

    def health(self) -> Health: ...
