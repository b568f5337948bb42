"""Where the time of a profile goes."""

from __future__ import annotations

import re

import pandas as pd

from aclbench.analysis.pipes import pipe_shares, with_busiest
from aclbench.store.roofs import names_a_product

_CASTS = re.compile(r"Cast(V\d)?")
_COPIES = re.compile(
    r"(TensorMove|ViewCopy|AsStrided|(Strided)?Slice|Transpose|TransData|Concat|Pack|Split|BroadcastTo|Tile"
    r"|Identity|Mem[Cc]o?py\w*)(V\d?)?D?"
)
_TIMES = ["total_us", "saveable_us", "host_bound_us", "ai_cpu_us"]


def kind_of(op: str) -> str:
    """`cast`, `copy` (which moves data and computes nothing), `cube` or `other`."""
    patterns = {"cast": _CASTS, "copy": _COPIES}
    other = "cube" if names_a_product(op) else "other"
    return next((kind for kind, pattern in patterns.items() if pattern.fullmatch(op)), other)


def with_profile_time(rows: pd.DataFrame) -> pd.DataFrame:
    """Each row with the kernel time of its run, so that shares stay of the whole when rows are left out."""
    if "total_us" not in rows or rows["total_us"].isna().all():
        return rows
    return rows.assign(profile_us=rows.groupby("run_id", dropna=False)["total_us"].transform("sum"))


def profile_time(rows: pd.DataFrame) -> float:
    """The kernel time of the profile that these rows are of."""
    return float(rows["profile_us"].max() if "profile_us" in rows and len(rows) else rows["total_us"].sum())


def kernel_costs(rows: pd.DataFrame) -> pd.DataFrame:
    """A profile's timed rows, heaviest first, with their `share` of `profile_time` and what became of it.

    `saveable_us` is the time above `roof_us`, which the kernels would take at their roof. Both are null
    where a roof that might bind, or the bytes or flops that it limits, are unknown.
    """
    kernels = rows[rows["total_us"].notna()].sort_values("total_us", ascending=False, kind="stable")
    total, flags = kernels["total_us"], kernels["flags"].fillna("").astype(str)
    kind = kernels["op"].map({op: kind_of(op) for op in kernels["op"].unique()})
    figures = kernels[["bytes", "flops", "calls", "peak_gbps", "peak_tflops"]].astype("float64")
    moved = figures["bytes"] * figures["calls"]
    memory_us = moved / figures["peak_gbps"] / 1000
    compute_us = (figures["flops"] * figures["calls"] / figures["peak_tflops"] / 1e6).where(kind == "cube", 0)
    roof_us = pd.concat([memory_us, compute_us], axis=1).max(axis=1, skipna=False)
    return with_busiest(kernels).assign(
        kind=kind,
        share=total / profile_time(rows),
        moved_bytes=moved,
        roof_us=roof_us,
        saveable_us=(total - roof_us).clip(lower=0),
        host_bound_us=total.where(flags.str.contains("host_bound"), 0.0),
        ai_cpu_us=total.where(flags.str.contains("ai_cpu"), 0.0),
    )


def hotspots(rows: pd.DataFrame) -> pd.DataFrame:
    """A row for each kernel type, heaviest first.

    `gbps` and `roof_share` are over its kernels for which they are known. `bound` is the roof under which
    those spend more of their time. `busiest` is the pipe with the largest share, weighted by time.
    """
    kernels = kernel_costs(rows)
    total = kernels["total_us"]
    parts = {
        "sized_us": total.where(kernels["moved_bytes"].notna()),
        "roofed_us": total.where(kernels["roof_us"].notna()),
        "computing_us": total.where(kernels["bound"].isin(["compute"]), 0),
    }
    by_op = kernels.assign(**parts).groupby("op")
    sums = by_op[["calls", "share", *_TIMES, "moved_bytes", "roof_us", *parts]].sum(min_count=1)
    sized_us, roofed_us = (sums[name].where(sums[name] > 0) for name in ("sized_us", "roofed_us"))
    gbps = sums["moved_bytes"] / sized_us / 1000
    bound = (sums["computing_us"] > roofed_us / 2).map({True: "compute", False: "memory"})
    pipes, ops = pipe_shares(kernels), kernels["op"]
    busy_us, counted_us = (part.mul(total, axis=0).groupby(ops).sum() for part in (pipes, pipes.notna()))
    table = with_busiest(sums.join(busy_us / counted_us)).assign(
        kind=by_op["kind"].first(),
        gbps=gbps,
        peak_share=gbps / by_op["peak_gbps"].first(),
        bound=bound.where(roofed_us.notna()),
        roof_share=sums["roof_us"] / roofed_us,
    )
    columns = ["op", "kind", "calls", "total_us", "share", "gbps", "peak_share", *_TIMES[1:]]
    ranked = table.sort_values("total_us", ascending=False, kind="stable").reset_index()
    return ranked[[*columns, "bound", "roof_share", "busiest", "busiest_share"]]
