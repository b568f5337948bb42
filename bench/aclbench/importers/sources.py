"""What a path holds, and the reader for it."""

from __future__ import annotations

import os
from pathlib import Path

from aclbench.errors import InputError
from aclbench.importers.folders import RUN_FILES, is_run_folder, read_run_folder, read_run_folders
from aclbench.importers.incoming import Arrival
from aclbench.importers.profile.captures import capture_of, captures_under, read_profile
from aclbench.importers.profile.files import OnProgress
from aclbench.importers.profile.runs import profile_arrival
from aclbench.importers.table.runs import read_timings
from aclbench.importers.table.sheet import EXPECTED

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")


def _read_folder(
    top: Path, soc: str | None, on_progress: OnProgress | None, encoding: str | None
) -> list[Arrival]:
    runs = read_run_folders(top)
    # A run may keep the profiler's files in its folder, and they are not a second run.
    captures = [c for c in captures_under(top) if not any(c.path.is_relative_to(run.path) for run in runs)]
    if not runs and not captures:
        raise InputError(f"{top}: holds no run and no profile; {EXPECTED}")
    return runs + [profile_arrival(read_profile(capture, on_progress, encoding), soc) for capture in captures]


def read_path(
    path: Path, soc: str | None, on_progress: OnProgress | None = None, encoding: str | None = None
) -> list[Arrival]:
    if os.path.isdir(path):
        return _read_folder(path, soc, on_progress, encoding)
    if path.name in RUN_FILES and is_run_folder(path.parent):
        return [read_run_folder(path.parent)]
    if path.suffix.lower() in _WORKBOOKS:
        raise InputError(f"{path}: is a workbook; save the sheet as CSV, and import that")
    if capture := capture_of(path, encoding):
        return [profile_arrival(read_profile(capture, on_progress, encoding), soc)]
    return read_timings(path, soc, encoding)
