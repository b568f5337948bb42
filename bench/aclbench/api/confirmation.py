"""`run --check`: measuring a run's suspects again before they are blamed."""

from __future__ import annotations

import logging
from dataclasses import replace

from aclbench.api.check import suspects
from aclbench.execution.host import on_host
from aclbench.execution.request import Plan, Request
from aclbench.execution.resume import allowed_sweep
from aclbench.runner.provenance import device_of
from aclbench.store.reader import StoredRun
from aclbench.sweep.ids import case_of_row
from aclbench.units import plural

log = logging.getLogger(__name__)


def confirm(run: StoredRun, request: Request, threshold: float | str, gate: str) -> None:
    """Measure the run's suspects again under its own options, as a run of their own."""
    manifest, ids = run.manifest, set(suspects(run, request.results, threshold, gate))
    if not (rows := [row for row in run.rows().to_pylist() if row["case_id"] in ids]):
        return
    empty = Plan([], allowed_sweep(run, request))
    log.info("Measuring %s again in a fresh worker", plural(len(rows), "suspect"))
    again = replace(
        request,
        device=device_of(manifest),
        options={**manifest.options, "budget_s": None},
        labels={**manifest.labels, "confirms": run.id},
        plots=None,
    )
    plan = replace(empty, cases=[case_of_row(row, empty.catalogue) for row in rows])
    on_host(again, plan).require_all()
