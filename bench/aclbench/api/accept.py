"""`accept`: taking a run's findings as normal."""

from __future__ import annotations

import logging

import pandas as pd

from aclbench.analysis.step import STEP_COLUMNS
from aclbench.api.check import examine
from aclbench.errors import InputError
from aclbench.gate.confirmation import is_suspect
from aclbench.model import Filters, Names
from aclbench.store.accepted import Acceptance, Accepted, write_acceptance
from aclbench.store.manifest import now
from aclbench.store.reader import PathLike, Store
from aclbench.store.schema import records
from aclbench.units import plural

log = logging.getLogger(__name__)


def accept(
    run: PathLike = "latest",
    *,
    reason: str,
    results: PathLike | None = None,
    op: Names = None,
    dtype: Names = None,
    case: Names = None,
    threshold: float | str = 5,
    gate: str = "device",
) -> pd.DataFrame:
    """Take the findings that `check` shows with these arguments as normal, and return them."""
    if not (reason := reason.encode(errors="replace").decode().strip()):
        raise InputError('--reason: is empty; say why, such as --reason "CANN 8.5 trades speed for accuracy"')
    checked = examine(run, results, threshold, gate, Filters(op, dtype, case))
    rows, manifest = checked.shown.drop(columns=STEP_COLUMNS), checked.run.manifest
    if checked.rows.empty and (op or dtype or case):
        raise InputError(
            f"no case of run {manifest.run_id} fits the filters; `aclbench show` lists its cases"
        )
    # A slowdown that is not yet certain would fail the gate tomorrow, just after its like were accepted.
    likely = is_suspect(rows) & rows["confirmed"].isna()
    rows = rows[rows["verdict"].isin(["regressed", "broken", "missing"]) | likely].reset_index(drop=True)
    if rows.empty:
        log.warning(
            "run %s has no finding to accept among these cases; nothing was recorded", manifest.run_id
        )
        return rows
    findings = [
        Accepted(
            **{name: row[name] for name in ("case_id", "metric", "verdict", "level", "status")},
            runs=row["level_runs"] or 1,
        )
        for row in records(rows)
    ]
    acceptance = Acceptance(
        time=now(),
        reason=reason,
        run_id=manifest.run_id,
        run_time=manifest.time,
        series=checked.timeline.key._asdict(),
        findings=findings,
    )
    path = write_acceptance(Store(results).folder, acceptance)
    log.info("Accepted %s; to undo it, delete %s", plural(rows["case_id"].nunique(), "case"), path)
    return rows
