"""An imported profile, as `show` and `import` tell it: where its time goes."""

from __future__ import annotations

import re
from collections.abc import Iterator

import pandas as pd

from aclbench.analysis.hotspots import hotspots, kernel_costs
from aclbench.render.blocks import Block, Column, Conclusion, Note, Statement, Table
from aclbench.store.manifest import Manifest
from aclbench.store.schema import Row, records
from aclbench.units import and_more, plural, significant
from aclbench.views.columns import (
    BOUND,
    CALLS,
    DEVICE,
    GBPS,
    LAUNCH,
    QUERY,
    ROOF,
    SHARE,
    TOTAL,
    first_rows,
    number,
)
from aclbench.views.show import heading, marks, roofs_note

_MOST_OPERATORS, _MOST_KERNELS, _MOST_NAMED = 20, 12, 4
_LONGEST_ID = 80  # a Foreach kernel lists dozens of shapes
_OF_OPERATORS = [
    *(Column("operator", "op"), CALLS, TOTAL, SHARE, GBPS, ROOF, BOUND),
    number("to save\nus", "saveable_us"),
]


def _time(us: float) -> str:
    return f"{significant(us / 1000)} ms" if us >= 1000 else f"{significant(us)} us"


def operators_table(operators: pd.DataFrame, title: str = "", most: int | None = None) -> Table:
    """Those after the `most` heaviest are summed in one row."""
    rows = list(records(operators[:most]))
    if len(rest := operators[len(rows) :]):
        sums = rest[["calls", "total_us", "share", "saveable_us"]].apply(lambda c: [c.sum(min_count=1)])
        rows.append({**dict.fromkeys(rows[0]), **next(records(sums)), "op": f"({len(rest):,} more)"})
    return Table(_OF_OPERATORS, rows, title)


def _name(row: Row) -> str:
    name = str(row["case_id"]).removeprefix("kernel:")
    if len(name) <= _LONGEST_ID:
        return name
    firsts = (re.sub(r"\+.*", "+...", text) for text in (row["dtype"], row["shape"]) if text)
    return "/".join((row["op"], *firsts))


def _kernels_table(kernels: pd.DataFrame, most: int) -> Table:
    note = Column("note", lambda row: "\n".join(marks(row)), whole=True)
    columns = [Column("kernel", _name), CALLS, QUERY, LAUNCH, DEVICE, SHARE, note]
    return first_rows(
        columns, list(records(kernels)), most, "`aclbench show` lists them with --op or --format csv"
    )


def _part(times: pd.Series[float], total_us: float) -> str:
    """Some of the time, and the operators that have most of it."""
    largest = times[times > 0].sort_values(ascending=False, kind="stable")
    if largest.empty:
        return "none"
    named = and_more([f"{op} {_time(us)}" for op, us in largest.items()], _MOST_NAMED)
    return f"{_time(largest.sum())}, {largest.sum() / total_us:.1%} ({named})"


def profile_finding(frame: pd.DataFrame, manifest: Manifest, where: str) -> Statement:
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
        saving = "not known, since the bytes or flops of these kernels, or their roofs, are unknown"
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
    top = ", ".join(f"{op} {share:.1%}" for op, share in operators["share"].dropna()[:3].items())
    details = [
        f"To save at the roof, at most: {saving}.",
        f"Host-bound: {host}.",
        f"On the AI CPU: {ai_cpu if has_shapes or ai_cpu != 'none' else 'none marked; Level0 does not say'}.",
        f"Casts and copies: {_part(moves, total_us)}.",
    ]
    return Statement(f"The largest shares of kernel time {where}: {top or 'none'}.", details)


def _legend(frame: pd.DataFrame, manifest: Manifest) -> str:
    parts = ["Device time is the median over a row's kernels."] if frame["device_us"].notna().any() else []
    if frame["launch_us"].notna().any():
        parts.append("Query and launch times are means per API, not per shape.")
    if manifest.peak_gbps and frame["peak_share"].notna().any():
        parts += [roofs_note(list(records(frame)), manifest), "Above the memory roof, data came from L2."]
    origin = (manifest.model_extra or {}).get("imported")
    if (
        isinstance(origin, dict)
        and isinstance(left_out := origin.get("communication_rows"), int)
        and left_out
    ):
        parts.append(f"Shares leave out {plural(left_out, 'communication row')}.")
    return " ".join(parts)


def hotspots_view(frame: pd.DataFrame, manifest: Manifest) -> Iterator[Block]:
    """Shares are of the rows given, which may have been narrowed."""
    yield heading(manifest)
    kernels = kernel_costs(frame)
    if kernels.empty:
        yield _kernels_table(frame.assign(share=None), len(frame))
        yield Note(f"No kernel times. {_legend(frame, manifest)}")
        return
    yield operators_table(hotspots(frame), most=_MOST_OPERATORS)
    if frame["shape"].notna().any() or frame["launch_us"].notna().any():  # else it would be the same table
        narrowed = len(frame) < manifest.cases
        yield _kernels_table(kernels, len(kernels) if narrowed else _MOST_KERNELS)
    yield Note(_legend(frame, manifest))
    yield profile_finding(frame, manifest, "in this profile")
    launches = plural(int(kernels["calls"].sum()), "kernel")
    yield Conclusion(f"{launches} in {plural(len(kernels), 'row')}: {_time(kernels['total_us'].sum())}")
