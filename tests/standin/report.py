"""Reads what a process did on a card. src/report.cpp writes it."""

import struct
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

_SLOT = struct.Struct("56sq")
_FREED = ("executors", "descriptors", "models")


class Violation(NamedTuple):
    """A breach of the contract. A case that an operator refuses is a status code, and none of these.

    leak: An executor, descriptor or model is live at a normal exit. After a signal or `os._exit`, see
        `Report.live`.
    bad_executor: Launched twice, destroyed after its launch, or launched by another operator or library.
    bad_descriptor: Destroyed twice, destroyed before its executor's launch, truncated, or of the wrong
        kind. A list owns its members, so it is also a violation to destroy a member as well as its list,
        or to put a tensor in two lists.
    edited_descriptor: A descriptor that a stub's query rewrote is passed to a query again.
    bad_view: A view reaches past its storage, or has a negative size, stride or offset.
    bad_address, bad_copy: Memory is outside any live allocation, or a model is replayed after its memory
        was freed; a copy is too long or goes the wrong way; a kernel passes the ends of its tensors.
    misaligned: A storage or workspace is not aligned to 32 bytes.
    workspace: It is null, too small, or overlaps a tensor.
    freed_in_use, race: A free, or a blocking copy, touches memory that a pending task uses.
    bad_stream, bad_event, bad_model: The handle is not live, or the stream is another device's.
    event_time: The time of an event that is unfinished, unrecorded or untimed, or of a pair from two
        streams.
    too_many_events, stream_full: The SoC family's limit on events or pending tasks is reached.
    repeatable: An executor is made repeatable after another query, or an ordinary one is given new
        addresses.
    torch_mode: A direct query is made in the modes that a torch call left on, or a torch call gets
        another operator's kernels.
    unmodelled: A call of a symbol that exists only so that torch_npu loads, such as its JIT route, or a
        capture that spans streams.
    """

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
