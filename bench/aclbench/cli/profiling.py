"""`profile`."""

from __future__ import annotations

from typer import Exit

from aclbench.cli.catalogue import OpsFile
from aclbench.cli.shared import Format, OutputFormat, Plots, Results, emit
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
from aclbench.errors import FINDING, NothingToDo


def profile(
    targets: Targets = None,
    dtype: Dtype = None,
    shape: Shape = None,
    numel: Numel = None,
    inplace: Inplace = None,
    layout: Layout = None,
    cache: Cache = None,
    attr: Attr = None,
    ops_file: OpsFile = None,
    device: DeviceName = None,
    label: Label = None,
    timeout: Timeout = None,
    seed: Seed = None,
    filler: FillerKind = None,
    results: Results = None,
    plots: Plots = "plots",
    output: OutputFormat = Format.table,
) -> None:
    """Show the kernels behind each case, and write a trace."""
    from aclbench.api.profiling import profile_request
    from aclbench.api.request import request_of
    from aclbench.model import FAILURES
    from aclbench.report.kerneltable import print_kernels

    rows = profile_request(request_of(locals(), progress=True))
    emit(rows, output, lambda: print_kernels(rows))
    if rows["status"].isin(FAILURES).any():
        raise Exit(FINDING)
    if not (rows["status"] == "ok").any():
        raise NothingToDo("no case could be profiled; each row gives its reason")
