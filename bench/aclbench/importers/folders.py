"""Searching a folder, and reading the run folders in it, such as another host's."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from aclbench.errors import InputError, quote
from aclbench.importers.storage import ImportedRun, is_safe_id
from aclbench.store import archive, drafts, journal
from aclbench.store.manifest import FILE_NAME, Damaged, NewerFormat, read_manifest
from aclbench.store.reader import open_run
from aclbench.store.writer import RESULTS_FILE, SAMPLES_FILE
from aclbench.textfile import unreadable

RUN_FILES = (FILE_NAME, RESULTS_FILE, SAMPLES_FILE, journal.FILE_NAME, "plan.jsonl")

log = logging.getLogger(__name__)


def _refuse(error: OSError) -> None:
    raise unreadable(error.filename, error)


def folders_under(top: Path) -> Iterator[Path]:
    """`top` and all below it. Hidden ones are passed over: a store keeps its drafts in them."""
    for folder, inner, _ in os.walk(top, onerror=_refuse):
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        yield Path(folder)


def files_named(folder: Path, pattern: str) -> list[Path]:
    names = sorted(os.listdir(folder)) if os.access(folder, os.R_OK) else []
    return [folder / name for name in names if re.fullmatch(pattern, name, re.IGNORECASE)]


def is_run_folder(folder: Path) -> bool:
    """A manifest alone does not make one, since other tools write files of that name."""
    return any(os.path.isfile(folder / name) for name in RUN_FILES[1:])


def read_run_folder(folder: Path) -> ImportedRun:
    try:
        run = open_run(folder)
        rows = run.rows().to_pylist()
        run.samples()
    except Damaged as error:
        raise InputError(f"{error}; copy the run again, or leave it out") from None
    if not is_safe_id(run.id):
        raise InputError(
            f"{folder / FILE_NAME}: the run_id {quote(run.id)} cannot name a folder; "
            "use letters, digits, dots and dashes"
        )
    imported = ImportedRun(
        folder, run.manifest, rows, [folder / n for n in RUN_FILES if (folder / n).is_file()]
    )
    if not run.manifest.complete:
        imported.cautions.append(f"run {run.id} is incomplete: {len(rows)} of {run.manifest.cases} cases")
    return imported


def _why_passed_over(folder: Path) -> InputError | None:
    """Why a folder that has a run's manifest, or that the search does not enter, gives no run."""
    try:
        read_manifest(folder)
    except NewerFormat as error:
        return error
    except Damaged:
        if not is_run_folder(folder):  # another tool's manifest, or none
            return None
    if not is_run_folder(folder):
        return InputError(f"{folder}: has a run's manifest but no {RESULTS_FILE}; copy the run again")
    return InputError(f"{folder}: is {'a link' if folder.is_symlink() else 'hidden'}; give it by name")


@contextmanager
def archived_runs(path: Path) -> Iterator[list[ImportedRun]]:
    """Their files last as long as the `with` block."""
    with archive.unpacked(path) as folder:
        try:
            runs = [read_run_folder(one) for one in sorted(folder.glob("runs/*"))]
        except InputError as error:
            raise InputError(str(error).replace(str(folder), str(path))) from None
        yield [replace(run, path=path) for run in runs]


def read_run_folders(top: Path) -> list[ImportedRun]:
    """The runs under `top`. One that is passed over is named."""
    runs, passed = [], []
    for folder in folders_under(top):
        try:
            if is_run_folder(folder):
                runs.append(read_run_folder(folder))
            else:
                passed.append(_why_passed_over(folder))
        except NewerFormat as error:
            if folder == top:
                raise
            passed.append(error)
        unentered = (p for p in sorted(folder.iterdir()) if p.name.startswith(".") or p.is_symlink())
        passed += [_why_passed_over(p) for p in unentered if not drafts.is_draft(p.name)]
    for reason in filter(None, passed):
        log.warning("passed over a run: %s", reason)
    return runs
