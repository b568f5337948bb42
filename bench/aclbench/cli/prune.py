"""`prune`."""

from typing import Annotated

from typer import Option

from aclbench.cli.shared import Format, OutputFormat, Results, emit


def prune(
    older_than: Annotated[
        str, Option("--older-than", metavar="AGE", help="Runs older than this, such as 30d, 8w or 12h.")
    ] = "30d",
    keep: Annotated[int, Option("--keep", metavar="N", help="Spare the latest N runs of each series.")] = 1,
    dry_run: Annotated[bool, Option("--dry-run", help="List what would go, and remove nothing.")] = False,
    results: Results = None,
    output: OutputFormat = Format.table,
) -> None:
    """Drop old runs' raw samples. Their rows and manifests stay."""
    from aclbench.api import prune as api
    from aclbench.render.blocks import Note
    from aclbench.units import format_bytes, plural

    frame = api.prune(results=results, older_than=older_than, keep=keep, dry_run=dry_run)
    size = f"{plural(len(frame), 'run')} ({format_bytes(int(frame['bytes'].sum()))})"
    told = f"{'Would drop' if dry_run else 'Dropped'} the raw samples of {size}. Every row stays."
    emit(frame, output, [Note(told)])
