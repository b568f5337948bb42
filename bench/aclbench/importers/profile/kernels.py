"""Kernel files: kernel_details.csv, op_summary*.csv and OpBasicInfo*.csv."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from aclbench.errors import InputError, quote
from aclbench.importers.cells import is_blank
from aclbench.importers.delimited import column_key
from aclbench.importers.profile.files import OnProgress, ProfileCsv
from aclbench.importers.profile.hosttimes import HostCall
from aclbench.importers.profile.pipes import COUNTERS, RATIOS, mean_counters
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
# `msprof op` puts these in its column `Op Type`.
_CORES = {"vector": "AI_VECTOR_CORE", "cube": "AI_CORE", "mix": "MIX_AIC"}
# msprof's own analysis of overlap tells the kernels that drive a collective by these endings.
# The kernels that send tokens to other cards' experts and back spend their time waiting for those cards.
_COLLECTIVE = re.compile(r"^hcom(_|Aicpu)|(Aicpu|Aiv)Kernel$|^(aclnn)?MoeDistribute(Dispatch|Combine)")
# A super kernel's name has its first kernel and its last. Where they are one, it is that kernel.
_SUPER_OF_ONE = re.compile(r"_start_static_kernel_(([A-Za-z0-9]+)_\w+)_end_static_kernel_\1$")
_NO_NAME = {"", "Total", "TOTAL", "total", "Sum", "SUM", "sum", "\u5408\u8ba1", "\u603b\u8ba1"}

log = logging.getLogger(__name__)


class Kernel(NamedTuple):
    name: str
    type: str  # taken from the name where the file gives none, as at Level0
    core: str | None  # AI_VECTOR_CORE, AI_CPU, ...
    api: str | None  # the aclnn call that launched it, where its name says
    is_communication: bool
    start: str  # as the file has it; see `start_us`
    duration_us: float
    device: str
    step: str
    tensors: tuple[str, ...]  # the cells that `Signature.from_cells` reads
    counters: tuple[str, ...] = ()  # those of `COUNTERS`, if the file has any pipe
    call: HostCall | None = None
    outer_us: float | None = None  # only a database has it; see `socs.is_mix`

    @property
    def start_us(self) -> Decimal | None:
        """Since 1970, which takes more digits than a float holds."""
        try:
            start = Decimal(re.sub(r"[.,](?=.*[.,])|[\s']", "", self.start).replace(",", "."))
        except InvalidOperation:
            return None
        return start if start.is_finite() else None

    @property
    def exact_start_ns(self) -> int | None:
        """None also where a spreadsheet has left only the first digits, as in 1.76425E+15."""
        start = None if "e" in self.start.lower() else self.start_us
        return int(start * 1000) if start is not None and 0 <= start < 2**63 // 1001 else None


def type_from_name(name: str) -> str:
    """`aclnnMuls_MulAiCore_Mul` is a Mul, `trans_TransData_3` a TransData and `Conv2D4` a Conv2D."""
    name = re.sub(r"-op\d+$", "", name.rstrip("/").rpartition("/")[2])  # in a graph, scopes come first
    bare, hashed = re.subn(r"_[0-9a-f]{32}.*", "", name)
    if not hashed:  # from the end, since a search for what ends a text starts over at every `_`
        bare = re.sub(r"^(\d+_)+", "", name[::-1])[::-1]
    if bare.startswith("aclnn"):
        return bare.rpartition("_")[2] or bare
    bare = "MemSet" if bare.endswith("_MemSet") else bare.removeprefix("trans_")
    return re.sub(r"(?<=[A-UW-Za-z])\d+$", "", bare) or "unnamed"


def _core_from_name(name: str) -> str | None:
    """`aclnnCumsum_CumsumAiCpu_Cumsum` ran on the AI CPU. `AiCore` stands for cube and vector cores alike."""
    found = re.search(r"ai(cpu|core)(?![^_\d])", name.lower())
    return found and f"AI_{found[1].upper()}"


@lru_cache(maxsize=2**16)
def identify(name: str, kind: str, core: str) -> tuple[str, str, str | None, str | None, bool]:
    """The first fields of a `Kernel`."""
    name, kind = name.strip(), kind.strip()
    if kind.lower() in _CORES:
        kind, core = "", _CORES[kind.lower()]
    kind = type_from_name(name) if is_blank(kind) else kind
    if kind == "SuperKernel" and (only := _SUPER_OF_ONE.search(name[-1000:])):
        kind = only[2]
    core = core.strip().upper()
    api = name.partition("_")[0] if name.startswith("aclnn") else None
    is_communication = core in ("HCCL", "COMMUNICATION") or any(map(_COLLECTIVE.search, (name, kind)))
    return name, kind, _core_from_name(name) if is_blank(core) else core, api, is_communication


def open_kernel_file(path: Path, encoding: str | None = None) -> ProfileCsv | None:
    """operator_memory.csv has a name and a duration too: how long each tensor was held."""
    file = ProfileCsv.open(path, _COLUMNS, ("name", "duration"), encoding)
    return None if file and "allocationtimeus" in file.header.keys else file


def has_pipes(file: ProfileCsv) -> bool:
    return any(file.header.position(COUNTERS[name]) >= 0 for name in RATIOS)


def _units(file: ProfileCsv) -> list[str]:
    """For each counter, a percent sign if its header has one."""
    places = map(file.header.position, COUNTERS.values())
    return ["%" if place >= 0 and "%" in file.header.names[place] else "" for place in places]


def _counters_beside(path: Path, encoding: str | None) -> tuple[str, ...]:
    """`msprof op` keeps a kernel's counters in a file of their own, with a row for each core."""
    beside = path.with_name(path.name.replace("OpBasicInfo", "PipeUtilization"))
    columns = {"block": ("blockid",), "core": ("subblockid",), **COUNTERS}
    file = (
        ProfileCsv.open(beside, columns, ("core", "block"), encoding)
        if beside != path and beside.is_file()
        else None
    )
    return mean_counters([cell for _, cells in file.rows() for cell in cells[2:]]) if file else ()


