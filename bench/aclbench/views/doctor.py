"""`doctor`: each check with its remedy."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import pandas as pd

from aclbench.render.blocks import Block, Note, Statement
from aclbench.store.schema import records
from aclbench.units import plural


def doctor_view(frame: pd.DataFrame) -> Iterator[Block]:
    width = max(map(len, frame["check"]))
    for row in records(frame):
        remedy = f"\n-> {row['remedy']}" if row["remedy"] else ""
        yield Note(row["detail"] + remedy, label=f"{row['level']:<8}{row['check']:<{width}}  ")
    levels = Counter(frame["level"])
    yield Statement(f"{plural(levels['problem'], 'problem')}, {plural(levels['warning'], 'warning')}")
