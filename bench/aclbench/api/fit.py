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
    """The fixed cost and sustained bandwidth of each size curve in some runs (the latest by default).

    fixed_us: the device time of a call that moves nothing; null under a fifth of the shortest time.
    gbps, peak_share: the bandwidth and its share of the roof; null unless the largest size takes twice the
        fixed cost. A warm curve has no share, and is fitted on sizes up to half of L2.
    half_bytes, half_numel: the size at which a call reaches half of that bandwidth.
    host_us: the median of the query plus the launch.
    host_bytes, host_numel: the size below which the host takes longer than the device; 0 means never.
    inplace_speedup: the time out of place over the time in place, as a geometric mean.
    misfit, note: the largest relative distance of a time from the line, and why a figure is null.
    """
    return fitted(load_sides(runs, results, Filters(op, dtype, case)))
