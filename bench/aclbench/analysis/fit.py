"""Why a time is what it is: `device time = fixed cost + bytes / bandwidth`, fitted to a sweep of sizes."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from aclbench.analysis.curves import Curve, curves_of
from aclbench.analysis.impls import IMPL_COLUMNS, host_us
from aclbench.analysis.ratios import time_of
from aclbench.stats import median_of_known
from aclbench.store.schema import Row, flags_of
from aclbench.units import format_bytes

_KEYS = ["run_id", "soc", "op", "dtype", "layout", "attrs", "cache", "broadcast", "inplace"]
_COUNTS = ["half_bytes", "half_numel", "host_bytes", "host_numel"]
FIGURES = ["fixed_us", "gbps", "peak_share", *_COUNTS[:2], "host_us", *_COUNTS[2:], "inplace_speedup"]
COLUMNS = [*_KEYS, "sizes", *FIGURES, "peak_gbps", "misfit", "note", *IMPL_COLUMNS, "curve"]

# Two sizes always lie on a line and three leave one to test it, so ask for four, and far apart.
LEAST_SIZES, LEAST_SPAN = 4, 16
# A fixed cost below this share of the shortest time is lost in the line's own error.
_LEAST_FIXED_SHARE = 0.2
POOR_MISFIT = 0.15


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


@lru_cache(maxsize=2**12)
def _line_through(points: tuple[tuple[int, float], ...]) -> Line:
    """A run that is the base of several others has the same curves fitted for each."""
    return fit_line(*np.array(points, dtype=float).T)


def _why_unusable(row: Row, most_bytes: float) -> str | None:
    """As what the usable sizes must be."""
    # In a profile that flag tells of gaps between kernels, and the kernel's own time is sound.
    if "host_bound" in flags_of(row) and row["source"] != "profile":
        return " and are not host_bound"
    if row["bound"] == "compute":
        return " and are not bound by compute"
    if (row["bytes"] or 0) > most_bytes:
        return f" within {format_bytes(most_bytes)}, half the cache"
    return None if row["bytes"] and row["numel"] != 0 else ""


def _why_no_fit(curve: Curve, sizes: set[int], most_bytes: float) -> str | None:
    if all(row["bytes"] is None for row in curve.rows):
        return "the bytes moved are unknown, since the catalogue lacks the operator or the shape is absent"
    if not curve.joined:
        return "the shapes differ in more than their size"
    if len(sizes) >= LEAST_SIZES and max(sizes) >= LEAST_SPAN * min(sizes):
        return None
    more = "".join(sorted({_why_unusable(row, most_bytes) or "" for row in curve.rows}))
    remedy = (
        "give --size more values" if curve.axis.name or curve.rows[0]["sizes"] else "try --numel 2^10..2^26"
    )
    return f"too few sizes to fit; it takes {LEAST_SIZES} that span a factor of {LEAST_SPAN}{more}: {remedy}"


def fit_curve(curve: Curve, l2_bytes: int | None) -> Row:
    """Of timed rows. A warm curve's larger sizes do not stay in the cache. `note` explains a null."""
    most_bytes = l2_bytes / 2 if l2_bytes and curve.variant.warm else np.inf
    rows = [row for row in curve.rows if _why_unusable(row, most_bytes) is None]
    distinct, peak_gbps = {row["bytes"] for row in rows}, curve.rows[-1]["peak_gbps"]
    found: Row = dict.fromkeys((*FIGURES, "misfit")) | {"sizes": len(distinct), "peak_gbps": peak_gbps}
    found["host_us"] = host = median_of_known(map(host_us, curve.rows))
    if why := _why_no_fit(curve, distinct, most_bytes):
        return found | {"note": why}

    line = _line_through(tuple(map(itemgetter("bytes", "device_us"), rows)))
    largest, notes = max(rows, key=itemgetter("bytes")), []
    if line.fixed_us >= _LEAST_FIXED_SHARE * min(row["device_us"] for row in rows):
        found["fixed_us"] = line.fixed_us
    else:
        notes.append("no size is small enough to show the fixed cost")
    if line.us_per_byte * largest["bytes"] < line.fixed_us:
        notes.append("no size is large enough to show the bandwidth")
    else:
        found["gbps"] = 1e-3 / line.us_per_byte
        if peak_gbps and not curve.variant.warm:  # the roof is the memory's
            found["peak_share"] = found["gbps"] / peak_gbps
        for name, us in (("half", found["fixed_us"]), ("host", host and max(host - line.fixed_us, 0))):
            if us is not None and (moved := us / line.us_per_byte) < 2**62:
                found[f"{name}_bytes"] = round(moved)
                found[f"{name}_numel"] = largest["numel"] and round(
                    moved * largest["numel"] / largest["bytes"]
                )
    if line.misfit > POOR_MISFIT:
        notes.append(f"the fit is rough, with times over {POOR_MISFIT:.0%} off the line")
    return found | {"misfit": line.misfit, "note": "\n".join(notes) or None}


def fit_curves(rows: Sequence[Row], l2_bytes: int | None) -> dict[Curve, Row]:
    """A fit for each curve of these placed rows that has a time, by the curve's key."""
    timed = [row for row in rows if (time_of(row) or 0) > 0 and row["x"] != 0]
    twins = {(row["curve"], row["shape"]): row["device_us"] for row in timed}
    curves = curves_of(timed)
    kinds, fits = Counter(curve.kind for curve in curves), {}
    for curve in curves:
        key, last = curve.rows[-1]["curve"], curve.rows[-1]
        fit = {name: last.get(name) for name in (*_KEYS, *IMPL_COLUMNS)} | fit_curve(curve, l2_bytes)
        out_of_place = key._replace(inplace=False)
        gains = [us / r["device_us"] for r in curve.rows if (us := twins.get((out_of_place, r["shape"])))]
        fits[key] = fit | {
            "inplace": curve.inplace,
            "broadcast": "+" in (last["shape"] or ""),
            "inplace_speedup": statistics.geometric_mean(gains) if curve.inplace and gains else None,
            "curve": f"{curve.kind}/{curve.shapes}" if kinds[curve.kind] > 1 else curve.kind,
        }
    return fits


def fits_frame(fits: Sequence[Row]) -> pd.DataFrame:
    types = dict.fromkeys([*FIGURES, "misfit", "peak_gbps"], "float64") | dict.fromkeys(_COUNTS, "Int64")
    return pd.DataFrame(list(fits), columns=COLUMNS).astype(types)
