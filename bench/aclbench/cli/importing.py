"""`import` and `cases`."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Annotated

from typer import Argument, Option

from aclbench.cli.shared import Format, OutputFormat, Results, emit

Encoding = Annotated[
    str | None,
    Option("--encoding", metavar="NAME", help="The files' encoding, such as gbk; guessed if not given."),
]

log = logging.getLogger(__name__)


def import_runs(
    paths: Annotated[
        list[str],
        Argument(metavar="PATH...", help="Timings tables (CSV, TSV, JSON), profiler output or run folders."),
    ],
    soc: Annotated[
        str | None, Option("--soc", metavar="NAME", help="The SoC, where the files do not name one.")
    ] = None,
    labels: Annotated[
        list[str] | None, Option("--label", metavar="KEY=VALUE", help="A label for each run; repeatable.")
    ] = None,
    results: Results = None,
    encoding: Encoding = None,
    output: OutputFormat = Format.table,
) -> None:
    """Store a timings table, profiler output or another host's runs.

    A table needs the columns op, dtype, shape, device_us and soc (or --soc), and may be up to 64 MiB.
    What is already stored is skipped. On an error nothing is stored.
    """
    from aclbench.api import importing
    from aclbench.api.browsing import find_runs, rows_of
    from aclbench.report.importtable import print_imported
    from aclbench.report.profiletable import print_profile

    frame = importing.import_runs(paths, soc=soc, labels=labels, results=results, encoding=encoding)

    def for_people() -> None:
        profiles = frame["run_id"][frame["source"] == "profile"].tolist()
        if len(profiles) == 1:  # the ranks of a cluster would fill many screens
            stored = find_runs(profiles, results)
            print_profile(rows_of(stored), stored[0].manifest)
            print()
        print_imported(frame)

    emit(frame, output, for_people)


def cases(
    paths: Annotated[
        list[str], Argument(metavar="PATH...", help="Profiler output, ATK JSON or TTK CSV; files or folders.")
    ],
    sweep: Annotated[str, Option("--output", "-o", metavar="SWEEP.yaml", help="The sweep file to write.")],
    top: Annotated[int | None, Option("--top", metavar="N", help="Keep the N heaviest cases.")] = None,
    encoding: Encoding = None,
    output: OutputFormat = Format.table,
) -> None:
    """Make a sweep from a profile or from the vendor's test cases."""
    from aclbench.api import importing
    from aclbench.report.importtable import print_cases

    frame = importing.cases(paths, output=sweep, top=top, encoding=encoding)
    emit(frame, output, lambda: print_cases(frame))
    log.info("Wrote %s; `aclbench run %s` measures it", sweep, sweep)


COMMANDS: dict[str, Callable[..., None]] = {"import": import_runs, "cases": cases}
