"""Fitted costs as a table."""

from __future__ import annotations

from collections.abc import Sequence

from aclbench.analysis.fit import FIGURES, POOR_MISFIT
from aclbench.analysis.sides import Side
from aclbench.plots.series import grouped
from aclbench.render.tables import Block, Table, number, percent
from aclbench.store.schema import Row, records
from aclbench.units import format_bytes
from aclbench.views.findings import fit_findings

_HEADER = [
    *("\nseries", "fixed\nus", "\nGB/s", "roof\n%", "half\nat"),
    *("host\nus", "host\nbelow", "in-place\ngain"),
]
_LEGEND = {
    "gbps": "Device time = fixed + bytes / bandwidth.",
    "half_bytes": '"Half at" is the bytes at which a call reaches half of that bandwidth.',
    "host_us": '"Host" is query plus launch.',
    "host_bytes": 'Under "host below" bytes they take longer than the device, so the host limits throughput.',
    "inplace_speedup": '"In-place gain" is the time out of place over the time in place.',
}


def series_name(fit: Row) -> str:
    """A case id without the shape."""
    parts = (
        (fit["op"] or "unknown") + "_" * fit["inplace"],
        fit["dtype"],
        "broadcast" * fit["broadcast"],
        fit["layout"] != "contiguous" and fit["layout"],
        fit["attrs"],
        fit["cache"] == "warm" and "warm",
    )
    return "/".join(filter(None, parts))


def _size(count: int | None) -> str:
    return "" if count is None else format_bytes(count) if count else "never"


def fit_table(side: Side) -> Table:
    known = side.fits.dropna(subset=[name for name in FIGURES if name != "host_us"], how="all")
    rows = [
        [
            series_name(fit) + " (rough)" * ((fit["misfit"] or 0) > POOR_MISFIT),
            *(number(fit["fixed_us"]), number(fit["gbps"]), percent(fit["peak_share"])),
            *(_size(fit["half_bytes"]), number(fit["host_us"]), _size(fit["host_bytes"])),
            "" if fit["inplace_speedup"] is None else f"{fit['inplace_speedup']:.2f}",
        ]
        for fit in records(known)
    ]
    return Table(f"Fitted costs: {side.name}", _HEADER, rows, range(1, 8), "\n".join(_notes(side, 3)))


def _notes(side: Side, most: int) -> list[str]:
    """A line for each reason why a figure is absent or rough."""
    noted = [(note, fit) for fit in records(side.fits) for note in (fit["note"] or "").split("\n") if note]
    lines = []
    for note, own in grouped(noted, lambda pair: pair[0]).items():
        names = ", ".join(series_name(fit) for _, fit in own[:most])
        others = f" and {len(own) - most:,} more" if len(own) > most else ""
        lines.append(f"{names}{others}: {note}.")
    return lines


def fit_blocks(sides: Sequence[Side], findings: bool = True) -> list[Block]:
    blocks: list[Block] = []
    for side in sides:
        table = fit_table(side)
        blocks.append(
            table if table.rows else f"No fit for {side.name}. {table.note or 'No case was timed.'}"
        )
    if any(isinstance(block, Table) for block in blocks):
        shown = (name for name in _LEGEND if any(side.fits[name].notna().any() for side in sides))
        blocks += filter(None, [" ".join(_LEGEND[name] for name in shown)])
    return blocks + [" ".join(told) for side in sides if findings and (told := fit_findings(side))]
