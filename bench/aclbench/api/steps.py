"""`show --steps`: the steps of a model's run."""

from __future__ import annotations

import pandas as pd

from aclbench.analysis.step import steps_frame
from aclbench.api.compare import Run, load_sides
from aclbench.model import Filters, Names
from aclbench.store.reader import PathLike


def steps(
    run: Run = "latest",
    *,
    results: PathLike | None = None,
    op: Names = None,
    dtype: Names = None,
    case: Names = None,
) -> pd.DataFrame:
    """A row for each step of a run whose cases have `calls`, in each cache state, mode and implementation."""
    return steps_frame(load_sides([run], results, Filters(op, dtype, case))[0].steps)
