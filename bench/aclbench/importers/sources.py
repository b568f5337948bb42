"""What a path holds, and the reader for it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from aclbench.errors import InputError
from aclbench.importers.arrivals import Arrival
from aclbench.importers.folders import RUN_FILES, is_run_folder, read_run_folder
from aclbench.importers.sheet import EXPECTED
from aclbench.importers.timings import read_timings

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")


def _refuse(error: OSError) -> None:
    raise InputError(f"{error.filename}: cannot be read ({error.strerror}); check the path")


def _folders(top: Path) -> Iterator[Path]:
    """Hidden ones are passed over: a store keeps its drafts in them."""
    for folder, inner, _ in os.walk(top, onerror=_refuse):
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        yield Path(folder)


def read_path(path: Path, soc: str | None) -> list[Arrival]:
    if os.path.isdir(path):
        arrivals = [read_run_folder(folder) for folder in _folders(path) if is_run_folder(folder)]
        if not arrivals:
            raise InputError(f"{path}: holds no run and no profile; {EXPECTED}")
        return arrivals
    if path.name in RUN_FILES and is_run_folder(path.parent):
        return [read_run_folder(path.parent)]
    if path.suffix.lower() in _WORKBOOKS:
        raise InputError(f"{path}: is a workbook; save the sheet as CSV, and import that")
    return read_timings(path, soc)
