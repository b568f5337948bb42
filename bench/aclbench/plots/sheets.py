"""From rows to what a plot may join: a sheet for each SoC and source, with its rows on their curves."""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice

import pandas as pd

from aclbench.analysis.along import Axis
from aclbench.analysis.cautions import roof_text
from aclbench.analysis.curves import Curve, curves_of, placed
from aclbench.analysis.impls import Alternatives, alternatives
from aclbench.analysis.sides import Side
from aclbench.analysis.tuning import Tuning, left_out, tunings
from aclbench.ids import function_of
from aclbench.model import default_impl
from aclbench.plots.style import dtype_order, free_stem
from aclbench.store.grouped import grouped
from aclbench.store.manifest import slug
from aclbench.store.schema import ROWS, Row
from aclbench.units import and_more

X_TITLE = "elements"
# Older releases stored any figure that a table gave. Beyond these, no log axis has room round it.
_LEAST, _MOST = 1e-30, 1e30
_FIGURES = [name for name in ROWS.names if name.endswith(("_us", "gbps", "tflops", "_share"))]


@dataclass(frozen=True)
class ImplCurve:
    """Cases by ascending size, each with all its implementations."""

    name: str
    axis: Axis
    cases: tuple[Alternatives, ...]
    joined: bool

    @property
    def impls(self) -> tuple[str, ...]:
        return self.cases[0].impls

    @cached_property
    def timed(self) -> list[Row]:
        return [row for case in self.cases for impl in self.impls if (row := case.timed(impl))]


@dataclass(frozen=True)
class Sheet:
    """The rows that may share a figure: one for each case, the oldest run's first."""

    stem: str
    soc: str
    backend: str | None
    source: str | None
    rows: list[Row]
    runs: int  # with those that later ones have replaced
    name: str = ""  # and `place`: among the sheets that it is compared with
    place: int = 0
    functions: tuple[str, ...] = ()
    """Where some case has several implementations, all of them, in the order that gives each its look."""
    threshold: float = 0.05  # within which a tuned function's values are level
    note: str = ""  # on the rows that it leaves out

    @cached_property
    def cases(self) -> list[Alternatives]:
        """Those that have several implementations."""
        return alternatives(self.rows) if self.functions else []

    @cached_property
    def tunings(self) -> list[Tuning]:
        return tunings(self.cases, self.threshold)

    @cached_property
    def untuned(self) -> Sheet:
        """With one line for each function, however many values of its parameters were tried."""
        if not (hidden := left_out(self.tunings)):
            return self
        kept = and_more(list(dict.fromkeys(tuning.costs[0].impl for tuning in self.tunings)), 4)
        note = f"A tuned function is drawn with the one value that costs least over all its cases: {kept}."
        return replace(self, rows=[row for row in self.rows if row["case_id"] not in hidden], note=note)

    @cached_property
    def timed(self) -> dict[str, Row]:
        return {row["case_id"]: row for row in self.rows if row["status"] == "ok" and row["device_us"]}

    @property
    def origin(self) -> str:
        """What tells it from the SoC's other sheets."""
        return str(self.backend if self.source == "measured" else self.source)

    def title(self, kind: str) -> str:
        origin = [self.backend.upper()] if self.backend else []
        if self.source != "measured":
            origin.append("imported" if self.source else "source unknown")
        # The origin comes before the name, which may be long enough to be cut.
        return f"{kind.capitalize()} ({', '.join(origin) or 'measured'}): {self.soc}"


def origins(sheets: Iterable[Sheet]) -> str:
    """So that no imported figure passes for a measured one, or a CPU's for an NPU's."""

    def told(sheet: Sheet) -> str:
        if sheet.source == "measured":
            return f"Measured on {(sheet.backend or 'an unknown device').upper()}"
        return f"Imported from a {sheet.source}" if sheet.source else "Source unknown"

    by_origin = grouped(sheets, told)
    return " ".join(f"{how}: {', '.join(one.name for one in own)}." for how, own in by_origin.items())


def impl_of(row: Row) -> str:
    return str(row["impl"] or default_impl(row["backend"]))


def roof_of(rows: Sequence[Row]) -> tuple[float, str] | None:
    """The latest memory roof, in GB/s and in words."""
    row = next((row for row in reversed(rows) if row["peak_gbps"]), None)
    return (row["peak_gbps"], roof_text(row["peak_gbps"], row["peak_source"])) if row else None


def run_ids(rows: Sequence[Row]) -> list[str]:
    """The latest first."""
    return list(dict.fromkeys(str(row["run_id"]) for row in reversed(rows)))


def _drawable(frame: pd.DataFrame) -> pd.DataFrame:
    """Its figures, with none below 0 or beyond any axis."""
    figures = frame.reindex(columns=_FIGURES).astype(float)
    return figures.where((figures == 0) | ((figures >= _LEAST) & (figures <= _MOST)))


