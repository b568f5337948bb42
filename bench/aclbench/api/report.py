"""`report`: the HTML page."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from aclbench.analysis.sides import Side
from aclbench.api.check import parse_threshold
from aclbench.api.compare import load_sides, pairs_of, require_x
from aclbench.api.history import trends
from aclbench.api.load import References
from aclbench.errors import InputError, NothingToDo, quote
from aclbench.gate.timeline import by_series
from aclbench.model import Filters, Names
from aclbench.render.html import to_html
from aclbench.store.reader import PathLike, Store
from aclbench.store.writer import require_writable, write_file
from aclbench.views.report import report_page


def _destination(output: PathLike) -> Path:
    path = Path(output).expanduser()
    if os.path.isdir(path):
        raise InputError(f"--output: {quote(output)} is a folder; give a file's name, such as report.html")
    # The page replaces the file, which must not be a table or a sweep named by a slip.
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--output: {quote(output)} is not an HTML file's name; end it in .html")
    require_writable(path.parent, "--output")
    return path


def _with_a_past(sides: Sequence[Side], results: PathLike | None) -> Iterator[Path]:
    """Of each series, the last run on the page, if the store has an earlier one that is not on it."""
    # Profiles that name no SoC share a series without sharing a chip.
    shown = {side.manifest.run_id for side in sides if len(side.rows) and side.manifest.soc != "unknown"}
    for runs in by_series(Store(results).runs).values():
        places = [place for place, run in enumerate(runs) if run.id in shown]
        if places and places[-1] >= len(places):
            yield runs[places[-1]].folder


def write_report(
    *runs: References | pd.DataFrame,
    output: PathLike = "report.html",
    results: PathLike | None = None,
    op: Names = None,
    dtype: Names = None,
    case: Names = None,
    threshold: float | str = 5,
    title: str | None = None,
    x: str | None = None,
) -> Path:
    """Write one self-contained page on some runs (the latest by default). The first is the others' base."""
    filters = Filters(op, dtype, case)
    sides = load_sides(runs, results, filters)
    pairs = pairs_of(sides, threshold)
    if all(side.rows.empty for side in sides):
        raise NothingToDo("no row to report on; `aclbench show` lists those of a run")
    require_x(sides, x)
    path = _destination(output)
    histories = [
        one for run in _with_a_past(sides, results) for one in trends(results, filters, threshold, run).series
    ]
    page = report_page(sides, pairs, histories, parse_threshold(threshold), title, x)
    write_file(path, to_html(page).encode(), "--output")
    return path
