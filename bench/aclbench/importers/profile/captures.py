"""Which files of a profiler's output belong to one capture, and the kernels in them, tallied."""

from __future__ import annotations

import json
import logging
import os
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timezone
from pathlib import Path

from aclbench.errors import InputError
from aclbench.importers.folders import files_named, folders_under
from aclbench.importers.profile.files import OnProgress
from aclbench.importers.profile.hosttimes import HostTime, open_api_file, read_host_times
from aclbench.importers.profile.kernels import Kernel, open_kernel_file, stream_kernels
from aclbench.importers.profile.tensors import Signature
from aclbench.store.grouped import grouped

_STAMP = r"(_\d{14,})?\.csv$"
_YEARS_2015_TO_2100_US = (1.42e15, 4.1e15)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Capture:
    kernel_files: tuple[Path, ...]
    api_file: Path | None = None

    @property
    def path(self) -> Path:
        return next(path for path in (*self.kernel_files, self.api_file) if path)


def _named(folder: Path, prefix: str) -> list[Path]:
    return files_named(folder, rf"{prefix}.*\.csv")


def _newest(files: Sequence[Path]) -> list[Path]:
    """Each `msprof --export` writes the same tables again under a later time stamp."""
    return list({re.sub(_STAMP, "", path.name): path for path in files}.values())


def _captures_in(folder: Path) -> list[Capture]:
    """kernel_details.csv is a copy of op_summary, which msprof cuts into slices when it is long."""
    files = _named(folder, "kernel_details") or _newest(_named(folder, "op_summary"))
    groups = grouped(files, lambda path: re.sub(r"_slice_\d+|" + _STAMP, "", path.name))
    tables = _newest(_named(folder, "api_statistic"))
    api_file = tables[0] if len(tables) == 1 and len(groups) == 1 else None
    return [Capture(tuple(slices), api_file) for slices in groups.values()]


def captures_under(top: Path) -> Iterator[Capture]:
    """One for each rank or run of the profiler."""
    operators: dict[Path, list[Path]] = defaultdict(list)
    for folder in folders_under(top):
        above = [path for path in (folder, *folder.parents) if path.is_relative_to(top)]
        # torch_npu keeps msprof's own output beside its copy, and the two must not both count.
        if not any(
            path.name.startswith("PROF_")
            and (path.parent / "ASCEND_PROFILER_OUTPUT/kernel_details.csv").exists()
            for path in above
            if path != top
        ):
            found = _captures_in(folder)
            yield from found or (Capture((), path) for path in _newest(_named(folder, "api_statistic")))
        # `msprof op` gives each launch of each kernel a folder.
        run = next((path for path in above if path.name.startswith("OPPROF_")), folder)
        operators[run] += _named(folder, "OpBasicInfo")
    yield from (Capture(tuple(files)) for files in operators.values() if files)


def capture_of(path: Path, encoding: str | None = None) -> Capture | None:
    """The capture that a file is part of, or None if its header is no profiler's."""
    if not os.path.isfile(path):  # a pipe can be read only once
        return None
    if open_kernel_file(path, encoding):
        beside = (c for c in _captures_in(path.parent) if path in c.kernel_files)
        return next(beside, Capture((path,)))
    if open_api_file(path, encoding):
        return next((c for c in _captures_in(path.parent) if c.api_file == path), Capture((), path))
    return None


@dataclass(frozen=True)
class Launches:
    """Every launch of one kernel, by one API and on one kind of core."""

    signature: Signature
    api: str | None
    core: str | None
    durations_us: Sequence[float]

    @property
    def total_us(self) -> float:
        return sum(self.durations_us)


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


def read_profile(
    capture: Capture, on_progress: OnProgress | None = None, encoding: str | None = None
) -> Profile:
    profile = Profile(capture, versions=_versions(capture.path))
    durations: dict[tuple[str, tuple[str, ...], str | None, str | None], array[float]] = {}
    steps = set()
    for path in capture.kernel_files:
        for kernel in stream_kernels(path, on_progress, encoding):
            if kernel.is_communication:
                profile.communication_rows += 1
                profile.communication_us += kernel.duration_us
                continue
            key = kernel.type, kernel.tensors, kernel.api, kernel.core
            times = durations.get(key)
            if times is None:
                times = durations[key] = array("d")
                profile.began = profile.began or _began(kernel)
            times.append(kernel.duration_us)
            profile.devices.add(kernel.device)
            steps.add(kernel.step)
    profile.steps = len({step.strip() for step in steps if step.strip().isdecimal()}) or 1
    profile.launches = [
        Launches(Signature.from_cells(kind, cells), api, core, times)
        for (kind, cells, api, core), times in durations.items()
    ]
    if capture.kernel_files and not durations:
        only = " but communication" if profile.communication_rows else ""
        raise InputError(
            f"{capture.path}: holds no timed kernel{only}; profile a step that computes on the NPU"
        )
    if capture.api_file:
        try:
            profile.host_times = read_host_times(capture.api_file, encoding)
        except InputError as error:
            if not durations:
                raise
            log.warning("left out the host times: %s", error)
    if not durations and not profile.host_times:
        raise InputError(f"{capture.path}: holds no aclnn call; give kernel_details.csv or op_summary*.csv")
    return profile
