"""`run`, `merge` and `doctor`."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option
from typer.core import TyperCommand

from aclbench.cli.catalogue import OpsFile
from aclbench.cli.comparing import compare
from aclbench.cli.shared import Format, OutputFormat, Plots, Results, Threshold, emit
from aclbench.cli.sweepflags import (
    Attr,
    Cache,
    DeviceName,
    Dtype,
    FillerKind,
    Inplace,
    Label,
    Layout,
    Numel,
    Seed,
    Shape,
    Targets,
    Timeout,
)
from aclbench.cli.tracking import Gate, Junit, report_check
from aclbench.errors import FINDING, FINE, NOTHING, InputError, NothingToDo

if TYPE_CHECKING:
    from aclbench.api.cluster import Harvest
    from aclbench.store.reader import PathLike, StoredRun

log = logging.getLogger(__name__)

_ANY_INCOMPLETE = "latest incomplete"
_NO_CASE = "no case could be measured; each row gives its reason"


class RunCommand(TyperCommand):
    """Lets `--resume` stand with or without its value, which typer has no way to declare."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelled = [
            f"--resume={_ANY_INCOMPLETE}" if word == "--resume" and after.startswith("-") else word
            for word, after in zip(args, [*args[1:], "-"], strict=False)
        ]
        return super().parse_args(ctx, spelled)


def run(
    targets: Targets = None,
    dtype: Dtype = None,
    shape: Shape = None,
    numel: Numel = None,
    inplace: Inplace = None,
    layout: Layout = None,
    cache: Cache = None,
    attr: Attr = None,
    ops_file: OpsFile = None,
    shard: Annotated[str | None, Option("--shard", metavar="I/N", help="Only part I of N, from 1.")] = None,
    device: DeviceName = None,
    cluster: Annotated[
        str | None,
        Option("--cluster", metavar="ADDRESS", help="A Ray head's HOST:PORT: one run for each SoC there."),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the planned rows and measure nothing.")] = False,
    soc: Annotated[
        str | None,
        Option("--soc", metavar="NAME", help="The SoC that --dry-run plans for, or those --cluster uses."),
    ] = None,
    label: Label = None,
    timeout: Timeout = None,
    budget: Annotated[
        str | None, Option("--budget", metavar="DURATION", help="For the whole run, such as 10m.")
    ] = None,
    resume: Annotated[
        str | None,
        Option("--resume", metavar="[RUN]", help="Finish a run; by default the latest incomplete one."),
    ] = None,
    peak_gbps: Annotated[
        float | None, Option("--peak-gbps", metavar="GBPS", help="The roof, in place of a measured copy.")
    ] = None,
    seed: Seed = None,
    filler: FillerKind = None,
    check: Annotated[
        bool, Option("--check", help="Then judge it as `check` does, measuring the suspects again.")
    ] = False,
    threshold: Threshold = "5",
    gate: Gate = "device",
    junit: Junit = None,
    results: Results = None,
    plots: Plots = "plots",
    no_plots: Annotated[bool, Option("--no-plots", help="Draw nothing.")] = False,
    output: OutputFormat = Format.table,
) -> None:
    """Measure a sweep, store it, print it and draw it."""
    from aclbench.api import measuring
    from aclbench.api.request import request_of

    request = request_of(locals(), plots=None if no_plots else plots, progress=True)
    if check or cluster is not None:
        measuring.require_judgeable(threshold, gate)
    if not check and junit is not None:
        raise InputError("--junit: writes the verdicts of --check; add --check")
    resumed = resume == _ANY_INCOMPLETE or resume
    if dry_run:
        from aclbench.report.rowtable import print_plan

        planned = measuring.plan(request, soc, resumed, cluster)
        emit(planned, output, lambda: print_plan(planned))
        return
    if cluster is not None:
        from aclbench.api.cluster import carry_out

        harvest = carry_out(cluster, request, resumed, soc, check)
        raise Exit(_present_harvest(harvest, threshold, output, request.plots))
    stored = measuring.carry_out(request, resumed, soc)
    # With --check, the verdicts are the data on standard output.
    code = present(stored, None if check else output, request.plots)
    if check:
        measuring.confirm(stored, request, threshold, gate)
        code = report_check(stored.folder, results, threshold, gate, output, junit)
    elif code == NOTHING:
        raise NothingToDo(_NO_CASE)
    raise Exit(code)


def present(stored: StoredRun, output: Format | None, plots: PathLike | None) -> int:
    """Print and draw a run that was just stored, and return the exit code that its rows call for."""
    from aclbench.api.browsing import save_plots
    from aclbench.model import FAILURES
    from aclbench.report.rowtable import print_rows
    from aclbench.store.schema import to_frame

    rows = to_frame(stored.rows())
    if output is not None:
        emit(rows, output, lambda: print_rows(rows, stored.manifest))
    log.info("Stored %s", stored.folder)
    for path in [] if plots is None else save_plots([stored], rows, plots):
        log.info("Drew %s", path)
    if rows["status"].isin(FAILURES).any():
        return FINDING
    return FINE if (rows["status"] == "ok").any() else NOTHING


def _present_harvest(harvest: Harvest, threshold: str, output: Format, plots: PathLike | None) -> int:
    """A cluster's complete runs: their comparison, or the rows of the only one."""
    runs = harvest.runs
    codes = [present(run, output if len(runs) == 1 else None, None) for run in runs]
    for run, code in zip(runs, codes, strict=True):
        if code == FINDING and len(runs) > 1:
            log.warning("cases failed on %s; `aclbench show %s` says why", run.manifest.soc, run.id)
    if len(runs) > 1:
        base, new, *more = (str(run.folder) for run in runs)
        try:
            compare(base, new, more, threshold=threshold, results=str(runs[0].folder.parent), output=output)
        except NothingToDo as error:
            log.warning("%s", error)
    for path in [] if plots is None else harvest.draw(plots):
        log.info("Drew %s", path)
    if harvest.stopped:
        raise harvest.stopped
    if set(codes) == {NOTHING}:
        raise NothingToDo(_NO_CASE)
    return FINDING if FINDING in codes else FINE


def merge(
    runs: Annotated[list[str], Argument(metavar="RUN...", help="Each shard's id or folder.")],
    results: Results = None,
    output: OutputFormat = Format.table,
) -> None:
    """Make one run of the shards of a sweep. Exits 1 if one is missing."""
    from aclbench.api.merging import merge_runs

    merged = merge_runs(runs, results=results)
    present(merged, output, None)
    raise Exit(FINE if merged.manifest.complete else FINDING)


def doctor(device: DeviceName = None, output: OutputFormat = Format.table) -> None:
    """Check this machine, and test the method on its device."""
    from aclbench.api.examining import doctor as examine
    from aclbench.report.listings import print_findings

    findings = examine(device)
    emit(findings, output, lambda: print_findings(findings))
    problems = findings[findings["level"] == "problem"]
    raise Exit(FINE if problems.empty else NOTHING if "device" in set(problems["check"]) else FINDING)
