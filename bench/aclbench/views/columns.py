"""The columns that several tables have, so that a figure is headed and written alike in each."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from aclbench.render.blocks import Column, Table
from aclbench.store.roofs import is_product, share_of_roof
from aclbench.units import format_bytes, percent, significant


def number(
    heading: str, key: str | int | Callable[[Any], Any], form: Callable[[Any], str] = significant
) -> Column:
    return Column(heading, key, form, numeric=True)


def _short_bound(bound: str) -> str:
    return "comp" if bound == "compute" else "mem"


count = partial(number, form="{:,}".format)
share = partial(number, form=partial(percent, decimals=1))

CASE, STATUS, VERDICT = Column("case", "case_id"), Column("status", "status"), Column("verdict", "verdict")
RUN, SOC = Column("run", "run_id", whole=True), Column("SoC", "soc")
QUERY, LAUNCH, DEVICE = (number(f"{name}\nus", f"{name}_us") for name in ("query", "launch", "device"))
BYTES, GBPS = number("bytes", "bytes", format_bytes), number("GB/s", "gbps")
ROOF, TFLOPS = number("roof\n%", share_of_roof, percent), number("TFLOP/s", "tflops")
WORKSPACE = number("work-\nspace", lambda row: row["workspace_bytes"] or None, format_bytes)
HOST, INPLACE_GAIN = (
    number("host\nus", "host_us"),
    number("in-place\ngain", "inplace_speedup", "{:.2f}".format),
)
HOST_BELOW = number("host\nbelow", "host_bytes", lambda size: format_bytes(size) if size else "never")
# Only a product can have either roof, so a table without one needs no such column.
BOUND = Column(
    "of",
    lambda row: row["bound"] if is_product(row) else None,
    _short_bound,
    whole=True,
)
CALLS, TOTAL, SHARE = count("calls", "calls"), number("total\nus", "total_us"), share("share\n%", "share")


def first_rows(columns: Sequence[Column], rows: Sequence[Any], most: int, remedy: str = "") -> Table:
    """A table that says how many rows it leaves out, and with `remedy` where they are."""
    rest = "; ".join(filter(None, (f"... and {len(rows) - most:,} more", remedy)))
    return Table(columns, rows[:most], note=rest if len(rows) > most else "")


PEAK = number("peak", "peak_bytes", format_bytes)
