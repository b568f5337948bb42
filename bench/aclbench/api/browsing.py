"""Reading the store: `runs`, `load` and `plot`."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from aclbench.analysis.narrow import Names, narrow
from aclbench.errors import InputError
from aclbench.model import FAILURES
from aclbench.store.manifest import Damaged
from aclbench.store.reader import PathLike, Store, StoredRun, join, readable
from aclbench.store.schema import to_frame

if TYPE_CHECKING:
    from matplotlib.figure import Figure

References = PathLike | Iterable[PathLike] | None

log = logging.getLogger(__name__)


def runs(results: PathLike | None = None) -> pd.DataFrame:
    """A row for each stored run, oldest first."""
    own = ["run_id", "time", "source", "backend", "soc", "cann", "complete", "cases"]
    rows = []
    for run in Store(results).runs:
        try:
            statuses = run.statuses()
        except Damaged as error:
            log.warning("left out a damaged run: %s", error)
            continue
        failed = sum(statuses.get(status, 0) for status in FAILURES)
        labels = ",".join(f"{key}={value}" for key, value in run.manifest.labels.items())
        counts = [sum(statuses.values()), statuses.get("ok", 0), failed]
        rows.append([*(getattr(run.manifest, name) for name in own), *counts, labels])
    return pd.DataFrame(rows, columns=[*own, "rows", "ok", "failed", "labels"])


def flatten(references: Sequence[References]) -> list[PathLike]:
    return [
        reference
        for given in references
        for reference in ([given] if isinstance(given, str | os.PathLike) else given or ())
    ]


def find_runs(references: Sequence[References], results: PathLike | None) -> list[StoredRun]:
    """The named runs, each once; the latest if none is named."""
    store = Store(results)
    return list({run.id: run for run in map(store.find, flatten(references) or ["latest"])}.values())


def rows_of(stored: Iterable[StoredRun]) -> pd.DataFrame:
    tables = []
    for run in stored:
        tables.append(run.rows())
        if not run.manifest.complete:
            log.warning("run %s is incomplete: %d of %d cases", run.id, len(tables[-1]), run.manifest.cases)
    return to_frame(join(tables))


def load(
    *runs: References,
    results: PathLike | None = None,
    op: Names = None,
    dtype: Names = None,
    case: Names = None,
) -> pd.DataFrame:
    """The rows of some runs, or of every run if none is named."""
    if flatten(runs):
        rows = rows_of(find_runs(runs, results))
    else:
        rows = to_frame(join(table for _, table in readable(Store(results).runs)))
    return narrow(rows, op, dtype, case)


def load_samples(run: PathLike = "latest", results: PathLike | None = None) -> pd.DataFrame:
    """The raw samples of a run."""
    return to_frame(Store(results).find(run).samples())


def draw(stored: Sequence[StoredRun], rows: pd.DataFrame) -> dict[str, Figure]:
    from aclbench.report import plots, roofline

    l2_bytes = {run.manifest.soc: size for run in stored if (size := run.manifest.l2_bytes)}
    return plots.draw(rows, l2_bytes) | roofline.draw(rows)


def write_figures(figures: dict[str, Figure], folder: PathLike, image_format: str) -> list[Path]:
    from aclbench.report import style

    try:
        return style.save(figures, Path(folder).expanduser(), image_format)
    except OSError as error:
        raise InputError(
            f'--plots: cannot write to "{folder}" ({error.strerror}); give another folder'
        ) from None


def save_plots(
    stored: Sequence[StoredRun], rows: pd.DataFrame, folder: PathLike, image_format: str = "png"
) -> list[Path]:
    return write_figures(draw(stored, rows), folder, image_format)


def plot(
    *runs: References | pd.DataFrame,
    results: PathLike | None = None,
    plots: PathLike | None = None,
    op: Names = None,
    dtype: Names = None,
    case: Names = None,
    image_format: str = "png",
) -> list[Figure]:
    """Latency and bandwidth figures of runs (the latest by default) or frames. `plots` saves them."""
    frames = [given for given in runs if isinstance(given, pd.DataFrame)]
    references = [given for given in runs if not isinstance(given, pd.DataFrame)]
    stored = find_runs(references, results) if references or not frames else []
    rows = pd.concat([*frames, *([rows_of(stored)] if stored else [])], ignore_index=True)
    if frames:
        ids = set(rows["run_id"].dropna())
        stored += [run for run in Store(results).runs if run.id in ids]
    figures = draw(stored, narrow(rows, op, dtype, case))
    if plots is not None:
        write_figures(figures, plots, image_format)
    return list(figures.values())
