"""What a run's size curves show: fixed cost, bandwidth, the host's limit and what in place buys."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

import pandas as pd

from aclbench.analysis.compare import geomean
from aclbench.analysis.sides import Side
from aclbench.model import FAILURES
from aclbench.render.blocks import Statement
from aclbench.units import format_bytes, listed_with_and, plural, significant


def _span(values: pd.Series[float], text: Callable[[float], str] = significant) -> str:
    low, high = text(values.min()), text(values.max())
    return low if low == high else f"{low} to {high}"


def fit_findings(side: Side) -> list[str]:
    """Each mode and implementation has sentences of its own."""
    parts = side.parts.values() if any(side.parts) else [side]
    return [sentence for part in parts for sentence in _fit_findings(part)]


def _fit_findings(side: Side) -> list[str]:
    cold = side.fits[side.fits["cache"] != "warm"]
    fixed, gbps, share, host, gain = (
        cold[name].dropna() for name in ("fixed_us", "gbps", "peak_share", "host_bytes", "inplace_speedup")
    )
    parts = []
    if len(fixed):
        parts.append(f"the fixed cost of a call is {_span(fixed)} us")
    if len(gbps):
        of_roof = f" ({_span(share, '{:.0%}'.format)} of the roof)" if len(share) else ""
        parts.append(f"the sustained bandwidth is {_span(gbps)} GB/s{of_roof}")
    told = [f"On {side.name} {listed_with_and(parts)}."] if parts else []
    if len(host) and host.median():
        limit = format_bytes(float(host.median()))
        told.append(f"Below about {limit} a call, the host limits throughput, not the device.")
    if len(gain):
        where = "" if told else f" on {side.name}"
        told.append(f"In place runs {geomean(gain):.2f} times as fast as out of place{where}.")
    return told


def run_finding(side: Side) -> Statement:
    """What became of the cases, and what they cost."""
    rows = side.rows
    counts = Counter("failed" if status in FAILURES else status for status in rows["status"])
    timed = rows.loc[rows["status"] == "ok", "device_us"].dropna()
    others = [f"{count:,} {status}" for status, count in counts.items() if status != "ok"]
    first = f"{side.name} has {plural(len(timed), 'timed case')}"
    if len(timed):
        first += f", which {'takes' if len(timed) == 1 else 'take'} {_span(timed)} us on the device"
    return Statement(first + (f"; {listed_with_and(others)}." if others else "."), fit_findings(side))