def stream_kernels(
    path: Path, on_progress: OnProgress | None = None, encoding: str | None = None
) -> Iterator[Kernel]:
    """Every row in the file's order, communication included. One with no duration costs a warning."""
    file = open_kernel_file(path, encoding)
    if file is None:
        raise InputError(
            f"{path}: is not a profiler's kernel file; expected the columns Name and Duration(us), "
            "or Op Name and Task Duration(us)"
        )
    read_time = file.time_reader("duration")
    end, units = len(_COLUMNS) if has_pipes(file) else 0, _units(file)
    in_percent, untimed, first, beside = any(units), 0, "", _counters_beside(path, encoding)
    for line, cells in file.rows(on_progress):
        duration = read_time(line, cells[4])
        if cells[0] in _NO_NAME and not cells[1]:
            log.warning("%s:%d: left out a row that names no kernel, such as a total", path, line)
        elif duration is not None:
            counters = tuple(map(str.__add__, cells[13:end], units)) if in_percent else cells[13:end]
            own = cells[3], duration, cells[5], cells[6], cells[7:13], counters or beside, None, None
            yield Kernel._make(identify(*cells[:3]) + own)
        elif column_key(cells[4]) not in _COLUMNS["duration"]:  # joined files repeat their header
            first = first or f"{path}:{line}: the duration {quote(cells[4])} is no time"
            untimed += 1
    if untimed:
        log.warning("%s; left out %s", first, plural(untimed, "such row"))


def read_kernels(path: Path) -> list[Kernel]:
    """Every row in the order in which the kernels started. Those with no start time come last."""
    starts = [(kernel.start_us, kernel) for kernel in stream_kernels(path)]
    return [kernel for _, kernel in sorted(starts, key=lambda pair: (pair[0] is None, pair[0] or 0))]
