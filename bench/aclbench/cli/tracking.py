"""`check`, `history`, `accept` and `prune`."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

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
    Threshold,
    emit,
)

if TYPE_CHECKING:
    from aclbench.analysis.narrow import Names
    from aclbench.store.reader import PathLike

log = logging.getLogger(__name__)

Run = Annotated[str, Argument(metavar="RUN", help=RUN_HELP)]
Gate = Annotated[
    str,
    Option(
        "--gate",
        metavar="device|host|all",
        help="What fails the job; host is query and launch, all adds workspace.",
    ),
]
Junit = Annotated[str | None, Option("--junit", metavar="FILE", help="Write the verdicts as JUnit XML too.")]


def report_check(
    run_reference: PathLike,
    results: PathLike | None,
    threshold: float | str,
    gate: str,
    output: Format,
    junit: PathLike | None,
    *,
    op: Names = None,
    dtype: Names = None,
    case: Names = None,
) -> int:
    """Print a run's verdicts and return the exit code."""
    from aclbench.api import tracking
    from aclbench.report import checktable

    checked = tracking.examine(run_reference, results, threshold, gate, op=op, dtype=dtype, case=case)
    markdown = checktable.check_markdown(checked) if output is Format.md else None
    if junit is not None:
        tracking.write_junit(checked, junit)
    emit(checked.rows, output, lambda: checktable.print_check(checked), markdown)
    if output is not Format.table:
        log.info("%s", checktable.conclusion(checked))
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

    Exits 1 if a case regressed or broke, and 3 if no case has the five earlier runs that it needs.
    """
    raise Exit(report_check(run, results, threshold, gate, output, junit, op=op, dtype=dtype, case=case))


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
    from aclbench.api import tracking
    from aclbench.api.browsing import write_figures
    from aclbench.report.checktable import print_history

    found = tracking.trends(*names or (), results=results, op=op, dtype=dtype, case=case, threshold=threshold)
    emit(found.changes, output, lambda: print_history(found.series, tracking.parse_threshold(threshold)))
    for path in [] if no_plots else write_figures(found.figures(), plots, image_format.value):
        log.info("Drew %s", path)


def accept(
    reason: Annotated[str, Option("--reason", metavar="TEXT", help="Why; it is stored with the acceptance.")],
    run: Run = "latest",
    op: OpFilter = None,
    dtype: DtypeFilter = None,
    case: CaseFilter = None,
    every: Annotated[bool, Option("--all", help="Every finding, as when no filter is given.")] = False,
    threshold: Threshold = "5",
    results: Results = None,
    output: OutputFormat = Format.table,
) -> None:
    """Take a run's findings as the new normal, for chosen cases or all."""
    from aclbench.api import tracking
    from aclbench.errors import InputError
    from aclbench.report.checktable import print_accepted

    if every and (op or dtype or case):
        raise InputError("--all: contradicts --op, --dtype and --case; drop it, or drop them")
    frame = tracking.accept(
        run, reason=reason, results=results, op=op, dtype=dtype, case=case, threshold=threshold
    )
    emit(frame, output, lambda: print_accepted(frame))


def prune(
    older_than: Annotated[
        str, Option("--older-than", metavar="AGE", help="Runs older than this, such as 30d, 8w or 12h.")
    ] = "30d",
    keep: Annotated[int, Option("--keep", metavar="N", help="Spare the latest N runs of each series.")] = 1,
    dry_run: Annotated[bool, Option("--dry-run", help="List what would go, and remove nothing.")] = False,
    results: Results = None,
    output: OutputFormat = Format.table,
) -> None:
    """Drop old runs' raw samples. Their rows and manifests stay."""
    from aclbench.api import tracking
    from aclbench.report.terminal import say
    from aclbench.units import format_bytes, plural

    frame = tracking.prune(results=results, older_than=older_than, keep=keep, dry_run=dry_run)
    size = f"{plural(len(frame), 'run')} ({format_bytes(int(frame['bytes'].sum()))})"
    told = f"{'Would drop' if dry_run else 'Dropped'} the raw samples of {size}. Every row stays."
    emit(frame, output, lambda: say(told))


COMMANDS: dict[str, Callable[..., None]] = {
    "check": check,
    "history": history,
    "accept": accept,
    "prune": prune,
}
