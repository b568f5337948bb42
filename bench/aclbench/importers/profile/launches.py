"""The kernels behind each marked launch of a capture, however many a call has."""

from __future__ import annotations

import json
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from aclbench import messages
from aclbench.errors import NothingToDo
from aclbench.importers.profile.kernelfiles import read_kernels
from aclbench.importers.profile.kernels import Kernel
from aclbench.importers.profile.pipes import busy_shares, busy_times, launch_shares

Event = dict[str, Any]

KERNEL_FILE = "kernel_details.csv"
_ON_A_GPU = ("kernel", "gpu_memcpy", "gpu_memset")


class Ran(NamedTuple):
    name: str
    core: str | None
    duration_us: float
    busy: Mapping[str, float] = {}  # each pipe's share, by column


Launch = tuple[str, list[Ran]]


def _busy(kernel: Kernel) -> dict[str, float]:
    if not kernel.counters:
        return {}
    times = [kernel.duration_us]
    return busy_shares(busy_times(launch_shares(np.array([kernel.counters]), times), times)[0].tolist())


def between_fences(kernels: Iterable[Kernel], fences: Sequence[int]) -> Iterator[list[Ran]]:
    """The kernels between each fill of the first size and the next of the second."""
    inside: list[Ran] | None = None
    for kernel in kernels:
        filled = kernel.tensors[2].strip('" ') if kernel.type == "Fill" else None
        if filled == str(fences[0]):
            inside = []
        elif inside is not None and filled == str(fences[1]):
            yield inside
            inside = None
        elif inside is not None:
            inside.append(Ran(kernel.name, kernel.core, kernel.duration_us, _busy(kernel)))


def _of_kind(events: Iterable[Event], *kinds: str) -> list[Event]:
    return sorted(
        (e for e in events if e.get("ph") == "X" and e.get("cat") in kinds),
        key=lambda e: (e["ts"], -e["dur"]),
    )


def within_ranges(events: Sequence[Event], backend: str) -> list[list[Ran]]:
    """For each marked range of a torch trace: the GPU work that it queued, or a CPU's outermost operators."""
    ranges = _of_kind(events, "user_annotation")
    starts, found = [marked["ts"] for marked in ranges], [list[Ran]() for _ in ranges]
    on_gpu = {event["args"]["correlation"]: event for event in _of_kind(events, *_ON_A_GPU)}
    busy_until = float("-inf")
    for event in (
        _of_kind(events, "cpu_op") if backend == "cpu" else _of_kind(events, "cuda_runtime", "cuda_driver")
    ):
        place = bisect_right(starts, event["ts"]) - 1
        if place < 0 or event["ts"] > starts[place] + ranges[place]["dur"]:
            continue
        if backend != "cpu":
            if work := on_gpu.pop(event["args"].get("correlation"), None):
                found[place].append(Ran(work["name"], None, work["dur"]))
        elif event["ts"] >= busy_until:
            found[place].append(Ran(event["name"], None, event["dur"]))
            busy_until = event["ts"] + event["dur"]
    return found


def _only(folder: Path, name: str) -> Path:
    for path in folder.rglob(name):
        return path
    raise NothingToDo(f"the profiler wrote no {name}; check that msprof runs and belongs to this CANN")


def _events(path: Path) -> list[Event]:
    trace = json.loads(path.read_bytes())
    return list(trace["traceEvents"] if isinstance(trace, dict) else trace)


def read_capture(folder: Path, backend: str) -> tuple[list[Launch], list[Event]]:
    """Each launch's case id and kernels, and the events of the trace."""
    ids = json.loads((folder / messages.LAUNCHES_FILE).read_text())
    if backend == "npu":
        kernels = read_kernels(_only(folder, KERNEL_FILE))
        launches = list(between_fences(kernels, messages.FENCE_NUMELS))
        events = [event for path in folder.rglob(messages.TRACE_FILE) for event in _events(path)]
    else:
        events = _events(_only(folder, messages.TRACE_FILE))
        marks = set(ids)
        for event in events:  # a build of torch without Kineto sees only the CPU, and names no kinds
            event.setdefault("cat", "user_annotation" if event.get("name") in marks else "cpu_op")
        launches = within_ranges(events, backend)
    if len(launches) != len(ids):
        raise NothingToDo(
            f"the profile shows {len(launches)} of {len(ids)} launches, so its kernels cannot be matched "
            "to cases; profile fewer cases at a time"
        )
    return list(zip(ids, launches, strict=True)), events


def captures_in(folder: Path) -> list[Path]:
    """Those that were finished, of which a worker leaves one for each block."""
    return sorted(listing.parent for listing in folder.glob(f"*/{messages.LAUNCHES_FILE}"))
