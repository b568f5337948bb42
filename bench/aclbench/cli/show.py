"""`show`."""

import logging
from typing import Annotated

from typer import Option

from aclbench.cli.shared import CaseFilter, DtypeFilter, Format, OpFilter, OutputFormat, Results, Run, emit
from aclbench.errors import NothingToDo
from aclbench.model import Filters

log = logging.getLogger(__name__)


def show(
    run: Run = "latest",
    op: OpFilter = None,
    dtype: DtypeFilter = None,
    case: CaseFilter = None,
    steps: Annotated[bool, Option("--steps", help="Print a model's steps in place of its cases.")] = False,
    results: Results = None,
    output: OutputFormat = Format.table,
) -> None:
    """Print every row of one run."""
    from aclbench.analysis.step import steps_frame
    from aclbench.api.compare import load_sides
    from aclbench.views.hotspots import hotspots_view
    from aclbench.views.show import run_view, steps_view
    from aclbench.views.step import run_steps

    (side,) = load_sides([run], results, filters := Filters(op, dtype, case))
    if side.rows.empty and (op or dtype or case):
        log.warning("no row of run %s fits the filters", side.manifest.run_id)
    if steps and not side.steps:
        raise NothingToDo(f"run {side.manifest.run_id} has no step; give its sweep's cases `calls`")
    if steps:
        emit(steps_frame(side.steps), output, steps_view(side), lead=run_steps(side))
    elif side.manifest.source == "profile":
        emit(side.rows, output, hotspots_view(side.whole.rows, side.manifest, filters))
    else:
        emit(side.rows, output, run_view(side), lead=run_steps(side))
