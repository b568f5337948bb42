"""From rows to what a plot may join: a sheet for each SoC and source, a series for each run of sizes."""

from __future__ import annotations

import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple, TypeVar

import pandas as pd

from aclbench.analysis.sizes import input_shapes, largest_input
from aclbench.plots.style import dtype_order
from aclbench.store.manifest import slug
from aclbench.store.schema import ROWS, Row

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

# More kinds of shape than this, as a model's profile has, become one cloud of points.
_MOST_SHAPES = 10
# Older releases stored any figure that a table gave. Beyond these, no log axis has room round it.
_LEAST, _MOST = 1e-30, 1e30
_FIGURES = [name for name in ROWS.names if name.endswith(("_us", "gbps", "tflops", "peak_share"))]


class Variant(NamedTuple):
    """What sets a series apart besides its operator, dtype and form. The plainest sorts first."""

    warm: bool
    layout: str
    attrs: str
    order: tuple[int, ...]
    shapes: str
    cache: str

    @property
    def label(self) -> str:
        return ", ".join(filter(None, (self.shapes, self.layout, self.attrs, self.cache)))


@dataclass(frozen=True)
class Series:
    """Cases by ascending size. Unless `joined`, they differ in more than size, and get no line."""

    op: str
    variant: Variant
    dtype: str
    inplace: bool
    rows: tuple[Row, ...]
    joined: bool


@dataclass(frozen=True)
class Sheet:
    """The rows that may share a figure: one for each case, the oldest run's first."""

    stem: str
    soc: str
    backend: str | None
    source: str | None
    rows: list[Row]
    runs: int  # with those that later ones have replaced


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def _records(frame: pd.DataFrame) -> list[Row]:
    """Rows in the order of their runs, with None for each of pandas' kinds of null."""
    table = frame.reset_index(drop=True).reindex(columns=ROWS.names)
    figures = table[_FIGURES].astype(float)
    table[_FIGURES] = figures.where((figures == 0) | ((figures >= _LEAST) & (figures <= _MOST)))
    table = table.sort_values(["time", "run_id"], kind="stable", na_position="first").astype(object)
    cells = table.where(table.notna(), None).to_numpy().tolist()
    rows = [dict(zip(ROWS.names, values, strict=True)) for values in cells]
    for row in rows:
        # Of an operator outside the catalogue the output is unknown, so its largest input stands in.
        if row["numel"] is None:
            row["numel"] = largest_input(row["shape"])
    return rows


def _latest(rows: list[Row]) -> list[Row]:
    """A later failure hides an earlier time, which no longer holds. A case that was not tried does not."""
    by_case: dict[str, Row] = {}
    for row in rows:
        if row["status"] != "skipped" or row["case_id"] not in by_case:
            by_case.pop(row["case_id"], None)
            by_case[row["case_id"]] = row
    return list(by_case.values())


def sheets(frame: pd.DataFrame) -> list[Sheet]:
    by_soc = grouped(_records(frame), lambda row: str(row["soc"] or "unknown SoC"))
    slugs = Counter(slug(soc).lower() for soc in by_soc)  # some file systems ignore case
    found: dict[str, Sheet] = {}
    for soc, rows in sorted(by_soc.items()):
        base = slug(soc)
        if slugs[base.lower()] > 1:
            base += f"-{zlib.crc32(soc.encode(errors='replace')):08x}"
        origins = grouped(rows, lambda row: (row["source"], row["backend"]))
        for index, (source, backend) in enumerate(
            sorted(origins, key=lambda o: (o[0] != "measured", str(o)))
        ):
            stem = f"{base}-{slug(str(backend if source == 'measured' else source))}" if index else base
            while stem.lower() in found:
                stem += "_"
            own = origins[source, backend]
            runs = len({row["run_id"] for row in own})
            found[stem.lower()] = Sheet(stem, soc, backend, source, _latest(own), runs)
    return list(found.values())


def _pattern(row: Row) -> tuple[tuple[int, ...], str]:
    """The rank, and how the inputs broadcast: `8x16+16` is `AxB+B`. The key sorts plain ones first."""
    shapes = input_shapes(row["shape"])
    if row["numel"] == 0:
        return (3,), "empty"
    if not shapes:
        return (2,), row["shape"] or "unknown shape"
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
    return (2, rank), "+".join(text or "scalar" for text in inputs)


def _any_batch(row: Row) -> str:
    """`8x4096` is `Nx4096`."""
    return re.sub(r"(?<![^+])\d+(?=x)", "N", row["shape"] or "")


def _setting(row: Row) -> tuple[str, bool, str, str, str]:
    layout = "" if row["layout"] in (None, "contiguous") else row["layout"]
    return row["dtype"] or "unknown", bool(row["inplace"]), layout, row["attrs"] or "", row["cache"] or ""


def _grows(small: Row, large: Row) -> bool:
    before, after = (chain.from_iterable(input_shapes(row["shape"])) for row in (small, large))
    return small["numel"] < large["numel"] and all(a <= b for a, b in zip(before, after, strict=False))


def _joinable(rows: list[Row]) -> bool:
    """Whether the shapes differ in size alone. If one axis shrinks as another grows, they do not."""
    lines = (sorted(cases, key=lambda row: row["numel"]) for cases in grouped(rows, _setting).values())
    return all(_grows(*pair) for line in lines for pair in pairwise(line))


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


def series_of(rows: Iterable[Row]) -> list[Series]:
    """The series of rows that have a size, by operator, variant, dtype and form."""
    found = []
    for (op, (order, pattern)), alike in grouped(rows, lambda r: (r["op"] or "unknown", _pattern(r))).items():
        for shapes, family in _families(pattern, alike).items():
            joined = _joinable(family)
            for (dtype, inplace, layout, attrs, cache), cases in grouped(family, _setting).items():
                numbers = map(int, re.findall(r"\d{1,19}", shapes))
                variant = Variant(cache == "warm", layout, attrs, (*order, *numbers), shapes, cache)
                by_size = tuple(sorted(cases, key=lambda row: row["numel"]))
                found.append(Series(op, variant, dtype, inplace, by_size, joined))
    return sorted(found, key=lambda s: (s.op.lower(), s.op, s.variant, dtype_order(s.dtype), s.inplace))
