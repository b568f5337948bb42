"""Nightly tracking: `check`, `history`, `accept` and `prune`."""

from __future__ import annotations

import logging
import math
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from aclbench.analysis.narrow import Names, narrow
from aclbench.analysis.tracking.confirming import is_suspect, seconds
from aclbench.analysis.tracking.history import changes_of
from aclbench.analysis.tracking.outcome import Checked
from aclbench.analysis.tracking.timeline import SeriesKey, Timeline, by_series, read_timeline
from aclbench.analysis.tracking.verdicts import GATES, verdicts_of
from aclbench.api.browsing import write_figures
from aclbench.errors import InputError, NothingToDo, at, quote, unknown
from aclbench.report.formats import records
from aclbench.store import drafts, pruning
from aclbench.store.accepted import Acceptance, Accepted, read_acceptances, write_acceptance
from aclbench.store.manifest import now
from aclbench.store.reader import PathLike, Store, StoredRun
from aclbench.store.schema import to_frame
from aclbench.store.writer import replacing, require_writable
from aclbench.units import plural

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A table that is imported in local time can be hours ahead.
_CLOCKS_DIFFER = timedelta(days=1)

log = logging.getLogger(__name__)


def parse_threshold(percent: float | str) -> float:
    """The share that `--threshold` stands for."""
    try:
        value = float(str(percent).strip().removesuffix("%"))
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise InputError(f"--threshold: {quote(percent)} is not a percentage of 0 or more; write it like 5")
    return value / 100


def parse_gate(gate: str) -> str:
    if (name := str(gate).strip().lower()) not in GATES:
        with at("--gate"):
            raise unknown("gate", gate, GATES)
    return name


@dataclass(frozen=True)
class Trends:
    """Every series that has the chosen cases, each with its change points."""

    series: list[tuple[Timeline, pd.DataFrame]]

    @property
    def changes(self) -> pd.DataFrame:
        found = [changes for _, changes in self.series if not changes.empty]
        return pd.concat(found, ignore_index=True) if found else self.series[0][1]

    def figures(self) -> dict[str, Figure]:
        """By file stem. A series of one run has none."""
        from aclbench.report import trends

        return trends.draw(self.series)


def trends(
    *ops: str,
    results: PathLike | None = None,
    op: Names = None,
    dtype: Names = None,
    case: Names = None,
    threshold: float | str = 5,
    like: PathLike | None = None,
) -> Trends:
    """What `history` finds, with its figures. `like` names a run, and keeps to its series up to it."""
    share, store = parse_threshold(threshold), Store(results)
    series = by_series(store.runs) if like is None else dict([_series_of(store.find(like), store)])
    if not series and store.unreadable:
        raise next(iter(store.unreadable.values())).error
    if not series:
        raise NothingToDo(f'no runs in "{store.folder}"; make one with `aclbench run`, or give --results')
    timelines = [read_timeline(key, runs) for key, runs in series.items()]
    named = [*ops, *([op] if isinstance(op, str) else op or ())]
    chosen = narrow(pd.concat([t.cases for t in timelines], ignore_index=True), named, dtype, case)
    if chosen.empty:
        raise NothingToDo(
            f'no case in "{store.folder}" fits the filters; `aclbench show` lists those of a run'
        )
    narrowed = [timeline.only(chosen["case_id"]) for timeline in timelines]
    return Trends([(t, changes_of(t, share)) for t in narrowed if len(t.cases)])


def history(
    *ops: str,
    results: PathLike | None = None,
    op: Names = None,
    dtype: Names = None,
    case: Names = None,
    threshold: float | str = 5,
    plots: PathLike | None = None,
) -> pd.DataFrame:
    """A row for each change of more than `threshold` percent. Trends are drawn if `plots` names a folder."""
    found = trends(*ops, results=results, op=op, dtype=dtype, case=case, threshold=threshold)
    if plots is not None:
        write_figures(found.figures(), plots, "png")
    return found.changes


def _series_of(run: StoredRun, store: Store) -> tuple[SeriesKey, list[StoredRun]]:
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


def _acceptances(store: Store) -> list[Acceptance]:
    """One that names no filler was made when fillers shared a series, and belongs to that of its run."""
    found, runs = read_acceptances(store.folder), {run.id: run.manifest for run in store.runs}
    for acceptance in found:
        if run := runs.get(acceptance.run_id):
            acceptance.series.setdefault("filler", SeriesKey.of(run).filler)
    return found


def _planned(run: StoredRun, verdicts: pd.DataFrame, chosen: pd.DataFrame) -> int:
    """The chosen cases of which a time was expected, and all that an incomplete run did not reach."""
    rows = to_frame(run.rows(["case_id", "status", "flags"]))
    accepted = verdicts["case_id"][(verdicts["verdict"] == "unchanged") & verdicts["value"].isna()]
    timeless = (
        (rows["status"] == "unsupported")
        | rows["flags"].fillna("").str.contains("no_kernel")
        | (rows["case_id"].isin(accepted) & (rows["status"] != "ok"))
    )
    unreached = 0 if run.manifest.complete else max(run.manifest.cases - len(rows), 0)
    return int((rows["case_id"].isin(chosen["case_id"]) & ~timeless).sum()) + unreached


