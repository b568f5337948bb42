"""op_statistic.csv: the count and time of each kernel type, with no shapes and no single launches."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from aclbench.errors import InputError, at, quote
from aclbench.importers.cells import is_blank
from aclbench.importers.profile.files import ProfileCsv

_COLUMNS = {
    "type": ("optype",),
    "core": ("coretype",),
    "count": ("count",),
    "total": ("totaltimeus",),
    "least": ("mintimeus",),
    "mean": ("avgtimeus",),
    "device": ("deviceid",),
}

log = logging.getLogger(__name__)


class TypeTotal(NamedTuple):
    type: str
    core: str
    device: str
    calls: int
    total_us: float
    least_us: float | None


def open_statistic_file(path: Path, encoding: str | None = None) -> ProfileCsv | None:
    """communication_statistic.csv has the same columns but for the core."""
    return ProfileCsv.open(path, _COLUMNS, ("type", "total", "count", "core"), encoding)


def read_type_totals(path: Path, encoding: str | None = None) -> Iterator[TypeTotal]:
    file = open_statistic_file(path, encoding)
    if file is None:
        raise InputError(
            f"{path}: is not a profiler's table of kernel types; expected the columns OP Type, Core Type, "
            "Count and Total Time(us)"
        )
    read_time = file.time_reader("total", "least", "mean")
    numbers = file.numbers("total", "least", "mean", "count")
    for line, (kind, core, count, total, least, _mean, device) in file.rows():
        if is_blank(kind) or not core.strip():
            log.warning("%s:%d: left out a row that names no type and core, such as a total", path, line)
            continue
        with at(f"{path}:{line}: column Count"):
            if not 1 <= (calls := numbers.whole(count)) < 2**40:
                raise InputError(f"{quote(count)} is no number of kernels; correct it, or remove the row")
        if (total_us := read_time(line, total)) is None:
            raise InputError(
                f"{path}:{line}: column Total Time(us): {quote(total)} is no time; "
                "correct it, or remove the row"
            )
        yield TypeTotal(kind, core, device, calls, total_us, read_time(line, least))
