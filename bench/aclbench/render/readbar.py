"""Progress through a long file, on standard error: a bar on a terminal, a line for each quarter in a log."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

from aclbench.errors import printable

_LEAST_BYTES = 16 * 2**20  # read in under a second


@contextmanager
def reading_progress() -> Iterator[Callable[[Path, int, int], None]]:
    """A function to call with a file, the bytes read of it and its size."""
    console = Console(stderr=True, markup=False, highlight=False)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        DownloadColumn(),
        TimeRemainingColumn(),
    )
    bar = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    task = bar.add_task("")
    quarters: dict[Path, int] = {}

    def update(path: Path, done: int, size: int) -> None:
        if size < _LEAST_BYTES:
            return
        if console.is_terminal or console.is_jupyter:
            bar.update(task, description=printable(path.name), completed=done, total=size)
            bar.start()
        elif 4 * done // size > quarters.get(path, 0):
            quarters[path] = 4 * done // size
            console.print(f"{printable(path.name)}: {25 * quarters[path]}% read", soft_wrap=True)

    try:
        yield update
    finally:
        if bar.live.is_started:
            bar.stop()
