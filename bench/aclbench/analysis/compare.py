"""Two sets of rows, case by case: ratios, verdicts and their geometric means."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from aclbench.analysis.ratios import CHANGES, ratio_of, time_of
from aclbench.analysis.sizes import SIZE_CLASSES, UNKNOWN_SIZE, size_classes
from aclbench.analysis.statuses import meaning, state_of
from aclbench.analysis.step import STEP_COLUMNS, with_step_delta
from aclbench.store.schema import Row

METRICS = ("device_us", "query_us", "launch_us")
RUN_NAMES = ("the base run", "the new run")  # as `reason` calls the sides
_CASE = ["op", "api", "inplace", "dtype", "out_dtype", "shape", "numel", "layout", "attrs", "cache", "bytes"]
_LAUNCH = ["mode", "base_impl", "new_impl"]
_OF_EACH = {"run": "run_id", **{name: name for name in ("soc", "status", "flags", "impl")}}
COLUMNS = [
    "case_id",
    *_CASE,
    *("size_class", "base_run", "new_run", "base_soc", "new_soc", "metric", "base", "new", "ratio"),
    *("verdict", "base_gbps", "new_gbps", "base_status", "new_status", "base_flags", "new_flags", "reason"),
    "sizes",
    *_LAUNCH,
    *STEP_COLUMNS,
]
_TYPES = {
    **dict.fromkeys(("base", "new", "ratio", "base_gbps", "new_gbps"), "float64"),
    "inplace": "boolean",
    "numel": "Int64",
    "bytes": "Int64",
    "calls": "Int64",
}


def _judge(base: Row | None, new: Row | None, metric: str, threshold: float) -> Row:
    before, after, ratio = time_of(base, metric), time_of(new, metric), ratio_of(base, new, metric)
    if ratio:
        verdict = ratio.verdict(threshold)
    elif before is not None and after is not None:
        verdict = "unchanged" if before == after else "unsure"
    elif said := meaning(state_of(base), state_of(new)):
        verdict = said.verdict
    else:
        verdict = "missing" if before is not None else "unsure" if after is None else "new"
    judged = {"metric": metric, "base": before, "new": after, "verdict": verdict}
    if ratio and ratio.unchecked and verdict == "unsure":
        why = "the quicker implementation is unchecked, so there is no ratio"
        return judged | {"ratio": None, "reason": why, "unchecked": True}
    return judged | {"ratio": ratio and ratio.value}


def _why_no_time(name: str, row: Row | None) -> str:
    if row is None:
        return f"not in {name}"
    return (
        ""
        if row["status"] == "ok"
        else ": ".join(filter(None, (f"{row['status']} in {name}", row["reason"])))
    )


def compare_case(base: Row | None, new: Row | None, threshold: float, names: Sequence[str]) -> Iterator[Row]:
    """A row for the device time, and one for each other metric that both timed."""
    both = {"base": base or {}, "new": new or {}}
    case = {
        name: both["new"].get(name) if (value := both["base"].get(name)) is None else value
        for name in ("case_id", *_CASE, "sizes", "mode")
    }
    case |= {f"{side}_{name}": row.get(key) for side, row in both.items() for name, key in _OF_EACH.items()}
    case["calls"] = both["base"].get("calls") or both["new"].get("calls") or None
    case["reason"] = "; ".join(filter(None, map(_why_no_time, names, (base, new)))) or None
    rates = {f"{side}_gbps": row.get("gbps") for side, row in both.items()}
    yield case | rates | _judge(base, new, METRICS[0], threshold)
    for metric in METRICS[1:]:
        if time_of(base, metric) is not None and time_of(new, metric) is not None:
            yield case | _judge(base, new, metric, threshold)


def compare_rows(
    base: Sequence[Row], new: Sequence[Row], threshold: float, names: Sequence[str] = RUN_NAMES
) -> list[Row]:
    """Cases meet by id, so a warm one never meets a cold one, nor a graph an eager call.

    Where a side has a case twice, its last row counts.
    """
    left, right = ({row["case_id"]: row for row in rows} for rows in (base, new))
    return [row for i in left | right for row in compare_case(left.get(i), right.get(i), threshold, names)]


def compared_frame(compared: Sequence[Row]) -> pd.DataFrame:
    frame = pd.DataFrame(list(compared), columns=COLUMNS, dtype=object).astype(_TYPES).infer_objects()
    return with_step_delta(frame.assign(size_class=size_classes(frame)))


def matches(compared: Iterable[Row]) -> bool:
    """Whether there is a case that both runs have and at least one of them timed."""
    shared = (row for row in compared if row["base_status"] and row["new_status"])
    return any(row["base"] is not None or row["new"] is not None for row in shared)


def geomeans(compared: pd.DataFrame, by: str | None = None) -> pd.DataFrame:
    """The mean ratio and each verdict's count, by pair of runs, value of the column `by`, and metric.

    Each mode, implementation and cache state has means of its own.
    """
    keys = ["base_run", "new_run", "base_soc", "new_soc", *([by] if by else []), "metric"]
    paired, apart = compared.dropna(subset="ratio"), [*_LAUNCH, "cache"]
    if by == "size_class":
        order = [*SIZE_CLASSES, UNKNOWN_SIZE]
        paired = paired.sort_values(by, key=lambda classes: classes.map(order.index), kind="stable")
    counts = {verdict: paired["verdict"] == verdict for verdict in CHANGES}
    terms = paired[keys + apart].assign(cases=1, ratio=np.log(paired["ratio"]), **counts)
    sums = terms.groupby(keys + apart, sort=False, dropna=False).sum().reset_index()
    means = sums.assign(ratio=np.exp(sums["ratio"] / sums["cases"]))
    return means[[*keys, "cases", "ratio", *CHANGES, *apart]]
