"""`import`: the runs that were stored."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from aclbench.render.blocks import Block, Column, Conclusion, Table
from aclbench.store.schema import records
from aclbench.units import plural
from aclbench.views.columns import RUN, SOC, count


def import_view(frame: pd.DataFrame) -> Iterator[Block]:
    fate = Column("", lambda row: "stored" if row["stored"] else "skipped")
    yield Table([RUN, SOC, count("rows", "rows"), fate], list(records(frame)))
    stored = int(frame["stored"].sum())
    skipped = f"; skipped {len(frame) - stored:,} already stored" if stored < len(frame) else ""
    yield Conclusion(f"Imported {plural(stored, 'run')}{skipped}")
