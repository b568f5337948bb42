"""Kernel files: kernel_details.csv, op_summary*.csv and OpBasicInfo*.csv."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from aclbench.errors import InputError, quote
from aclbench.importers.delimited import column_key
from aclbench.importers.profile.columns import distinct, texts_of
from aclbench.importers.profile.files import CsvRows, OnProgress, ProfileCsv
from aclbench.importers.profile.kernels import FIELDS, TENSORS, Kernel, Kernels, identify
from aclbench.importers.profile.pipes import COUNTERS, RATIOS, Shares, read_counter
from aclbench.units import plural

_COLUMNS = {
    "name": ("name", "opname", "kernelname"),
    "type": ("type", "optype"),
    "core": ("acceleratorcore", "tasktype", "coretype"),
    "start": ("starttimeus", "taskstarttimeus", "taskstarttime", "starttime"),
    "duration": ("durationus", "taskdurationus"),
    "device": ("deviceid",),
    "step": ("stepid",),
    "input_shapes": ("inputshapes",),
    "input_dtypes": ("inputdatatypes",),
    "output_shapes": ("outputshapes",),
    "output_dtypes": ("outputdatatypes",),
    "input_formats": ("inputformats",),
    "output_formats": ("outputformats",),
    **COUNTERS,
}
_NO_NAME = {"", "Total", "TOTAL", "total", "Sum", "SUM", "sum", "\u5408\u8ba1", "\u603b\u8ba1"}

log = logging.getLogger(__name__)


def open_kernel_file(path: Path, encoding: str | None = None) -> ProfileCsv | None:
    """operator_memory.csv has a name and a duration too: how long each tensor was held."""
    file = ProfileCsv.open(path, _COLUMNS, ("name", "duration"), encoding)
    return None if file and "allocationtimeus" in file.header.keys else file


def has_pipes(file: ProfileCsv) -> bool:
    return any(file.header.position(COUNTERS[name]) >= 0 for name in RATIOS)


def _counters(file: ProfileCsv, cells: pa.RecordBatch) -> Shares:
    """A column for each of `COUNTERS`. A header with a percent sign puts all its cells in percent."""
    places = map(file.header.position, COUNTERS.values())
    in_percent = [place >= 0 and "%" in file.header.names[place] for place in places]
    return np.array(list(map(read_counter, cells.select(list(COUNTERS)).columns, in_percent))).T


def _counters_beside(path: Path, encoding: str | None) -> Shares | None:
    """`msprof op` keeps a kernel's counters in a file of their own, with a row for each core."""
    beside = path.with_name(path.name.replace("OpBasicInfo", "PipeUtilization"))
    if beside == path or not beside.is_file():
        return None
    columns = {"block": ("blockid",), "core": ("subblockid",), **COUNTERS}
    file = ProfileCsv.open(beside, columns, ("core", "block"), encoding)
    tables = [_counters(file, cells) for _, cells in file.batches()] if file and has_pipes(file) else []
    if not tables:
        log.warning(
            "%s: left out the pipes, since it has no row with block_id, sub_block_id and a ratio such as "
            "aiv_vec_ratio; give the file as `msprof op` wrote it",
            beside,
        )
        return None
    means: Shares = np.ma.masked_invalid(np.concatenate(tables)).mean(axis=0).filled(np.nan)
    return means


class _Durations:
    """Reads a file's durations, and tells of the rows that are no timed kernel."""

    def __init__(self, file: ProfileCsv) -> None:
        self._path, self._read = file.path, file.time_reader("duration")
        self._untimed, self._first = 0, ""

    def of(self, batch: CsvRows) -> npt.NDArray[np.float64]:
        """NaN for a row that is left out."""
        lines, cells = batch
        times = self._read.usual(cells["duration"])
        no_name = pc.and_(pc.is_in(cells["name"], pa.array(_NO_NAME)), pc.equal(cells["type"], ""))
        nameless = no_name.to_numpy(zero_copy_only=False)
        odd = np.flatnonzero(np.isnan(times) | nameless)
        for place, text in zip(odd.tolist(), cells["duration"].take(odd).to_pylist(), strict=True):
            line = lines[place]
            time = self._read(line, text)
            times[place] = np.nan if time is None or nameless[place] else time
            if nameless[place]:
                log.warning("%s:%d: left out a row that names no kernel, such as a total", self._path, line)
            elif time is None and column_key(text) not in _COLUMNS["duration"]:  # joined files' headers
                self._first = self._first or f"{self._path}:{line}: the duration {quote(text)} is no time"
                self._untimed += 1
        return times

    def finish(self) -> None:
        if self._untimed:
            log.warning("%s; left out %s", self._first, plural(self._untimed, "such row"))


def _fields(cells: pa.RecordBatch, durations_us: npt.NDArray[np.float64]) -> pa.RecordBatch:
    keys, places = distinct(cells[name] for name in ("name", "type", "core"))
    identities = zip(*(identify(*texts_of(key)) for key in keys), strict=True)
    columns = [column.take(places) for column in map(pa.array, identities, FIELDS.types)]
    columns += [cells["start"], pa.array(durations_us), *(cells[n] for n in ("device", "step", *TENSORS))]
    return pa.record_batch(columns, schema=FIELDS)


def stream_kernels(
    path: Path, on_progress: OnProgress | None = None, encoding: str | None = None
) -> Iterator[Kernels]:
    """Every row in the file's order, communication included. One with no duration costs a warning."""
    file = open_kernel_file(path, encoding)
    if file is None:
        raise InputError(
            f"{path}: is not a profiler's kernel file; expected the columns Name and Duration(us), "
            "or Op Name and Task Duration(us)"
        )
    durations, has_own, beside = _Durations(file), has_pipes(file), _counters_beside(path, encoding)
    for batch in file.batches(on_progress, numbers=COUNTERS):
        times = durations.of(batch)
        counters = None if beside is None else np.tile(beside, (len(times), 1))
        kernels = Kernels(_fields(batch.cells, times), _counters(file, batch.cells) if has_own else counters)
        yield kernels.only(np.flatnonzero(~np.isnan(times)))
    durations.finish()


def read_kernels(path: Path) -> list[Kernel]:
    """Every row in the order in which the kernels started. Those with no start time come last."""
    starts = [(kernel.start_us, kernel) for batch in stream_kernels(path) for kernel in batch]
    return [kernel for _, kernel in sorted(starts, key=lambda pair: (pair[0] is None, pair[0] or 0))]
