"""A profile for a person: where its time goes."""

from __future__ import annotations

from typing import Any

import pandas as pd

from aclbench.analysis.hotspots import hotspots, kernel_costs
from aclbench.render.tables import number
from aclbench.render.terminal import print_table, say
from aclbench.store.manifest import Manifest
from aclbench.store.schema import records
from aclbench.units import plural, significant
from aclbench.views.show import heading

_MOST_OPERATORS, _MOST_KERNELS, _MOST_NAMED = 20, 12, 4
_LONGEST_ID = 80  # a Foreach kernel lists dozens of shapes
_MARKS = {"host_bound": "host", "above_roof": ">roof", "ai_cpu": "AI CPU"}


def _percent(share: float | None, decimals: int = 1) -> str:
    return "" if share is None else f"{100 * share:.{decimals}f}"


def _time(us: float) -> str:
    return f"{significant(us / 1000)} ms" if us >= 1000 else f"{significant(us)} us"


def _gbps(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 1 else "<1"


def _print_operators(operators: pd.DataFrame) -> None:
    def cells(row: dict[str, Any]) -> list[str]:
        return [
            row["op"],
            f"{row['calls'] or 0:,}",
            f"{row['total_us'] / 1000:,.3f}",
            _percent(row["share"]),
            _gbps(row.get("gbps")),
            _percent(row.get("peak_share"), 0),
            "" if row.get("saveable_us") is None else f"{row['saveable_us'] / 1000:,.3f}",
        ]

    rows = list(records(operators[:_MOST_OPERATORS]))
    if len(rest := operators[_MOST_OPERATORS:]):
        sums = rest[["calls", "total_us", "share", "saveable_us"]].apply(lambda c: [c.sum(min_count=1)])
        rows.append({**next(records(sums)), "op": f"({len(rest):,} more)"})
    header = ["\noperator", "\ncalls", "total\nms", "share\n%", "\nGB/s", "roof\n%", "to save\nms"]
    print_table(header, map(cells, rows), right=range(1, 7))


def _name(row: dict[str, Any]) -> str:
    name = str(row["case_id"]).removeprefix("kernel:")
    if len(name) <= _LONGEST_ID:
        return name
    firsts = (
        f"{text.partition('+')[0]}{'+...' * ('+' in text)}" for text in (row["dtype"], row["shape"]) if text
    )
    return "/".join((row["op"], *firsts))


def _print_kernels(kernels: pd.DataFrame) -> None:
    def cells(row: dict[str, Any]) -> list[str]:
        return [
            _name(row),
            f"{row['calls'] or 0:,}",
            *(number(row[column]) for column in ("query_us", "launch_us", "device_us")),
            _percent(row.get("share")),
            "\n".join(_MARKS.get(flag, flag) for flag in (row["flags"] or "").split(",") if flag),
        ]

    header = ["\nkernel", "\ncalls", "query\nus", "launch\nus", "device\nus", "share\n%", "\nnote"]
    print_table(header, map(cells, records(kernels)), right=range(1, 6), whole=[6])


def _part(times: pd.Series[float], total_us: float) -> str:
    """Some of the time, and the operators that have most of it."""
    largest = times[times > 0].sort_values(ascending=False, kind="stable")
    if largest.empty:
        return "none"
    named = ", ".join(f"{op} {_time(us)}" for op, us in largest[:_MOST_NAMED].items())
    more = f" and {len(largest) - _MOST_NAMED} more" if len(largest) > _MOST_NAMED else ""
    return f"{_time(largest.sum())}, {largest.sum() / total_us:.1%} ({named}{more})"


def findings(frame: pd.DataFrame, manifest: Manifest) -> list[str]:
    """What stands out in a profile, a sentence each. What the profile cannot show is said too."""
    operators = hotspots(frame).set_index("op")
    total_us = operators["total_us"].sum()
    has_shapes = frame["shape"].notna().any()
    if not has_shapes:
        saving = "not known, since the profile has no shapes; capture at Level1 for them"
    elif not manifest.peak_gbps:
        remedy = "import with --soc" if manifest.soc == "unknown" else f"no peak is listed for {manifest.soc}"
        saving = f"not known without a roof; {remedy}"
    elif operators["saveable_us"].isna().all():
        saving = "not known, since the memory roof bounds none of these kernels"
    else:
        saving = _part(operators["saveable_us"], total_us)
    host = _part(operators["host_bound_us"], total_us)
    if frame["launch_us"].isna().all():
        host = "not known without api_statistic.csv"
    elif host != "none":
        calls = frame["calls"][frame["flags"].fillna("").str.contains("host_bound")].sum()
        host = f"{plural(int(calls), 'kernel')}, {host}"
    ai_cpu = _part(operators["ai_cpu_us"], total_us)
    moves = operators["total_us"][operators["kind"].isin(["cast", "copy"])]
    return [
        f"To save at the memory roof, at most: {saving}",
        f"Host-bound: {host}",
        f"On the AI CPU: {ai_cpu if has_shapes or ai_cpu != 'none' else 'none marked; Level0 does not say'}",
        f"Casts and copies: {_part(moves, total_us)}",
    ]


def _legend(frame: pd.DataFrame, manifest: Manifest) -> str:
    parts = ["Device time is the median over a row's kernels."] if frame["device_us"].notna().any() else []
    if frame["launch_us"].notna().any():
        parts.append("Query and launch times are means per API, not per shape.")
    if manifest.peak_gbps and frame["peak_share"].notna().any():
        parts.append(f"The roof is {significant(manifest.peak_gbps)} GB/s; above it, data came from L2.")
    origin = (manifest.model_extra or {}).get("imported")
    if (
        isinstance(origin, dict)
        and isinstance(left_out := origin.get("communication_rows"), int)
        and left_out
    ):
        parts.append(f"Shares leave out {plural(left_out, 'communication row')}.")
    return " ".join(parts)


def print_profile(frame: pd.DataFrame, manifest: Manifest) -> None:
    """Shares are of the rows given, which may have been narrowed."""
    say(heading(manifest), "bold")
    kernels = kernel_costs(frame)
    if kernels.empty:
        _print_kernels(frame)
        say()
        say(f"No kernel times. {_legend(frame, manifest)}")
        return
    _print_operators(hotspots(frame))
    if frame["shape"].notna().any() or frame["launch_us"].notna().any():  # else it would be the same table
        say()
        narrowed = len(frame) < manifest.cases
        _print_kernels(kernels if narrowed else kernels[:_MOST_KERNELS])
        if not narrowed and (more := len(kernels) - _MOST_KERNELS) > 0:
            say(f"... and {more:,} more; `aclbench show` lists them with --op or --format csv")
    say()
    say(_legend(frame, manifest))
    say()
    for finding in findings(frame, manifest):
        say(finding)
    launches = int(kernels["calls"].sum())
    say(
        f"{plural(launches, 'kernel')} in {plural(len(kernels), 'row')}: {_time(kernels['total_us'].sum())}",
        "bold",
    )
