"""`hotspots`: where an imported profile's time goes."""

from __future__ import annotations

import pandas as pd

from aclbench.analysis.hotspots import hotspots as rank_operators
from aclbench.api.load import find_runs, rows_of
from aclbench.errors import InputError
from aclbench.store.reader import PathLike


def hotspots(run: PathLike = "latest", results: PathLike | None = None) -> pd.DataFrame:
    """Where an imported profile's time goes: a row for each kernel type, heaviest first."""
    stored = find_runs([run], results)
    if stored[0].manifest.source != "profile":
        raise InputError(f"run {stored[0].id} is not a profile; name one that `aclbench import` stored")
    return rank_operators(rows_of(stored))
