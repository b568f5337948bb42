"""`ab`: two installs measured in alternation on one card, and judged as pairs."""

from __future__ import annotations

import logging
import math
import secrets
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, fields
from typing import Any

import pandas as pd

from aclbench.analysis import paired
from aclbench.analysis.statuses import Coverage
from aclbench.analysis.tracking.timeline import CASE_COLUMNS
from aclbench.analysis.tracking.verdicts import GATES
from aclbench.api.request import Request, Work, make_request, prepare_folders, start_run
from aclbench.api.tracking import parse_gate, parse_threshold
from aclbench.errors import InputError, at
from aclbench.model import Outcome
from aclbench.ops.calls import effort
from aclbench.ops.custom import using
from aclbench.runner.alternation import SIDES, alternate, opened_pair
from aclbench.runner.environments import read_environment
from aclbench.runner.execute import Execution
from aclbench.runner.options import Device, Options
from aclbench.runner.plan import why_unsupported
from aclbench.runner.progress import Progress
from aclbench.runner.supervisor import Supervisor
from aclbench.store.manifest import Manifest
from aclbench.store.reader import PathLike
from aclbench.store.rows import case_columns
from aclbench.sweep.arguments import Target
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
    work: Work,
    labels: Sequence[Mapping[str, str]],
    share: float,
) -> tuple[list[paired.Verdict], list[Manifest]]:
    """Store a run for each side, and judge each case as soon as both have measured it."""
    verdicts: dict[str, list[paired.Verdict]] = {}
    with ExitStack() as stack:
        runs = []
        for supervisor, own in zip(pair, labels, strict=True):
            writer = start_run(request, work, supervisor.ready, supervisor.interpreter.environment, own)
            runs.append(Execution(stack.enter_context(writer)))
            stack.enter_context(runs[-1].sealing())
        pending, _ = (run.pending(work.cases) for run in runs)  # one card, so the same rules
        waiting: dict[str, Outcome] = {}
        with Progress(len(pending), sum(map(effort, pending)), math.inf, request.progress) as progress:
            for side, outcomes in alternate(pair, pending):
                runs[side].record(outcomes)
                for outcome in outcomes:
                    if (other := waiting.pop(outcome.case.id, None)) is None:
                        waiting[outcome.case.id] = outcome
                        continue
                    a, b = (other, outcome) if side else (outcome, other)
                    verdicts[outcome.case.id] = list(paired.judge(a, b, share))
                    progress.advance(1, effort(outcome.case))
        for run, supervisor in zip(runs, pair, strict=True):
            run.writer.manifest.health["end"] = asdict(supervisor.health)
    for case in work.cases:
        if why := why_unsupported(case, pair[0].ready.info.family, work.sweep["tries_undocumented"]):
            verdicts[case.id] = [
                paired.Verdict(case.id, "device_us", "unchanged", reason=f"unsupported: {why}")
            ]
    return [verdict for case in work.cases for verdict in verdicts[case.id]], [
        run.writer.manifest for run in runs
    ]


def _frame(
    verdicts: Sequence[paired.Verdict], work: Work, runs: Sequence[Manifest], gate: str
) -> pd.DataFrame:
    cases = {case.id: case_columns(case, runs[0].backend) for case in work.cases}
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
    judged = [field.name for field in fields(paired.Verdict)][1:]
    frame = pd.DataFrame(rows, columns=[*CASE_COLUMNS, "base_run", "new_run", *judged])
    floats = dict.fromkeys(("base", "new", "ratio", "ratio_lo", "ratio_hi"), "float64")
    return frame.astype({**floats, "numel": "Int64", "pairs": "Int64", "confirmed": "boolean"})


def measure_pair(request: Request, a: PathLike, b: PathLike, threshold: float | str, gate: str) -> Pairing:
    share, gate, work = parse_threshold(threshold), parse_gate(gate), request.work()
    device, options = request.device or Device(), Options(**request.options)
    if device.several:
        raise InputError(f"--device: ab measures on one card, not on {device}; name one, as with npu:0")
    interpreters = []
    for side, given in zip(SIDES, (a, b), strict=True):
        with at(f"--{side}"):
            interpreters.append(read_environment(given))
    prepare_folders(request)
    # A series of its own keeps each side out of the nightly baselines.
    token, series = secrets.token_hex(3), request.labels.get("series", "ab")
    labels = [{"ab": f"{token}-{side}", "series": f"{series}:{side}"} for side in SIDES]
    with using(work.operators), ExitStack() as card:
        with opened_pair(device, options, interpreters, card) as pair:
            log.info("Measuring A and B in turn on %s (%s)", pair[0].device, pair[0].ready.info.soc)
            verdicts, runs = _measure(pair, request, work, labels, share)
        if suspects := work.only({verdict.case_id for verdict in verdicts if verdict.wants_confirming}):
            log.info("Measuring %s again in fresh workers", plural(len(suspects.cases), "case"))
            labels = [{**own, "confirms": run.run_id} for own, run in zip(labels, runs, strict=True)]
            with opened_pair(pair[0].device, options, interpreters, None) as pair:
                again = {
                    (v.case_id, v.metric): v for v in _measure(pair, request, suspects, labels, share)[0]
                }
            verdicts = [paired.confirm(verdict, again) for verdict in verdicts]
        rows = _frame(verdicts, work, runs, gate)
    # No time is expected of a case that both sides call unsupported.
    planned = rows["case_id"][(rows["verdict"] != "unchanged") | rows["new"].notna()].nunique()
    return Pairing(
        rows, runs, share, Coverage.of(rows[rows["metric"].isin(GATES[gate])], planned, "base", "new")
    )


def ab(
    *targets: Target | Sequence[Target],
    a: PathLike,
    b: PathLike,
    threshold: float | str = 5,
    gate: str = "device",
    **arguments: Any,
) -> pd.DataFrame:
    """Measure a sweep under two installs, each a script to source or a Python; a verdict by case and metric.

    `ratio` is B over A, and `fails` marks the rows that fail `gate`. The other keywords are those of `run`
    that choose cases, and `device`, `label`, `timeout`, `seed`, `filler`, `results` and `progress`.
    """
    return measure_pair(make_request(targets, **arguments), a, b, threshold, gate).rows