def examine(
    run: PathLike | StoredRun,
    results: PathLike | None,
    threshold: float | str,
    gate: str,
    *,
    op: Names = None,
    dtype: Names = None,
    case: Names = None,
) -> Checked:
    """Judge a run. Filters choose among the verdicts afterwards, so that they change none."""
    share, gate, store = parse_threshold(threshold), parse_gate(gate), Store(results)
    stored = run if isinstance(run, StoredRun) else _run_to_judge(run, store)
    if stored.is_confirmation:
        confirmed = quote(stored.manifest.labels["confirms"])
        raise InputError(
            f"run {stored.id} only measures the suspects of run {confirmed} again; give that run"
        )
    key, runs = _series_of(stored, store)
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
    rows = verdicts_of(timeline, share, gate, _acceptances(store), again)
    before = sum(r.manifest.time < stored.manifest.time and not r.is_aside for r in store.runs)
    others = max(before - (len(runs) - 1), 0)
    planned = _planned(stored, rows, narrow(timeline.cases, op, dtype, case))
    return Checked(timeline, narrow(rows, op, dtype, case), share, gate, confirmations, others, planned)


def check(
    run: PathLike = "latest",
    *,
    results: PathLike | None = None,
    op: Names = None,
    dtype: Names = None,
    case: Names = None,
    threshold: float | str = 5,
    gate: str = "device",
) -> pd.DataFrame:
    """A verdict for each case and metric of a run, against the earlier runs of its series.

    `threshold` is in percent. The column `fails` marks the rows that fail `gate`: device, host or all.
    """
    checked = examine(run, results, threshold, gate, op=op, dtype=dtype, case=case)
    if checked.shortfall:
        log.warning("%s", checked.shortfall)
    return checked.rows


def suspects(run: StoredRun, results: PathLike | None, threshold: float | str, gate: str) -> list[str]:
    """The ids of the cases to measure again: those that fail the gate, and those that nearly do."""
    checked = examine(run, results, threshold, gate)
    rows = checked.rows
    chosen = is_suspect(rows) & (rows["fails"] | rows["metric"].isin(GATES[checked.gate]))
    return list(dict.fromkeys(rows["case_id"][chosen].tolist()))


def write_junit(checked: Checked, file: PathLike) -> None:
    from aclbench.report.junit import to_junit

    path = Path(file).expanduser()
    if path.exists() and not path.is_file():
        raise InputError(f"--junit: {quote(file)} is not a plain file; give a name such as junit.xml")
    require_writable(path.parent, "--junit")
    try:
        with replacing(path) as draft:
            draft.write_bytes(to_junit(checked))
    except OSError as error:
        raise InputError(f'--junit: cannot write "{path}" ({error.strerror}); give another file') from None


def accept(
    run: PathLike = "latest",
    *,
    reason: str,
    results: PathLike | None = None,
    op: Names = None,
    dtype: Names = None,
    case: Names = None,
    threshold: float | str = 5,
) -> pd.DataFrame:
    """Take a run's findings as normal from that run on, and return them. Other cases keep their baselines."""
    if not (reason := reason.encode(errors="replace").decode().strip()):
        raise InputError('--reason: is empty; say why, such as --reason "CANN 8.5 trades speed for accuracy"')
    checked = examine(run, results, threshold, "all", op=op, dtype=dtype, case=case)
    rows, manifest = checked.rows, checked.run.manifest
    if rows.empty and (op or dtype or case):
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
            **{name: row[name] for name in ("case_id", "metric", "verdict", "level", "fails")},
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


def prune(
    *, results: PathLike | None = None, older_than: str | float = "30d", keep: int = 1, dry_run: bool = False
) -> pd.DataFrame:
    """Drop the raw samples of runs older than `older_than`, but for the latest `keep` of each series.

    Returns those runs, with the bytes freed. A plain number is days.
    """
    before, store = now() - timedelta(days=pruning.parse_age(older_than)), Store(results)
    if keep < 0:
        raise InputError(f"--keep: {quote(keep)} is negative; give a number of runs, or 0")
    spared = {run.id for runs in by_series(store.runs).values() for run in runs[::-1][:keep]}
    loose = (run for run in store.runs if not spared & {run.id, run.manifest.labels.get("confirms")})
    found = list(pruning.prunable(loose, before))
    for run, _ in [] if dry_run else found:
        pruning.drop_samples(run)
    if not dry_run:
        drafts.clear_stale(store.folder)
    table = [(run.id, run.manifest.time, run.manifest.soc, size) for run, size in found]
    return pd.DataFrame(table, columns=["run_id", "time", "soc", "bytes"])
