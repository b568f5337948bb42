"""`cases`: the heaviest cases of a profile, then the summary. The sweep file lists them all."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from aclbench.render.blocks import Block, Statement
from aclbench.store.schema import records
from aclbench.views.columns import CALLS, CASE, SHARE, first_rows, share

_MOST_CASES = 15


def cases_view(frame: pd.DataFrame) -> Iterator[Block]:
    timed = frame.dropna(subset=["case_id", "share"])
    rows = list(records(timed.assign(covered=timed["share"].cumsum())))
    yield first_rows([CASE, CALLS, SHARE, share("covered\n%", "covered")], rows, _MOST_CASES)
    first, *rest = frame.attrs["summary"]
    yield Statement(first, rest)
