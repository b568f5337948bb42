"""`plot`."""

from aclbench.cli.shared import (
    CaseFilter,
    DtypeFilter,
    ImageFormat,
    OpFilter,
    PictureFormat,
    Plots,
    Results,
    Runs,
)
from aclbench.errors import NothingToDo
from aclbench.model import Filters


def plot(
    runs: Runs = None,
    op: OpFilter = None,
    dtype: DtypeFilter = None,
    case: CaseFilter = None,
    results: Results = None,
    plots: Plots = "plots",
    image_format: PictureFormat = ImageFormat.png,
) -> None:
    """Draw latency and bandwidth for each SoC."""
    from aclbench.analysis.filters import narrow
    from aclbench.api.load import find_runs, rows_of
    from aclbench.api.plot import save_plots

    stored = find_runs([runs], results)
    paths = save_plots(stored, narrow(rows_of(stored), Filters(op, dtype, case)), plots, image_format.value)
    if not paths:
        raise NothingToDo("no measured row to draw; `aclbench show` says what became of each case")
    print(*paths, sep="\n")
