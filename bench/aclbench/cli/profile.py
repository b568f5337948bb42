"""`profile`."""

from typing import Any

from typer import Exit

from aclbench.cli.shared import Format, OutputFormat, Plots, Results, emit
from aclbench.cli.sweepflags import Targets, with_sweep_flags
from aclbench.errors import FINDING, NothingToDo


@with_sweep_flags
def profile(
    targets: Targets = None,
    *,
    results: Results = None,
    plots: Plots = "plots",
    output: OutputFormat = Format.table,
    **flags: Any,
) -> None:
    """Show the kernels behind each case, and write a trace."""
    from aclbench.api.profile import profile_request
    from aclbench.execution.request import make_request
    from aclbench.model import FAILURES
    from aclbench.views.profile import profile_view

    rows = profile_request(make_request(targets or (), flags, results=results, plots=plots, progress=True))
    emit(rows, output, profile_view(rows))
    if rows["status"].isin(FAILURES).any():
        raise Exit(FINDING)
    if not (rows["status"] == "ok").any():
        raise NothingToDo("no case could be profiled; each row gives its reason")
