"""Two sets of rows, case by case: ratios, verdicts and their geometric means."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from aclbench.analysis.impls import may_do_less, with_defaults
from aclbench.analysis.sizes import SIZE_CLASSES, UNKNOWN_SIZE, size_classes
from aclbench.analysis.statuses import meaning, state_of
from aclbench.analysis.step import STEP_COLUMNS, weights, with_step_delta

METRICS = ("device_us", "query_us", "launch_us")
CHANGES = ("improved", "regressed", "unsure", "unchanged")
RUN_NAMES = ("the base run", "the new run")  # as `reason` calls the sides

# A constant must fit this many times more probably than a ratio, and leave at most this share to a ratio.
_LEAST_ODDS, _MOST_RATIO_SHARE = 1000, 0.25

_CASE = ["op", "api", "inplace", "dtype", "out_dtype", "shape", "numel", "layout", "attrs", "cache", "bytes"]
UNDECIDED = "the quicker implementation is unchecked, so there is no ratio"
_LAUNCH = ["mode", "base_impl", "new_impl"]
COLUMNS = [
    "case_id",
    *_CASE,
    *("size_class", "base_run", "new_run", "base_soc", "new_soc", "metric", "base", "new", "ratio"),
    *("verdict", "base_gbps", "new_gbps", "base_status", "new_status", "base_flags", "new_flags", "reason"),
    "sizes",
    *_LAUNCH,
    *STEP_COLUMNS,
]


def _of_run(rows: pd.DataFrame, column: str) -> object:
    """What a case that the run lacks has in a column that describes the run."""
    return rows[column].iloc[-1] if len(rows) else None


def _times(side: pd.DataFrame, metric: str) -> tuple[pd.Series[float], pd.Series[float], pd.Series[float]]:
    """Each time and its interval, which is the time itself where there is none."""
    value = side[metric].astype(float).where(side["status"] == "ok")
    low, high = (side[metric.replace("_us", f"_{end}_us")].astype(float) for end in ("lo", "hi"))
    return value, low.fillna(value), high.fillna(value)


def _is_undecided(base: pd.DataFrame, new: pd.DataFrame) -> pd.Series[bool]:
    """Where one implementation takes less time than another, but is unchecked."""
    first, second = (
        pd.Series(list(map(may_do_less, side["impl"], side["flags"])), side.index, bool)
        for side in (base, new)
    )
    before, after = (_times(side, "device_us")[0] for side in (base, new))
    return (base["impl"] != new["impl"]) & ((first & (before < after)) | (second & (after < before)))


def _judge(base: pd.DataFrame, new: pd.DataFrame, metric: str, threshold: float) -> pd.DataFrame:
    """`base` and `new` have the same index; a case that one lacks is a row of nulls there."""
    (before, before_lo, before_hi), (after, after_lo, after_hi) = _times(base, metric), _times(new, metric)
    ratio = (after / before).where((before > 0) & (after > 0) & ~_is_undecided(base, new))
    beyond = (100 * (ratio - 1).abs()).round(9) > threshold  # 105 / 100 is a hair over 5% in binary
    rules = [
        (before.notna() & after.isna(), "missing"),
        (before.isna() & after.notna(), "new"),
        (before == after, "unchanged"),
        (ratio.isna(), "unsure"),
        (~beyond, "unchanged"),
        ((after_lo <= before_hi) & (before_lo <= after_hi), "unsure"),
        (ratio > 1, "regressed"),
    ]
    by_times = np.select([holds for holds, _ in rules], [name for _, name in rules], "improved")
    by_status = map(meaning, map(state_of, base["status"]), map(state_of, new["status"]))
    verdict = [
        said.verdict if said else timed for said, timed in zip(by_status, by_times.tolist(), strict=True)
    ]
    return pd.DataFrame({"metric": metric, "base": before, "new": after, "ratio": ratio, "verdict": verdict})


def _why_no_time(name: str, status: object, reason: object) -> str:
    if not isinstance(status, str):
        return f"not in {name}"
    told = f": {reason}" if isinstance(reason, str) else ""
    return "" if status == "ok" else f"{status} in {name}{told}"


def _reasons(sides: Sequence[pd.DataFrame], names: Sequence[str]) -> list[str | None]:
    each = (
        map(partial(_why_no_time, name), side["status"], side["reason"])
        for side, name in zip(sides, names, strict=True)
    )
    return ["; ".join(filter(None, parts)) or None for parts in zip(*each, strict=True)]


def compare_rows(
    base: pd.DataFrame,
    new: pd.DataFrame,
    threshold: float = 5,
    metrics: Sequence[str] = METRICS,
    names: Sequence[str] = RUN_NAMES,
) -> pd.DataFrame:
    """A row for each case of either frame and each metric; `threshold` is in percent.

    Every case has a row for the first metric, and one for each other metric that both sides timed. Where a
    frame has a case twice, its last row counts. Cases meet by id, so a warm one never meets a cold one, nor
    a graph an eager call, nor one implementation another. `calls` are the base's, if it has any.
    """
    base, new = with_defaults(base), with_defaults(new)
    left, right = (rows.drop_duplicates("case_id", keep="last").set_index("case_id") for rows in (base, new))
    ids = left.index.union(right.index, sort=False)
    left, right = left.reindex(ids), right.reindex(ids)
    cases = left[_CASE].where(left[_CASE].notna(), right[_CASE]).astype({"inplace": "boolean"})
    for column in ("sizes", "mode"):
        cases[column] = left[column].astype(object).where(left[column].notna(), right[column])
    cases["base_impl"], cases["new_impl"] = left["impl"], right["impl"]
    from_base = left["status"].notna() & bool(weights(base).notna().any())
    cases["calls"] = weights(left).where(from_base, weights(right))
    cases["size_class"] = size_classes(cases)
    for name, side, rows in (("base", left, base), ("new", right, new)):
        for target, column in ((f"{name}_run", "run_id"), (f"{name}_soc", "soc")):
            cases[target] = side[column].mask(side["status"].isna(), _of_run(rows, column))
        cases[f"{name}_status"], cases[f"{name}_flags"] = side["status"], side["flags"]
    cases["reason"] = _reasons((left, right), names)
    cases.loc[_is_undecided(left, right), "reason"] = UNDECIDED
    cases["order"] = range(len(cases))
    parts = []
    for metric in metrics:
        part = cases.join(_judge(left, right, metric, threshold))
        for name, side in (("base", left), ("new", right)):
            part[f"{name}_gbps"] = side["gbps"].astype(float) if metric == "device_us" else math.nan
        parts.append(part if metric == metrics[0] else part.dropna(subset=["base", "new"]))
    whole = with_step_delta(pd.concat([parts[0], *(part for part in parts[1:] if len(part))]))
    return whole.sort_values("order", kind="stable").rename_axis("case_id").reset_index()[COLUMNS]


def matches(compared: pd.DataFrame) -> bool:
    """Whether there is a case that both runs have and at least one of them timed."""
    shared = compared["base_status"].notna() & compared["new_status"].notna()
    return bool((shared & (compared["base"].notna() | compared["new"].notna())).any())


def geomean(ratios: pd.Series[float]) -> float:
    """Of those that are not null; NaN if there are none."""
    return math.exp(ratios.dropna().astype(float).map(math.log).mean())


def by_cache(compared: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The cold and the warm cases apart if both have ratios, or else all of them under an empty name."""
    warm = compared["cache"].isin(["warm"])
    if warm[compared["ratio"].notna()].nunique() < 2:
        return {"": compared}
    return {"cold": compared[~warm], "warm": compared[warm]}


