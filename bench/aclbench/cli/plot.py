"""`plot`."""

from aclbench.cli.shared import (
    Along,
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
    x: Along = None,
) -> None:
    """Draw latency and bandwidth for each SoC."""
    from aclbench.analysis.filters import narrow
    from aclbench.analysis.sizes import require_size
    from aclbench.api.load import find_runs, rows_of
    from aclbench.api.plot import save_plots

    stored = find_runs([runs], results)
    rows = narrow(rows_of(stored), Filters(op, dtype, case))
    require_size(x, rows["sizes"])
    paths = save_plots(stored, rows, plots, image_format.value, x)
    if not paths:
        raise NothingToDo("no measured row to draw; `aclbench show` says what became of each case")
    print(*paths, sep="\n")
