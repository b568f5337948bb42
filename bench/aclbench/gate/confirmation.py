"""Confirmations: a suspect is blamed only if a second measurement repeats the first, or a result was bad."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from aclbench.analysis.statuses import BAD_RESULTS, State
from aclbench.gate.timeline import METRICS, WORKSPACE, Timeline, relative

# Scores are normal deviates. Chance gives 3 once in 740, and twice running too seldom to matter.
WORTH_REPEATING = 3.0


class Second(NamedTuple):
    state: State
    figures: dict[str, float]  # divided by the slowdown of a slow card


def seconds(confirmations: Timeline) -> Iterator[tuple[str, Second]]:
    """By case id, oldest first."""
    ids = confirmations.cases["case_id"].tolist()
    telling = [state for state in State if state.timed or state.failed]
    for run, case in np.argwhere(np.isin(confirmations.states, telling)).tolist():
        slowdown = confirmations.slow.get(run, {}).get(case, ("", 1.0))[1]
        figures = {
            m: confirmations.values[m][run, case] / (1 if m == WORKSPACE else slowdown) for m in METRICS
        }
        yield ids[case], Second(State(confirmations.states[run, case]), figures)


def is_suspect(frame: pd.DataFrame) -> pd.Series[bool]:
    """What a second measurement can settle: the findings, and slowdowns just short of significance."""
    close = (frame["verdict"] == "unsure") & (frame["score"] > WORTH_REPEATING) & frame["since"].notna()
    return frame["verdict"].isin(["regressed", "broken"]) | close


def _revised(row: Mapping[Any, Any], second: Second, threshold: float) -> dict[str, Any]:
    if row["verdict"] == "broken":
        if second.state.failed or second.state.word == row["status"]:
            return {"confirmed": True}
        cleared = {} if State[row["status"].upper()] in BAD_RESULTS else {"verdict": "unsure", "fails": False}
        return {**cleared, "confirmed": False, "note": f"passed when run again; first {row['note']}"}
    if second.state == State.WRONG:
        return {"verdict": "broken", "fails": True, "note": "wrong when measured again"}
    if second.state.failed:
        return {"verdict": "regressed", "note": "it failed when measured again, which clears nothing"}
    figure = second.figures[row["metric"]]
    if math.isnan(figure):
        return {"note": "the second measurement gave no figure"}
    change = float(relative(np.float64(row["baseline"]), np.float64(figure)))  # type: ignore[arg-type]
    if math.isnan(change):
        return {"confirmed": True, "second": figure}
    # What has lasted for nights is not cleared by one figure a little under the threshold.
    repeats = change > (min(threshold, row["change"] / 2) if row["lasting"] else threshold)
    if row["verdict"] == "unsure":
        repeats &= change > WORTH_REPEATING * row["noise"]
    if repeats:
        return {"verdict": "regressed", "confirmed": True, "second": figure}
    fields = {"confirmed": False, "second": figure, "note": f"did not repeat: {change:+.1%} the second time"}
    if abs(change) > threshold or row["lasting"]:
        return {**fields, "verdict": "unsure"}
    return {**fields, "verdict": "unchanged", "change": change, "since": None, "differences": None}


def confirm(frame: pd.DataFrame, again: Mapping[str, Second], threshold: float) -> None:
    """Revise the verdicts of the suspects that were measured `again`."""
    rows = frame[is_suspect(frame) & frame["case_id"].isin(list(again))].to_dict("index")
    revisions = {index: _revised(row, again[row["case_id"]], threshold) for index, row in rows.items()}
    for column in {name for revision in revisions.values() for name in revision}:
        values = {index: revision[column] for index, revision in revisions.items() if column in revision}
        revised = pd.Series(values, dtype=frame[column].dtype)
        frame.loc[revised.index, column] = revised
