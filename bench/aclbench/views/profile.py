"""`profile`: the kernels behind each case."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import pandas as pd

from aclbench.render.blocks import Block, Column, Heading, Note, Table
from aclbench.socs import MIX_RANGE_US, is_mix
from aclbench.store.grouped import split
from aclbench.store.schema import Row, records
from aclbench.units import plural
from aclbench.views.columns import number
from aclbench.views.hotspots import busiest
from aclbench.views.show import reasons

_COLUMNS = [Column("case and kernels", 0), Column("", 1), number("profiler\nus", 2), number("device\nus", 3)]
_COLUMNS.append(Column("busiest\npipe", 4, whole=True))
_EVENTS = "Event time includes the gaps between a call's kernels, so it may exceed their sum."
_MIX = (
    f"It also includes the outer task of each MIX kernel, which on an A2 takes "
    f"{MIX_RANGE_US[0]} to {MIX_RANGE_US[1]} us more than the profiler gives the kernel."
)
_CPU = "On a CPU the kernels are torch's operators, and the profiler adds its own time to each."


def _lines(rows: Sequence[Row]) -> Iterator[tuple[object, ...]]:
    case = rows[0]
    if case["kernels"] is None:
        yield case["case_id"], case["status"], None, None, None
        return
    yield case["case_id"], plural(case["kernels"], "kernel"), case["kernels_us"], case["device_us"], None
    for row in rows[: case["kernels"]]:
        yield f"  {row['kernel']}", row["core"], row["kernel_us"], None, busiest(row)


def profile_view(frame: pd.DataFrame) -> Iterator[Block]:
    cases = split(records(frame), lambda row: row["case_id"])
    first = cases[0][0]
    yield Heading(f"Run {first['run_id']}: {first['backend'].upper()} {first['soc']}")
    yield Table(_COLUMNS, [line for rows in cases for line in _lines(rows)])
    clock = _CPU if first["backend"] == "cpu" else _EVENTS
    if any(is_mix(row["core"]) for rows in cases for row in rows):
        clock += f" {_MIX}"
    yield Note(f"The device time is measured as in `run`, with the profiler off. {clock}")
    yield from reasons([rows[0] for rows in cases])
