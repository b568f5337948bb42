"""`fit`."""

from aclbench.cli.shared import CaseFilter, DtypeFilter, Format, OpFilter, OutputFormat, Results, Runs, emit
from aclbench.errors import NothingToDo
from aclbench.model import Filters


def fit(
    runs: Runs = None,
    op: OpFilter = None,
    dtype: DtypeFilter = None,
    case: CaseFilter = None,
    results: Results = None,
    output: OutputFormat = Format.table,
) -> None:
    """Split device time into a fixed cost and a bandwidth."""
    from aclbench.api.compare import load_sides
    from aclbench.api.fit import fitted
    from aclbench.views.fit import fit_view

    sides = load_sides([runs], results, Filters(op, dtype, case))
    frame = fitted(sides)
    emit(frame, output, fit_view(sides), md_is_view=True)
    if frame[["fixed_us", "gbps"]].isna().all(axis=None):
        why = frame["note"].iloc[0] if len(frame) else "no timed case is left; see `aclbench show`"
        raise NothingToDo(f"nothing could be fitted: {why}")
