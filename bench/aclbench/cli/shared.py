"""Flags that several commands have, and printing a result in the format asked for."""

from __future__ import annotations

import logging
import shlex
import sys
from collections.abc import Iterable, Sequence
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from aclbench.ids import CaseId
from aclbench.model import is_users

if TYPE_CHECKING:
    import pandas as pd

    from aclbench.render.blocks import Block
    from aclbench.store.reader import StoredRun

log = logging.getLogger(__name__)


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
Along = Annotated[
    str | None,
    Option("--x", metavar="NAME", help="The named size that plots run along.  [default: the most varied]"),
]
OutputFormat = Annotated[Format, Option("--format", case_sensitive=False, help="How rows are printed.")]
PictureFormat = Annotated[
    ImageFormat, Option("--image-format", case_sensitive=False, help="The pictures' type.")
]
Threshold = Annotated[str, Option("--threshold", metavar="PERCENT", help="Smaller changes do not count.")]
OpFilter = Annotated[list[str] | None, Option("--op", metavar="OP", help="Only these operators.")]
DtypeFilter = Annotated[list[str] | None, Option("--dtype", metavar="DTYPE", help="Only these dtypes.")]
CaseFilter = Annotated[list[str] | None, Option("--case", metavar="GLOB", help="Only cases whose id fits.")]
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


def emit(
    frame: pd.DataFrame,
    output: Format,
    view: Iterable[Block],
    *,
    md_is_view: bool = False,
    lead: Sequence[Block] = (),
) -> None:
    """Print the rows or their view, which as a generator costs nothing unless it is shown.

    Markdown is the table of every row and column, under the blocks of `lead`, unless `md_is_view`.
    """
    from aclbench.render import formats, markdown, terminal

    if output is Format.table:
        terminal.print_blocks(view)
    elif output is Format.md:
        if lead:
            sys.stdout.write(markdown.to_markdown(lead) + "\n")
        sys.stdout.write(markdown.to_markdown(view) if md_is_view else markdown.frame_to_markdown(frame))
    else:
        (formats.write_csv if output is Format.csv else formats.write_json)(frame, sys.stdout)
    sys.stdout.flush()


def tell_drawn(paths: Iterable[Path]) -> None:
    for path in paths:
        log.info("Drew %s", path)


def tell_extras(run: StoredRun, wrong: Iterable[str]) -> None:
    """Where a function's output is, and how to call the first wrong one on its inputs."""
    from aclbench.store.extras import LOG_FILE, evidence_path
    from aclbench.store.reader import results_folder

    if (run.folder / LOG_FILE).exists():
        log.info("What the functions wrote is in %s", run.folder / LOG_FILE)
    if case_id := next((one for one in wrong if evidence_path(run.folder, one).exists()), None):
        log.info("The tensors of %s are in %s", case_id, evidence_path(run.folder, case_id))
        if is_users(CaseId.of(case_id).impl.removeprefix("/impl=")):
            store = ["--results", str(run.folder.parent)] * (run.folder.parent != results_folder(None))
            command = shlex.join(["aclbench", "replay", run.id, case_id, *store])
            log.info("To call it on them, where breakpoint() works:\n  %s", command)
