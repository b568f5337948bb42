"""The rows of `check`: a verdict for each case and metric of a timeline's last run."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

import numpy as np
import pandas as pd

from aclbench.analysis.impls import IMPL_COLUMNS
from aclbench.analysis.statuses import State, state_of
from aclbench.gate.baseline import NEEDED, Reset
from aclbench.gate.confirmation import Second, confirm
from aclbench.gate.metric import FALSE_ALARMS, judge
from aclbench.gate.presence import Lapse, lapses
from aclbench.gate.timeline import (
    CASE_COLUMNS,
    DEVICE,
    HOST,
    METRICS,
    WORKSPACE,
    Timeline,
    from_log,
    relative,
    to_log,
)
from aclbench.store.accepted import Acceptance, Accepted
from aclbench.store.differences import likely_causes
from aclbench.store.schema import Row

GATES = {"device": (DEVICE,), "host": HOST, "all": METRICS}
VERDICTS = ("broken", "regressed", "missing", "improved", "unsure", "new", "unchanged")
COLUMNS = [
    *("case_id", "metric", "verdict", "change", "since", "fails", "note", "differences"),
    *("baseline", "value", "second", "confirmed", "level", "level_runs", "earlier_runs", "noise", "score"),
    *("lasting", "crept", "slow_card", "run_id", *CASE_COLUMNS[1:], *IMPL_COLUMNS, "status"),
]
_TYPES = {
    **dict.fromkeys(("change", "baseline", "value", "second", "level", "noise", "score"), "float64"),
    **dict.fromkeys(("level_runs", "earlier_runs"), "Int64"),
    **dict.fromkeys(("lasting", "crept", "confirmed"), "boolean"),
    **dict.fromkeys(("verdict", "since", "note", "differences"), "object"),
    "fails": "bool",
}

Taken = tuple[int, int, Accepted]  # the run that it follows, and the case


def in_force(timeline: Timeline, acceptances: Sequence[Acceptance]) -> list[Acceptance]:
    """Those of the timeline's series that hold by its last run."""
    series, last = timeline.key._asdict().items(), (timeline.runs[-1].manifest.time, timeline.runs[-1].id)
    return [one for one in acceptances if one.series.items() <= series and (one.run_time, one.run_id) <= last]


def _taken(timeline: Timeline, acceptances: Sequence[Acceptance]) -> Iterator[Taken]:
    columns = {case_id: case for case, case_id in enumerate(timeline.cases["case_id"].tolist())}
    places = [(run.manifest.time, run.id) for run in timeline.runs]
    for acceptance in in_force(timeline, acceptances):
        run = bisect_right(places, (acceptance.run_time, acceptance.run_id)) - 1
        yield from ((run, columns[f.case_id], f) for f in acceptance.findings if f.case_id in columns)


def _metric_rows(timeline: Timeline, metric: str, threshold: float, taken: Sequence[Taken]) -> pd.DataFrame:
    last, value = len(timeline.runs) - 1, timeline.values[metric][-1]
    slow = {} if metric == WORKSPACE else timeline.slow.get(last, {})
    slowdown, card = np.ones(len(value)), np.full(len(value), None, dtype=object)
    for case, (name, factor) in slow.items():
        card[case], slowdown[case] = name, factor
    logs = to_log(timeline.trusted(metric), metric)
    logs[-1] = to_log(value / slowdown, metric)
    levels = [
        (run, case, f) for run, case, f in taken if f.metric == metric and (f.level or metric == WORKSPACE)
    ]
    resets = [
        (run, Reset(case, float(to_log(np.array(f.level), metric)), f.runs))
        for run, case, f in levels
        if f.level is not None
    ]
    # The two host times share one gate, and so its rate of false alarms.
    found = judge(logs, threshold, resets, FALSE_ALARMS / (len(HOST) if metric in HOST else 1))

    verdict, note = found.verdict.copy(), np.full(len(value), None, dtype=object)
    baseline, level = from_log(found.baseline, metric), from_log(found.level, metric)
    change, since = relative(baseline, level), found.since.copy()
    new, passed = verdict == "new", timeline.states[-1] <= State.IMPRECISE
    note[new] = [f"{runs} of the {NEEDED} earlier runs needed" for runs in found.earlier_runs[new].tolist()]
    note[found.crept] = "crept there over many runs"
    note[np.isnan(value)] = "the run has no usable figure"
    for case, (name, factor) in slow.items():
        if not new[case] and not np.isnan(value[case]):
            note[case] = f"card {name} is slow: its probe takes {factor:.2f} times the median card's"
            if verdict[case] != "regressed":
                verdict[case], change[case], since[case] = "unsure", value[case] / baseline[case] - 1, -1
    for case in (reset.case for run, reset in resets if run == last):
        verdict[case], note[case], since[case] = "unchanged", "accepted", -1
    rows = pd.DataFrame(
        {
            "case": np.arange(len(value)),
            "metric": metric,
            "verdict": verdict,
            "fails": False,
            "change": change,
            "since": since,
            "previous": found.previous,
            "note": note,
            "baseline": baseline,
            "value": value,
            "level": level,
            "noise": np.where(new, np.nan, found.noise),
            "slow_card": card,
            **{
                name: getattr(found, name)
                for name in ("level_runs", "earlier_runs", "score", "lasting", "crept")
            },
        }
    )
    return rows.iloc[np.flatnonzero(passed & (~np.isnan(value) | ~new | (metric == DEVICE)))]


