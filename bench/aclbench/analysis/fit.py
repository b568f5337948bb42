"""Why a time is what it is: `device time = fixed cost + bytes / bandwidth`, fitted to a sweep of sizes."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from aclbench.analysis.compare import geomean
from aclbench.analysis.impls import IMPL_COLUMNS, with_defaults
from aclbench.units import format_bytes

SETTING = ["op", "dtype", "layout", "attrs", "cache", "broadcast"]
_KEYS = ["run_id", "soc", *SETTING, "inplace"]
FIGURES = [
    *("fixed_us", "gbps", "peak_share", "half_bytes", "half_numel"),
    *("host_us", "host_bytes", "host_numel", "inplace_speedup"),
]
COLUMNS = [*_KEYS, "sizes", *FIGURES, "peak_gbps", "misfit", "note", *IMPL_COLUMNS]

# Two sizes always lie on a line and three leave one to test it, so ask for four, and far apart.
LEAST_SIZES, LEAST_SPAN = 4, 16
# A fixed cost below this share of the shortest time is lost in the line's own error.
_LEAST_FIXED_SHARE = 0.2
POOR_MISFIT = 0.15

# A series is cut from arrays, since cutting it from a frame takes several times as long as fitting it.
Columns = dict[str, NDArray[Any]]


class Line(NamedTuple):
    fixed_us: float
    us_per_byte: float
    misfit: float  # the largest relative distance of a time from the line


def fit_line(sizes: NDArray[np.float64], times: NDArray[np.float64]) -> Line:
    """The fixed cost from the shortest times, and the slope from the largest sizes.

    One least-squares weighting cannot do both. Unweighted, 1% of noise on the largest time swamps the fixed
    cost; weighted by 1/time^2, middling sizes that still fit a cache set the bandwidth. So the residuals are
    made to sum to zero twice, once weighted by 1/time^2 and once by size.
    """
    scaled = sizes / sizes.max()
    weights = np.stack([(times.min() / times) ** 2, scaled])
    terms = np.stack([np.ones_like(scaled), scaled], axis=1)
    fixed, slope = np.linalg.lstsq(weights @ terms, weights @ times, rcond=None)[0]
    if fixed < 0:
        fixed, slope = 0.0, scaled @ times / (scaled @ scaled)
    elif slope < 0:
        fixed, slope = np.average(times, weights=weights[0]), 0.0
    misfit = np.abs((fixed + slope * scaled) / times - 1).max()
    return Line(float(fixed), float(slope / sizes.max()), float(misfit))


def _why_too_few(rows: Columns, sizes: NDArray[np.float64], l2_bytes: int | None) -> str | None:
    if np.isnan(rows["bytes"]).all():
        return "the bytes moved are unknown, since the catalogue lacks the operator or the shape is absent"
    count = len(np.unique(sizes))
    if count >= LEAST_SIZES and sizes.max() >= LEAST_SPAN * sizes.min():
        return None
    need = f"{LEAST_SIZES} that span a factor of {LEAST_SPAN}"
    if rows["host_bound"].any():
        need += " and are not host_bound"
    if rows["compute_bound"].any():
        need += " and are not bound by compute"
    if l2_bytes and (rows["bytes"] > l2_bytes / 2).any():
        need += f" within {format_bytes(l2_bytes / 2)}, half the cache"
    remedy = "give --size more values" if pd.notna(rows["sizes"]).any() else "try --numel 2^10..2^26"
    return f"too few sizes to fit; it takes {need}: {remedy}"


def _fit_series(rows: Columns, l2_bytes: int | None) -> dict[str, Any]:
    """`l2_bytes` is given for a warm series, whose larger sizes do not stay in the cache."""
    sizes, times, numel, hosts = (rows[name] for name in ("bytes", "device_us", "numel", "host_us"))
    usable = (sizes > 0) & (numel != 0) & ~(rows["host_bound"] | rows["compute_bound"])
    if l2_bytes:
        usable &= sizes <= l2_bytes / 2
    sizes, times, numel, hosts = sizes[usable], times[usable], numel[usable], hosts[~np.isnan(hosts)]
    found: dict[str, Any] = {
        "sizes": len(np.unique(sizes)),
        "host_us": float(np.median(hosts)) if len(hosts) else math.nan,
        "peak_gbps": rows["peak_gbps"][-1],
    }
    if why := _why_too_few(rows, sizes, l2_bytes):
        return {**found, "note": why}
    line = fit_line(sizes, times)
    notes = []
    if line.fixed_us >= _LEAST_FIXED_SHARE * times.min():
        found["fixed_us"] = line.fixed_us
    else:
        notes.append("no size is small enough to show the fixed cost")
    if line.us_per_byte * sizes.max() < line.fixed_us:
        notes.append("no size is large enough to show the bandwidth")
    else:
        found["gbps"] = 1e-3 / line.us_per_byte
        if rows["cache"][0] != "warm":  # the roof is the memory's
            found["peak_share"] = found["gbps"] / found["peak_gbps"]
        for name, us in (
            ("half", found.get("fixed_us", math.nan)),
            ("host", np.maximum(found["host_us"] - line.fixed_us, 0)),
        ):
            found[f"{name}_bytes"] = us / line.us_per_byte
            found[f"{name}_numel"] = us / line.us_per_byte * numel[sizes.argmax()] / sizes.max()
    if line.misfit > POOR_MISFIT:
        notes.append(f"the fit is rough, with times over {POOR_MISFIT:.0%} off the line")
    return {**found, "misfit": line.misfit, "note": "\n".join(notes) or None}


def _with_twins(timed: pd.DataFrame) -> pd.DataFrame:
    """Gives each in-place row the speed-up over the same case out of place."""
    keys = ["run_id", *SETTING, *IMPL_COLUMNS, "shape"]
    twins = timed.loc[~timed["inplace"], [*keys, "device_us"]].drop_duplicates(keys)
    both = timed.merge(twins, on=keys, how="left", suffixes=("", "_twin"))
    return both.assign(speedup=(both["device_us_twin"] / both["device_us"]).where(both["inplace"]))


def fit_rows(rows: pd.DataFrame, l2_bytes: int | None = None) -> pd.DataFrame:
    """A row for each series, the cases of a run that differ only in size. `note` explains a null."""
    ok = with_defaults(rows[(rows["status"] == "ok") & (rows["device_us"] > 0)])
    flags = ok["flags"].fillna("").astype(str)
    timed = ok.astype({"bytes": float, "numel": float, "peak_gbps": float}).assign(
        inplace=ok["inplace"].isin([True]),
        broadcast=ok["shape"].fillna("").astype(str).str.contains("+", regex=False),
        compute_bound=ok["bound"].isin(["compute"]),
        # In a profile that flag tells of gaps between kernels, and the kernel's own time is sound.
        host_bound=flags.str.contains("host_bound") & (ok["source"] != "profile"),
        host_us=ok[["query_us", "launch_us"]].astype(float).sum(axis=1, min_count=1),
    )
    fits, keys = [], [*_KEYS, *IMPL_COLUMNS]
    timed = _with_twins(timed).reset_index(drop=True)
    columns = {str(name): column.to_numpy() for name, column in timed.items()}
    for key, group in timed[keys].groupby(keys, sort=False, dropna=False):
        setting, places = dict(zip(keys, key, strict=True)), group.index.to_numpy()
        series = {name: column[places] for name, column in columns.items()}
        figures = _fit_series(series, l2_bytes if setting["cache"] == "warm" else None)
        speedup = geomean(pd.Series(series["speedup"])) if setting["inplace"] else math.nan
        fits.append({**setting, **figures, "inplace_speedup": speedup})
    frame = pd.DataFrame(fits, columns=COLUMNS).astype(dict.fromkeys([*FIGURES, "misfit"], float))
    counts = ["half_bytes", "half_numel", "host_bytes", "host_numel"]
    frame[counts] = frame[counts].where(frame[counts] < 2**62).round().astype("Int64")
    return frame
