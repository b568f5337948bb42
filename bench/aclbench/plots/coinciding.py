"""Keeping lines that coincide in sight, without moving any point."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from aclbench.plots.style import DASHED
from aclbench.store.grouped import grouped

# In points: how near two lines lie when one hides the other, and how much wider the lower is then drawn.
_NEAR, _WIDER, _MOST_WIDER = 1.5, 1.6, 4.2

Places = dict[Line2D, NDArray[np.float64]]


def _joined(line: Line2D) -> bool:
    return line.get_linestyle() != "None" and np.size(line.get_xdata()) > 1


def _hides(upper: Line2D, lower: Line2D, places: Places) -> bool:
    """Half of a line or more, or any point that has no line."""
    above, below = (places[line][np.isfinite(places[line]).all(axis=1)] for line in (upper, lower))
    if not _joined(lower):
        return any((np.abs(above - point).max(axis=1) < _NEAR).any() for point in below)
    if not (_joined(upper) and len(above)):
        return False
    heights = np.interp(below[:, 0], above[:, 0], above[:, 1], left=np.inf, right=np.inf)
    return bool(2 * np.sum(np.abs(heights - below[:, 1]) < _NEAR) >= len(below))


def _take_turns(lines: list[Line2D], places: Places) -> None:
    """Lines of one colour differ in their markers, so a point that several share shows each one's in turn."""
    cells = {line: np.round(places[line] / _NEAR) @ (1, 1j) for line in lines}
    for line in lines:
        meets = np.array([np.isin(cells[line], cells[other]) for other in lines])
        sharing, before = np.maximum(1, meets.sum(axis=0)), meets[: lines.index(line)].sum(axis=0)
        shown = np.arange(len(sharing)) % sharing == before
        if not shown.all() and shown.any():
            line.set_markevery(np.flatnonzero(shown).tolist())


def reveal(axes: Axes) -> None:
    """A colour that lies under another becomes wider, and shows on both sides of it. Set the limits first."""
    lines = [line for line in axes.lines if line.get_marker() != "None" and line.get_zorder() > 2.5]
    to_points = 72 / axes.figure.dpi
    places = {line: axes.transData.transform(line.get_xydata()) * to_points for line in lines}
    colours = list(grouped(lines, lambda line: str(line.get_color())).values())
    depths: dict[Line2D, int] = {}
    for own in reversed(colours):
        over = [depths[upper] for upper in depths if any(_hides(upper, lower, places) for lower in own)]
        depths |= dict.fromkeys(own, max(over, default=-1) + 1)
        _take_turns([line for line in own if _joined(line) and line.get_markevery() is None], places)
    step = min(_WIDER, _MOST_WIDER / max([1, *depths.values()]))
    for line, depth in depths.items():
        if depth:
            width = line.get_linewidth()
            line.set(linewidth=width + depth * step, markersize=line.get_markersize() + 1.25 * depth * step)
            line.set_zorder(line.get_zorder() - depth / 50)
            if line.is_dashed():  # dashes grow with the width, and must stay in step with those above
                line.set_dashes([length * width / line.get_linewidth() for length in DASHED[1]])
