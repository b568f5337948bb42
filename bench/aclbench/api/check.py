"""`check`: a run against the earlier runs of its series."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import pandas as pd
import pyarrow as pa

from aclbench.analysis.filters import narrow
from aclbench.analysis.sides import Side, side_of
from aclbench.analysis.step import with_step_delta
from aclbench.api.load import manifest_of
from aclbench.errors import InputError, at, quote, unknown
from aclbench.gate.confirmation import is_suspect, seconds
from aclbench.gate.outcome import Checked
from aclbench.gate.timeline import by_series, read_timeline
from aclbench.gate.verdicts import GATES, verdicts_of
from aclbench.model import METHOD_VERSION, NO_FILTERS, Filters, Names
from aclbench.store.accepted import Acceptance, read_acceptances
from aclbench.store.differences import SeriesKey
from aclbench.store.manifest import now
from aclbench.store.reader import PathLike, Store, StoredRun
from aclbench.store.schema import ROWS, to_frame
from aclbench.store.writer import write_file
from aclbench.units import number_or_nan

# A table that is imported in local time can be hours ahead.
_CLOCKS_DIFFER = timedelta(days=1)

log = logging.getLogger(__name__)


def parse_threshold(percent: float | str) -> float:
    """The share that `--threshold` stands for."""
    value = number_or_nan(str(percent).strip().removesuffix("%"))
    if not 0 <= value < math.inf:
        raise InputError(f"--threshold: {quote(percent)} is not a percentage of 0 or more; write it like 5")
    return value / 100


def parse_gate(gate: str) -> str:
    if (name := str(gate).strip().lower()) not in GATES:
        with at("--gate"):
            raise unknown("gate", gate, GATES)
    return name


def series_of(run: StoredRun, store: Store) -> tuple[SeriesKey, list[StoredRun]]:
    """The run's series, which ends with it."""
    key, place = SeriesKey.of(run.manifest), (run.manifest.time, run.id)
    earlier = [r for r in by_series(store.runs).get(key, ()) if (r.manifest.time, r.id) < place]
    return key, [*(r for r in earlier if run.id not in r.manifest.merged), run]


def _run_to_judge(reference: PathLike, store: Store) -> StoredRun:
    """`latest` must mean tonight's run, or the gate would pass on another's figures."""

    def is_experiment(run: StoredRun) -> bool:
        return "ab" in run.manifest.labels or run.manifest.labels.get("series") == "profile"

    only_experiments = all(map(is_experiment, store.runs))
    run = store.find(reference, lambda run: only_experiments or not is_experiment(run))
    if run.manifest.time > now() + _CLOCKS_DIFFER:
        told = f"run {run.id} is dated {run.manifest.time:%Y-%m-%d}, which is in the future"
        if str(reference).strip().startswith(("latest", "soc:", "label:")):
            raise InputError(
                f"{told}, so it hides the runs made since; give a run's id, or move it out of the store"
            )
        log.warning("%s; check the clock of the host that made it", told)
    return run


@dataclass(frozen=True)
class _RunInFrame(StoredRun):
    table: pa.Table | None = None

    def rows(self, columns: Sequence[str] | None = None) -> pa.Table:
        assert self.table is not None
        return self.table.select(columns or ROWS.names)


def _run_in(frame: pd.DataFrame, store: Store) -> StoredRun:
    """Judged by the frame's own figures, which need not be stored."""
    manifest = manifest_of(frame, store)
    if manifest.source == "measured" and manifest.method_version is None:
        alike = (run.manifest for run in reversed(store.runs) if run.manifest.backend == manifest.backend)
        manifest.method = next((run.method for run in alike if run.method_version == METHOD_VERSION), None)
        manifest.method_version = METHOD_VERSION
    try:
        table = pa.Table.from_pandas(frame.reindex(columns=ROWS.names).astype(object), ROWS, False)
    except (pa.ArrowException, TypeError) as error:
        raise InputError(
            f"a frame's values do not fit ({error}); give rows as `aclbench.load` does"
        ) from None
    return _RunInFrame(store.folder / manifest.run_id, manifest, table=table)


def acceptances_of(store: Store) -> list[Acceptance]:
    """Each belongs to the series of its run, in whatever it leaves unsaid."""
    found, runs = read_acceptances(store.folder), {run.id: run.manifest for run in store.runs}
    for acceptance in found:
        if run := runs.get(acceptance.run_id):
            acceptance.series = SeriesKey.of(run)._asdict() | acceptance.series
    return found


def _planned(chosen: Side, verdicts: pd.DataFrame) -> int:
    """The chosen cases of which a time was expected, and all that an incomplete run did not reach."""
    rows, run = chosen.rows, chosen.manifest
    accepted = verdicts["case_id"][(verdicts["verdict"] == "unchanged") & verdicts["value"].isna()]
    timeless = (
        (rows["status"] == "unsupported")
        | rows["flags"].fillna("").str.contains("no_kernel")
        | (rows["case_id"].isin(accepted) & (rows["status"] != "ok"))
    )
    return int((~timeless).sum()) + (0 if run.complete else max(run.cases - len(chosen.whole.rows), 0))


