"""`compare`."""

from __future__ import annotations

import logging
from enum import Enum
from itertools import chain
from typing import Annotated

from typer import Argument, Option

from aclbench.cli.shared import (
    RUN_HELP,
    Along,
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
    tell_drawn,
)
from aclbench.model import Filters

log = logging.getLogger(__name__)


class Grouping(str, Enum):
    all = "all"
    op = "op"
    dtype = "dtype"
    size_class = "size_class"


def compare(
    base: Annotated[str, Argument(metavar="BASE", help=RUN_HELP)],
    new: Annotated[
        str | None, Argument(metavar="NEW", help="The run to judge against BASE; optional with --impl.")
    ] = None,
    more: Annotated[list[str] | None, Argument(metavar="MORE", help="Others to judge against it.")] = None,
    op: OpFilter = None,
    dtype: DtypeFilter = None,
    case: CaseFilter = None,
    impl: Annotated[
        list[str] | None,
        Option(
            "--impl",
            metavar="A,B",
            help="With one run, the implementations to compare, the base first. With more, only these.",
        ),
    ] = None,
    threshold: Threshold = "5",
    by: Annotated[Grouping | None, Option("--by", help="Print only geometric means, not each case.")] = None,
    results: Results = None,
    plots: Annotated[
        str | None, Option("--plots", metavar="DIR", help="Draw the runs together here.")
    ] = None,
    image_format: PictureFormat = ImageFormat.png,
    x: Along = None,
    output: OutputFormat = Format.table,
) -> None:
    """Set side by side: runs on any SoCs, a run's implementations, or a profile and its cases."""
    from aclbench.analysis.cautions import differences
    from aclbench.analysis.inmodel import apart
    from aclbench.api.compare import compare_runs
    from aclbench.views.compare import compare_view
    from aclbench.views.inmodel import in_model_view

    filters, grouping = Filters(op, dtype, case), by and by.value
    found = compare_runs(
        [base, new, more], results, filters, impl, threshold, grouping, plots, image_format.value, x
    )
    in_model, others = apart(found.pairs)
    view = chain(
        compare_view(others, grouping, output is Format.md) if others else (),
        *(in_model_view(pair, grouping) for pair in in_model),
    )
    emit(found.rows, output, view, md_is_view=True)
    if output in (Format.csv, Format.json):
        for name, values in differences(found.sides).items():
            log.info("%s differs: %s", name, " | ".join(value or "-" for value in values))
        found.log_cautions()
    found.require_match()
    tell_drawn(found.drawn)
