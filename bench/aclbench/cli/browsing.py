"""`runs`, `show` and `plot`."""

from __future__ import annotations

import logging
from typing import Annotated

from typer import Argument

from aclbench.cli.shared import (
    RUN_HELP,
    CaseFilter,
    DtypeFilter,
    Format,
    ImageFormat,
    OpFilter,
    OutputFormat,
    PictureFormat,
    Plots,
    Results,
    emit,
)
from aclbench.errors import NothingToDo

log = logging.getLogger(__name__)


def runs(results: Results = None, output: OutputFormat = Format.table) -> None:
    """List the stored runs, oldest first."""
    from aclbench.api import browsing
    from aclbench.report.listings import print_runs

    frame = browsing.runs(results)
    if frame.empty:
        log.info("No runs are stored yet; `aclbench run` makes one")
    emit(frame, output, lambda: print_runs(frame))


def show(
    run: Annotated[str, Argument(metavar="RUN", help=RUN_HELP)] = "latest",
    op: OpFilter = None,
    dtype: DtypeFilter = None,
    case: CaseFilter = None,
    results: Results = None,
    output: OutputFormat = Format.table,
) -> None:
    """Print one run's rows."""
    from aclbench.analysis.narrow import narrow
    from aclbench.api.browsing import find_runs, rows_of
    from aclbench.report.profiletable import print_profile
    from aclbench.report.rowtable import print_rows

    stored = find_runs([run], results)
    frame = narrow(rows_of(stored), op, dtype, case)
    if frame.empty and (op or dtype or case):
        log.warning("no row of run %s fits the filters", stored[0].id)
    for_people = print_profile if stored[0].manifest.source == "profile" else print_rows
    emit(frame, output, lambda: for_people(frame, stored[0].manifest))


def plot(
    runs: Annotated[list[str] | None, Argument(metavar="RUN", help=RUN_HELP)] = None,
    op: OpFilter = None,
    dtype: DtypeFilter = None,
    case: CaseFilter = None,
    results: Results = None,
    plots: Plots = "plots",
    image_format: PictureFormat = ImageFormat.png,
) -> None:
    """Draw latency and bandwidth for each SoC."""
    from aclbench.analysis.narrow import narrow
    from aclbench.api.browsing import find_runs, rows_of, save_plots

    stored = find_runs([runs], results)
    paths = save_plots(stored, narrow(rows_of(stored), op, dtype, case), plots, image_format.value)
    if not paths:
        raise NothingToDo("no measured row to draw; `aclbench show` says what became of each case")
    print(*paths, sep="\n")