def examine(
    run: PathLike | StoredRun,
    results: PathLike | None,
    threshold: float | str,
    gate: str,
    filters: Filters = NO_FILTERS,
) -> Checked:
    """Judge a run. Filters choose among the verdicts afterwards, so that they change none."""
    share, gate, store = parse_threshold(threshold), parse_gate(gate), Store(results)
    stored = run if isinstance(run, StoredRun) else _run_to_judge(run, store)
    if stored.is_confirmation:
        confirmed = quote(stored.manifest.labels["confirms"])
        raise InputError(
            f"run {stored.id} only measures the suspects of run {confirmed} again; give that run"
        )
    key, runs = series_of(stored, store)
    timeline = read_timeline(key, runs, needed=stored)
    if not stored.manifest.complete:
        log.warning("run %s is incomplete; the cases that it did not reach are not judged", stored.id)
    confirmations = [
        other
        for other in store.runs
        if other.manifest.labels.get("confirms") in (stored.id, *stored.manifest.merged)
        and SeriesKey.of(other.manifest)._replace(series=key.series) == key
    ]
    again = dict(seconds(read_timeline(key, confirmations)))
    rows = verdicts_of(timeline, share, gate, acceptances_of(store), again)
    before = sum(r.manifest.time < stored.manifest.time and not r.is_aside for r in store.runs)
    others = max(before - (len(runs) - 1), 0)
    cases, own = narrow(timeline.cases, filters), to_frame(stored.rows())
    chosen = side_of(stored.manifest, own).only(own[own["case_id"].isin(cases["case_id"])])
    calls = rows["case_id"].map(own.groupby("case_id")["calls"].last())
    rows = with_step_delta(rows.assign(calls=calls), "baseline", "value")
    kept, planned = rows["case_id"].isin(cases["case_id"]), _planned(chosen, rows)
    outside, rows = rows[~kept & rows["fails"]], rows[kept].reset_index(drop=True)
    return Checked(timeline, rows, outside, filters, share, gate, confirmations, others, planned, chosen)


def check(
    run: PathLike | pd.DataFrame = "latest",
    *,
    results: PathLike | None = None,
    op: Names = None,
    dtype: Names = None,
    case: Names = None,
    threshold: float | str = 5,
    gate: str = "device",
) -> pd.DataFrame:
    """A verdict for each case and metric of a run, against the earlier runs of its series.

    `run` is a reference, or a frame of a run's rows, of which only the cases that it holds get a verdict.
    `threshold` is in percent. The column `fails` marks the rows that fail `gate`: device, host or all.

    verdict, note, status: the verdict and why, and the case's status, or `imprecise`, `absent` or `cut`.
    baseline, value: the baseline, and this run's figure.
    level, level_runs: the figure that is judged, and the runs behind it. It is `value`, or where a shift
        has lasted, the median of its last runs. `change` is `level` over `baseline`, less 1.
    since, differences: the first bad run, and what differs from the run before it.
    lasting, crept: whether the shift has lasted, and whether it came in many small steps.
    earlier_runs, noise, score: their number, the relative standard deviation among them, and how many of
        those this run lies above the baseline.
    second, confirmed, slow_card: the second measurement, whether it repeated the first, and any slow card.
    calls, step_delta_us: how often a model's step runs the case, and `calls` times `value` less `baseline`.
    """
    judged = _run_in(run, Store(results)) if isinstance(run, pd.DataFrame) else run
    checked = examine(judged, results, threshold, gate, Filters(op, dtype, case))
    if checked.shortfall:
        log.warning("%s", checked.shortfall)
    if isinstance(run, pd.DataFrame):
        return checked.rows[checked.rows["case_id"].isin(run["case_id"])].reset_index(drop=True)
    return checked.rows


def suspects(run: StoredRun, results: PathLike | None, threshold: float | str, gate: str) -> list[str]:
    """The ids of the cases to measure again: those that fail the gate, and those that nearly do."""
    checked = examine(run, results, threshold, gate)
    rows = checked.rows
    chosen = is_suspect(rows) & (rows["fails"] | rows["metric"].isin(GATES[checked.gate]))
    return list(dict.fromkeys(rows["case_id"][chosen].tolist()))


def write_junit(checked: Checked, file: PathLike) -> None:
    from aclbench.render.junit import to_junit
    from aclbench.views.check import check_suite

    path = Path(file).expanduser()
    if path.exists() and not path.is_file():
        raise InputError(f"--junit: {quote(file)} is not a plain file; give a name such as junit.xml")
    write_file(path, to_junit(check_suite(checked)), "--junit")
