"""A case's implementations: which rows belong together, and what ids say of them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from aclbench.analysis.ratios import Ratio, ratio_of, time_of
from aclbench.ids import impl_in_id, work_id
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


def launch_label(row: Mapping[str, Any]) -> str:
    """What the id says of the implementation and the mode: `fused, graph`, or nothing for the defaults."""
    return ", ".join(filter(None, (impl_in_id(row), "graph" if row["mode"] == "graph" else "")))


def op_label(row: Mapping[str, Any]) -> str:
    """The name of a plot's panel, which must not mix implementations or modes."""
    return ", ".join(filter(None, (row["op"] or "unknown", launch_label(row))))


def apart_by_variant(rows: Iterable[Row]) -> dict[tuple[str, str], list[Row]]:
    """What no mean may mix, by `launch_label` and the cache state. That is empty unless both states occur."""
    found = grouped(rows, lambda row: (launch_label(row), "warm" if row["cache"] == "warm" else "cold"))
    several = len({cache for _, cache in found}) > 1
    return {(label, cache * several): own for (label, cache), own in found.items()}


def host_us(row: Row) -> float | None:
    """The query plus the launch. Only aclnn has a query, and a CPU has neither."""
    known = [row[name] for name in ("query_us", "launch_us") if row[name] is not None]
    return sum(known) if known and row["status"] == "ok" else None


@dataclass(frozen=True)
class Alternatives:
    """One case of a run, with a row for each implementation that the run has of it."""

    id: str
    impls: tuple[str, ...]  # all of its operator's, the base first
    rows: dict[str, Row]

    def timed(self, impl: str) -> Row | None:
        return self.rows[impl] if (time_of(self.rows.get(impl)) or 0) > 0 else None

    def ratio(self, impl: str) -> Ratio | None:
        return ratio_of(self.rows.get(self.impls[0]), self.rows.get(impl))

    @property
    def rebased(self) -> Alternatives:
        """Where the base has no time and several others have, the first of those takes its place."""
        timed = list(filter(self.timed, self.impls))
        first = timed[0] if len(timed) > 1 else self.impls[0]
        return replace(self, impls=tuple(dict.fromkeys((first, *self.impls))))


def alternatives(rows: Sequence[Row]) -> list[Alternatives]:
    """The cases of each operator for which a run has several implementations of some case."""
    if len({row["impl"] for row in rows}) < 2:
        return []
    found = []
    for own in grouped((row for row in rows if row["impl"]), lambda row: (row["run_id"], row["op"])).values():
        works = grouped(own, lambda row: work_id(row["case_id"], row["impl"]))
        # The fullest case has the user's order, which one that a filter or an interruption cut may not.
        if len(fullest := max(works.values(), key=len)) > 1:
            impls = tuple(dict.fromkeys(row["impl"] for row in (*fullest, *own)))
            found += [Alternatives(i, impls, {row["impl"]: row for row in work}) for i, work in works.items()]
    return found
