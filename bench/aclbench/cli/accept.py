"""`accept`."""

from typing import Annotated

from typer import Option

from aclbench.cli.shared import (
    CaseFilter,
    DtypeFilter,
    Format,
    Gate,
    OpFilter,
    OutputFormat,
    Results,
    Run,
    Threshold,
    emit,
)


def accept(
    reason: Annotated[str, Option("--reason", metavar="TEXT", help="Why; it is stored with the acceptance.")],
    run: Run = "latest",
    op: OpFilter = None,
    dtype: DtypeFilter = None,
    case: CaseFilter = None,
    every: Annotated[bool, Option("--all", help="Every finding, as when no filter is given.")] = False,
    threshold: Threshold = "5",
    gate: Gate = "device",
    results: Results = None,
    output: OutputFormat = Format.table,
) -> None:
    """Take a run's findings as the new normal, for chosen cases or all."""
    from aclbench.api import accept as api
    from aclbench.errors import InputError
    from aclbench.views.accept import accept_view

    if every and (op or dtype or case):
        raise InputError("--all: contradicts --op, --dtype and --case; drop it, or drop them")
    frame = api.accept(
        run, reason=reason, results=results, op=op, dtype=dtype, case=case, threshold=threshold, gate=gate
    )
    emit(frame, output, accept_view(frame))
