"""The busiest pipe of each profiled kernel."""

from __future__ import annotations

import pandas as pd

from aclbench.store.schema import PIPES


def pipe_shares(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.reindex(columns=list(PIPES)).astype("float64")


def with_busiest(rows: pd.DataFrame) -> pd.DataFrame:
    """With `busiest`, a pipe's name, and `busiest_share`. Both are null where no pipe was counted."""
    shares = pipe_shares(rows)
    most = shares.max(axis=1)
    return rows.assign(
        busiest=shares.fillna(-1).idxmax(axis=1).map(PIPES).where(most.notna()), busiest_share=most
    )
