"""`history`."""

from typing import Annotated

from typer import Argument, Option

from aclbench.cli.shared import (
    CaseFilter,
    DtypeFilter,
    Format,
    ImageFormat,
    OpFilter,
    OutputFormat,
    PictureFormat,
    Plots,
    Results,
    Threshold,
    emit,
    tell_drawn,
)
from aclbench.model import Filters


def history(
    names: Annotated[list[str] | None, Argument(metavar="OP", help="Only these operators.")] = None,
    op: OpFilter = None,
    dtype: DtypeFilter = None,
    case: CaseFilter = None,
    threshold: Threshold = "5",
    results: Results = None,
    plots: Plots = "plots",
    no_plots: Annotated[bool, Option("--no-plots", help="Draw nothing.")] = False,
    image_format: PictureFormat = ImageFormat.png,
    output: OutputFormat = Format.table,
) -> None:
    """List each case's change points, and draw its trend."""
    from aclbench.api import history as api
    from aclbench.api.check import parse_threshold
    from aclbench.api.plot import write_figures
    from aclbench.views.history import history_view

    found = api.trends(results, Filters([*(names or ()), *(op or ())], dtype, case), threshold)
    emit(found.changes, output, history_view(found.series, parse_threshold(threshold)))
    if not no_plots:
        tell_drawn(write_figures(found.figures(), plots, image_format.value))
