"""`plot`: latency and bandwidth of stored runs."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from aclbench.analysis.filters import narrow
from aclbench.analysis.hotspots import with_profile_time
from aclbench.analysis.sizes import require_size
from aclbench.api.load import References, find_runs, rows_of
from aclbench.model import Filters, Names
from aclbench.store.reader import PathLike, Store, StoredRun
from aclbench.store.writer import writing_to

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def draw(stored: Sequence[StoredRun], rows: pd.DataFrame, x: str | None) -> dict[str, Figure]:
    from aclbench.plots import roofline, socs

    l2_bytes = {run.manifest.soc: size for run in stored if (size := run.manifest.l2_bytes)}
    communication_us = {run.id: run.manifest.communication_us for run in stored}
    return socs.draw(rows, l2_bytes, x, communication_us) | roofline.draw(rows)


def write_figures(figures: dict[str, Figure], folder: PathLike, image_format: str) -> list[Path]:
    from aclbench.plots import style

    with writing_to(Path(folder), "--plots"):
        return style.save(figures, Path(folder).expanduser(), image_format)


def save_plots(
    stored: Sequence[StoredRun], rows: pd.DataFrame, folder: PathLike, image_format: str, x: str | None
) -> list[Path]:
    return write_figures(draw(stored, rows, x), folder, image_format)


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
    frames = [given for given in runs if isinstance(given, pd.DataFrame)]
    references = [given for given in runs if not isinstance(given, pd.DataFrame)]
    stored = find_runs(references, results) if references or not frames else []
    rows = pd.concat([*frames, *([rows_of(stored)] if stored else [])], ignore_index=True)
    if frames:
        ids = set(rows["run_id"].dropna())
        stored += [run for run in Store(results).runs if run.id in ids]
    rows = narrow(with_profile_time(rows), Filters(op, dtype, case))
    require_size(x, rows.get("sizes", ()))
    figures = draw(stored, rows, x)
    if plots is not None:
        write_figures(figures, plots, image_format)
    return list(figures.values())
