"""`compare`, `fit` and `report`."""

from __future__ import annotations

import logging
from collections.abc import Callable
from enum import Enum
from typing import Annotated

from typer import Argument, Option

from aclbench.cli.shared import (
    RUN_HELP,
    CaseFilter,
    DtypeFilter,
    Format,
    ImageFormat,
    OpFilter,
    OutputFormat,
    PictureFormat,
    Results,
    Threshold,
    emit,
)
from aclbench.errors import NothingToDo

log = logging.getLogger(__name__)

Runs = Annotated[list[str] | None, Argument(metavar="RUN", help=RUN_HELP)]


class Group(str, Enum):
    all = "all"
    op = "op"
    dtype = "dtype"
    size_class = "size_class"


def compare(
    base: Annotated[str, Argument(metavar="BASE", help=RUN_HELP)],
    new: Annotated[str, Argument(metavar="NEW", help="The run to judge against BASE.")],
    more: Annotated[list[str] | None, Argument(metavar="MORE", help="Others to judge against it.")] = None,
    op: OpFilter = None,
    dtype: DtypeFilter = None,
    case: CaseFilter = None,
    threshold: Threshold = "5",
    by: Annotated[Group | None, Option("--by", help="Print only geometric means, not each case.")] = None,
    results: Results = None,
    plots: Annotated[
        str | None, Option("--plots", metavar="DIR", help="Draw the runs together here.")
    ] = None,
    image_format: PictureFormat = ImageFormat.png,
    output: OutputFormat = Format.table,
) -> None:
    """Set runs side by side, on one SoC or across SoCs."""
    from aclbench.analysis.compare import geomeans
    from aclbench.analysis.sides import cautions, differences
    from aclbench.api import comparing
    from aclbench.report.comparetables import comparison_blocks
    from aclbench.report.tables import markdown_blocks, print_blocks

    sides = comparing.load_sides([base, new, more], results, op, dtype, case, each_once=False)
    pairs = comparing.pairs_of(sides, threshold)
    frame, told = comparing.compared(pairs), cautions(sides, pairs)
    column = None if by in (None, Group.all) else by.value
    for_people = output in (Format.table, Format.md)
    blocks = comparison_blocks(pairs, told, by and by.value) if for_people else []
    emit(
        geomeans(frame, column) if by else frame,
        output,
        lambda: print_blocks(blocks),
        markdown_blocks(blocks),
    )
    if not for_people:
        for name, values in differences(sides).items():
            log.info("%s differs: %s", name, " | ".join(value or "-" for value in values))
        for text in told:
            log.warning("%s", text)
    comparing.require_match(pairs)
    if plots is not None:
        for path in comparing.save_comparison(sides, plots, image_format.value):
            log.info("Drew %s", path)


def fit(
    runs: Runs = None,
    op: OpFilter = None,
    dtype: DtypeFilter = None,
    case: CaseFilter = None,
    results: Results = None,
    output: OutputFormat = Format.table,
) -> None:
    """Split device time into a fixed cost and a bandwidth."""
    from aclbench.api.comparing import fitted, load_sides
    from aclbench.report.fittables import fit_blocks
    from aclbench.report.tables import markdown_blocks, print_blocks

    sides = load_sides([runs], results, op, dtype, case)
    frame, blocks = fitted(sides), fit_blocks(sides)
    emit(frame, output, lambda: print_blocks(blocks), markdown_blocks(blocks))
    if frame[["fixed_us", "gbps"]].isna().all(axis=None):
        why = frame["note"].iloc[0] if len(frame) else "no timed case is left; see `aclbench show`"
        raise NothingToDo(f"nothing could be fitted: {why}")


def report(
    runs: Runs = None,
    output: Annotated[str, Option("-o", "--output", metavar="FILE.html", help="The page.")] = "report.html",
    op: OpFilter = None,
    dtype: DtypeFilter = None,
    case: CaseFilter = None,
    threshold: Threshold = "5",
    title: Annotated[str | None, Option("--title", metavar="TEXT", help="The page's heading.")] = None,
    results: Results = None,
) -> None:
    """Write one self-contained page. The first RUN is the base of the others."""
    from aclbench.api.reporting import write_report

    print(
        write_report(
            runs,
            output=output,
            results=results,
            op=op,
            dtype=dtype,
            case=case,
            threshold=threshold,
            title=title,
        )
    )


COMMANDS: dict[str, Callable[..., None]] = {"compare": compare, "fit": fit, "report": report}
