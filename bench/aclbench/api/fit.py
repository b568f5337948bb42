"""`fit`: a size curve as a fixed cost and a bandwidth."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd

from aclbench.analysis.fit import fits_frame
from aclbench.analysis.sides import Side
from aclbench.api.compare import load_sides
from aclbench.api.load import References
from aclbench.model import Filters, Names
from aclbench.store.reader import PathLike


def fitted(sides: Sequence[Side]) -> pd.DataFrame:
    return fits_frame([fit for side in sides for fit in side.fits.values()])


def fit(
    *runs: References | pd.DataFrame,
    results: PathLike | None = None,
    op: Names = None,
    dtype: Names = None,
    case: Names = None,
) -> pd.DataFrame:
    """The fixed cost and sustained bandwidth of each size curve in some runs (the latest by default)."""
    return fitted(load_sides(runs, results, Filters(op, dtype, case)))
