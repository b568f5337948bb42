"""From rows to what a plot may join: a sheet for each SoC and source, a series for each run of sizes.

`_place` alone decides where a row is drawn. Every plot reads its answer from the row's `x` and `setting`.
"""

from __future__ import annotations

import re
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain, pairwise
from typing import NamedTuple

import pandas as pd

from aclbench.analysis.impls import Alternatives, alternatives, impl_in_id
from aclbench.analysis.sides import roof_text
from aclbench.analysis.sizes import input_shapes, largest_input
from aclbench.plots.along import Axis, Spot, key_of, spots
from aclbench.plots.style import dtype_order, free_stem
from aclbench.store.grouped import grouped
from aclbench.store.manifest import slug
from aclbench.store.schema import ROWS, Row

X_TITLE = "elements"
# More kinds of shape than this, as a model's profile has, become one cloud of points.
_MOST_SHAPES = 10
# Older releases stored any figure that a table gave. Beyond these, no log axis has room round it.
_LEAST, _MOST = 1e-30, 1e30
_FIGURES = [name for name in ROWS.names if name.endswith(("_us", "gbps", "tflops", "_share"))]


class Variant(NamedTuple):
    """What sets a series apart besides its operator, dtype and form. The plainest sorts first."""

    warm: bool
    fixed: tuple[str, ...]  # the layout, the attributes and the mode, each empty if it is the plain one
    order: tuple[int, ...]
    shapes: str
    cache: str
    impl: str  # as an id has it: `impl=fused`, or empty for the default

    @property
    def label(self) -> str:
        shapes = self.shapes or "sizes as under the axis"
        return ", ".join(filter(None, (shapes, *self.fixed, self.cache, self.impl)))


class Setting(NamedTuple):
    """What the cases of a series have in common."""

    op: str
    variant: Variant
    dtype: str
    inplace: bool
    axis: Axis


@dataclass(frozen=True)
class Series:
    """Cases by ascending `x`. Unless `joined`, they differ in more than that, and get no line."""

    op: str
    variant: Variant
    dtype: str
    inplace: bool
    axis: Axis
    rows: tuple[Row, ...]
    joined: bool


@dataclass(frozen=True)
class ImplSeries:
    """Cases by ascending size, each with all its implementations."""

    name: str
    axis: Axis
    xs: tuple[int | None, ...]
    cases: tuple[Alternatives, ...]
    joined: bool

    @property
    def title(self) -> str:
        """With the sizes that a plot has under its axis."""
        return ", ".join(filter(None, (self.name, self.axis.held)))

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


def roof_of(rows: Sequence[Row]) -> tuple[float, str] | None:
    """The latest memory roof, in GB/s and in words."""
    row = next((row for row in reversed(rows) if row["peak_gbps"]), None)
    return (row["peak_gbps"], roof_text(row["peak_gbps"], row["peak_source"])) if row else None


def run_ids(rows: Sequence[Row]) -> list[str]:
    """The latest first."""
    return list(dict.fromkeys(str(row["run_id"]) for row in reversed(rows)))


def _place(row: Row, spot: Spot | None) -> tuple[int | None, Setting]:
    """The row's `x`, and the setting of its series."""
    # Of an operator outside the catalogue the output is unknown, so its largest input stands in.
    x = largest_input(row["shape"]) if row["numel"] is None else row["numel"]
    layout, cache = row["layout"] or "contiguous", row["cache"] or ""
    fixed = (
        "" if layout == "contiguous" else layout,
        row["attrs"] or "",
        "graph" if row["mode"] == "graph" else "",
    )
    order, shapes = ((3,), "empty") if x == 0 else _pattern(row["shape"])
    if spot:
        x, order, shapes = spot.x, (4,), spot.line
    variant = Variant(cache == "warm", fixed, order, shapes, cache, impl_in_id(row) and f"impl={row['impl']}")
    op, dtype = row["op"] or "unknown", row["dtype"] or "unknown dtype"
    return x, Setting(op, variant, dtype, bool(row["inplace"]), spot.axis if spot else Axis())


def _records(frame: pd.DataFrame) -> list[Row]:
    """Rows in the order of their runs, with None for each of pandas' kinds of null, and no figure below 0."""
    names = [*ROWS.names, *frame.columns.intersection(["profile_us"])]
    table = frame.reset_index(drop=True).reindex(columns=names)
    figures = table[_FIGURES].astype(float)
    table[_FIGURES] = figures.where((figures == 0) | ((figures >= _LEAST) & (figures <= _MOST)))
    table = table.sort_values(["time", "run_id"], kind="stable", na_position="first").astype(object)
    cells = table.where(table.notna(), None).to_numpy().tolist()
    return [dict(zip(names, values, strict=True)) for values in cells]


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
    return sheets_of_each([frame], x)[0]


def sheets_of_each(frames: Iterable[pd.DataFrame], x: str | None) -> list[list[Sheet]]:
    """The frames are placed together, so that a case has one place in all of them."""
    tables = list(map(_records, frames))
    rows = list(chain.from_iterable(tables))
    named = spots(rows, x)
    for row in rows:
        row["x"], row["setting"] = _place(row, named.get(key_of(row)))
    return list(map(_sheets, tables))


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
            found[stem] = replace(sheet, stem=stem)
    return list(found.values())


