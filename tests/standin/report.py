"""Reads what a process did on a card. src/report.cpp writes it."""

import struct
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

_SLOT = struct.Struct("56sq")
_FREED = ("executors", "descriptors", "models")


class Violation(NamedTuple):
    kind: str
    detail: str


@dataclass(frozen=True)
class Report:
    """One process so far. Every field is current even if the process is running or was killed."""

    pid: int
    exited: bool  # through exit(), as opposed to a signal or os._exit
    device: int | None  # the physical id of the device it opened last
    violations: list[Violation]
    live: dict[str, int]  # "executors", "descriptors" and "models" not yet freed, where there are any
    calls: Counter[str]
    kernels: int
    cache_hits: int
    cache_misses: int
    faults_fired: int
    peak_device_bytes: int
    peak_events: int
    peak_pending_tasks: int

    @property
    def leaks(self) -> dict[str, int]:
        """What the process left behind. One that was killed had no chance to clean up."""
        return self.live if self.exited else {}


def read_report(counters: Path) -> Report:
    slots = _SLOT.iter_unpack(counters.read_bytes())
    values = Counter({name.rstrip(b"\0").decode(): value for name, value in slots})
    log = counters.with_suffix(".violations")
    lines = log.read_text().splitlines() if log.exists() else []
    violations = [Violation(*line.split("\t", 1)) for line in lines]
    live = {noun: count for noun in _FREED if (count := values[f"live.{noun}"])}
    if values["exited"]:
        violations += [Violation("leak", f"{noun} never freed: {count}") for noun, count in live.items()]
    calls = {name.removeprefix("calls."): n for name, n in values.items() if name.startswith("calls.") and n}
    return Report(
        pid=values["pid"],
        exited=bool(values["exited"]),
        device=values.get("device"),
        violations=violations,
        live=live,
        calls=Counter(calls),
        kernels=values["kernels"],
        cache_hits=values["cache.hits"],
        cache_misses=values["cache.misses"],
        faults_fired=values["faults"],
        peak_device_bytes=values["peak.bytes"],
        peak_events=values["peak.events"],
        peak_pending_tasks=values["peak.pending"],
    )
