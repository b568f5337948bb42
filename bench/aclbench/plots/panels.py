"""Sharing curves out among panels and pages, so that none is too crowded to read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from aclbench.analysis.along import Axis
from aclbench.analysis.curves import Curve, Variant
from aclbench.plots.order import heaviest_first, total_us
from aclbench.plots.sheets import Sheet, rows_of
from aclbench.plots.style import MARKERS
from aclbench.store.grouped import grouped
from aclbench.store.schema import Row
from aclbench.units import count_label

# What one panel holds: lines, single points side by side, and single points on top of each other.
_MOST_LINES, _MOST_POINTS, _MOST_STACKED = 12, 40, 6
_LEAST_SHARE = 0.01  # of a profile's time, for a kernel type to have panels


@dataclass(frozen=True)
class Panel:
    op: str
    detail: str  # what sets it apart from the operator's other panels
    curves: list[Curve]

    @property
    def axis(self) -> Axis:
        return self.curves[0].axis

    @property
    def one_size(self) -> bool:
        return len({row["x"] for row in rows_of(self.curves)}) == 1

    @property
    def one_dot(self) -> bool:
        """One case, or the same one in each form and implementation."""
        rows = rows_of(self.curves)
        return self.one_size and len(rows) == len({(row["inplace"], row["impl"]) for row in rows})


def variants(curves: Sequence[Curve]) -> list[Variant]:
    return sorted({one.variant for one in curves})


def _fits(curves: Sequence[Curve]) -> bool:
    lines = sum(len(one.rows) > 1 for one in curves)
    return lines <= _MOST_LINES and len(curves) <= _MOST_POINTS and len(variants(curves)) <= len(MARKERS)


def _pieces(curves: list[Curve]) -> Iterator[list[Curve]]:
    """Parts that each fit a panel. A variant stays whole if it can, and a dtype's two forms always do."""
    for alike in grouped(curves, lambda one: one.variant).values():
        if _fits(alike):
            yield alike
            continue
        piece: list[Curve] = []
        for forms in grouped(alike, lambda one: one.dtype).values():
            if not _fits(piece + forms):
                yield piece
                piece = []
            piece += forms
        yield piece


def _pack(op: str, curves: list[Curve], details: Sequence[str] = ()) -> Iterator[Panel]:
    parts: list[list[Curve]] = []
    for piece in _pieces(curves):
        if parts and _fits(parts[-1] + piece):
            parts[-1] += piece
        else:
            parts.append(piece)
    for number, part in enumerate(parts, 1):
        which = [f"{number} of {len(parts)}"] if len(parts) > 1 else []
        yield Panel(op, ", ".join([*details, *which]), part)


def _of_operator(op: str, curves: list[Curve]) -> Iterator[Panel]:
    """Many cases of one size get a panel of their own, with the lines' points at that size to compare."""
    single = grouped((one for one in curves if len(one.rows) == 1), lambda one: one.rows[0]["x"])
    crowded = sorted(size for size, points in single.items() if len(points) > _MOST_STACKED and size)
    rest = [one for one in curves if len(one.rows) > 1 or one.rows[0]["x"] not in crowded]
    yield from _pack(op, rest)
    for size in crowded:
        cut = (one._replace(rows=tuple(row for row in one.rows if row["x"] == size)) for one in curves)
        yield from _pack(op, [one for one in cut if one.rows], [f"at {count_label(size)}"])


def _of_implementations(op: str, curves: list[Curve]) -> Iterator[Panel]:
    """Lines tell implementations apart here, so all else but the form has a panel."""
    for (dtype, variant), own in grouped(curves, lambda c: (c.dtype, c.variant._replace(impl=""))).items():
        yield Panel(op, ", ".join(filter(None, (dtype, variant.details))), own)


def choose(curves: list[Curve], sheet: Sheet) -> tuple[list[Panel], list[Row]]:
    """The panels that are worth drawing, in order, and the rows that are left for a ranking."""
    rows, parted = sheet.rows, _of_implementations if sheet.functions else _of_operator
    by_op, own = grouped(rows, lambda row: row["curve"].op), grouped(curves, lambda one: one.op)
    least_us = _LEAST_SHARE * total_us(row for row in rows if row["source"] == "profile")
    panels: list[Panel] = []
    left: list[Row] = []
    for op in heaviest_first(by_op):
        if total_us(by_op[op]) < least_us:
            left += rows_of(own.get(op, ()))
            continue
        by_axis = grouped(own.get(op, ()), lambda one: one.axis)
        for panel in (panel for axis in sorted(by_axis) for panel in parted(op, by_axis[axis])):
            if panel.one_dot:
                left += rows_of(panel.curves)
            else:
                panels.append(panel)
    return panels, left


def pages(chosen: list[Panel], most: int) -> list[list[Panel]]:
    """Pages of up to `most` panels, each with no more variants than there are markers."""

    def holds(panels: list[Panel]) -> bool:
        shown = [one for panel in panels for one in panel.curves]
        return len(panels) <= most and len(variants(shown)) <= len(MARKERS)

    found: list[list[Panel]] = []
    for panels in grouped(chosen, lambda panel: panel.op).values():
        for block in [panels] if holds(panels) else [[panel] for panel in panels]:
            if found and holds(found[-1] + block):
                found[-1] += block
            else:
                found.append(block)
    return found
