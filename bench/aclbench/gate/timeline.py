"""The runs of one series as arrays of runs by cases."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from aclbench.analysis.curves import placed
from aclbench.analysis.impls import IMPL_COLUMNS, with_defaults
from aclbench.analysis.scopes import Planned
from aclbench.analysis.statuses import State, state_of
from aclbench.store.differences import SeriesKey
from aclbench.store.manifest import Damaged, Manifest
from aclbench.store.reader import StoredRun
from aclbench.store.schema import Row, records, to_frame, to_table

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Mask = NDArray[np.bool_]

DEVICE, WORKSPACE = "device_us", "workspace_bytes"
HOST = ("query_us", "launch_us")
METRICS = (DEVICE, *HOST, WORKSPACE)
CASE_COLUMNS = ["case_id", "op", "inplace", "dtype", "shape", "numel", "layout", "attrs", "cache", "sizes"]
_DESCRIBED = [*CASE_COLUMNS, *IMPL_COLUMNS, "source", "backend"]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Timeline:
    key: SeriesKey
    runs: list[StoredRun]  # oldest first
    cases: pd.DataFrame  # CASE_COLUMNS and IMPL_COLUMNS, a row for each column of the arrays
    states: NDArray[np.int8]
    values: dict[str, Floats]  # by metric; NaN where there is no usable figure
    slow: dict[int, dict[int, tuple[str, float]]]  # run: case: the slow card it ran on, and its slowdown
    unfiltered: Timeline | None = None

    @cached_property
    def places(self) -> dict[str, Row]:
        """Every case of the series by its id, on its curve."""
        if self.unfiltered:
            return self.unfiltered.places
        return {row["case_id"]: row for row in placed(list(records(self.cases)))}

    @cached_property
    def _plans(self) -> dict[tuple[bytes, bool], Planned]:
        return {}

    def planned(self, run: int, also: Collection[str] = ()) -> Planned:
        """The cases of a run, with some that it may have lost. Most nights repeat the last."""
        if self.unfiltered:
            return self.unfiltered.planned(run, also)
        present = (self.states[run] != State.ABSENT) | self.cases["case_id"].isin(also).to_numpy()
        if (key := (present.tobytes(), self.runs[run].manifest.is_whole)) not in self._plans:
            self._plans[key] = Planned(list(compress(self.places.values(), present)), key[1])
        return self._plans[key]

    def trusted(self, metric: str) -> Floats:
        """The figures without the times that a slow card gave."""
        if metric == WORKSPACE or not self.slow:
            return self.values[metric]
        values = self.values[metric].copy()
        for run, cases in self.slow.items():
            values[run, list(cases)] = np.nan
        return values

    def only(self, case_ids: Iterable[str]) -> Timeline:
        keep = np.flatnonzero(self.cases["case_id"].isin(list(case_ids)))
        if len(keep) == len(self.cases):
            return self
        moved = {int(old): new for new, old in enumerate(keep)}
        return replace(
            self,
            unfiltered=self,
            cases=self.cases.iloc[keep].reset_index(drop=True),
            states=self.states[:, keep],
            values={metric: values[:, keep] for metric, values in self.values.items()},
            slow={
                run: {moved[case]: card for case, card in cases.items() if case in moved}
                for run, cases in self.slow.items()
            },
        )


def by_series(runs: Iterable[StoredRun]) -> dict[SeriesKey, list[StoredRun]]:
    found: dict[SeriesKey, list[StoredRun]] = {}
    for run in runs:
        if not run.is_aside:
            found.setdefault(SeriesKey.of(run.manifest), []).append(run)
    return found


def _slow_cards(manifest: Manifest) -> dict[str, float]:
    return {
        name: float(card.get("slowdown") or 1) for name, card in manifest.cards.items() if card.get("slow")
    }


def _states(run: StoredRun, table: pa.Table) -> NDArray[np.int8]:
    """Only the rare rows that are not plainly `ok` are read one by one."""
    plain = pc.and_(
        pc.equal(table["status"], "ok"),
        pc.invert(pc.match_substring(table["flags"].fill_null(""), "imprecise")),
    )
    states = np.full(len(table), State.OK, dtype=np.int8)
    if len(others := np.flatnonzero(~np.asarray(plain.fill_null(False)))):
        states[others] = list(map(state_of, run.rows(["status", "flags", "reason"]).take(others).to_pylist()))
    return states


def _usable(table: pa.Table, metric: str, passed: Mask) -> Floats:
    """No call takes no time, so a time of zero is as good as none. Many need no workspace."""
    values = np.asarray(table[metric].to_numpy(), dtype=np.float64)
    sound = np.isfinite(values) & (values >= 0 if metric == WORKSPACE else values > 0)
    return np.where(passed & sound, values, np.nan)


class _Columns:
    """Gives each case a column. Most nights repeat the last, which costs one comparison."""

    def __init__(self) -> None:
        self.described = [to_table([]).select(_DESCRIBED)]
        self.known: dict[str, int] = {}
        self._last: tuple[pa.ChunkedArray, Ints] | None = None

    def of(self, run: StoredRun, ids: pa.ChunkedArray) -> Ints:
        if self._last is None or not self._last[0].equals(ids):
            names = ids.to_numpy().tolist()
            fresh = {name: row for row, name in enumerate(names) if name not in self.known}
            if fresh:
                self.described.append(run.rows(_DESCRIBED).take(list(fresh.values())))
                self.known.update({name: column for column, name in enumerate(fresh, len(self.known))})
            self._last = ids, np.array([self.known[name] for name in names], dtype=np.intp)
        return self._last[1]


def read_timeline(key: SeriesKey, runs: Sequence[StoredRun], needed: StoredRun | None = None) -> Timeline:
    """A damaged run costs a warning, unless it is the `needed` one."""
    columns, parts = _Columns(), []
    kept: list[StoredRun] = []
    slow: dict[int, dict[int, tuple[str, float]]] = {}
    for run in runs:
        cards = _slow_cards(run.manifest)
        try:
            table = run.rows(["case_id", "status", "flags", *METRICS, *(["host", "device"] if cards else [])])
            where, state = columns.of(run, table["case_id"]), _states(run, table)
        except Damaged as error:
            if run is needed:
                raise
            log.warning("left out a damaged run: %s", error)
            continue
        if cards:
            on = zip(table["host"].to_pylist(), table["device"].to_pylist(), strict=True)
            names = (f"{host}:{index}" if host else str(index) for host, index in on)
            each = zip(where.tolist(), names, strict=True)
            slow[len(kept)] = {case: (card, cards[card]) for case, card in each if card in cards}
        parts.append((where, state, [_usable(table, metric, state <= State.IMPRECISE) for metric in METRICS]))
        kept.append(run)
    shape = len(kept), len(columns.known)
    states = np.full(shape, State.ABSENT, dtype=np.int8)
    values = {metric: np.full(shape, np.nan) for metric in METRICS}
    for night, (where, state, figures) in enumerate(parts):
        states[night, where] = state
        for metric, row in zip(METRICS, figures, strict=True):
            values[metric][night, where] = row
    cases = with_defaults(to_frame(pa.concat_tables(columns.described)))[[*CASE_COLUMNS, *IMPL_COLUMNS]]
    return Timeline(key, kept, cases, states, values, slow)


def to_log(values: Floats, metric: str) -> Floats:
    """Noise and slowdowns are shares of a figure, so all statistics work on logarithms."""
    return np.log1p(values) if metric == WORKSPACE else np.log(values)


def from_log(logs: Floats, metric: str) -> Floats:
    return np.asarray(np.round(np.expm1(logs)) if metric == WORKSPACE else np.exp(logs), dtype=np.float64)


def relative(before: Floats, after: Floats) -> Floats:
    """0.1 for 10% more. Growth from nothing has no such figure."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(before == after, 0.0, np.where(before > 0, after / before - 1, np.nan))
