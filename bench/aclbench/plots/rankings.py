"""Plots with a line of text for each operator: share of the roof, ratios, and share of a profile."""

from __future__ import annotations

import math
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from aclbench.analysis.impls import launch_label
from aclbench.plots import style
from aclbench.plots.canvas import lined, name_axis, page_title
from aclbench.plots.marks import key, sheet_key, sheet_look
from aclbench.plots.order import most_different_first
from aclbench.plots.series import X_TITLE, Sheet, origins
from aclbench.store.grouped import grouped
from aclbench.store.roofs import share_of_roof
from aclbench.store.schema import Row
from aclbench.units import count_label, plural, ratio_text, significant

T = TypeVar("T")

_MOST_LINES, _MOST_COLUMNS, _MOST_TYPES = 48, 12, 20
_HOLLOW: dict[str, Any] = {"linestyle": "none", "markerfacecolor": style.PAPER}
# Purple against orange stays apart under each kind of colour blindness. The darkest ends are left unused.
_SHADES = colormaps["PuOr"]
_FULL_SHADE = 2.0  # the same in every map, so that a colour always means the same
_SHADE_KEYS = {
    0.5: "0.5 or less: faster",
    0.8: "0.8",
    1: "1: the same",
    1.25: "1.25",
    2: "2 or more: slower",
}


