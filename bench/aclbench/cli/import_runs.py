"""`import`."""

from collections.abc import Iterator
from typing import Annotated

from typer import Argument, Option

from aclbench.cli.shared import Encoding, Format, OutputFormat, Results, emit


def import_runs(
    paths: Annotated[
        list[str],
        Argument(
            metavar="PATH...",
            help="Timings tables, profiler output, TensorCast's tables, run folders or an archive of doctor.",
        ),
    ],
    soc: Annotated[
        str | None, Option("--soc", metavar="NAME", help="The SoC, where the files do not name one.")
    ] = None,
    labels: Annotated[
        list[str] | None, Option("--label", metavar="KEY=VALUE", help="A label for each run; repeatable.")
    ] = None,
    columns: Annotated[
        list[str] | None,
        Option(
            "--column",
            metavar="NAME=HEADING",
            help="The table's heading for one of aclbench's columns; repeatable. A time takes its unit "
            "(ns, us, ms or s) as in device_us=median:ms, "
            "unless the table states it. NAME= leaves a column out.",
        ),
    ] = None,
    fill: Annotated[
        list[str] | None,
        Option(
            "--fill",
            metavar="NAME=VALUE",
            help="A column's value for rows that have none, as in dtype=float16; repeatable. A heading in "
            "braces stands for the row's cell, as in shape={M}x{N}.",
        ),
    ] = None,
    results: Results = None,
    encoding: Encoding = None,
    output: OutputFormat = Format.table,
) -> None:
    """Store a timings table, profiler output or another host's runs.

    A table needs the columns op, dtype, shape, device_us and soc (or --soc), and may be up to 64 MiB.
    --column and --fill read one that has other headings.
    What is already stored is skipped. On an error nothing is stored.
    """
    from aclbench.api import import_runs as api
    from aclbench.api.load import find_runs, rows_of
    from aclbench.render.blocks import Block
    from aclbench.views.hotspots import hotspots_view
    from aclbench.views.import_runs import import_view

    frame = api.import_runs(
        paths, soc=soc, labels=labels, results=results, encoding=encoding, columns=columns, fill=fill
    )

    def view() -> Iterator[Block]:
        profiles = frame["run_id"][frame["source"] == "profile"].tolist()
        if len(profiles) == 1:  # the ranks of a cluster would fill many screens
            stored = find_runs(profiles, results)
            yield from hotspots_view(rows_of(stored), stored[0].manifest)
        yield from import_view(frame)

    emit(frame, output, view())
