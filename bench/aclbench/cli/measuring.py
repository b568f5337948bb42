"""`run` and `doctor`."""

from __future__ import annotations

import logging
from typing import Annotated, Any

from typer import Argument, Exit, Option
from typer.core import TyperCommand

from aclbench.cli.catalogue import OpsFile
from aclbench.cli.shared import Format, OutputFormat, Plots, Results, emit
from aclbench.errors import FINDING, FINE, NOTHING, NothingToDo

log = logging.getLogger(__name__)

_ANY_INCOMPLETE = "latest incomplete"


def _axis(name: str, metavar: str, text: str) -> Any:
    return Option(name, metavar=metavar, help=text)


Texts = list[str] | None
Targets = Annotated[
    Texts,
    Argument(
        metavar="[SWEEP.yaml | PRESET | OP...]",
        help="The presets are quick (the default), dtypes, bandwidth, all and nightly.",
    ),
]
Dtype = Annotated[Texts, _axis("--dtype", "LIST", "float16,bfloat16 or all. Per input: float32+bfloat16.")]
Shape = Annotated[
    Texts, _axis("--shape", "SHAPE", "1024x1024 or scalar. Per input: 8x1x16+4x16. Repeatable.")
]
Numel = Annotated[Texts, _axis("--numel", "LIST", "1-D sizes: 4096,65536 or 2^10..2^26.")]
Inplace = Annotated[str | None, _axis("--inplace", "no|yes|both", "Which form.  [default: both]")]
Layout = Annotated[
    Texts, _axis("--layout", "LIST", "Of the inputs: contiguous (default), transposed, strided.")
]
Cache = Annotated[
    str | None, _axis("--cache", "cold|warm|both", "Whether data starts in L2.  [default: cold]")
]
Attr = Annotated[Texts, _axis("--attr", "NAME=LIST", "alpha=1,1.2 or min=0 or out=float16. Repeatable.")]
DeviceName = Annotated[
    str | None,
    Option(
        "--device", metavar="DEVICE", help="auto (NPU, else CUDA, else CPU), npu, npu:N, cuda, cuda:N, cpu."
    ),
]
Label = Annotated[Texts, Option("--label", metavar="KEY=VALUE", help="Stored with the run. Repeatable.")]
Timeout = Annotated[str | None, Option("--timeout", metavar="SECONDS", help="For one case.  [default: 120]")]
Seed = Annotated[int | None, Option("--seed", metavar="N", help="For the inputs and the order of visits.")]
FillerKind = Annotated[
    str | None,
    Option("--filler", metavar="fill|read", help="How an NPU's or GPU's L2 is evicted.  [default: fill]"),
]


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
    device: DeviceName = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the planned rows and measure nothing.")] = False,
    soc: Annotated[
        str | None, Option("--soc", metavar="NAME", help="The SoC that --dry-run plans for.")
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
    results: Results = None,
    plots: Plots = "plots",
    no_plots: Annotated[bool, Option("--no-plots", help="Draw nothing.")] = False,
    output: OutputFormat = Format.table,
) -> None:
    """Measure a sweep, store it, print it and draw it."""
    from aclbench.api.measuring import Request, carry_out, plan
    from aclbench.runner.options import parse_device, parse_labels, parse_options

    axes = {"dtype": dtype, "shape": shape, "numel": numel, "inplace": inplace, "layout": layout}
    request = Request(
        targets=targets or (),
        flags={**axes, "cache": cache, "attr": attr, "ops_file": ops_file},
        device=None if device is None else parse_device(device),
        options=parse_options(timeout, budget, peak_gbps, seed, filler),
        labels=parse_labels(label),
        results=results,
        plots=None if no_plots else plots,
        progress=True,
    )
    if dry_run:
        from aclbench.report.rowtable import print_plan

        planned = plan(request, soc)
        emit(planned, output, lambda: print_plan(planned))
        return
    stored = carry_out(request, resume == _ANY_INCOMPLETE or resume, soc)

    from aclbench.api.browsing import rows_of, save_plots
    from aclbench.model import FAILURES
    from aclbench.report.rowtable import print_rows

    rows = rows_of([stored])
    emit(rows, output, lambda: print_rows(rows, stored.manifest))
    log.info("Stored %s", stored.folder)
    for path in [] if no_plots else save_plots([stored], rows, plots):
        log.info("Drew %s", path)
    if rows["status"].isin(FAILURES).any():
        raise Exit(FINDING)
    if not (rows["status"] == "ok").any():
        raise NothingToDo("no case could be measured; each row gives its reason")


def doctor(device: DeviceName = None, output: OutputFormat = Format.table) -> None:
    """Check that this machine can measure, and test the method on its device."""
    from aclbench.api.examining import doctor as examine
    from aclbench.report.listings import print_findings

    findings = examine(device)
    emit(findings, output, lambda: print_findings(findings))
    problems = findings[findings["level"] == "problem"]
    raise Exit(FINE if problems.empty else NOTHING if "device" in set(problems["check"]) else FINDING)
