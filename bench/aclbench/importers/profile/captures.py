"""A capture's kernels, tallied."""

from __future__ import annotations

import json
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain
from pathlib import Path

import numpy as np

from aclbench.errors import InputError
from aclbench.importers.profile.database import open_database
from aclbench.importers.profile.discovery import Capture
from aclbench.importers.profile.files import OnProgress
from aclbench.importers.profile.hosttimes import HostTime, read_host_times
from aclbench.importers.profile.kernelfiles import stream_kernels
from aclbench.importers.profile.kernels import Kernels, identify, in_batches
from aclbench.importers.profile.statistic import TypeTotal, read_type_totals
from aclbench.importers.profile.tally import KernelTally, Launches
from aclbench.importers.profile.tensors import Signature

log = logging.getLogger(__name__)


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


def _tally(batches: Iterable[Kernels], profile: Profile) -> None:
    tally = KernelTally()
    for kernels in batches:
        tally.add(kernels)
    profile.launches, profile.began, profile.devices = list(tally.launches()), tally.began, tally.devices
    profile.steps = len({step.strip() for step in tally.steps if step.strip().isdecimal()}) or 1
    profile.communication_rows = tally.communication.rows
    profile.communication_us = tally.communication.total_us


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
            _tally(in_batches(database.kernels()), profile)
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
