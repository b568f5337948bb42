"""`show`."""

from __future__ import annotations

import logging
from typing import Annotated

from typer import Argument

from aclbench.cli.shared import (
    RUN_HELP,
    CaseFilter,
    DtypeFilter,
    Format,
    OpFilter,
    OutputFormat,
    Results,
    emit,
)

log = logging.getLogger(__name__)


def show(
    run: Annotated[str, Argument(metavar="RUN", help=RUN_HELP)] = "latest",
    op: OpFilter = None,
    dtype: DtypeFilter = None,
    case: CaseFilter = None,
    results: Results = None,
    output: OutputFormat = Format.table,
) -> None:
    """Print one run's rows."""
    from aclbench.analysis.filters import narrow
    from aclbench.api.load import find_runs, rows_of
    from aclbench.views.hotspots import hotspots_view
    from aclbench.views.show import run_view

    stored = find_runs([run], results)
    frame = narrow(rows_of(stored), op, dtype, case)
    if frame.empty and (op or dtype or case):
        log.warning("no row of run %s fits the filters", stored[0].id)
    view = hotspots_view if stored[0].manifest.source == "profile" else run_view
    emit(frame, output, view(frame, stored[0].manifest))
