"""Where the time of a profile goes."""

from __future__ import annotations

import re

import pandas as pd

# The cube units limit these, so the memory roof says nothing of how much faster they could be.
_COMPUTE_BOUND = re.compile(r".*(MatMul|Gemm|Conv\dD|Attention).*", re.IGNORECASE)
_CASTS = re.compile(r"Cast(V\d)?")
_COPIES = re.compile(
    r"(TensorMove|ViewCopy|AsStrided|(Strided)?Slice|Transpose|TransData|Concat|Pack|Split|BroadcastTo|Tile"
    r"|Identity|Mem[Cc]o?py\w*)(V\d?)?D?"
)
_TIMES = ["total_us", "saveable_us", "host_bound_us", "ai_cpu_us"]


def kind_of(op: str) -> str:
    """`cast`, `copy` (which moves data and computes nothing), `cube` or `other`."""
    patterns = {"cast": _CASTS, "copy": _COPIES, "cube": _COMPUTE_BOUND}
    return next((kind for kind, pattern in patterns.items() if pattern.fullmatch(op)), "other")


def kernel_costs(rows: pd.DataFrame) -> pd.DataFrame:
    """A profile's timed rows, heaviest first, with their `share` of the time and what became of it.

    `saveable_us` is the time above that of moving the kernel's bytes at the roof. It is null where bytes or
    roof are unknown, and for kernels that the cube units limit.
    """
    kernels = rows[rows["total_us"].notna()].sort_values("total_us", ascending=False, kind="stable")
    total, flags = kernels["total_us"], kernels["flags"].fillna("").astype(str)
    kind = kernels["op"].map({op: kind_of(op) for op in kernels["op"].unique()})
    moved = kernels["bytes"].astype("float64") * kernels["calls"].astype("float64")
    return kernels.assign(
        kind=kind,
        share=total / total.sum(),
        moved_bytes=moved,
        saveable_us=(total - moved / kernels["peak_gbps"] / 1000).clip(lower=0).where(kind != "cube"),
        host_bound_us=total.where(flags.str.contains("host_bound"), 0.0),
        ai_cpu_us=total.where(flags.str.contains("ai_cpu"), 0.0),
    )


def hotspots(rows: pd.DataFrame) -> pd.DataFrame:
    """A row for each kernel type, heaviest first. `gbps` is over its kernels whose bytes are known."""
    kernels = kernel_costs(rows)
    by_op = kernels.assign(sized_us=kernels["total_us"].where(kernels["moved_bytes"].notna())).groupby("op")
    sums = by_op[["calls", "share", *_TIMES, "moved_bytes", "sized_us"]].sum(min_count=1)
    gbps = sums["moved_bytes"] / sums["sized_us"].where(sums["sized_us"] > 0) / 1000
    table = sums.assign(kind=by_op["kind"].first(), gbps=gbps, peak_share=gbps / by_op["peak_gbps"].first())
    columns = ["op", "kind", "calls", "total_us", "share", "gbps", "peak_share", *_TIMES[1:]]
    return table.sort_values("total_us", ascending=False, kind="stable").reset_index()[columns]
