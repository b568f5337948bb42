"""A capture's kernels, tallied."""

from __future__ import annotations

import json
import logging
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timezone
from itertools import chain
from pathlib import Path

import numpy as np

from aclbench.errors import InputError
from aclbench.importers.profile.communication import Communication
from aclbench.importers.profile.database import open_database
from aclbench.importers.profile.discovery import Capture
from aclbench.importers.profile.files import OnProgress
from aclbench.importers.profile.hosttimes import HostCall, HostTime, read_host_times
from aclbench.importers.profile.kernels import Kernel, identify, stream_kernels
from aclbench.importers.profile.pipes import LaunchShares, Shares
from aclbench.importers.profile.statistic import TypeTotal, read_type_totals
from aclbench.importers.profile.tensors import Signature

_YEARS_2015_TO_2100_US = (1.42e15, 4.1e15)
# Durations, rows of pipes' shares, calls, and what outer tasks add.
_Tally = tuple["array[float]", "array[int]", list[HostCall], "array[float]"]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Launches:
    """Every launch of one kernel, by one API and on one kind of core."""

    signature: Signature
    api: str | None
    core: str | None
    durations_us: Sequence[float]
    shares: Shares | None = None  # see pipes.launch_shares
    host_calls: Sequence[HostCall] = ()  # only a database has them
    outer_us: Sequence[float] = ()  # likewise
    stated: TypeTotal | None = None  # by op_statistic.csv; every duration is then the mean

    @property
    def total_us(self) -> float:
        return self.stated.total_us if self.stated else sum(self.durations_us)


@dataclass
class Profile:
    capture: Capture
    launches: list[Launches] = field(default_factory=list)
    host_times: dict[str, HostTime] = field(default_factory=dict)
    communication_rows: int = 0
    communication_us: float = 0  # of the whole capture, like every time here
    steps: int = 1  # of the model, by the capture's step ids
    devices: set[str] = field(default_factory=set)
    began: datetime | None = None
    versions: dict[str, str] = field(default_factory=dict)
    chip: str | None = None  # see Database.chip


def _versions(path: Path) -> dict[str, str]:
    """From torch_npu's profiler_info_<rank>.json, which lies beside ASCEND_PROFILER_OUTPUT."""
    folder = path.absolute().parent
    files = folder.parent.glob("profiler_info*.json") if folder.name == "ASCEND_PROFILER_OUTPUT" else ()
    try:
        info = json.loads(min(files).read_bytes())
        return {n: v for n in ("cann", "torch_npu") if isinstance(v := info.get(f"{n}_version"), str)}
    except (OSError, ValueError, AttributeError, RecursionError):
        return {}


def _began(kernel: Kernel) -> datetime | None:
    """Early releases count from the host's boot, which gives no date."""
    start = float(kernel.start_us or 0)
    earliest, latest = _YEARS_2015_TO_2100_US
    return datetime.fromtimestamp(start / 1e6, timezone.utc) if earliest < start < latest else None


def _tally(kernels: Iterable[Kernel], profile: Profile) -> None:
    groups: dict[tuple[str, tuple[str, ...], str | None, str | None], _Tally] = {}
    communication, pipes, steps = Communication(), LaunchShares(), set()
    for kernel in kernels:
        if kernel.is_communication:
            communication.add(kernel)
            continue
        key = kernel.type, kernel.tensors, kernel.api, kernel.core
        group = groups.get(key)
        if group is None:
            group = groups[key] = array("d"), array("I"), [], array("d")
            profile.began = profile.began or _began(kernel)
        group[0].append(kernel.duration_us)
        if kernel.counters:
            group[1].append(pipes.add(kernel.counters, kernel.duration_us))
        if kernel.call:
            group[2].append(kernel.call)
        if kernel.outer_us is not None:
            group[3].append(kernel.outer_us)
        profile.devices.add(kernel.device)
        steps.add(kernel.step)
    profile.steps = len({step.strip() for step in steps if step.strip().isdecimal()}) or 1
    profile.communication_rows, profile.communication_us = communication.rows, communication.total_us
    shares = pipes.table()
    profile.launches = [
        Launches(
            Signature.from_cells(kind, cells), api, core, times, shares[rows] if rows else None, calls, outer
        )
        for (kind, cells, api, core), (times, rows, calls, outer) in groups.items()
    ]


def _add_totals(totals: Iterable[TypeTotal], profile: Profile) -> None:
    for total in totals:
        _, kind, core, _, is_communication = identify(total.type, total.type, total.core)
        if is_communication:
            profile.communication_rows += total.calls
            profile.communication_us += total.total_us
            continue
        means: Sequence[float] = np.broadcast_to(total.total_us / total.calls, total.calls)  # type: ignore[assignment]
        profile.launches.append(Launches(Signature(kind, (), ()), None, core, means, stated=total))
        profile.devices.add(total.device)


def read_profile(
    capture: Capture, on_progress: OnProgress | None = None, encoding: str | None = None
) -> Profile:
    profile = Profile(capture, versions=_versions(capture.path))
    if capture.form == "database":
        with open_database(capture.path) as database:
            profile.chip = database.chip
            _tally(database.kernels(), profile)
    elif capture.form == "statistic":
        _add_totals(read_type_totals(capture.path, encoding), profile)
    else:
        files = (stream_kernels(path, on_progress, encoding) for path in capture.kernel_files)
        _tally(chain.from_iterable(files), profile)
    if capture.kernel_files and not profile.launches:
        only = " but communication" if profile.communication_rows else ""
        raise InputError(
            f"{capture.path}: holds no timed kernel{only}; profile a step that computes on the NPU"
        )
    if capture.api_file:
        try:
            profile.host_times = read_host_times(capture.api_file, encoding)
        except InputError as error:
            if not profile.launches:
                raise
            log.warning("left out the host times: %s", error)
    if not profile.launches and not profile.host_times:
        raise InputError(f"{capture.path}: holds no aclnn call; give kernel_details.csv or op_summary*.csv")
    return profile
