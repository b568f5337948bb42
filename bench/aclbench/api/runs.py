"""`runs`: what the store holds."""

from __future__ import annotations

import logging

import pandas as pd

from aclbench.model import FAILURES
from aclbench.store.manifest import Damaged
from aclbench.store.reader import PathLike, Store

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
