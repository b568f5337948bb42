"""`merge`."""

from typing import Annotated

from typer import Argument, Exit

from aclbench.cli.run import present
from aclbench.cli.shared import Format, OutputFormat, Results
from aclbench.errors import FINDING, FINE


def merge(
    runs: Annotated[list[str], Argument(metavar="RUN...", help="Each shard's id or folder.")],
    results: Results = None,
    output: OutputFormat = Format.table,
) -> None:
    """Make one run of the shards of a sweep. Exits 1 if one is missing."""
    from aclbench.api.merge import merge_runs

    merged = merge_runs(runs, results=results)
    present(merged, output, threshold="5", x=None)
    raise Exit(FINE if merged.manifest.complete else FINDING)
