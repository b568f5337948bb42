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
    """A row for each step of a run whose cases have `calls`, in each cache state, mode and implementation.

    sizes, dtype, cache, mode, impl: which step it is.
    total_us, cases, calls: its device time, and what that adds up.
    flops, bytes: of the same calls; `bytes` is null unless every case has a count.
    missing, missing_cases, missing_calls: the operators that are left out and why, and their totals.
    floor_us: the sum of the cases' times at their roofs, if each has one.
    tokens, tokens_per_s: of the step, and of a second of device time. A part of a step has no rate.
    weight_bytes, cache_bytes, fits: what a card holds, and whether it has room for that alone.
    collectives, collective_bytes: those that the step leaves out, and the bytes of all their tensors.
    """
    return steps_frame(load_sides([run], results, Filters(op, dtype, case))[0].steps)
