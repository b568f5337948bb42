"""A figure's frame: heading, legends, a grid of axes and footnotes.

Everything is placed in inches, because matplotlib's layout engines measure every label and take seconds.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple, TypeVar

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from aclbench.plots import style

_WIDTH, _MARGIN = 12.0, 0.25
_TEXT_WIDTH = _WIDTH - 2 * _MARGIN
_LEFT, _ABOVE, _BELOW = 1.0, 0.38, 0.52  # around each axes, for its labels
_LINE, _SMALL = 0.215, 9
_LABEL_WIDTH = 4.6
_HANDLE = 0.65  # a legend entry's sample and spacing


T = TypeVar("T")


class Room(NamedTuple):
    """The most pages of one plot, and the most panels or lines on one page."""

    pages: int | None = None
    panels: int = 12
    lines: int = 48

    @property
    def all_panels(self) -> int | None:
        return self.pages and self.pages * self.panels


WHOLE = Room()


def _wrap(text: str) -> list[str]:
    lines: list[str] = []
    for word in text.split():
        if lines and style.text_width(f"{lines[-1]} {word}", _SMALL) <= _TEXT_WIDTH:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return [style.fit(line, _TEXT_WIDTH, _SMALL) for line in lines]


def _legend_shape(labels: Sequence[str]) -> tuple[int, int]:
    """The fewest rows, and their columns, in which `labels` fit across the page."""
    widths = [style.text_width(label, _SMALL) + _HANDLE for label in labels]
    if sum(widths) <= _TEXT_WIDTH:
        return 1, len(labels)
    rows = math.ceil(len(labels) / max(1, int(_TEXT_WIDTH / max(widths))))
    return rows, math.ceil(len(labels) / rows)


def canvas(
    title: str,
    subtitle: str,
    legends: Sequence[Sequence[Line2D | Patch]],
    notes: Sequence[str],
    count: int,
    columns: int | None = None,
    tall: float | None = None,
    left: float = _LEFT,
) -> tuple[Figure, list[Axes]]:
    """A figure with `count` empty axes in reading order. Each legend starts a line of its own.

    `tall` is the height of each axes and `left` the room for its labels, in inches.
    """
    legends, columns = [keys for keys in legends if keys], columns or min(count, 2 if count <= 4 else 3)
    labels = [[style.fit(str(key.get_label()), 4.9, _SMALL) for key in keys] for keys in legends]
    shapes = [_legend_shape(texts) for texts in labels]
    above, below = _wrap(subtitle), [line for note in notes for line in _wrap(note)]
    rows = math.ceil(count / columns)
    cell_width = (_WIDTH - _MARGIN - 0.1) / columns
    cell_height = _ABOVE + _BELOW + (tall or (3.6 if rows == 1 else 2.7 if rows == 2 else 1.95))
    header = 0.68 + _LINE * (len(above) + sum(lines for lines, _ in shapes))
    height = header + rows * cell_height + _LINE * len(below) + 0.2
    figure = style.Picture(figsize=(_WIDTH, height), dpi=style.DPI, facecolor=style.PAPER)
    figure.set_layout_engine("none")  # whatever the user's matplotlibrc asks for

    def place(x: float, down: float) -> tuple[float, float]:
        return x / _WIDTH, 1 - down / height

    def paragraph(lines: list[str], down: float) -> None:
        text = "\n".join(lines)
        figure.text(*place(_MARGIN, down), text, va="top", linespacing=1.5, **style.font(_SMALL, style.MUTED))

    x, y = place(_MARGIN, 0.2)
    heading = style.fit(title, _TEXT_WIDTH / 1.15, 14)  # bold is wider
    figure.suptitle(heading, x=x, y=y, ha="left", va="top", **style.font(14, weight="bold"))
    paragraph(above, 0.5)
    down = 0.62 + _LINE * len(above)
    for keys, texts, (lines, across) in zip(legends, labels, shapes, strict=True):
        legend = figure.legend(
            keys,
            [" "] * len(keys),  # the names follow, since a legend drops those that begin with "_"
            loc="upper left",
            bbox_to_anchor=place(_MARGIN, down),
            ncols=across,
            fontsize=_SMALL,
            frameon=False,
            borderpad=0,
            borderaxespad=0,
            handlelength=2.8,
            handletextpad=0.5,
            columnspacing=1.6,
        )
        for entry, text in zip(legend.get_texts(), texts, strict=True):
            entry.set(text=text, **style.font(_SMALL))
        down += _LINE * lines
    paragraph(below, header + rows * cell_height + 0.08)

    grid = []
    size = (cell_width - left) / _WIDTH, (cell_height - _ABOVE - _BELOW) / height
    for index in range(count):
        row, column = divmod(index, columns)
        corner = place(0.1 + column * cell_width + left, header + (row + 1) * cell_height - _BELOW)
        grid.append(figure.add_axes((*corner, *size)))
        style.dress(grid[-1])
        # A fixed place for each label saves matplotlib from measuring the ticks.
        grid[-1].xaxis.set_label_coords(0.5, -0.26 / (size[1] * height))
        grid[-1].yaxis.set_label_coords(0, 0.5)
    return figure, grid


def lined(
    title: str,
    subtitle: str,
    keys: Sequence[Line2D | Patch],
    notes: Sequence[str],
    names: Sequence[str],
    step: float,
    striped: bool = False,
) -> tuple[Figure, Axes]:
    """Axes with the places 0, 1, 2... downwards, `step` inches apart."""
    labels = [style.fit(name, _LABEL_WIDTH, 9) for name in names]
    left = 0.3 + max(style.text_width(label, 9) for label in labels)
    figure, (axes,) = canvas(title, subtitle, [keys], notes, 1, 1, step * len(labels), left)
    axes.set_yticks(range(len(labels)), labels, **style.font(9))
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.yaxis.grid(False)
    for place in range(0, len(labels), 2) if striped else ():
        axes.axhspan(place - 0.5, place + 0.5, color="#f3f3f3", linewidth=0, zorder=0)
    return figure, axes


def width_of(axes: Axes) -> float:
    """In inches."""
    return float(axes.get_position().width) * _WIDTH


def name_panel(axes: Axes, name: str, suffix: str = "") -> None:
    """Only `name` is cut to fit."""
    shown = style.fit(name, max(0.9, width_of(axes) / 1.1 - style.text_width(suffix, 9.5)), 9.5)
    axes.set_title(shown + suffix, loc="left", y=1, pad=5, **style.font(9.5, weight="bold"))


def name_axis(axis: Axis, name: str) -> None:
    axis.set_label_text(name, **style.font(8.5, style.MUTED))


def page_title(title: str, number: int, pages: int) -> str:
    return f"{title}, page {number} of {pages}" if pages > 1 else title


def paged(lines: Sequence[T], most: int) -> list[Sequence[T]]:
    """On as few pages as hold them, evenly."""
    pages = math.ceil(len(lines) / most)
    return [lines[page * len(lines) // pages : (page + 1) * len(lines) // pages] for page in range(pages)]


def numbered(stem: str, pages: Iterator[Figure], room: Room) -> dict[str, Figure]:
    """By file stem: `stem`, then `stem-2`. Pages for which there is no room are never drawn."""
    return {f"{stem}-{n}" if n > 1 else stem: page for n, page in enumerate(islice(pages, room.pages), 1)}
