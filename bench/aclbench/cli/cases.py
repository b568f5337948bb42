"""`cases`."""

import logging
import shlex
from typing import Annotated

from typer import Argument, Option

from aclbench.cli.shared import Encoding, Format, OutputFormat, Results, emit
from aclbench.cli.sweepflags import OpsFile

log = logging.getLogger(__name__)


def cases(
    paths: Annotated[
        list[str],
        Argument(metavar="PATH...", help="Profiler output, TensorCast's tables, ATK or TTK cases, or a run."),
    ],
    sweep: Annotated[str, Option("--output", "-o", metavar="SWEEP.yaml", help="The sweep file to write.")],
    top: Annotated[int | None, Option("--top", metavar="N", help="Keep the N heaviest cases.")] = None,
    ops_file: OpsFile = None,
    encoding: Encoding = None,
    results: Results = None,
    output: OutputFormat = Format.table,
) -> None:
    """Make a sweep from a profile, the vendor's test cases or a stored run."""
    from aclbench.api import cases as api
    from aclbench.views.cases import cases_view

    frame = api.cases(paths, output=sweep, top=top, encoding=encoding, ops_file=ops_file, results=results)
    emit(frame, output, cases_view(frame))
    log.info("Wrote %s; `aclbench run %s` measures it", sweep, shlex.quote(sweep))
