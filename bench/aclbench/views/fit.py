"""`fit`: the fixed cost and the bandwidth of each size curve."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from aclbench.analysis.fit import FIGURES, POOR_MISFIT
from aclbench.analysis.sides import Side
from aclbench.render.blocks import Block, Column, Note, Statement, Table
from aclbench.store.grouped import split
from aclbench.units import and_more, format_bytes, percent
from aclbench.views.columns import GBPS, HOST, HOST_BELOW, INPLACE_GAIN, number
from aclbench.views.curves import fit_findings

_MOST_NAMED = 3
_LEGEND = {
    "gbps": "Device time = fixed + bytes / bandwidth.",
    "half_bytes": '"Half at" is the bytes at which a call reaches half of that bandwidth.',
    "host_us": '"Host" is query plus launch.',
    "host_bytes": 'Under "host below" bytes they take longer than the device, so the host limits throughput.',
    "inplace_speedup": '"In-place gain" is the time out of place over the time in place.',
}


_COLUMNS = [
    Column("curve", lambda fit: fit["curve"] + (" (rough)" if (fit["misfit"] or 0) > POOR_MISFIT else "")),
    number("fixed\nus", "fixed_us"),
    GBPS,
    number("roof\n%", "peak_share", percent),
    number("half\nat", "half_bytes", format_bytes),
    HOST,
    HOST_BELOW,
    INPLACE_GAIN,
]


def _table(side: Side) -> Table:
    """Its note has a line for each reason why a figure is absent or rough."""
    fits = list(side.fits.values())
    known = [fit for fit in fits if any(fit[name] is not None for name in FIGURES if name != "host_us")]
    noted = (
        {"curve": fit["curve"], "note": note}
        for fit in fits
        for note in filter(None, (fit["note"] or "").split("\n"))
    )
    notes = (
        f"{and_more([row['curve'] for row in own], _MOST_NAMED)}: {own[0]['note']}."
        for own in split(noted, lambda row: row["note"])
    )
    return Table(_COLUMNS, known, f"Fitted costs: {side.name}", "\n".join(notes))


def fit_view(sides: Sequence[Side], findings: bool = True) -> Iterator[Block]:
    tables = list(map(_table, sides))
    for side, table in zip(sides, tables, strict=True):
        yield table if table.rows else Note(f"No fit for {side.name}. {table.note or 'No case was timed.'}")
    if any(table.rows for table in tables):
        shown = (
            name for name in _LEGEND if any(fit[name] is not None for table in tables for fit in table.rows)
        )
        yield Note(" ".join(_LEGEND[name] for name in shown))
    yield from (Statement(told[0], told[1:]) for side in sides if findings and (told := fit_findings(side)))
