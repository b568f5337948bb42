"""`run`."""

import logging
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option
from typer.core import TyperCommand

from aclbench.cli.check import drop_old_junit, report_check
from aclbench.cli.compare import compare
from aclbench.cli.shared import (
    Along,
    Format,
    Gate,
    Junit,
    OutputFormat,
    Results,
    Threshold,
    emit,
    tell_drawn,
    tell_extras,
)
from aclbench.cli.sweepflags import Targets, with_flags_of_run
from aclbench.errors import FINDING, FINE, NOTHING, InputError, NothingToDo

if TYPE_CHECKING:
    from aclbench.store.reader import StoredRun

log = logging.getLogger(__name__)

_ANY_INCOMPLETE = "latest incomplete"


class RunCommand(TyperCommand):
    """Lets `--resume` stand with or without its value, which typer has no way to declare."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelled = [
            f"--resume={_ANY_INCOMPLETE}" if word == "--resume" and after.startswith("-") else word
            for word, after in zip(args, [*args[1:], "-"], strict=False)
        ]
        return super().parse_args(ctx, spelled)


@with_flags_of_run
def run(
    targets: Targets = None,
    *,
    cluster: Annotated[
        str | None,
        Option("--cluster", metavar="ADDRESS", help="A Ray head's HOST:PORT: one run for each SoC there."),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the planned rows and measure nothing.")] = False,
    steps: Annotated[bool, Option("--steps", help="Print a model's steps in place of its cases.")] = False,
    soc: Annotated[
        str | None,
        Option("--soc", metavar="NAME", help="The SoC that --dry-run plans for, or those --cluster uses."),
    ] = None,
    resume: Annotated[
        str | None,
        Option("--resume", metavar="[RUN]", help="Finish a run; by default the latest incomplete one."),
    ] = None,
    check: Annotated[
        bool, Option("--check", help="Then judge it as `check` does, measuring the suspects again.")
    ] = False,
    threshold: Threshold = "5",
    gate: Gate = "device",
    junit: Junit = None,
    results: Results = None,
    plots: Annotated[
        str | None,
        Option(
            "--plots",
            metavar="DIR",
            help="For the pictures.  [default: plots, unless it is one case of a function]",
        ),
    ] = None,
    no_plots: Annotated[bool, Option("--no-plots", help="Draw nothing.")] = False,
    x: Along = None,
    output: OutputFormat = Format.table,
    **flags: Any,
) -> None:
    """Measure a sweep, store it, sum it up and draw it."""
    from aclbench.runner.standby import Standby

    if not check and junit is not None:
        raise InputError("--junit: writes the verdicts of --check; add --check")
    drop_old_junit(junit)
    with Standby(not dry_run and cluster is None) as standby:  # first, since torch takes longest to load
        from aclbench.api.run import carry_out, draw_runs, planned_rows, require_steps, require_x
        from aclbench.execution.request import make_request

        request = make_request(
            targets or (),
            flags,
            results=results,
            plots=None if no_plots else plots or "plots",
            progress=True,
            resume=resume == _ANY_INCOMPLETE or resume,
            cluster=cluster,
            soc=soc,
            standby=standby,
        )
        if not dry_run and output is Format.table:
            import_module("aclbench.views.summary")  # now, while the worker loads torch
        require_x(request, x)
        if steps:
            require_steps(request, dry_run)
        finished = None if dry_run else carry_out(request, check, threshold, gate)
    if finished is None:
        from aclbench.analysis.step import steps_frame
        from aclbench.views.show import plan_view
        from aclbench.views.step import planned_steps_view

        planned, side = planned_rows(request)
        if steps and side:
            emit(steps_frame(side.steps), output, planned_steps_view(side))
        else:
            emit(planned, output, plan_view(planned, side))
        return
    # With --check the verdicts are the data on standard output, and with several runs their comparison is.
    alone = len(finished.runs) == 1
    codes = [
        present(stored, output if alone and not check else None, threshold, x, steps)
        for stored in finished.runs
    ]
    if len(finished.runs) > 1:
        _compare(finished.runs, codes, threshold, output)
    timed = any(one.manifest.statuses.get("ok") for one in finished.runs)
    if timed and (plots or not finished.is_a_turn):
        tell_drawn(draw_runs(finished.runs, request.plots, x))
    runs = finished.require_all()
    if check:
        raise Exit(report_check(runs[0].folder, results, threshold, gate, output, junit))
    if set(codes) == {NOTHING}:
        raise NothingToDo("no case could be measured; each row gives its reason")
    raise Exit(FINDING if FINDING in codes else FINE)


def present(
    stored: "StoredRun", output: Format | None, threshold: str, x: str | None, steps: bool = False
) -> int:
    """Print a run that was just stored, and return the exit code that its rows call for."""
    from aclbench.analysis.sides import side_of
    from aclbench.analysis.step import steps_frame
    from aclbench.api.check import parse_threshold
    from aclbench.model import FAILURES
    from aclbench.store.schema import to_frame
    from aclbench.views.show import steps_view
    from aclbench.views.step import run_steps
    from aclbench.views.summary import summary_view

    rows = to_frame(stored.rows())
    if output is not None:
        side = side_of(stored.manifest, rows)
        view = steps_view(side) if steps else summary_view(side, parse_threshold(threshold), x)
        emit(steps_frame(side.steps) if steps else rows, output, view, lead=run_steps(side))
    log.info("Stored %s", stored.folder)
    tell_extras(stored, rows.loc[rows["status"] == "wrong", "case_id"])
    if rows["status"].isin(FAILURES).any():
        return FINDING
    return FINE if (rows["status"] == "ok").any() else NOTHING


def _compare(runs: Sequence["StoredRun"], codes: Sequence[int], threshold: str, output: Format) -> None:
    for one, code in zip(runs, codes, strict=True):
        if code == FINDING:
            log.warning("cases failed on %s; `aclbench show %s` says why", one.manifest.soc, one.id)
    base, new, *more = (str(one.folder) for one in runs)
    try:
        compare(base, new, more, threshold=threshold, results=str(runs[0].folder.parent), output=output)
    except NothingToDo as error:
        log.warning("%s", error)
