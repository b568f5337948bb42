"""`replay`."""

from typing import Annotated

from typer import Argument, Exit

from aclbench.cli.shared import Results, Run
from aclbench.errors import FINDING, printable


def replay(
    run: Run = "latest",
    case: Annotated[
        str | None, Argument(metavar="CASE", help="Its id; by default the first wrong one.")
    ] = None,
    results: Results = None,
) -> None:
    """Call a function on the inputs on which it was wrong, in this process."""
    from aclbench.api import replay as api

    verdict = api.replay(run, case, results=results)
    print(printable(f"{verdict.status}: {verdict.case_id}: {verdict.reason}"))
    if verdict.status != "ok":
        raise Exit(FINDING)
