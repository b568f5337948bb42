"""`accept`: the new normal of each case."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from aclbench.gate.wording import METRIC_NAMES, amount, percent
from aclbench.render.blocks import Block, Column
from aclbench.store.schema import Row, records
from aclbench.views.columns import first_rows, number

_MOST_ROWS = 30


def _figures(row: Row) -> tuple[str, str, str]:
    if row["level"] is None:
        return "", "", ""
    return METRIC_NAMES[row["metric"]], percent(row["change"]), amount(row["level"], row["metric"])


def accept_view(frame: pd.DataFrame) -> Iterator[Block]:
    columns = [
        *(Column("case", 0), Column("was", 1, whole=True), Column("metric", 2, whole=True)),
        *(number("change", 3, str), number("new normal", 4, str)),
    ]
    rows = [
        (row["case_id"], row["verdict"] if row["status"] == "ok" else row["status"], *_figures(row))
        for row in records(frame)
    ]
    yield first_rows(columns, rows, _MOST_ROWS)
