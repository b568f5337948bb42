"""The kernels behind each case, for people."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import pandas as pd

from aclbench.render.terminal import print_table, say
from aclbench.store.schema import records
from aclbench.units import plural, significant

_CLOCKS = {
    "npu": "Event time includes the gaps between a call's kernels, so it may exceed their sum.",
    "cuda": "Event time includes the gaps between a call's kernels, so it may exceed their sum.",
    "cpu": "On a CPU the kernels are torch's operators, and the profiler adds its own time to each.",
}


def _lines(rows: list[dict[str, Any]]) -> Iterator[list[str]]:
    case = rows[0]
    if case["kernels"] is None:
        yield [case["case_id"], case["status"], "", ""]
        return
    yield [
        case["case_id"],
        plural(case["kernels"], "kernel"),
        significant(case["kernels_us"]),
        significant(case["device_us"]),
    ]
    for row in rows[: case["kernels"]]:
        yield [f"  {row['kernel']}", row["core"] or "", significant(row["kernel_us"]), ""]


def print_kernels(frame: pd.DataFrame) -> None:
    rows = list(records(frame))
    say(f"Run {rows[0]['run_id']}: {rows[0]['backend'].upper()} {rows[0]['soc']}", "bold")
    cases = [list(own) for _, own in groupby(rows, key=lambda row: row["case_id"])]
    header = ["\ncase and kernels", "", "profiler\nus", "device\nus"]
    print_table(header, (line for own in cases for line in _lines(own)), right=[2, 3])
    say()
    say(f"The device time is measured as in `run`, with the profiler off. {_CLOCKS[rows[0]['backend']]}")
    for row in [row for row in rows if row["status"] != "ok"][:10]:
        say(f"{row['status']}: {row['case_id']}: {row['reason']}")
