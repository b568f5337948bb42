"""The rows of some runs as tables for the page: the timed cases, and the others with their reasons."""

from __future__ import annotations

from collections.abc import Sequence

from aclbench.analysis.sides import Side
from aclbench.model import FAILURES
from aclbench.render.tables import Table, number, percent
from aclbench.store.schema import Row, records
from aclbench.units import format_bytes

_TIMES = {
    "device_lo_us": "95% from\nus",
    "device_hi_us": "95% to\nus",
    "query_us": "query\nus",
    "query_miss_us": "query miss\nus",
    "launch_us": "launch\nus",
}


def _rows(sides: Sequence[Side], ok: bool) -> list[tuple[str, Row]]:
    """Each with its run's name, where there is more than one run."""
    return [
        (side.name * (len(sides) > 1), row)
        for side in sides
        for row in records(side.rows[(side.rows["status"] == "ok") == ok])
    ]


def timed_table(sides: Sequence[Side]) -> Table:
    rows = [
        [
            *(name, row["case_id"], number(row["device_us"])),
            *(number(row[column]) for column in _TIMES),
            "" if row["bytes"] is None else format_bytes(row["bytes"]),
            *(number(row["gbps"]), percent(row["peak_share"]), number(row["tflops"])),
            "" if row["calls"] is None else f"{row['calls']:,}",
            *(number(row["total_us"]), row["flags"] or ""),
        ]
        for name, row in _rows(sides, True)
    ]
    header = [
        "run",
        "case",
        "device\nus",
        *_TIMES.values(),
        "bytes",
        "GB/s",
        "roof\n%",
        "TFLOP/s",
        "calls",
        "total\nus",
    ]
    return Table("Timed cases", [*header, "flags"], rows, range(2, len(header)))


def untimed_tables(sides: Sequence[Side]) -> list[Table]:
    header = ["run", "case", "status", "reason"]
    rows = [
        [name, row["case_id"], row["status"], row["reason"] or "no reason given"]
        for name, row in _rows(sides, False)
    ]
    return [
        Table("Failed cases", header, [row for row in rows if row[2] in FAILURES]),
        Table("Unsupported and skipped cases", header, [row for row in rows if row[2] not in FAILURES]),
    ]
