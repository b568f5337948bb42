"""`check`."""

from __future__ import annotations

import logging
import os
from contextlib import suppress
from typing import TYPE_CHECKING

from typer import Exit

from aclbench.cli.shared import (
    CaseFilter,
    DtypeFilter,
    Format,
    Gate,
    Junit,
    OpFilter,
    OutputFormat,
    Results,
    Run,
    Threshold,
    emit,
)
from aclbench.model import NO_FILTERS, Filters

if TYPE_CHECKING:
    from aclbench.store.reader import PathLike

log = logging.getLogger(__name__)


def drop_old_junit(file: str | None) -> None:
    """An earlier run's verdicts must not outlive a command that ends before it has its own."""
    if file is not None and os.path.isfile(path := os.path.expanduser(file)):
        with suppress(OSError):  # writing it says why
            os.remove(path)


def report_check(
    run_reference: PathLike,
    results: PathLike | None,
    threshold: float | str,
    gate: str,
    output: Format,
    junit: PathLike | None,
    filters: Filters = NO_FILTERS,
) -> int:
    """Print a run's verdicts and return the exit code."""
    from aclbench.api import check as api
    from aclbench.views.check import check_view, conclusion

    checked = api.examine(run_reference, results, threshold, gate, filters)
    if junit is not None:
        api.write_junit(checked, junit)
    emit(checked.rows, output, check_view(checked), md_is_view=True)
    if output is not Format.table:
        log.info("%s", conclusion(checked))
    return checked.exit_code


def check(
    run: Run = "latest",
    op: OpFilter = None,
    dtype: DtypeFilter = None,
    case: CaseFilter = None,
    threshold: Threshold = "5",
    gate: Gate = "device",
    junit: Junit = None,
    results: Results = None,
    output: OutputFormat = Format.table,
) -> None:
    """Judge a run against the earlier runs of its series.

    Exits 1 if a case regressed or broke, and 3 if too few cases could be judged.
    """
    drop_old_junit(junit)
    raise Exit(report_check(run, results, threshold, gate, output, junit, Filters(op, dtype, case)))
