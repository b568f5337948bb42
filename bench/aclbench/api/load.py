"""`load` and `load_samples`: the rows of stored runs."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from aclbench.analysis.filters import narrow
from aclbench.analysis.sizes import with_size_columns
from aclbench.errors import InputError
from aclbench.model import Filters, Names
from aclbench.store.differences import VERSIONS
from aclbench.store.manifest import Manifest
from aclbench.store.reader import PathLike, Store, StoredRun, join, readable
from aclbench.store.schema import ROWS, to_frame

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
    metadata: bool = False,
) -> pd.DataFrame:
    """The rows of some runs, or of every run if none is named.

    `metadata` adds each run's versions (`cann`, `driver`, `torch_npu`, `torch`, `cuda`, `aclbench`), and a
    column `label_KEY` for each label.
    """
    stored = find_runs(runs, results) if flatten(runs) else Store(results).runs
    rows = rows_of(stored) if flatten(runs) else to_frame(join(table for _, table in readable(stored)))
    rows = with_size_columns(narrow(rows, Filters(op, dtype, case)))
    return rows.join(_metadata(stored), on="run_id") if metadata else rows


def _metadata(stored: Sequence[StoredRun]) -> pd.DataFrame:
    versions = [*VERSIONS, "aclbench"]
    facts = {
        run.id: run.manifest.model_dump(include=set(versions))
        | {f"label_{key}": value for key, value in run.manifest.labels.items()}
        for run in stored
    }
    names = dict.fromkeys([*versions, *(name for known in facts.values() for name in known)])
    return pd.DataFrame(facts.values(), pd.Index(list(facts), dtype=str), list(names), dtype="string")


def load_samples(run: PathLike = "latest", results: PathLike | None = None) -> pd.DataFrame:
    """The raw samples of a run."""
    return to_frame(Store(results).find(run).samples())


# A frame that was saved before a later column existed is still a run.
_NEEDED = ROWS.names[: ROWS.names.index("host") + 1]


def manifest_of(rows: pd.DataFrame, store: Store) -> Manifest:
    """The stored manifest, or else what the rows say of their run."""
    if lacking := [name for name in _NEEDED if name not in rows]:
        raise InputError(f"a frame lacks the column {lacking[0]}; give rows as `aclbench.load` returns them")
    if (count := rows["run_id"].nunique()) != 1:
        raise InputError(f"a frame has the rows of {count} runs; give each run as an argument of its own")
    known: Any = rows.iloc[0][["run_id", "time", "source", "backend", "soc", "peak_gbps", "peak_source"]]
    stored = (run.manifest for run in store.runs if run.id == known["run_id"])
    return next(stored, None) or Manifest(**known.dropna().to_dict(), complete=True)
