"""`load` and `load_samples`: the rows of stored runs."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Sequence

import pandas as pd

from aclbench.analysis.filters import narrow
from aclbench.analysis.sizes import with_size_columns
from aclbench.model import Filters, Names
from aclbench.store.reader import PathLike, Store, StoredRun, join, readable
from aclbench.store.schema import to_frame

References = PathLike | Iterable[PathLike] | None

log = logging.getLogger(__name__)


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
    return with_size_columns(narrow(rows, Filters(op, dtype, case)))


def load_samples(run: PathLike = "latest", results: PathLike | None = None) -> pd.DataFrame:
    """The raw samples of a run."""
    return to_frame(Store(results).find(run).samples())
