"""api_statistic.csv: the host's time in each aclnn call, over all its shapes."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from aclbench.errors import InputError
from aclbench.importers.cells import Ambiguous
from aclbench.importers.profile.files import ProfileCsv

_COLUMNS = {"name": ("apiname",), "time": ("timeus", "totaltimeus"), "count": ("count",), "mean": ("avgus",)}
QUERY = "GetWorkspaceSize"


@dataclass(frozen=True)
class HostTime:
    calls: int
    launch_us: float
    query_us: float | None  # of the calls that made a query; torch_npu's cache spares the others
    call_us: float  # both phases, over all calls


@dataclass(eq=False, slots=True)
class HostCall:
    """One call, as a database has it."""

    api: str
    launch_us: float
    query_us: float | None
    kernels_us: float = 0  # on the device, of all its kernels


def open_api_file(path: Path, encoding: str | None = None) -> ProfileCsv | None:
    return ProfileCsv.open(path, _COLUMNS, ("name", "time", "count"), encoding)


def read_host_times(path: Path, encoding: str | None = None) -> dict[str, HostTime]:
    """Means by entry point, such as aclnnAdd."""
    file = open_api_file(path, encoding)
    if file is None:
        raise InputError(f"{path}: is not a profiler's API table; expected API Name, Time(us) and Count")
    read_time, numbers = file.time_reader("time", "mean"), file.numbers("time", "mean", "count")
    totals: dict[str, float] = defaultdict(float)
    counts: Counter[str] = Counter()
    for line, (name, time, count, _mean) in file.rows():
        if not name.strip().startswith("aclnn"):
            continue
        total = read_time(line, time)
        try:
            calls = numbers.whole(count)
        except Ambiguous as error:
            raise InputError(f"{path}:{line}: column Count: {error}") from None
        except InputError:
            continue
        if total is not None and 1 <= calls < 2**53:
            totals[name.strip()] += total
            counts[name.strip()] += calls

    def mean(name: str) -> float:
        return round(totals[name] / counts[name], 3)

    return {
        api: HostTime(
            calls,
            mean(api),
            mean(api + QUERY) if api + QUERY in counts else None,
            (totals[api] + totals[api + QUERY]) / calls,
        )
        for api, calls in counts.items()
        if not api.endswith(QUERY)
    }
