"""Size curves: which cases belong together, and along which size they run.

`placed` alone decides that. Fits, plots and findings read its answer from a row's `curve`, `x` and `extent`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain, pairwise
from operator import itemgetter
from typing import Any, NamedTuple

from aclbench.analysis.along import Axis, spots
from aclbench.analysis.sizes import input_shapes, largest_input, named_sizes, sizes_in_shapes
from aclbench.ids import impl_in_id
from aclbench.ops.catalogue import BUILT_IN
from aclbench.store.grouped import grouped
from aclbench.store.schema import Row

# More kinds of shape than this, as a model's profile has, become one cloud of points.
_MOST_SHAPES = 10
_PLACING = ("case_id", "op", "dtype", "inplace", "shape", "layout", "attrs", "cache", "mode", "impl")


class Variant(NamedTuple):
    """What sets a curve apart besides its operator, dtype and form. The plainest sorts first."""

    warm: bool
    fixed: tuple[str, ...]  # the layout, the attributes and the mode, each empty if it is the plain one
    order: tuple[int, ...]
    shapes: str
    cache: str
    impl: str  # as an id has it: `impl=fused`, or empty for the default

    @property
    def launch(self) -> str:
        """As `launch_label` has it."""
        return ", ".join(filter(None, (self.impl.removeprefix("impl="), self.fixed[2])))

    @property
    def label(self) -> str:
        shapes = self.shapes or "sizes as under the axis"
        return ", ".join(filter(None, (shapes, *self.fixed, self.cache, self.impl)))

    @property
    def details(self) -> str:
        """For a panel of all implementations: only what is not the plainest."""
        shapes = "" if self.shapes == "1-D" else self.shapes
        return ", ".join(filter(None, (shapes, *self.fixed, "warm" if self.warm else "")))


class Curve(NamedTuple):
    """Cases by ascending `x`. Unless `joined`, they differ in more than that, and no line may join them."""

    op: str
    variant: Variant
    dtype: str
    inplace: bool
    axis: Axis
    joined: bool = True
    rows: tuple[Row, ...] = ()  # none where it stands in a row, as a key

    @property
    def kind(self) -> str:
        """A case's id without the shape."""
        parts = self.dtype, *self.variant.fixed[:2], "warm" * self.variant.warm, self.variant.fixed[2]
        return "/".join(filter(None, (self.op + "_" * self.inplace, *parts, self.variant.impl)))

    @property
    def shapes(self) -> str:
        """What tells it from the other curves of its kind."""
        return self.axis.title(self.variant.shapes) if self.axis.name else self.variant.shapes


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


@lru_cache(maxsize=2**14)
def _grows(small: tuple[int, str], large: tuple[int, str]) -> bool:
    before, after = (chain.from_iterable(input_shapes(shape)) for _, shape in (small, large))
    return all(a <= b for a, b in zip(before, after, strict=False))


def _joinable(rows: Sequence[Row], any_shape: bool = False) -> bool:
    """Whether the shapes differ in size alone. If one axis shrinks as another grows, they do not."""
    curves = grouped(rows, lambda row: row["curve"]).values()
    steps = (pair for own in curves for pair in pairwise(sorted({(r["x"], r["shape"] or "") for r in own})))
    return all(small[0] < large[0] and (any_shape or _grows(small, large)) for small, large in steps)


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


def _is_flat(row: Row) -> bool:
    """Whether only the count of its elements sets its work, whatever their shape."""
    op, plain = BUILT_IN.get(row["op"] or ""), row["layout"] in (None, "contiguous")
    return (
        op is not None and op.elementwise and plain and row["x"] > 0 and len(input_shapes(row["shape"])) == 1
    )


def _name_shapes(rows: Sequence[Row], order: tuple[int, ...], shapes: str, joined: bool) -> None:
    order += tuple(map(int, re.findall(r"\d{1,19}", shapes)))
    for curve, own in grouped(rows, lambda row: row["curve"]).items():
        named = curve._replace(variant=curve.variant._replace(order=order, shapes=shapes), joined=joined)
        for row in own:
            row["curve"], row["pattern"] = named, "" if curve.axis.name else shapes