@lru_cache(maxsize=1024)
def _pattern(text: str | None) -> tuple[tuple[int, ...], str]:
    """The rank, and how the inputs broadcast: `8x16+16` is `AxB+B`. The key sorts plain ones first."""
    shapes = input_shapes(text)
    if not shapes:
        return (2,), text or "unknown shape"
    rank = max(map(len, shapes))
    if len(shapes) == 1:
        return ((0, rank), f"{rank}-D") if rank else ((1,), "scalar")
    wide = {axis for shape in shapes for axis, size in enumerate(shape, rank - len(shape)) if size != 1}
    inputs = (
        "x".join(
            "1" if size == 1 and axis in wide else chr(ord("A") + axis % 26)
            for axis, size in enumerate(shape, rank - len(shape))
        )
        for shape in shapes
    )
    return (2, rank), "+".join(axes or "scalar" for axes in inputs)


def _any_batch(row: Row) -> str:
    """`8x4096` is `Nx4096`."""
    return re.sub(r"(?<![^+])\d+(?=x)", "N", row["shape"] or "")


def _lines(rows: Iterable[Row]) -> dict[Setting, list[Row]]:
    return grouped(sorted(rows, key=lambda row: row["x"]), lambda row: row["setting"])


def _grows(small: Row, large: Row) -> bool:
    before, after = (chain.from_iterable(input_shapes(row["shape"])) for row in (small, large))
    return small["x"] < large["x"] and all(a <= b for a, b in zip(before, after, strict=False))


def _joinable(rows: list[Row]) -> bool:
    """Whether the shapes differ in size alone. If one axis shrinks as another grows, they do not."""
    return all(_grows(*pair) for line in _lines(rows).values() for pair in pairwise(line))


def _families(name: str, rows: list[Row]) -> dict[str, list[Row]]:
    """Shapes of one pattern by name, parted further where no one line can join them."""
    parts = {name: rows}
    if name != "empty" and not _joinable(rows):
        parts = {}
        for batch, alike in grouped(rows, _any_batch).items():
            parts.update({batch: alike} if _joinable(alike) else grouped(alike, lambda row: row["shape"]))
        if len(parts) > _MOST_SHAPES:
            return {f"{name}, many shapes": rows}
    named = {}
    for label, part in parts.items():
        alone = len({row["shape"] for row in part}) == 1 and label not in ("1-D", "empty")
        named[(part[0]["shape"] or label) if alone else label] = part
    return named


def _kind(setting: Setting) -> tuple[str, Axis, tuple[int, ...], str]:
    return setting.op, setting.axis, setting.variant.order, setting.variant.shapes


def series_of(rows: Iterable[Row]) -> list[Series]:
    """The series of rows that have an `x`, by operator, variant, dtype and form."""
    found = []
    by_pattern = grouped(rows, lambda row: _kind(row["setting"]))
    for (_, axis, order, pattern), alike in by_pattern.items():
        for shapes, family in ({pattern: alike} if axis.name else _families(pattern, alike)).items():
            joined = bool(axis.name) or _joinable(family)
            numbers = tuple(map(int, re.findall(r"\d{1,19}", shapes)))
            for (op, variant, dtype, inplace, _), cases in _lines(family).items():
                named = variant._replace(order=order + numbers, shapes=shapes)
                found.append(Series(op, named, dtype, inplace, axis, tuple(cases), joined))
    return sorted(found, key=lambda s: (s.op.lower(), s.op, s.variant, dtype_order(s.dtype), s.inplace))


def rows_of(series: Iterable[Series]) -> list[Row]:
    return [row for one in series for row in one.rows]


def _for_all_impls(case: Alternatives) -> Row:
    """A row that places the case. Of a benchmark, only one that ran has a size."""
    row = next(filter(None, map(case.timed, case.impls)), None) or next(iter(case.rows.values()))
    setting = row["setting"]
    return row | {"setting": setting._replace(variant=setting.variant._replace(impl="")), "case": case}


def _impl_series(series: Series) -> ImplSeries:
    xs, cases = (tuple(row[key] for row in series.rows) for key in ("x", "case"))
    variant, op = series.variant, series.op + ("_" if series.inplace else "")
    shapes = "" if variant.shapes == "1-D" else variant.shapes
    name = ", ".join(filter(None, (op, series.dtype, shapes, *variant.fixed, "warm" if variant.warm else "")))
    if len(cases) == 1:
        return ImplSeries(cases[0].id, series.axis._replace(held=""), xs, cases, False)
    return ImplSeries(name, series.axis, xs, cases, series.joined)


def impl_series(rows: Iterable[Row]) -> list[ImplSeries]:
    """The series of a sheet's rows that have several implementations. A case with no `x` is one by itself."""
    found: list[ImplSeries] = []
    for own in grouped(map(_for_all_impls, alternatives(rows)), lambda row: row["case"].impls).values():
        found += map(_impl_series, series_of(row for row in own if row["x"] is not None))
        lone = (row["case"] for row in own if row["x"] is None)
        found += (ImplSeries(case.id, Axis(), (None,), (case,), False) for case in lone)
    return found
