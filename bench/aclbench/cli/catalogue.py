"""`ops`."""

from __future__ import annotations

from typing import Annotated

from typer import Argument, Option

from aclbench.cli.shared import Format, OutputFormat, emit

OpsFile = Annotated[
    list[str] | None,
    Option("--ops-file", metavar="FILE.yaml", help="Defines operators of your own. Repeatable."),
]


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
    from aclbench.api import catalogue
    from aclbench.report.listings import print_installed, print_ops

    frame = catalogue.operators(*names or (), soc=soc, installed=installed, ops_file=ops_file)
    emit(frame, output, lambda: (print_installed if installed else print_ops)(frame))


COMMANDS = {"ops": ops}
