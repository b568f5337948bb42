"""What each point, bar and cell of a picture stands for, and where it lies."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aclbench.plots.style import Picture
from aclbench.store.roofs import share_of_roof
from aclbench.store.schema import Row, flags_of
from aclbench.units import count_label, format_bytes, plural, significant, time_text


class About(NamedTuple):
    """`members` are the ids of the cases behind a mark, or its kernel type."""

    name: str
    where: str  # the SoC, the two of a ratio, or the night of a series
    figures: tuple[str, ...]
    run_id: str
    members: tuple[str, ...]
    kind: Literal["cases", "ratio", "kernel types", "night"] = "cases"


class Target(NamedTuple):
    """In shares of the picture, from its upper left corner. A point has no width or height."""

    left: float
    top: float
    width: float
    height: float
    about: About


def _time(row: Row, phase: str) -> str:
    time, low, high = (row[f"{phase}{end}_us"] for end in ("", "_lo", "_hi"))
    known = low is not None and high is not None
    interval = f" (95%: {time_text(low)} to {time_text(high)})" if known and phase == "device" else ""
    return "" if time is None else f"{phase} {time_text(time)}{interval}"


def about_row(row: Row, *first: str) -> About:
    """Of a placed row. `first` leads its figures."""
    axis, share = row["curve"].axis.name, share_of_roof(row)
    size = "" if row["x"] is None else count_label(row["x"])
    sizes = (
        size and (f"{axis}={size}" if axis else f"{size} elements"),
        row["bytes"] and format_bytes(row["bytes"]),
    )
    rates = (
        row["gbps"] and f"{significant(row['gbps'])} GB/s",
        row["tflops"] and f"{significant(row['tflops'])} TFLOP/s",
        f"{share:.0%} of the {row['bound'] or 'memory'} roof" if share else None,
    )
    figures = (
        *first,
        _time(row, "device"),
        ", ".join(filter(None, (_time(row, "query"), _time(row, "launch")))),
        ", ".join(filter(None, rates)),
        ", ".join(filter(None, sizes)),
        row["calls"] and row["total_us"] and f"{plural(row['calls'], 'call')}, {time_text(row['total_us'])}",
        ", ".join(flags_of(row)) and f"flagged: {', '.join(flags_of(row))}",
    )
    case_id = row["case_id"]
    return About(case_id, row["soc"] or "", tuple(filter(None, figures)), row["run_id"], (case_id,))


def add(axes: Axes, about: About | Row, x: float, y: float, width: float = 0, height: float = 0) -> None:
    """A point, or with a size the least corner of a box, in the units of the axes."""
    assert isinstance(axes.figure, Picture)
    axes.figure.marked.setdefault(axes, []).append((about, (x, y), (x + width, y + height)))


def of(figure: Figure) -> Iterator[Target]:
    assert isinstance(figure, Picture)
    for axes, marked in figure.marked.items():
        to_shares = axes.transData + figure.transFigure.inverted()
        abouts, *corners = zip(*marked, strict=True)
        starts, ends = (to_shares.transform(own).tolist() for own in corners)
        for about, (x0, y0), (x1, y1) in zip(abouts, starts, ends, strict=True):
            told = about if isinstance(about, About) else about_row(about)
            yield Target(min(x0, x1), 1 - max(y0, y1), abs(x1 - x0), abs(y1 - y0), told)
