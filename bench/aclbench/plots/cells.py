"""A map of ratios: a shaded cell for each, with its figure."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from aclbench.plots import style, targets
from aclbench.plots.canvas import lined, name_axis
from aclbench.units import ratio_text

MOST_COLUMNS = 12
# Purple against orange stays apart under each kind of colour blindness. The darkest ends are left unused.
_SHADES = colormaps["PuOr"]
_FULL_SHADE = 2.0  # the same in every map, so that a colour always means the same


class Cell(NamedTuple):
    ratio: float | str  # or the status that stands in its place
    about: targets.About


def _shade(ratio: float) -> tuple[float, ...]:
    return tuple(_SHADES(0.5 - 0.38 * max(-1, min(1, math.log(ratio, _FULL_SHADE)))))


def ratio_map(
    title: str,
    subtitle: str,
    shades: Mapping[float, str],
    notes: Sequence[str],
    lines: Mapping[str, Mapping[int, Cell]],
    headings: Sequence[str],
    counted: str,
) -> Figure:
    """`lines` has cells by name and column, and `shades` the legend."""
    keys = [Patch(color=_shade(ratio), label=label) for ratio, label in shades.items()]  # type: ignore[arg-type]
    figure, axes = lined(title, subtitle, keys, notes, list(lines), 0.26 if len(lines) > 12 else 0.4)
    colours = np.ones((len(lines), len(headings), 4))
    for y, line in enumerate(lines.values()):
        for x, (ratio, about) in line.items():
            if not isinstance(ratio, str):
                colours[y, x] = _shade(ratio)
            dark = np.dot(colours[y, x, :3], (0.3, 0.59, 0.11)) < 0.5
            look = style.font(8.5, style.PAPER if dark else style.INK)
            text = ratio if isinstance(ratio, str) else ratio_text(ratio)
            axes.text(x, y, text, ha="center", va="center", **look)
            targets.add(axes, about, x - 0.5, y - 0.5, 1, 1)
    edges = (np.arange(count + 1) - 0.5 for count in (len(headings), len(lines)))
    axes.pcolormesh(*edges, colours, edgecolors=style.PAPER, linewidth=1)
    axes.grid(False)
    axes.set_xticks(range(len(headings)), headings, **style.font(8.5, style.MUTED))
    axes.set_xlim(-0.5, len(headings) - 0.5)
    axes.tick_params(labeltop=True, labelbottom=False)
    name_axis(axes.xaxis, f"columns: {counted}")
    return figure
