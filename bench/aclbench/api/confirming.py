"""`run --check`: measuring a run's suspects again before they are blamed."""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import Any

from aclbench.api.request import Request, Work
from aclbench.api.tracking import suspects
from aclbench.model import Case
from aclbench.ops.calls import make_case
from aclbench.ops.custom import using
from aclbench.runner.provenance import device_of
from aclbench.store.reader import StoredRun
from aclbench.sweep.values import parse_attrs, parse_shapes
from aclbench.units import plural

log = logging.getLogger(__name__)


def _case_of(row: dict[str, Any]) -> Case:
    attrs = {name: values[0] for name, values in parse_attrs(row["attrs"]).items()} if row["attrs"] else {}
    shapes = parse_shapes(row["shape"])
    return make_case(
        row["op"], row["dtype"].split("+"), shapes, row["inplace"], row["layout"], attrs, row["cache"]
    )


def confirmation_of(
    run: StoredRun, request: Request, threshold: float | str, gate: str
) -> tuple[Request, Work] | None:
    """What to measure again, under the run's own options; None if nothing is suspect."""
    manifest, ids = run.manifest, set(suspects(run, request.results, threshold, gate))
    with using(manifest.sweep.get("operators", ())):
        cases = [_case_of(row) for row in run.rows().to_pylist() if row["case_id"] in ids]
    if not cases:
        return None
    log.info("Measuring %s again in a fresh worker", plural(len(cases), "suspect"))
    again = replace(
        request,
        device=device_of(manifest),
        options={**manifest.options, "budget_s": None},
        labels={**manifest.labels, "confirms": run.id},
        plots=None,
    )
    return again, Work(cases, manifest.sweep)
