"""Flags that several commands have, and printing rows in the format asked for."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

if TYPE_CHECKING:
    pass


import sys
from enum import Enum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


class Format(str, Enum):
    table = "table"
    csv = "csv"
    json = "json"
    md = "md"


class ImageFormat(str, Enum):
    png = "png"
    svg = "svg"
    pdf = "pdf"


RUN_HELP = "latest, latest~N, an id or its prefix, soc:NAME, label:KEY=VALUE, or a run's folder."

Results = Annotated[
    str | None, Option("--results", metavar="DIR", help="The store.  [default: results, or ACLBENCH_RESULTS]")
]
Plots = Annotated[str, Option("--plots", metavar="DIR", help="Where pictures go.")]
OutputFormat = Annotated[Format, Option("--format", case_sensitive=False, help="How rows are printed.")]
PictureFormat = Annotated[
    ImageFormat, Option("--image-format", case_sensitive=False, help="The pictures' type.")
]
Threshold = Annotated[str, Option("--threshold", metavar="PERCENT", help="Smaller changes do not count.")]
OpFilter = Annotated[list[str] | None, Option("--op", metavar="OP", help="Only these operators.")]
DtypeFilter = Annotated[list[str] | None, Option("--dtype", metavar="DTYPE", help="Only these dtypes.")]
CaseFilter = Annotated[list[str] | None, Option("--case", metavar="GLOB", help="Only cases whose id fits.")]


def emit(
    frame: pd.DataFrame, output: Format, for_people: Callable[[], None], markdown: str | None = None
) -> None:
    """Print rows. `markdown` replaces the plain Markdown table."""
    from aclbench.render import formats

    if output is Format.table:
        for_people()
    elif output is Format.md:
        sys.stdout.write(formats.to_markdown(frame) if markdown is None else markdown)
    else:
        (formats.write_csv if output is Format.csv else formats.write_json)(frame, sys.stdout)
    sys.stdout.flush()


Runs = Annotated[list[str] | None, Argument(metavar="RUN", help=RUN_HELP)]


Encoding = Annotated[
    str | None,
    Option("--encoding", metavar="NAME", help="The files' encoding, such as gbk; guessed if not given."),
]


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
