"""What the latency and the bandwidth chart each take from a row, and what they mark."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from aclbench.plots import style
from aclbench.plots.marks import Point
from aclbench.plots.series import Sheet
from aclbench.socs import SOCS, canonical_soc
from aclbench.store.schema import Row
from aclbench.units import format_bytes, significant

_PHASES = {
    "query": "query: the host plans the call (GetWorkspaceSize)",
    "launch": "launch: the host queues the kernels",
    "device": "device: the kernels run",
}
_ROOFS = {"user": "given by the user", "measured": "measured copy", "table": "from the SoC table"}


@dataclass(frozen=True)
class Chart:
    """One kind of plot. Each of `measures` turns a row into a point, and has axes of its own."""

    name: str
    measures: dict[str, Callable[[Row], Point | None]]
    x_title: str
    x_label: Callable[[float], str]
    y_label: Callable[[float], str]
    notes: list[str]
    lacking: str  # why an `ok` row has no point
    roof: tuple[float, str] | None = None
    cache: tuple[float, str] | None = None
    zero: float | None = None  # where on the x axis empty tensors stand

    def points(self, rows: Sequence[Row], measure: str | None = None) -> list[Point]:
        chosen = self.measures.values() if measure is None else [self.measures[measure]]
        return [point for of in chosen for row in rows if (point := of(row))]


def _positive(value: Any) -> bool:
    return value is not None and bool(0 < value < math.inf)


def _point(row: Row, x: float, y: float, low: float | None, high: float | None) -> Point:
    interval = (low, high) if low is not None and high is not None and math.isfinite(low + high) else None
    return Point(float(x), y, interval, tuple(filter(None, (row["flags"] or "").split(","))))


def latency(rows: list[Row]) -> Chart:
    # A log axis has no 0, so empty tensors stand two ticks or so to the left of the smallest size.
    sizes = [row["numel"] for row in rows if row["numel"]] or [1]
    zero = min(sizes) / max(4, (max(sizes) / min(sizes)) ** 0.2)

    def measure(phase: str) -> Callable[[Row], Point | None]:
        def point(row: Row) -> Point | None:
            time, low, high = (row[f"{phase}{end}_us"] for end in ("", "_lo", "_hi"))
            return _point(row, row["numel"] or zero, time, low, high) if _positive(time) else None

        return point

    phases = [phase for phase in _PHASES if any(_positive(row[f"{phase}_us"]) for row in rows)]
    meanings = f"{'; '.join(_PHASES[phase] for phase in phases)}." if len(phases) > 1 else ""
    return Chart(
        name="latency",
        measures={phase: measure(phase) for phase in phases},
        x_title="elements",
        x_label=lambda x: "0" if x == zero else style.count_label(x),
        y_label=style.time_label,
        notes=[f"Lower is better. {meanings}"],
        lacking="with no size or no time above 0",
        zero=zero,
    )


def _rate(row: Row) -> Point | None:
    if not (_positive(row["gbps"]) and _positive(row["bytes"])):
        return None
    times = row["device_hi_us"], row["device_lo_us"]
    low, high = (row["bytes"] / time / 1000 if _positive(time) else None for time in times)
    return _point(row, row["bytes"], row["gbps"], low, high)


def bandwidth(sheet: Sheet, rows: list[Row], l2_bytes: Mapping[str, int]) -> Chart:
    notes = ["Bytes over device time; higher is better. Each input counts once, and each output once."]
    roof = None
    if roofed := [row for row in rows if _positive(row["peak_gbps"])]:
        peak, source = roofed[-1]["peak_gbps"], roofed[-1]["peak_source"]
        roof = peak, f"roof {significant(peak)} GB/s ({_ROOFS.get(source, source or 'source unknown')})"
        if len({row["peak_gbps"] for row in roofed}) > 1:
            notes.append("The runs' roofs differ; the latest is drawn.")
        if any(row["cache"] == "warm" for row in rows):
            notes.append("Warm data comes from the cache, so it may pass the roof.")
    else:
        notes.append("No roof is known.")
    known = SOCS.get(canonical_soc(sheet.soc))
    size = l2_bytes.get(sheet.soc) or (known.l2_bytes if known else None)
    name = "last-level cache" if sheet.backend == "cpu" else "L2"
    return Chart(
        name="bandwidth",
        measures={"": _rate},
        x_title="bytes read and written",
        x_label=format_bytes,
        y_label=style.rate_label,
        notes=[" ".join(notes)],
        lacking="empty or with no known byte count",
        roof=roof,
        cache=(size, f"{name} {format_bytes(size)}") if size else None,
    )
