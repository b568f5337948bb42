"""An imported profile, as `show` and `import` tell it: where its time goes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from aclbench.analysis.filters import as_flags, narrow
from aclbench.analysis.hotspots import hotspots, kernel_costs, profile_time, with_profile_time
from aclbench.analysis.pipes import pipe_shares
from aclbench.ids import KERNEL
from aclbench.model import NO_FILTERS, Filters
from aclbench.render.blocks import Block, Column, Conclusion, Note, Statement, Table
from aclbench.store.manifest import Manifest
from aclbench.store.roofs import share_of_roof
from aclbench.store.schema import Row, records
from aclbench.units import and_more, plural, share_text, time_text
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
_PIPES = {
    "MAC": "multiplies matrices",
    "vector": "does the arithmetic on vectors",
    "scalar": "runs loops and works out addresses",
    "MTE1": "feeds the MAC from the L1 buffer",
    "MTE2": "loads data from memory or L2",
    "MTE3": "stores the vector unit's results",
    "fixpipe": "converts and stores the results of matrix products",
}
_PIPES_NOTE = (
    "The busiest pipe is the unit of a core that was at work for the largest share of the core's time: "
    + "; ".join(f"{name} {does}" for name, does in _PIPES.items())
    + ". Pipes work side by side, so their shares do not add up."
)


def busiest(row: Mapping[str, Any]) -> str | None:
    return f"{row['busiest']} {row['busiest_share']:.0%}" if row["busiest"] else None


_OF_OPERATORS = [
    *(Column("operator", "op"), CALLS, TOTAL, SHARE, GBPS, ROOF, BOUND),
    number("to save\nus", "saveable_us"),
]


def operators_table(operators: pd.DataFrame, title: str = "", most: int | None = None) -> Table:
    """Those after the `most` heaviest are summed in one row."""
    rows = list(records(operators[:most]))
    if len(rest := operators[len(rows) :]):
        sums = rest[["calls", "total_us", "share", "saveable_us"]].apply(lambda c: [c.sum(min_count=1)])
        rows.append({**dict.fromkeys(rows[0]), **next(records(sums)), "op": f"({len(rest):,} more)"})
    return Table(_OF_OPERATORS, rows, title)


def _name(row: Row) -> str:
    name = str(row["case_id"]).removeprefix(KERNEL)
    if len(name) <= _LONGEST_ID:
        return name
    firsts = (re.sub(r"\+.*", "+...", text) for text in (row["dtype"], row["shape"]) if text)
    return "/".join((row["op"], *firsts))


def _why(row: Row) -> str:
    """One cell of several lines, since a kernel's name needs the width, and has several lines too."""
    share, roof = share_of_roof(row), "comp" if row["bound"] == "compute" else "mem"
    near = f"{roof} roof {share:.0%}" if share else None
    return "\n".join(filter(None, (near, busiest(row), *marks(row))))


def _kernels_table(kernels: pd.DataFrame, most: int) -> Table:
    note = Column("roof, pipe\nand notes", _why, whole=True)
    columns = [Column("kernel", _name), CALLS, QUERY, LAUNCH, DEVICE, SHARE, note]
    return first_rows(
        columns, list(records(kernels)), most, "`aclbench show` lists them with --op or --format csv"
    )


def _tells_more_than_types(kernels: pd.DataFrame) -> bool:
    return bool(kernels[["shape", "launch_us", "busiest"]].notna().to_numpy().any())


def with_pipes(table: Table) -> Table:
    """With a column for the busiest pipe and what that means, if the profile counted any."""
    if not any(row["busiest"] for row in table.rows):
        return table
    pipe = Column("busiest\npipe", lambda row: busiest(row) or "not counted", whole=True)
    return replace(table, columns=[*table.columns, pipe], note=_PIPES_NOTE)


def all_kernels_table(frame: pd.DataFrame, title: str) -> Table:
    """For a page, which has room for every kernel and a column for each figure."""
    kernels = kernel_costs(frame)
    notes = Column("notes", lambda row: ", ".join(marks(row)))
    columns = [Column("kernel", _name), CALLS, QUERY, LAUNCH, DEVICE, SHARE, GBPS, ROOF, BOUND, notes]
    return with_pipes(
        Table(columns, list(records(kernels)) if _tells_more_than_types(kernels) else [], title)
    )


def pipe_finding(frame: pd.DataFrame, where: str) -> Iterator[Statement]:
    """Of the heaviest kernel, if its pipes were counted."""
    for row in records(kernel_costs(frame)[:1]):
        if pipe := row["busiest"]:
            chosen = " of those chosen" * bool(frame["total_us"].sum() < 0.999999 * profile_time(frame))
            yield Statement(
                f"The heaviest kernel{chosen} {where} is {_name(row)}, with {share_text(row['share'])} of "
                f"the time. Its busiest pipe is {busiest(row)}: the unit that {_PIPES[pipe]} was at work for "
                f"{row['busiest_share']:.0%} of its core's time."
            )


def _part(times: pd.Series[float], total_us: float) -> str:
    """Some of the time, and the operators that have most of it."""
    largest = times[times > 0].sort_values(ascending=False, kind="stable")
    if largest.empty:
        return "none"
    named = and_more([f"{op} {time_text(us)}" for op, us in largest.items()], _MOST_NAMED)
    return f"{time_text(largest.sum())}, {largest.sum() / total_us:.1%} ({named})"


