"""`runs`."""

import logging

from aclbench.cli.shared import Format, OutputFormat, Results, emit

log = logging.getLogger(__name__)


def runs(results: Results = None, output: OutputFormat = Format.table) -> None:
    """List the stored runs, oldest first."""
    from aclbench.api import runs as api
    from aclbench.views.runs import runs_view

    frame = api.runs(results)
    if frame.empty:
        log.info("No runs are stored yet; `aclbench run` makes one")
    emit(frame, output, runs_view(frame))