def _part_by_shapes(rows: Sequence[Row]) -> None:
    """Of one operator's cases that run along their elements."""
    flat = list(filter(_is_flat, rows))
    plain = [row["curve"] for row in flat] if _joinable(flat, any_shape=True) else []
    patterns = grouped(rows, lambda row: _pattern(row["shape"]) if row["x"] else ((3,), "empty"))
    for (order, pattern), own in patterns.items():
        for shapes, family in _families(pattern, own).items():
            _name_shapes(family, order, shapes, _joinable(family))
    # Shapes that would mostly stand alone, as the vendor's test cases do, make one curve if they can.
    parted = {row["curve"] for row in flat}
    points = len({(row["curve"], row["x"]) for row in flat})
    if plain and (
        not all(curve.joined for curve in parted) or 3 * len(parted) > 2 * points > 2 * len(set(plain))
    ):
        for row, curve in zip(flat, plain, strict=True):
            row["curve"] = curve
        _name_shapes(flat, (0,), "any shape", True)


def _curve(row: Row, axis: Axis) -> Curve:
    """As far as the row alone tells."""
    layout, cache = "" if row["layout"] == "contiguous" else row["layout"] or "", row["cache"] or ""
    fixed = layout, row["attrs"] or "", "graph" if row["mode"] == "graph" else ""
    variant = Variant(cache == "warm", fixed, (), "", cache, impl_in_id(row) and f"impl={row['impl']}")
    return Curve(row["op"] or "unknown", variant, row["dtype"] or "unknown dtype", bool(row["inplace"]), axis)


@lru_cache(maxsize=2)
def _places(cases: tuple[tuple[Any, ...], ...], x: str | None) -> list[Row]:
    """A case has its `_PLACING`, its sizes and its elements. Runs of one sweep ask for the same cases."""
    rows = [dict(zip((*_PLACING, "sizes", "numel"), case, strict=True)) for case in cases]
    keys = [(r["op"], r["sizes"] or sizes_in_shapes(r["op"], r["shape"]), r["shape"]) for r in rows]
    named = spots(keys, x)
    for row, key in zip(rows, keys, strict=True):
        if spot := named.get(key):
            row |= {"x": spot.x, "extent": {spot.axis.name: spot.x} | dict(named_sizes(key[1]))}
        else:
            # Of an operator outside the catalogue the output is unknown, so its largest input stands in.
            count = largest_input(row["shape"]) if row["numel"] is None else row["numel"]
            row |= {"x": count, "extent": {} if count is None else {"": count}}
        row |= {
            "curve": _curve(row, spot.axis if spot else Axis()),
            "line": spot and spot.line,
            "pattern": "",
        }
    for line, own in grouped((row for row in rows if row["line"] is not None), itemgetter("line")).items():
        _name_shapes(own, (4,), line, True)
    for own in grouped((r for r in rows if "" in r["extent"]), lambda row: row["curve"].op).values():
        _part_by_shapes(own)
    return [{name: row[name] for name in ("x", "extent", "curve", "line", "pattern")} for row in rows]


def placed(rows: Sequence[Row], x: str | None = None) -> list[Row]:
    """Copies with their `curve`, their `x` on it, and as `extent` every size by name, the elements by none.

    `x` is the named size to run along, in place of the one that varies most. Rows of several runs are placed
    together, so that a case has one place in all of them.
    """
    sizes = {row["case_id"]: row["sizes"] for row in rows if row["sizes"]}
    counts = {row["case_id"]: row["numel"] for row in rows if row["numel"] is not None}
    cases = [(*map(row.get, _PLACING), sizes.get(row["case_id"]), counts.get(row["case_id"])) for row in rows]
    distinct = tuple(dict.fromkeys(cases))
    places = dict(zip(distinct, _places(distinct, x), strict=True))
    return [row | places[case] for row, case in zip(rows, cases, strict=True)]


def curves_of(rows: Iterable[Row]) -> list[Curve]:
    """Of placed rows."""
    by_curve = grouped(rows, itemgetter("curve"))
    return [key._replace(rows=tuple(sorted(own, key=lambda r: r["x"] or 0))) for key, own in by_curve.items()]
