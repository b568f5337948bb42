"""The files of Ascend's tools that aclbench does not read: what each is, and what to give in its place."""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple, NoReturn

from aclbench.errors import InputError
from aclbench.importers.delimited import column_key
from aclbench.importers.folders import files_named, folders_under
from aclbench.textfile import read_bytes

_KERNELS = (
    "give the capture's folder, or its kernel_details.csv, op_summary*.csv, ascend_pytorch_profiler*.db "
    "or msprof*.db"
)
_EXPORT = "run `msprof --export=on --output=FOLDER` on it, and give that folder"
_MINDSPORE = "give the kernel_details.csv or op_summary*.csv that a newer MindSpore writes"
_TTK = (
    "give the op_summary*.csv of the same run, or copy its times into a table with the columns op, dtype, "
    "shape and device_us; `aclbench cases` reads its shapes"
)
_HEAD_BYTES = 4096


class _Kind(NamedTuple):
    what: str
    names: str  # without a suffix, or the numbers and time stamp before it
    head: str = ""  # in the file's first letters and digits, for a file that was renamed
    remedy: str = _KERNELS


_TTK_RESULTS = _Kind("a table of results from the vendor's test tool TTK", "", "testcasename.*perfus", _TTK)
_KINDS = (
    _Kind(
        "the profiler's timeline",
        "trace_view|msprof|ascend_timeline_display",
        "^(traceevents|.{0,200}ph[mx].*pid)",
    ),
    _Kind(
        "the profiler's table of torch's operators, not of kernels", "operator_details", "hostselfduration"
    ),
    _Kind("the profiler's summary of each step", "step_trace(_time|_raw.*)?", "communicationnotoverlapped"),
    _Kind(
        "a table of the profiler in old MindSpore",
        "aicore_intermediate.*|aicpu_intermediate|framework_raw|output_timeline_data|output_op_compute_time",
        "fullopnameexecutiontime|optypeexecutiontimeexecutionfrequency",
        _MINDSPORE,
    ),
    _Kind(
        "the profiler's record of memory use",
        "operator_memory|memory_record|npu_(module_)?mem|static_op_mem",
        "allocationtimeus|totalreserved",
    ),
    _Kind(
        "the profiler's account of communication",
        "communication(_matrix|_statistic)?|hccl_statistic",
        "^(deviceid)?optypecounttotaltimeus",
    ),
    _Kind("the profiler's list of scheduled tasks", "task_time", "kerneltype.*tasktimeus"),
    _Kind("the profiler's note of its own settings", "profiler_(info|metadata)"),
    _Kind("the profiler's list of the user's marks", "msprof_tx"),
    _Kind(
        "a table of the profiler's hardware counters or system figures",
        "l2_cache|hbm|ddr|hccs|nic|roce|pcie|llc_read_write|soc_pmu|ai_(vector_)?core_utilization|aicpu(_mi)?"
        "|data_preprocess|fusion_op|(host|process)_(cpu|mem|disk|network)_usage|cpu_usage|(sys|process)_mem"
        "|os_runtime_statistic",
    ),
    _Kind(
        "a table of `msprof op` with the counters of each core",
        "PipeUtilization|ArithmeticUtilization|L2Cache|Memory(L0|UB)?|ResourceConflictRatio|visualize_data",
        "^blockidsubblockid",
        "give the OpBasicInfo*.csv beside it",
    ),
    _Kind(
        "a profiler's kernel file that has lost its column of names or of durations",
        "",
        "(acceleratorcore|tasktype)(task)?starttime",
        "give it as the profiler wrote it, with Name and Duration(us), or Op Name and Task Duration(us)",
    ),
)


def _error(path: Path, kinds: Collection[_Kind]) -> InputError | None:
    # Dropping what is not ASCII reads the header in any usual encoding.
    head = column_key(read_bytes(path, _HEAD_BYTES).decode("ascii", errors="ignore"))
    if re.search("device(time)?us", head):  # a timings table, whatever its name
        return None
    by_head = (kind for kind in kinds if kind.head and re.search(kind.head, head))
    by_name = (k for k in kinds if re.fullmatch(rf"({k.names})(_slice|_\d+)*\.(csv|json|txt|bin)", path.name))
    kind = next(by_name, None) or next(by_head, None)
    return kind and InputError(f"{path}: is {kind.what}, which aclbench does not import; {kind.remedy}")


def refuse_other_file(path: Path) -> None:
    if error := _error(path, _KINDS):
        raise error


def refuse_ttk_results(path: Path) -> None:
    """Apart from the others, since they hold cases too."""
    if path.is_file() and (error := _error(path, [_TTK_RESULTS])):
        raise error


def refuse_other_folder(top: Path) -> None:
    """For a folder with no capture in it."""
    for folder in folders_under(top):
        if folder.name.startswith("PROF_") and not (folder / "mindstudio_profiler_output").exists():
            raise InputError(f"{folder}: holds the profiler's raw data, not yet exported; {_EXPORT}")
        for path in files_named(folder, r".*\.(csv|json)"):
            if path.is_file() and (error := _error(path, _KINDS)):
                raise InputError(f"{top}: holds no file of kernels. {error}")


def refuse_database(path: Path, tables: Collection[str]) -> NoReturn:
    if {"StepTraceTime", "CommAnalyzerTime", "ClusterStepTraceTime"}.intersection(tables):
        raise InputError(f"{path}: is the profiler's analysis of steps and communication; {_KERNELS}")
    if "STRING_IDS" in tables:
        raise InputError(
            f"{path}: is a profiler's database with no kernels; profile with the NPU among the activities, "
            "at Level1"
        )
    if path.absolute().parent.name == "sqlite":
        raise InputError(f"{path}: is one of msprof's working databases; {_KERNELS}")
    raise InputError(f"{path}: is a SQLite database, but not the Ascend profiler's; {_KERNELS}")
