"""`prune`: dropping old runs' raw samples."""

from __future__ import annotations

from datetime import timedelta

import pandas as pd

from aclbench.errors import InputError, quote
from aclbench.gate.timeline import by_series
from aclbench.store import drafts
from aclbench.store.manifest import now
from aclbench.store.prune import drop_samples, parse_age, prunable
from aclbench.store.reader import PathLike, Store


def prune(
    *, results: PathLike | None = None, older_than: str | float = "30d", keep: int = 1, dry_run: bool = False
) -> pd.DataFrame:
    """Drop the raw samples of runs older than `older_than`, but for the latest `keep` of each series.

    Returns those runs, with the bytes freed. A plain number is days.
    """
    before, store = now() - timedelta(days=parse_age(older_than)), Store(results)
    if keep < 0:
        raise InputError(f"--keep: {quote(keep)} is negative; give a number of runs, or 0")
    spared = {run.id for runs in by_series(store.runs).values() for run in runs[::-1][:keep]}
    loose = (run for run in store.runs if not spared & {run.id, run.manifest.labels.get("confirms")})
    found = list(prunable(loose, before))
    for run, _ in [] if dry_run else found:
        drop_samples(run)
    if not dry_run:
        drafts.clear_stale(store.folder)
    table = [(run.id, run.manifest.time, run.manifest.soc, size) for run, size in found]
    return pd.DataFrame(table, columns=["run_id", "time", "soc", "bytes"])
