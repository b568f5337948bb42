"""api_statistic.csv: the host's time in each aclnn call, over all its shapes."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from aclbench.errors import InputError
from aclbench.importers.profilecsv import ProfileCsv

_COLUMNS = {"name": ("apiname",), "time": ("timeus", "totaltimeus"), "count": ("count",), "mean": ("avgus",)}
_QUERY = "GetWorkspaceSize"


@dataclass(frozen=True)
class HostTime:
    calls: int
    launch_us: float
    query_us: float | None  # of the calls that made a query; torch_npu's cache spares the others
    call_us: float  # both phases, over all calls


def open_api_file(path: Path) -> ProfileCsv | None:
    return ProfileCsv.open(path, _COLUMNS, ("name", "time", "count"))


def read_host_times(path: Path) -> dict[str, HostTime]:
    """Means by entry point, such as aclnnAdd."""
    file = open_api_file(path)
    if file is None:
        raise InputError(f"{path}: is not a profiler's API table; expected API Name, Time(us) and Count")
    read_time = file.time_reader("time", "mean")
    totals: dict[str, float] = defaultdict(float)
    counts: Counter[str] = Counter()
    for _, (name, time, count, _mean) in file.rows():
        total, calls = read_time(time), read_time(count)
        if name.strip().startswith("aclnn") and total is not None and calls and 1 <= calls < 2**53:
            totals[name.strip()] += total
            counts[name.strip()] += round(calls)

    def mean(name: str) -> float:
        return round(totals[name] / counts[name], 3)

    return {
        api: HostTime(
            calls,
            mean(api),
            mean(api + _QUERY) if api + _QUERY in counts else None,
            (totals[api] + totals[api + _QUERY]) / calls,
        )
        for api, calls in counts.items()
        if not api.endswith(_QUERY)
    }
