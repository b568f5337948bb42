"""`plot`: latency and bandwidth of stored runs."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from aclbench.analysis.filters import narrow
from aclbench.analysis.hotspots import with_profile_time
from aclbench.analysis.sides import named, side_of
from aclbench.analysis.sizes import require_size
from aclbench.api.load import References, find_runs, rows_of
from aclbench.model import Filters, Names
from aclbench.store.reader import PathLike, Store
from aclbench.store.schema import records
from aclbench.store.writer import writing_to

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def write_figures(figures: dict[str, Figure], folder: PathLike, image_format: str) -> list[Path]:
    from aclbench.plots import style

    with writing_to(Path(folder), "--plots"):
        return style.save(figures, Path(folder).expanduser(), image_format)


def plot_runs(
    runs: Sequence[References | pd.DataFrame],
    results: PathLike | None,
    filters: Filters,
    plots: PathLike | None,
    image_format: str,
    x: str | None,
) -> tuple[list[Figure], list[Path]]:
    """All that `plot` does, for the commands and the function: the figures, and their files."""
    from aclbench.plots import roofline, socs, steps

    frames = [given for given in runs if isinstance(given, pd.DataFrame)]
    references = [given for given in runs if not isinstance(given, pd.DataFrame)]
    stored = find_runs(references, results) if references or not frames else []
    whole = pd.concat([*frames, *([rows_of(stored)] if stored else [])], ignore_index=True)
    if frames:
        ids = set(whole["run_id"].dropna())
        stored += [run for run in Store(results).runs if run.id in ids]
    rows = narrow(with_profile_time(whole), filters)
    require_size(x, records(rows.reindex(columns=["op", "sizes", "shape"])))
    manifests = {run.id: run.manifest for run in stored}
    l2_bytes = {run.soc: run.l2_bytes for run in manifests.values() if run.l2_bytes}
    communication_us = {run_id: run.communication_us for run_id, run in manifests.items()}
    counted = (
        rows[rows["run_id"].isin(manifests)].groupby("run_id")
        if manifests and "calls" in rows and rows["calls"].notna().any()
        else ()
    )
    sides = named([side_of(manifests[str(i)], whole[whole["run_id"] == i]).only(own) for i, own in counted])
    figures = socs.draw(rows, l2_bytes, x, communication_us) | roofline.draw(rows) | steps.draw(sides, x)
    return list(figures.values()), [] if plots is None else write_figures(figures, plots, image_format)


def plot(
    *runs: References | pd.DataFrame,
    results: PathLike | None = None,
    plots: PathLike | None = None,
    op: Names = None,
    dtype: Names = None,
    case: Names = None,
    image_format: str = "png",
    x: str | None = None,
) -> list[Figure]:
    """Latency and bandwidth figures of runs (the latest by default) or frames. `plots` saves them.

    `x` is the named size to run along, in place of the one that varies most.
    """
    return plot_runs(runs, results, Filters(op, dtype, case), plots, image_format, x)[0]
