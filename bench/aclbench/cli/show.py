"""`show`."""

import logging

from aclbench.cli.shared import CaseFilter, DtypeFilter, Format, OpFilter, OutputFormat, Results, Run, emit
from aclbench.model import Filters

log = logging.getLogger(__name__)


def show(
    run: Run = "latest",
    op: OpFilter = None,
    dtype: DtypeFilter = None,
    case: CaseFilter = None,
    results: Results = None,
    output: OutputFormat = Format.table,
) -> None:
    """Print every row of one run."""
    from aclbench.analysis.filters import narrow
    from aclbench.api.load import find_runs, rows_of
    from aclbench.views.hotspots import hotspots_view
    from aclbench.views.show import run_view
    from aclbench.views.step import run_step

    stored = find_runs([run], results)
    whole, filters = rows_of(stored), Filters(op, dtype, case)
    frame = narrow(whole, filters)
    if frame.empty and (op or dtype or case):
        log.warning("no row of run %s fits the filters", stored[0].id)
    manifest = stored[0].manifest
    view = (
        hotspots_view(whole, manifest, filters) if manifest.source == "profile" else run_view(frame, manifest)
    )
    emit(frame, output, view, lead=run_step(frame, manifest))
