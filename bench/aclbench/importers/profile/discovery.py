"""Which files of a profiler's output belong to one capture, and which of them tells the most."""

from __future__ import annotations

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from aclbench.errors import InputError
from aclbench.importers.folders import files_named, folders_under
from aclbench.importers.profile import database
from aclbench.importers.profile.hosttimes import open_api_file
from aclbench.importers.profile.kernelfiles import has_pipes, open_kernel_file, stream_kernels
from aclbench.importers.profile.otherfiles import refuse_other_file
from aclbench.importers.profile.readonly import is_database
from aclbench.importers.profile.statistic import open_statistic_file
from aclbench.store.grouped import grouped

_STAMP = r"(_\d{14,})?\.(csv|db)$"
_TORCH_OUTPUT, _MSPROF_OUTPUT = "ASCEND_PROFILER_OUTPUT", "mindstudio_profiler_output"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Capture:
    kernel_files: tuple[Path, ...]
    api_file: Path | None = None
    form: Literal["kernels", "database", "statistic"] = "kernels"
    unread: tuple[Path, ...] = ()  # its other files, which tell no more

    @property
    def path(self) -> Path:
        return next(path for path in (*self.kernel_files, self.api_file) if path)

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(path for path in (*self.kernel_files, self.api_file, *self.unread) if path)


def _named(folder: Path, prefix: str) -> list[Path]:
    return files_named(folder, rf"{prefix}.*\.csv")


def _newest(files: Sequence[Path]) -> list[Path]:
    """Each `msprof --export` writes the same tables again under a later time stamp."""
    return list({re.sub(_STAMP, "", path.name): path for path in files}.values())


def _databases(folder: Path) -> list[Path]:
    return _newest([path for path in files_named(folder, database.NAMES) if path.is_file()])


def _kernel_files(folder: Path) -> list[Path]:
    """kernel_details.csv is a copy of op_summary, which msprof cuts into slices when it is long."""
    return _named(folder, "kernel_details") or _newest(_named(folder, "op_summary"))


def _with_database(captures: list[Capture], path: Path, encoding: str | None) -> list[Capture]:
    """Where both are of one capture, the database has host times by shape, but may lack the pipes."""
    with database.open_database(path) as opened:
        for place, capture in enumerate(captures):
            batches = stream_kernels(capture.path, None, encoding) if capture.form == "kernels" else ()
            computing = (kernel for batch in batches for kernel in batch if not kernel.is_communication)
            start_ns = next((kernel.exact_start_ns for kernel in computing), None)
            if start_ns is None or not opened.has_task_at(start_ns):
                continue
            file = open_kernel_file(capture.path, encoding)
            if opened.has_host_calls() and (opened.counter_ids() or not (file and has_pipes(file))):
                best = Capture((path,), form="database", unread=capture.files)
            else:
                best = replace(capture, unread=(*capture.unread, path))
            return [*captures[:place], best, *captures[place + 1 :]]
    return [*captures, Capture((path,), form="database")]


def _captures_in(folder: Path, encoding: str | None = None) -> list[Capture]:
    slices = grouped(_kernel_files(folder), lambda path: re.sub(r"_slice_\d+|" + _STAMP, "", path.name))
    apis, statistics = (_newest(_named(folder, name)) for name in ("api_statistic", "op_statistic"))
    api_file = apis[0] if len(apis) == 1 and len(slices or statistics) == 1 else None
    captures = [Capture(tuple(files), api_file) for files in slices.values()]
    # msprof puts its database one folder above its tables, and it is counted with them.
    databases = [] if _kernel_files(folder / _MSPROF_OUTPUT) else _databases(folder)
    if folder.absolute().name == _MSPROF_OUTPUT and (above := _databases(folder.absolute().parent)):
        if not captures:
            return []
        databases += above
    for path in databases:
        if not slices:
            captures.append(Capture((path,), form="database"))
            continue
        try:
            captures = _with_database(captures, path, encoding)
        except InputError as error:
            log.warning("read the CSV files alone: %s", error)
    if len(captures) == 1:
        return [replace(captures[0], unread=(*captures[0].unread, *apis, *statistics))]
    return (
        captures
        or [Capture((path,), api_file, "statistic") for path in statistics]
        or [Capture((), path) for path in apis]
    )


def _is_torchs_source(folder: Path) -> bool:
    """torch_npu keeps msprof's own output beside its copy, and the two must not both count."""
    copy = folder.parent / _TORCH_OUTPUT
    return folder.name.startswith("PROF_") and bool(_kernel_files(copy) or _databases(copy))


def captures_under(top: Path, encoding: str | None = None) -> Iterator[Capture]:
    """One for each rank or run of the profiler."""
    operators: dict[Path, list[Path]] = defaultdict(list)
    for folder in folders_under(top):
        above = [path for path in (folder, *folder.parents) if path.is_relative_to(top)]
        if not any(_is_torchs_source(path) for path in above if path != top):
            yield from _captures_in(folder, encoding)
        # `msprof op` gives each launch of each kernel a folder.
        run = next((path for path in above if path.name.startswith("OPPROF_")), folder)
        operators[run] += _named(folder, "OpBasicInfo")
    yield from (Capture(tuple(files)) for files in operators.values() if files)


def capture_of(path: Path, encoding: str | None = None) -> Capture | None:
    """The capture that a file is part of, or None if it is no profiler's. Its other files are refused."""
    if not os.path.isfile(path):  # a pipe can be read only once
        return None
    folder = path.parent
    if is_database(path):
        with database.open_database(path):  # one that is given by name is not passed over
            alone = Capture((path,), form="database")
        folder = folder / _MSPROF_OUTPUT if _kernel_files(folder / _MSPROF_OUTPUT) else folder
    elif open_kernel_file(path, encoding):
        alone = Capture((path,))
    elif open_api_file(path, encoding):
        alone = Capture((), path)
    elif open_statistic_file(path, encoding):
        alone = Capture((path,), form="statistic")
    else:
        refuse_other_file(path)
        return None
    beside = _captures_in(folder, encoding)
    return next((c for c in beside if path.absolute() in map(Path.absolute, c.files)), alone)
