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
    from aclbench.api.plot import plot_runs

    _, paths = plot_runs([runs], results, Filters(op, dtype, case), plots, image_format.value, x)
    if not paths:
        raise NothingToDo("no measured row to draw; `aclbench show` says what became of each case")
    print(*paths, sep="\n")
