"""A case's implementations: which rows belong together, and the ratio of one to another."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from aclbench.model import MODES, default_impl
from aclbench.store.grouped import grouped
from aclbench.store.schema import Row

IMPL_COLUMNS = ["mode", "impl"]


def with_defaults(rows: pd.DataFrame) -> pd.DataFrame:
    """With the mode and the implementation that a null stands for. A profile's kernels have neither."""
    calls = ~rows["source"].isin(["profile"])
    mode, impl = (rows[name].astype(object) for name in IMPL_COLUMNS)
    usual = [default_impl(name if isinstance(name, str) else None) for name in rows["backend"]]
    return rows.assign(
        mode=mode.mask(calls & mode.isna(), MODES[0]),
        impl=impl.mask(calls & impl.isna(), pd.Series(usual, rows.index, object)),
    )


def work_id(case_id: str, impl: object) -> str:
    """The id without its implementation."""
    return case_id.removesuffix(f"/impl={impl}")


def impl_in_id(row: Mapping[str, Any]) -> str:
    """Empty for the device's default, so that two kinds of device have it in common."""
    return str(row["impl"]) if str(row["case_id"]).endswith(f"/impl={row['impl']}") else ""


def launch_label(row: Mapping[str, Any]) -> str:
    """What the id says of the implementation and the mode: `fused, graph`, or nothing for the defaults."""
    return ", ".join(filter(None, (impl_in_id(row), "graph" if row["mode"] == "graph" else "")))


def op_label(row: Mapping[str, Any]) -> str:
    """The name of a plot's panel, which must not mix implementations or modes."""
    return ", ".join(filter(None, (row["op"] or "unknown", launch_label(row))))


def launch_labels(rows: pd.DataFrame) -> pd.Series[str]:
    cells = rows[["case_id", *IMPL_COLUMNS]].to_dict("records")
    return pd.Series(list(map(launch_label, cells)), rows.index, object)  # type: ignore[arg-type]


def host_us(row: Row) -> float | None:
    """The query plus the launch. Only aclnn has a query, and a CPU has neither."""
    known = [row[name] for name in ("query_us", "launch_us") if row[name] is not None]
    return sum(known) if known and row["status"] == "ok" else None


def is_host_bound(row: Row) -> bool:
    return "host_bound" in (row["flags"] or "").split(",")


def may_do_less(impl: object, flags: object) -> bool:
    """Whether a time is that of a user's function whose result is unchecked. It is never said to win."""
    return impl not in ("aclnn", "torch") and isinstance(impl, str) and "unchecked" in str(flags).split(",")


class Ratio(NamedTuple):
    """A device time over the base's. `apart` says that the two times' own intervals do not overlap."""

    value: float
    interval: tuple[float, float] | None
    apart: bool
    unchecked: bool = False
    """Whether the quicker of the two may do less."""

    def verdict(self, threshold: float) -> str:
        """By the rule of `compare`; `threshold` is in percent."""
        if round(100 * abs(self.value - 1), 9) <= threshold:
            return "same"
        if self.unchecked:
            return "unchecked"
        return "unsure" if not self.apart else "faster" if self.value < 1 else "slower"


def _ends(row: Row) -> tuple[float, float]:
    """An imported time with no interval counts as exact. A measured one had a single round."""
    if row["device_lo_us"] is not None and row["device_hi_us"] is not None:
        return row["device_lo_us"], row["device_hi_us"]
    return (0, math.inf) if row["source"] == "measured" else (row["device_us"], row["device_us"])


def ratio_of(base: Row, new: Row) -> Ratio:
    """Of two timed rows.

    On a log scale the ratio is a difference, so the distances from each time to its interval's ends add in
    squares (Zou and Donner's MOVER). Drift that both share only makes that wider than it need be.
    """
    before, after = base["device_us"], new["device_us"]
    (before_lo, before_hi), (after_lo, after_hi) = _ends(base), _ends(new)
    value, interval = after / before, None
    if all((row[f"device_{end}_us"] or 0) > 0 for row in (base, new) for end in ("lo", "hi")):
        down = math.hypot(math.log(after / after_lo), math.log(before_hi / before))
        up = math.hypot(math.log(after_hi / after), math.log(before / before_lo))
        interval = value / math.exp(down), value * math.exp(up)
    quicker = new if value < 1 else base
    apart = after_lo > before_hi or before_lo > after_hi
    return Ratio(value, interval, apart, may_do_less(quicker["impl"], quicker["flags"]))


@dataclass(frozen=True)
class Alternatives:
    """One case of a run, with a row for each implementation that the run has of it."""

    id: str
    impls: tuple[str, ...]  # all of its operator's, the base first
    rows: dict[str, Row]

    def timed(self, impl: str) -> Row | None:
        row = self.rows.get(impl)
        return row if row and row["status"] == "ok" and (row["device_us"] or 0) > 0 else None

    def ratio(self, impl: str) -> Ratio | None:
        base, new = self.timed(self.impls[0]), self.timed(impl)
        return ratio_of(base, new) if base and new else None


def alternatives(rows: Iterable[Row]) -> list[Alternatives]:
    """The cases of each operator for which a run has several implementations of some case."""
    found = []
    for own in grouped((row for row in rows if row["impl"]), lambda row: (row["run_id"], row["op"])).values():
        works = grouped(own, lambda row: work_id(row["case_id"], row["impl"]))
        # The fullest case has the user's order, which one that a filter or an interruption cut may not.
        if len(fullest := max(works.values(), key=len)) > 1:
            impls = tuple(dict.fromkeys(row["impl"] for row in (*fullest, *own)))
            found += [Alternatives(i, impls, {row["impl"]: row for row in work}) for i, work in works.items()]
    return found