def constant_us(times: Sequence[tuple[float, float]]) -> float | None:
    """The microseconds by which all these times, each before and after, moved; None if that is no constant.

    Noise grows with a time, so both a constant and a ratio are fitted to the relative changes. Times that
    are all alike fit both, and so are no evidence of a constant.
    """
    if len(times) < 3:
        return None
    before, after = np.array(times, dtype=float).T
    if before.min() <= 0 or before.max() < 1.5 * before.min():
        return None
    change, inverse = after / before - 1, 1 / before
    constant = float(inverse @ change / (inverse @ inverse))
    off_constant, off_ratio = (
        ((change - fitted) ** 2).sum() for fitted in (constant * inverse, change.mean())
    )
    if off_ratio <= off_constant * max(2, _LEAST_ODDS ** (2 / (len(times) - 1))):
        return None
    _, ratio_part = np.polyfit(inverse, change, 1)
    return constant if abs(ratio_part) <= _MOST_RATIO_SHARE * abs(change.mean()) else None


def geomeans(compared: pd.DataFrame, by: str | None = None) -> pd.DataFrame:
    """The mean ratio and each verdict's count, by pair of runs, value of the column `by`, and metric.

    Each mode and implementation has means of its own.
    """
    keys = ["base_run", "new_run", "base_soc", "new_soc", *([by] if by else []), "metric"]
    paired = compared.dropna(subset="ratio")
    if by == "size_class":
        order = [*SIZE_CLASSES, UNKNOWN_SIZE]
        paired = paired.sort_values(by, key=lambda classes: classes.map(order.index), kind="stable")
    counts = {verdict: paired["verdict"] == verdict for verdict in CHANGES}
    terms = paired[keys + _LAUNCH].assign(cases=1, ratio=np.log(paired["ratio"]), **counts)
    sums = terms.groupby(keys + _LAUNCH, sort=False, dropna=False).sum().reset_index()
    means = sums.assign(ratio=np.exp(sums["ratio"] / sums["cases"]))
    return means[[*keys, "cases", "ratio", *CHANGES, *_LAUNCH]]
