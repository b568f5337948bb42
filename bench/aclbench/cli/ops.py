"""`ops`."""

from typing import Annotated

from typer import Argument, Option

from aclbench.cli.shared import Format, OutputFormat, emit
from aclbench.cli.sweepflags import OpsFile


def ops(
    names: Annotated[
        list[str] | None,
        Argument(metavar="OP", help="Names, globs such as 'Log*', or families such as activation."),
    ] = None,
    soc: Annotated[str | None, Option("--soc", metavar="NAME", help="What this SoC or family takes.")] = None,
    installed: Annotated[
        bool, Option("--installed", help="What this CANN offers, and what the catalogue lacks of it.")
    ] = False,
    ops_file: OpsFile = None,
    output: OutputFormat = Format.table,
) -> None:
    """List the operators and their dtypes."""
    from aclbench.api import ops as api
    from aclbench.views.ops import installed_view, ops_view

    frame = api.operators(*names or (), soc=soc, installed=installed, ops_file=ops_file)
    emit(frame, output, (installed_view if installed else ops_view)(frame))
