"""`merge`: one run from its shards."""

from __future__ import annotations

import logging

import pandas as pd

from aclbench.analysis.sizes import with_size_columns
from aclbench.api.load import References, find_runs, flatten
from aclbench.errors import InputError
from aclbench.store.merge import merge_shards
from aclbench.store.reader import PathLike, Store, StoredRun
from aclbench.store.schema import to_frame
from aclbench.store.writer import require_writable, writing_to

log = logging.getLogger(__name__)


def merge_runs(*runs: References, results: PathLike | None = None) -> StoredRun:
    if not flatten(runs):
        raise InputError("merge: no run is named; give each shard's id or folder")
    shards, store = find_runs(runs, results), Store(results)
    require_writable(store.folder, "--results")
    with writing_to(store.folder, "--results"):
        merged = merge_shards(shards, store.folder, [run.manifest for run in store.runs])
    if not merged.manifest.complete:
        log.warning(
            "run %s is incomplete: %s. Merge again with every shard", merged.id, merged.manifest.stopped
        )
    return merged


def merge(*runs: References, results: PathLike | None = None) -> pd.DataFrame:
    """Store the shards of a sweep as one run, and return its rows. A missing shard leaves it incomplete."""
    return with_size_columns(to_frame(merge_runs(*runs, results=results).rows()))
