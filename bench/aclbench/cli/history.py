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
    from aclbench.api.check import parse_threshold
    from aclbench.api.history import trends
    from aclbench.views.history import history_view

    filters = Filters([*(names or ()), *(op or ())], dtype, case)
    found = trends(results, filters, threshold, None if no_plots else plots, image_format.value)
    emit(found.changes, output, history_view(found.series, parse_threshold(threshold)))
    tell_drawn(found.drawn)
