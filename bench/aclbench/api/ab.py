"""`ab`: two installs measured in alternation on one card, and judged as pairs."""

from __future__ import annotations

import logging
import secrets
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, fields
from typing import Any

import pandas as pd

from aclbench.analysis import paired
from aclbench.analysis.impls import IMPL_COLUMNS
from aclbench.analysis.statuses import Coverage
from aclbench.analysis.step import with_step_delta
from aclbench.api.check import parse_gate, parse_threshold
from aclbench.errors import at
from aclbench.execution.loop import execute
from aclbench.execution.recorder import start_run
from aclbench.execution.request import Plan, Request, make_request, prepare_folders, with_flags
from aclbench.gate.timeline import CASE_COLUMNS
from aclbench.gate.verdicts import GATES
from aclbench.model import Outcome
from aclbench.options import Device
from aclbench.runner.environments import read_environment
from aclbench.runner.pair import SIDES, Alternation, opened_pair
from aclbench.runner.supervisor import Supervisor
from aclbench.store.manifest import Manifest
from aclbench.store.reader import PathLike
from aclbench.store.roofs import product_dtypes
from aclbench.store.rows import case_columns
from aclbench.sweep.arguments import Named
from aclbench.units import plural

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pairing:
    rows: pd.DataFrame
    manifests: Sequence[Manifest]
    threshold: float
    coverage: Coverage

    @property
    def exit_code(self) -> int:
        return self.coverage.exit_code(self.rows)


def _measure(
    pair: Sequence[Supervisor],
    request: Request,
    plan: Plan,
    labels: Sequence[Mapping[str, str]],
    share: float,
) -> tuple[list[paired.Verdict], list[Manifest]]:
    """Store a run for each side, and judge each case as soon as both have measured it."""
    verdicts: dict[str, list[paired.Verdict]] = {}
    waiting: dict[str, Outcome] = {}

    def judge(side: int, outcomes: Sequence[Outcome]) -> None:
        for outcome in outcomes:
            if (other := waiting.pop(outcome.case.id, None)) is None:
                waiting[outcome.case.id] = outcome
            else:
                a, b = (other, outcome) if side else (outcome, other)
                verdicts[outcome.case.id] = list(paired.judge(a, b, share))

    for one in pair:
        one.measure_products(product_dtypes(plan.cases, plan.catalogue))
    with ExitStack() as stack:
        writers = [
            stack.enter_context(
                start_run(request, plan, side.ready, side.interpreter.environment, labels=own)
            )
            for side, own in zip(pair, labels, strict=True)
        ]
        runs = execute(
            plan, writers, Alternation(pair), time.monotonic(), request.progress, judge
        ).require_all()
    backend, family = runs[0].manifest.backend, runs[0].manifest.family
    for case in plan.cases:
        if why := plan.why_unsupported(case, backend, family):
            verdicts[case.id] = [
                paired.Verdict(case.id, "device_us", "unchanged", reason=f"unsupported: {why}")
            ]
    return [verdict for case in plan.cases for verdict in verdicts[case.id]], [run.manifest for run in runs]


def _frame(
    verdicts: Sequence[paired.Verdict], plan: Plan, runs: Sequence[Manifest], gate: str
) -> pd.DataFrame:
    cases = {case.id: case_columns(case, runs[0].backend, plan.catalogue) for case in plan.cases}
    rows = [
        {
            **cases[verdict.case_id],
            "base_run": runs[0].run_id,
            "new_run": runs[1].run_id,
            **asdict(verdict),
            "fails": verdict.fails or (verdict.verdict == "regressed" and verdict.metric in GATES[gate]),
        }
        for verdict in verdicts
    ]
    judged = [field.name for field in fields(paired.Verdict)][1:-1]
    frame = pd.DataFrame(
        rows, columns=[*CASE_COLUMNS[:-1], "base_run", "new_run", *judged, "sizes", *IMPL_COLUMNS, "calls"]
    )
    floats = dict.fromkeys(("base", "new", "ratio", "ratio_lo", "ratio_hi"), "float64")
    return with_step_delta(
        frame.astype({**floats, "numel": "Int64", "pairs": "Int64", "confirmed": "boolean"})
    )


def measure_pair(request: Request, a: PathLike, b: PathLike, threshold: float | str, gate: str) -> Pairing:
    share, gate = parse_threshold(threshold), parse_gate(gate)
    device = (request.device or Device()).alone("ab")
    interpreters = []
    for side, given in zip(SIDES, (a, b), strict=True):
        with at(f"--{side}"):
            interpreters.append(read_environment(given))
    plan = request.plan(interpreters[0])
    options = request.options_for(plan)
    prepare_folders(request)
    # A series of its own keeps each side out of the nightly baselines.
    token, series = secrets.token_hex(3), request.labels.get("series", "ab")
    labels = [{**request.labels, "ab": f"{token}-{side}", "series": f"{series}:{side}"} for side in SIDES]
    with ExitStack() as card:
        with opened_pair(device, options, plan.catalogue, interpreters, card) as pair:
            log.info("Measuring A and B in turn on %s (%s)", pair[0].device, pair[0].ready.info.soc)
            plan = plan.on(pair[0].device.backend)
            verdicts, runs = _measure(pair, request, plan, labels, share)
        if suspects := plan.only({verdict.case_id for verdict in verdicts if verdict.wants_confirming}):
            log.info("Measuring %s again in fresh workers", plural(len(suspects.cases), "case"))
            labels = [{**own, "confirms": run.run_id} for own, run in zip(labels, runs, strict=True)]
            with opened_pair(pair[0].device, options, plan.catalogue, interpreters, None) as pair:
                again = {
                    (v.case_id, v.metric): v for v in _measure(pair, request, suspects, labels, share)[0]
                }
            verdicts = [paired.confirm(verdict, again) for verdict in verdicts]
        rows = _frame(verdicts, plan, runs, gate)
    # No time is expected of a case that both sides call unsupported.
    planned = rows["case_id"][(rows["verdict"] != "unchanged") | rows["new"].notna()].nunique()
    return Pairing(
        rows, runs, share, Coverage.of(rows[rows["metric"].isin(GATES[gate])], planned, "base", "new")
    )


@with_flags
def ab(
    *targets: Named | Sequence[Named],
    a: PathLike,
    b: PathLike,
    threshold: float | str = 5,
    gate: str = "device",
    results: PathLike | None = None,
    plots: PathLike | None = None,
    progress: bool = False,
    **flags: Any,
) -> pd.DataFrame:
    """Measure a sweep under two installs, each a script to source or a Python; a verdict by case and metric.

    `ratio` is B over A, and `fails` marks the rows that fail `gate`. The other keywords are those of `run`
    that choose cases, and `device`, `label`, `timeout`, `seed`, `filler`, `results` and `progress`.
    """
    request = make_request(targets, flags, results=results, plots=plots, progress=progress)
    return measure_pair(request, a, b, threshold, gate).rows