def _communication(manifest: Manifest, total_us: float, kernels: str) -> str:
    us, only_types = manifest.communication_us, manifest.import_note("form") == "statistic"
    if not us:
        return "not known from this file" if us is None or only_types else "none"
    return (
        f"{'at least ' if only_types else ''}{time_text(us)}, beside the {time_text(total_us)} of {kernels}"
    )


def profile_finding(frame: pd.DataFrame, manifest: Manifest, where: str) -> Statement:
    """What stands out in a profile, a sentence each. What the profile cannot show is said too."""
    operators = hotspots(frame).set_index("op")
    total_us = profile_time(frame)
    has_shapes = frame["shape"].notna().any()
    if not has_shapes:
        only_types = manifest.import_note("form") == "statistic"
        remedy = "import its kernel file" if only_types else "capture at Level1"
        saving = f"not known, since the profile has no shapes; {remedy} for them"
    elif not manifest.peak_gbps:
        remedy = "import with --soc" if manifest.soc == "unknown" else f"no peak is listed for {manifest.soc}"
        saving = f"not known without a roof; {remedy}"
    elif operators["saveable_us"].isna().all():
        saving = "not known, since the bytes or flops of these kernels, or their roofs, are unknown"
    else:
        saving = _part(operators["saveable_us"], total_us)
    host = _part(operators["host_bound_us"], total_us)
    if frame["launch_us"].isna().all():
        from_database = manifest.import_note("form") == "database"
        host = f"not known without {'aclnn calls in the database' if from_database else 'api_statistic.csv'}"
    elif host != "none":
        calls = frame["calls"][frame["flags"].fillna("").str.contains("host_bound")].sum()
        host = f"{plural(int(calls), 'kernel')}, {host}"
    ai_cpu = _part(operators["ai_cpu_us"], total_us)
    if ai_cpu == "none" and not has_shapes and manifest.import_note("form") != "statistic":
        ai_cpu = "none marked; at Level0 only a kernel's name says"
    moves = operators["total_us"][operators["kind"].isin(["cast", "copy"])]
    top = ", ".join(f"{op} {share_text(share)}" for op, share in operators["share"].dropna()[:3].items())
    narrowed = round(operators["share"].sum(), 9) < 1 and total_us > 0
    communication = _communication(manifest, total_us, "all kernels" if narrowed else "these kernels")
    details = [
        f"Communication, which the shares leave out: {communication}.",
        f"To save at the roof, at most: {saving}.",
        f"Host-bound: {host}.",
        f"On the AI CPU: {ai_cpu}.",
        f"Casts and copies: {_part(moves, total_us)}.",
    ]
    if narrowed:
        chosen = f"{share_text(operators['share'].sum())} of the {time_text(total_us)} of kernel time {where}"
        scope = "What follows is about the chosen kernels alone, and every share is of the whole profile."
        return Statement(f"The chosen kernels take {chosen}: {top or 'none'}.", [scope, *details])
    return Statement(f"The largest shares of kernel time {where}: {top or 'none'}.", details)


def _legend(frame: pd.DataFrame, manifest: Manifest) -> str:
    form, parts = manifest.import_note("form"), []
    if frame["device_us"].notna().any():
        parts.append(
            f"Device time is the {'mean' if form == 'statistic' else 'median'} over a row's kernels."
        )
    if frame["launch_us"].notna().any() and form == "database":
        parts.append("Query and launch times are medians over the calls that launched a row's kernels.")
    elif frame["launch_us"].notna().any():
        parts.append("Query and launch times are means per API, not per shape.")
    if manifest.peak_gbps and frame["peak_share"].notna().any():
        parts += [roofs_note(list(records(frame)), manifest), "Above the memory roof, data came from L2."]
    if pipe_shares(frame).notna().to_numpy().any():
        parts.append("The pipe is the busiest: MAC and vector compute, MTE1 feeds the MAC, MTE2 loads,")
        parts.append("and MTE3 and fixpipe store.")
    return " ".join(parts)


def filter_note(filters: Filters, kept: int, of: int, noun: str) -> Note:
    flags = as_flags(filters)
    return Note(flags and f"Narrowed by {flags} to {kept:,} of {plural(of, noun)}.", "warning")


def hotspots_view(whole: pd.DataFrame, manifest: Manifest, filters: Filters = NO_FILTERS) -> Iterator[Block]:
    """Shares are of the whole profile, whatever the filters keep."""
    frame = narrow(with_profile_time(whole), filters)
    yield heading(manifest)
    yield filter_note(filters, len(frame), len(whole), "row")
    kernels = kernel_costs(frame)
    if kernels.empty:
        yield _kernels_table(frame.assign(share=None, busiest=None), len(frame))
        yield Note(f"No kernel times. {_legend(frame, manifest)}")
        return
    yield operators_table(hotspots(frame), most=_MOST_OPERATORS)
    if _tells_more_than_types(kernels):
        narrowed = len(frame) < manifest.cases
        yield _kernels_table(kernels, len(kernels) if narrowed else _MOST_KERNELS)
    yield Note(_legend(frame, manifest))
    yield profile_finding(frame, manifest, "in this profile")
    launches = plural(int(kernels["calls"].sum()), "kernel")
    beside = f", and {time_text(us)} of communication" if (us := manifest.communication_us) else ""
    yield Conclusion(
        f"{launches} in {plural(len(kernels), 'row')}: {time_text(kernels['total_us'].sum())}{beside}"
    )
