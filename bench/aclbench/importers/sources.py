"""What a path holds, and the reader for it."""

from __future__ import annotations

import os
from pathlib import Path

from aclbench.errors import InputError
from aclbench.importers.folders import RUN_FILES, is_run_folder, read_run_folder, read_run_folders
from aclbench.importers.profile.captures import read_profile
from aclbench.importers.profile.discovery import capture_of, captures_under
from aclbench.importers.profile.files import OnProgress
from aclbench.importers.profile.otherfiles import refuse_other_folder, refuse_ttk_results
from aclbench.importers.profile.runs import profile_run
from aclbench.importers.storage import ImportedRun
from aclbench.importers.table.headings import EXPECTED
from aclbench.importers.table.mapping import ColumnMap
from aclbench.importers.table.runs import read_timings
from aclbench.importers.table.text import read_table
from aclbench.importers.tensorcast import tables_at, tables_run
from aclbench.store import archive

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")


def _workbook(path: Path) -> InputError:
    return InputError(f"{path}: is a workbook; save the sheet as CSV, and import that")


def read_mapped(path: Path, soc: str | None, encoding: str | None, mapping: ColumnMap) -> list[ImportedRun]:
    """As a timings table, even where its headings are those of a profile."""
    if path.suffix.lower() in _WORKBOOKS:
        raise _workbook(path)
    if os.path.isdir(path) or path.suffix.lower() in (archive.SUFFIX, ".db", ".parquet"):
        raise InputError(
            f"{path}: is no timings table, which --column and --fill are for; name the table's file, "
            "or import this without them"
        )
    return read_timings(read_table(path, encoding, mapping), soc)


def read_path(
    path: Path, soc: str | None, on_progress: OnProgress | None = None, encoding: str | None = None
) -> list[ImportedRun]:
    if os.path.isdir(path):
        runs = read_run_folders(path)
        # A run may keep the profiler's files in its folder, and they are not a second run.
        found = captures_under(path, encoding)
        captures = [c for c in found if not any(c.path.is_relative_to(run.path) for run in runs)]
        runs += [tables_run(tables, soc, encoding) for tables in tables_at(path, encoding)]
        if not runs and not captures:
            refuse_other_folder(path)
            raise InputError(f"{path}: holds no run and no profile; {EXPECTED}")
    elif path.name in RUN_FILES and is_run_folder(path.parent):
        return [read_run_folder(path.parent)]
    elif path.suffix.lower() in _WORKBOOKS:
        raise _workbook(path)
    elif tables_at(path, encoding):
        return [tables_run([path], soc, encoding)]
    elif capture := capture_of(path, encoding):
        runs, captures = [], [capture]
    else:
        refuse_ttk_results(path)
        return read_timings(read_table(path, encoding), soc)
    return runs + [profile_run(read_profile(capture, on_progress, encoding), soc) for capture in captures]
