"""`report`."""

from typing import Annotated

from typer import Option

from aclbench.cli.shared import Along, CaseFilter, DtypeFilter, OpFilter, Results, Runs, Threshold


def report(
    runs: Runs = None,
    output: Annotated[str, Option("-o", "--output", metavar="FILE.html", help="The page.")] = "report.html",
    op: OpFilter = None,
    dtype: DtypeFilter = None,
    case: CaseFilter = None,
    threshold: Threshold = "5",
    title: Annotated[str | None, Option("--title", metavar="TEXT", help="The page's heading.")] = None,
    x: Along = None,
    keep_names: Annotated[
        bool, Option("--keep-names", help="Keep the names of hosts and users, and home folders.")
    ] = False,
    results: Results = None,
) -> None:
    """Write one self-contained page. The first RUN is the base of the others."""
    from aclbench.api.report import write_report

    path = write_report(
        runs,
        output=output,
        results=results,
        op=op,
        dtype=dtype,
        case=case,
        threshold=threshold,
        title=title,
        x=x,
        keep_names=keep_names,
    )
    print(path)