def _records(frame: pd.DataFrame) -> list[Row]:
    """Rows in the order of their runs, with None for each of pandas' kinds of null."""
    names = [*ROWS.names, *frame.columns.intersection(["profile_us"])]
    table = frame.reset_index(drop=True).reindex(columns=names)
    table[_FIGURES] = _drawable(table)
    table = table.sort_values(["time", "run_id"], kind="stable", na_position="first")
    names.remove("time")
    columns = (table[name].to_numpy(dtype=object, na_value=None).tolist() for name in names)
    return [dict(zip(names, values, strict=True)) for values in zip(*columns, strict=True)]


def _records_of(side: Side) -> list[Row]:
    """Those that it has already, unless they need mending or sorting."""
    sound = _drawable(side.rows).count().sum() == side.rows[_FIGURES].count().sum()
    return side.records if sound and side.rows["run_id"].nunique() == 1 else _records(side.rows)


def _latest(rows: list[Row]) -> list[Row]:
    """A later failure hides an earlier time, which no longer holds. A case that was not tried does not."""
    by_case: dict[str, Row] = {}
    for row in rows:
        if row["status"] != "skipped" or row["case_id"] not in by_case:
            by_case.pop(row["case_id"], None)
            by_case[row["case_id"]] = row
    return list(by_case.values())


def sheets(frame: pd.DataFrame, x: str | None = None) -> list[Sheet]:
    """`x` is the named size to run along, in place of the one that varies most."""
    return _placed_together([_records(frame)], x)[0]


def sheets_of_each(sides: Iterable[Side], x: str | None) -> list[list[Sheet]]:
    return _placed_together(list(map(_records_of, sides)), x)


def _placed_together(tables: Sequence[list[Row]], x: str | None) -> list[list[Sheet]]:
    """So that a case has one place in all of them."""
    rows = iter(placed(list(chain.from_iterable(tables)), x))
    found = [_sheets(list(islice(rows, len(table)))) for table in tables]
    functions = _functions([sheet for own in found for sheet in own])
    return [
        [replace(sheet, functions=functions) if sheet.functions else sheet for sheet in own] for own in found
    ]


def _functions(found: Iterable[Sheet]) -> tuple[str, ...]:
    """Of all the sheets, so that an implementation looks alike in each."""
    return tuple(dict.fromkeys(name for sheet in found for name in sheet.functions))


def _own_functions(rows: Sequence[Row]) -> tuple[str, ...]:
    if not (cases := alternatives(rows)):
        return ()
    impls = (*(impl for case in cases for impl in case.impls), *map(impl_of, rows))
    return tuple(dict.fromkeys(map(function_of, impls)))


def _sheets(table: list[Row]) -> list[Sheet]:
    by_soc = grouped(table, lambda row: str(row["soc"] or "unknown SoC"))
    slugs = Counter(slug(soc).lower() for soc in by_soc)  # some file systems ignore case
    found: dict[str, Sheet] = {}
    for soc, rows in sorted(by_soc.items()):
        base = slug(soc)
        if slugs[base.lower()] > 1:
            base += f"-{zlib.crc32(soc.encode(errors='replace')):08x}"
        origins = grouped(rows, lambda row: (row["source"], row["backend"]))
        for index, origin in enumerate(sorted(origins, key=lambda o: (o[0] != "measured", str(o)))):
            (source, backend), own = origin, origins[origin]
            sheet = Sheet(base, soc, backend, source, _latest(own), len(run_ids(own)))
            stem = free_stem(f"{base}-{slug(sheet.origin)}" if index else base, found)
            found[stem] = replace(sheet, stem=stem, functions=_own_functions(sheet.rows))
    return list(found.values())


def in_order(rows: Iterable[Row]) -> list[Curve]:
    """The curves of rows that have an `x`, by operator, variant, dtype and form."""
    return sorted(
        curves_of(rows), key=lambda c: (c.op.lower(), c.op, c.variant, dtype_order(c.dtype), c.inplace)
    )


def rows_of(curves: Iterable[Curve]) -> list[Row]:
    return [row for one in curves for row in one.rows]


def _for_all_impls(case: Alternatives) -> Row:
    """A row that places the case. Of a benchmark, only one that ran has a size."""
    row = next(filter(None, map(case.timed, case.impls)), None) or next(iter(case.rows.values()))
    return row | {
        "curve": row["curve"]._replace(variant=row["curve"].variant._replace(impl="")),
        "case": case,
    }


def _impl_curve(curve: Curve) -> ImplCurve:
    cases = tuple(row["case"] for row in curve.rows)
    op = curve.op + ("_" if curve.inplace else "")
    name = ", ".join(filter(None, (op, curve.dtype, curve.variant.details)))
    if len(cases) == 1:
        return ImplCurve(cases[0].id, curve.axis._replace(held=""), cases, False)
    return ImplCurve(name, curve.axis, cases, curve.joined)


def impl_curves(cases: Iterable[Alternatives]) -> list[ImplCurve]:
    """Of a sheet's cases that have several implementations."""
    found: list[ImplCurve] = []
    for own in grouped(map(_for_all_impls, cases), lambda row: row["case"].impls).values():
        found += map(_impl_curve, in_order(row for row in own if row["x"] is not None))
    return found