def _reason(row: Row) -> str:
    lines = (row["reason"] or "").split("\n")
    if row["status"] == "ok":
        return next((line for line in lines if line.startswith("imprecise: ")), "imprecise")
    return ": ".join(filter(None, (row["status"], row["reason"])))


def _lapse_rows(timeline: Timeline, taken: Sequence[Taken]) -> pd.DataFrame:
    columns = {case_id: case for case, case_id in enumerate(timeline.cases["case_id"].tolist())}
    reasons = {
        columns[row["case_id"]]: _reason(row)
        for row in timeline.runs[-1].rows(["case_id", "status", "flags", "reason"]).to_pylist()
        if state_of(row) != State.OK and row["case_id"] in columns
    }
    # One that names no status is of that which the case had in the accepted run.
    accepted = {
        (case, f.status or State(timeline.states[run, case]).word): run
        for run, case, f in taken
        if run >= 0 or f.status
    }
    return pd.DataFrame(list(lapses(timeline, reasons, accepted)), columns=list(Lapse._fields)).assign(
        metric=DEVICE
    )


def verdicts_of(
    timeline: Timeline,
    threshold: float,
    gate: str,
    acceptances: Sequence[Acceptance],
    again: Mapping[str, Second],
) -> pd.DataFrame:
    """In the order of the cases. `threshold` is a share; `again` has the second measurements by case id."""
    runs, taken = timeline.runs, list(_taken(timeline, acceptances))
    measured = [m for m in METRICS if m == DEVICE or not np.isnan(timeline.values[m]).all()]
    device, *others = (_metric_rows(timeline, m, threshold, taken) for m in measured)
    # An imprecise case keeps its figures, and its lapse takes the place of the verdict on them.
    lapsed = (
        _lapse_rows(timeline, taken)
        .astype({"case": int})
        .merge(device[["case", "baseline", "value", "earlier_runs"]], "left")
    )
    parts = [device[~device["case"].isin(lapsed["case"])], lapsed, *others]
    frame = pd.concat([part for part in parts if len(part)] or parts[:1])
    frame["status"] = [State(state).word for state in timeline.states[-1, frame["case"]].tolist()]
    frame = frame.sort_values("case", kind="stable", ignore_index=True).join(timeline.cases, on="case")

    @cache
    def between(previous: int, run: int, op: str, impl: str) -> str | None:
        return None if run < 0 else likely_causes(runs[previous].manifest, runs[run].manifest, op, impl)

    frame["differences"] = list(
        map(between, *(frame[name].tolist() for name in ("previous", "since", "op", "impl")))
    )
    frame["since"] = [None if run < 0 else runs[run].id for run in frame["since"].tolist()]
    frame = frame.assign(run_id=runs[-1].id).reindex(columns=COLUMNS).astype(_TYPES)
    confirm(frame, again, threshold)
    frame["fails"] |= (frame["verdict"] == "regressed") & frame["metric"].isin(GATES[gate])
    return frame