def _paged(lines: Sequence[T]) -> list[Sequence[T]]:
    pages = math.ceil(len(lines) / _MOST_LINES)
    return [lines[page * len(lines) // pages : (page + 1) * len(lines) // pages] for page in range(pages)]


def _largest_cases(sheets: Sequence[Sheet]) -> list[str]:
    """By operator and dtype, the largest of the cases that the most SoCs have, so that like meets like."""
    rows = [row for one in sheets for row in one.timed.values()]
    rows = [row for row in rows if share_of_roof(row) is not None and row["cache"] != "warm"]
    socs = Counter(row["case_id"] for row in rows)

    def merit(row: Row) -> tuple[int, bool, int, bool]:
        plain = row["layout"] in (None, "contiguous")
        size = row["bytes"] if row["curve"].axis.name else row["x"]
        return socs[row["case_id"]], plain, size or 0, not row["inplace"]

    groups = grouped(rows, lambda row: (row["curve"].op, row["curve"].dtype, launch_label(row)))

    def spread(case_id: str) -> float:
        known = [share_of_roof(one.timed[case_id]) or 0 for one in sheets if case_id in one.timed]
        return max(known) - min(known)

    return sorted((max(own, key=merit)["case_id"] for own in groups.values()), key=spread, reverse=True)


def shares(sheets: Sequence[Sheet]) -> Iterator[Figure]:
    book = _paged(_largest_cases(sheets))
    known = [
        {i: share for ids in book for i in ids if i in one.timed and (share := share_of_roof(one.timed[i]))}
        for one in sheets
    ]
    most = max([1, *(share for own in known for share in own.values())])
    notes = [
        "Each SoC's share of its own roof, on the largest shared case of each operator and dtype. "
        "A share above 100% means that data stayed in a cache or that the roof is too low."
    ]
    keys = list(map(sheet_key, sheets))
    computing = [
        {i for i in own if one.timed[i]["bound"] == "compute"} for one, own in zip(sheets, known, strict=True)
    ]
    if any(computing):
        keys.append(key("of the compute roof", marker="o", color=style.MUTED, **_HOLLOW))
    for number, ids in enumerate(book, 1):
        title = page_title("Share of the roof", number, len(book))
        figure, axes = lined(title, origins(sheets), keys, notes, ids, 0.2 + 0.02 * len(sheets), striped=True)
        for index, (one, own) in enumerate(zip(sheets, known, strict=True)):
            # Each SoC a little lower than the last, so that equal shares do not hide each other.
            shift = 0.7 * ((index + 0.5) / len(sheets) - 0.5)
            places = [place for place, case_id in enumerate(ids) if case_id in own]
            xs, ys = [own[ids[place]] for place in places], [place + shift for place in places]
            axes.add_line(Line2D(xs, ys, label=one.name, zorder=3, linestyle="none", **sheet_look(one)))
            if hollow := [at for at, place in enumerate(places) if ids[place] in computing[index]]:
                look = sheet_look(one) | _HOLLOW
                axes.add_line(Line2D(xs, ys, label="_compute", zorder=4, markevery=hollow, **look))
        axes.axvline(1, color=style.INK, linewidth=1, label="_roof")
        axes.set_xlim(0, 1.04 * most)
        axes.set_xticks([tick for tick in axes.get_xticks() if tick <= 1.04 * most])
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.tick_params(labeltop=len(ids) > 15)
        yield figure


def _columns(sizes: set[int | None]) -> dict[int | None, str]:
    """Each size's heading, ascending: itself if there are few, or else a range between powers of two."""
    known = sorted(size for size in sizes if size)
    exact = {size: count_label(size) for size in known}
    if len(known) > _MOST_COLUMNS or any(size & (size - 1) for size in known):
        step = 1
        while len({(size.bit_length() - 1) // step for size in known}) > _MOST_COLUMNS:
            step += 1
        starts = {size: 2 ** ((size.bit_length() - 1) // step * step) for size in known}
        exact = {s: f"{count_label(low)} to\n<{count_label(low << step)}" for s, low in starts.items()}
    headings: dict[int | None, str] = {0: "0", **exact, None: "unknown"}  # type: ignore[dict-item]
    return {size: heading for size, heading in headings.items() if size in sizes}


def _shade(ratio: float) -> tuple[float, ...]:
    return tuple(_SHADES(0.5 - 0.38 * max(-1, min(1, math.log(ratio, _FULL_SHADE)))))


def _line_name(row: Row, with_dtype: bool) -> str:
    op, variant, _, _, axis, *_ = row["curve"]
    name = f"{op} {row['dtype']}" if with_dtype and row["dtype"] else op
    if label := launch_label(row):
        name += f" ({label})"
    parts = (f"{name} by {axis.name}", variant.shapes) if axis.name else (name,)
    return ", ".join(filter(None, (*parts, "warm" if variant.warm else "")))


def _maps(
    rows: Sequence[Row], sheets: Sequence[Sheet]
) -> Iterator[tuple[dict[str, dict[int, list[Row]]], list[str], str]]:
    """Each page's cells by line and column, its headings, and whether they count elements or named sizes."""
    kinds = grouped(rows, lambda row: bool(row["curve"].axis.name))
    for named in most_different_first(kinds, sheets):
        own = kinds[named]
        lines = grouped(own, lambda row: _line_name(row, True))
        if len(lines) > _MOST_LINES // 2:
            lines = grouped(own, lambda row: _line_name(row, False))
        columns = _columns({row["x"] for row in own})
        headings = list(dict.fromkeys(columns.values()))
        cells: dict[str, dict[int, list[Row]]] = {name: {} for name in lines}
        for name, line in lines.items():
            for row in line:
                cells[name].setdefault(headings.index(columns[row["x"]]), []).append(row)
        counted = " or ".join(sorted({row["curve"].axis.name for row in own})) if named else X_TITLE
        for names in _paged(most_different_first(lines, sheets)):
            yield {name: cells[name] for name in names}, headings, counted


def ratios(base: Sheet, new: Sheet) -> Iterator[Figure]:
    rows = [row for case_id, row in base.timed.items() if case_id in new.timed]
    keys = [
        Patch(color=_shade(ratio), label=label)  # type: ignore[arg-type]
        for ratio, label in _SHADE_KEYS.items()
    ]
    alone = len(base.timed.keys() ^ new.timed.keys())
    notes = [
        f"Device time on {new.name} over that on {base.name}, so below 1, {new.name} is faster. "
        "A cell is the geometric mean of its cases, and is blank if it has none. "
        "The lines whose cases differ most come first."
        + (f" Not drawn: {plural(alone, 'case')} that only one of them timed." if alone else "")
    ]
    book = list(_maps(rows, [base, new]))
    for number, (lines, headings, counted) in enumerate(book, 1):
        names = list(lines)
        title = page_title(
            f"Time ratio of {style.fit(new.name, 3.3, 14)} over {style.fit(base.name, 3.3, 14)}",
            number,
            len(book),
        )
        figure, axes = lined(
            title, origins([base, new]), keys, notes, names, 0.26 if len(names) > 12 else 0.4
        )
        colours = np.ones((len(names), len(headings), 4))
        for y, name in enumerate(names):
            for x, own in lines[name].items():
                ratio = statistics.geometric_mean(
                    new.timed[row["case_id"]]["device_us"] / row["device_us"] for row in own
                )
                colours[y, x] = shade = _shade(ratio)
                dark = np.dot(shade[:3], (0.3, 0.59, 0.11)) < 0.5
                look = style.font(8.5, style.PAPER if dark else style.INK)
                axes.text(x, y, ratio_text(ratio), ha="center", va="center", **look)
        edges = (np.arange(count + 1) - 0.5 for count in (len(headings), len(names)))
        axes.pcolormesh(*edges, colours, edgecolors=style.PAPER, linewidth=1)
        axes.grid(False)
        axes.set_xticks(range(len(headings)), headings)
        axes.set_xlim(-0.5, len(headings) - 0.5)
        axes.tick_params(labeltop=True, labelbottom=False)
        name_axis(axes.xaxis, f"columns: {counted}")
        yield figure


def time_shares(name: str, types: pd.DataFrame, communication_us: float | None = None) -> Figure:
    """`types` is a profile's `hotspots`. It needs no shapes, which a profile may lack."""
    bars = list(zip(types["op"], types["share"].astype(float), strict=True))
    if len(rest := bars[_MOST_TYPES:]) > 1:
        bars[_MOST_TYPES:] = [(f"{len(rest):,} other types", sum(share for _, share in rest))]
    names, values = zip(*bars, strict=True)
    kernels = plural(int(types["calls"].sum()), "kernel")
    about = f"{kernels}, {significant(types['total_us'].sum() / 1000)} ms in all."
    if sum(values) < 0.9995:
        about += f" These are the chosen kernels, {sum(values):.1%} of the profile's kernel time."
    if communication_us:
        about += f" The shares leave out {significant(communication_us / 1000)} ms of communication."
    figure, axes = lined(f"Share of kernel time (imported): {name}", about, [], [], names, 0.26)
    drawn = axes.barh(range(len(values)), values, height=0.7, color="#0072b2")
    axes.bar_label(drawn, [f"{value:.1%}" for value in values], padding=4, **style.font(8.5, style.MUTED))
    axes.set_xlim(0, 1.08 * max(values))
    axes.set_xticks([])
    return figure
