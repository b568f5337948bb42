"""`ops`."""

import sys
from typing import Annotated

from typer import Argument, Option

from aclbench.cli.shared import Format, OutputFormat, emit
from aclbench.cli.sweepflags import Imports, OpsFile


def ops(
    names: Annotated[
        list[str] | None,
        Argument(metavar="OP", help="Names, globs such as 'Log*', or families such as activation."),
    ] = None,
    soc: Annotated[str | None, Option("--soc", metavar="NAME", help="What this SoC or family takes.")] = None,
    installed: Annotated[
        bool, Option("--installed", help="What this CANN offers, and what the catalogue lacks of it.")
    ] = False,
    draft: Annotated[
        list[str] | None,
        Option(
            "--draft", metavar="NAME", help="Print an operator file to fill in, from the installed header."
        ),
    ] = None,
    ops_file: OpsFile = None,
    imports: Imports = None,
    output: OutputFormat = Format.table,
) -> None:
    """List the operators and their dtypes."""
    from aclbench.api import ops as api
    from aclbench.views.ops import installed_view, ops_view

    frame = api.operators(
        *names or (), soc=soc, installed=installed, ops_file=ops_file, draft=draft or None, imports=imports
    )
    if draft and output is Format.table:  # a view would wrap its lines
        sys.stdout.write("\n".join(frame["draft"]))
    else:
        emit(frame, output, (installed_view if installed else ops_view)(frame))
