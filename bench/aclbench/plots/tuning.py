"""A function whose parameters were swept: each value's time over the best one's, case by case."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from matplotlib.figure import Figure

from aclbench.analysis.tuning import Best, Tuning
from aclbench.plots import targets
from aclbench.plots.canvas import WHOLE, Room, numbered, page_title, paged
from aclbench.plots.cells import MOST_COLUMNS, Cell, ratio_map
from aclbench.plots.sheets import ImplCurve, Sheet, impl_curves
from aclbench.units import count_label, ratio_text

_SHADES = {1: "1: the best", 1.25: "1.25", 2: "2 or more: slower"}
_NOTE = (
    "A cell is a value's device time over that of the best value in its column. A small difference may be "
    "noise. The values that cost least over all cases come first."
)


def _cell(best: Best, impl: str) -> Cell:
    row = best.case.rows[impl]
    if not best.case.timed(impl):
        told = "no time" if row["status"] == "ok" else row["status"]
        return Cell(told, targets.about_row(row)._replace(figures=(told,)))
    ratio = row["device_us"] / best.us
    told = "the best value" if impl == best.impl else f"{ratio_text(ratio)} times the time of {best.impl}"
    return Cell(ratio, targets.about_row(row, told + ", and level with it" * (impl in best.level)))


def _parts(tuning: Tuning, room: Room) -> Iterator[tuple[Tuning, ImplCurve, Sequence[Best], Sequence[str]]]:
    """The curve, the columns and the lines of each page."""
    bests = {best.case.id: best for best in tuning.bests}
    for curve in impl_curves(best.case for best in tuning.bests):
        for columns in paged([bests[case.id] for case in curve.cases], MOST_COLUMNS):
            for impls in paged([cost.impl for cost in tuning.costs], room.lines):
                yield tuning, curve, columns, impls


def _figures(sheet: Sheet, room: Room) -> Iterator[Figure]:
    book = [part for tuning in sheet.tunings for part in _parts(tuning, room)]
    for number, (tuning, curve, columns, impls) in enumerate(book, 1):
        lines = {
            impl: {x: _cell(best, impl) for x, best in enumerate(columns) if impl in best.case.rows}
            for impl in impls
        }
        headings = [count_label(best.case.rows[best.impl]["x"]) for best in columns]
        title = page_title(sheet.title("tuning"), number, len(book))
        about, counted = f"{tuning.function} in {curve.name}.", curve.axis.title() or "elements"
        yield ratio_map(title, about, _SHADES, [_NOTE], lines, headings, counted)


def draw(sheets: Sequence[Sheet], room: Room = WHOLE) -> dict[str, Figure]:
    """By file stem, `Ascend910B3-tuning`, for each sheet that has a tuned function."""
    figures: dict[str, Figure] = {}
    for sheet in sheets:
        figures |= numbered(f"{sheet.stem}-tuning", _figures(sheet, room), room)
    return figures
