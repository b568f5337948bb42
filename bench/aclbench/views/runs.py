"""`runs`: the stored runs."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from aclbench.render.blocks import Block, Column, Table
from aclbench.store.schema import Row, records
from aclbench.views.columns import RUN, SOC, count


def _notes(row: Row) -> str:
    parts = (
        "" if row["complete"] else f"incomplete ({row['rows']}/{row['cases']})",
        "" if row["source"] == "measured" else f"imported {row['source']}",
        f"CANN {row['cann']}" if row["cann"] else "",
        row["labels"],
    )
    return "\n".join(filter(None, parts))


def runs_view(frame: pd.DataFrame) -> Iterator[Block]:
    columns = [RUN, SOC, count("ok", "ok"), count("failed", "failed"), Column("notes", _notes)]
    yield Table(columns, list(records(frame)))
