"""Plots with a line of text for each operator: share of the roof, ratios, and share of a profile."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from aclbench.analysis.impls import launch_label
from aclbench.analysis.ratios import distance
from aclbench.plots import style, targets
from aclbench.plots.canvas import WHOLE, Room, lined, page_title, paged
from aclbench.plots.cells import MOST_COLUMNS, Cell, ratio_map
from aclbench.plots.marks import key, sheet_key, sheet_look
from aclbench.plots.order import most_different_first
from aclbench.plots.sheets import X_TITLE, Sheet, origins
from aclbench.store.grouped import grouped, split
from aclbench.store.roofs import share_of_roof
from aclbench.store.schema import Row
from aclbench.units import count_label, plural, ratio_text, share_text, significant, span, time_text

_MOST_TYPES = 20
_HOLLOW: dict[str, Any] = {"linestyle": "none", "markerfacecolor": style.PAPER}
_SHADE_KEYS = {
    0.5: "0.5 or less: faster",
    0.8: "0.8",
    1: "1: the same",
    1.25: "1.25",
    2: "2 or more: slower",
}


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


def shares(sheets: Sequence[Sheet], room: Room) -> Iterator[Figure]:
    book = paged(_largest_cases(sheets), room.lines)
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
            for place, x, y in zip(places, xs, ys, strict=True):
                targets.add(axes, one.timed[ids[place]], x, y)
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
    if len(known) > MOST_COLUMNS or any(size & (size - 1) for size in known):
        step = 1
        while len({(size.bit_length() - 1) // step for size in known}) > MOST_COLUMNS:
            step += 1
        starts = {size: 2 ** ((size.bit_length() - 1) // step * step) for size in known}
        exact = {s: f"{count_label(low)} to\n<{count_label(low << step)}" for s, low in starts.items()}
    headings: dict[int | None, str] = {0: "0", **exact, None: "unknown"}  # type: ignore[dict-item]
    return {size: heading for size, heading in headings.items() if size in sizes}


def _line_name(row: Row, with_dtype: bool) -> str:
    op, variant, _, _, axis, *_ = row["curve"]
    name = f"{op} {row['dtype']}" if with_dtype and row["dtype"] else op
    if label := launch_label(row):
        name += f" ({label})"
    parts = (f"{name} by {axis.name}", variant.shapes) if axis.name else (name,)
    return ", ".join(filter(None, (*parts, "warm" if variant.warm else "")))


def _maps(
    rows: Sequence[Row], sheets: Sequence[Sheet], room: Room
) -> Iterator[tuple[dict[str, dict[int, list[Row]]], list[str], str]]:
    """Each page's cells by line and column, its headings, and whether they count elements or named sizes."""
    kinds = grouped(rows, lambda row: bool(row["curve"].axis.name))
    for named in most_different_first(kinds, sheets):
        own = kinds[named]
        curves = split(own, lambda row: row["curve"])
        by_name = grouped(curves, lambda curve: _line_name(curve[0], True))
        if len(by_name) > WHOLE.lines // 2:
            by_name = grouped(curves, lambda curve: _line_name(curve[0], False))
        lines = {name: list(chain.from_iterable(alike)) for name, alike in by_name.items()}
        columns = _columns({row["x"] for row in own})
        headings = list(dict.fromkeys(columns.values()))
        cells: dict[str, dict[int, list[Row]]] = {name: {} for name in lines}
        for name, line in lines.items():
            for row in line:
                cells[name].setdefault(headings.index(columns[row["x"]]), []).append(row)
        counted = " or ".join(sorted({row["curve"].axis.name for row in own})) if named else X_TITLE
        for names in paged(most_different_first(lines, sheets), room.lines):
            yield {name: cells[name] for name in names}, headings, counted


def _cell(rows: Sequence[Row], base: Sheet, new: Sheet, name: str) -> Cell:
    """Of some of the base's rows."""
    ids = tuple(row["case_id"] for row in rows)
    each = {i: new.timed[i]["device_us"] / base.timed[i]["device_us"] for i in ids}
    mean = statistics.geometric_mean(each.values())
    if len(ids) == 1:
        name, figures = ids[0], [f"ratio {ratio_text(mean)}"]
        figures += (f"{one.name}: {time_text(one.timed[name]['device_us'])}" for one in (base, new))
    else:
        furthest = max(ids, key=lambda i: distance(each[i]))
        figures = [
            f"ratio {ratio_text(mean)}, the geometric mean of {len(ids):,} cases",
            f"their ratios: {span(each.values(), ratio_text)}",
            f"furthest from 1: {furthest}",
        ]
    where, run_id = f"{new.name} over {base.name}", new.timed[ids[0]]["run_id"]
    return Cell(mean, targets.About(name, where, tuple(figures), run_id, ids, "ratio"))


def ratios(base: Sheet, new: Sheet, room: Room) -> Iterator[Figure]:
    rows = [row for case_id, row in base.timed.items() if case_id in new.timed]
    alone = len(base.timed.keys() ^ new.timed.keys())
    notes = [
        f"Device time on {new.name} over that on {base.name}, so below 1, {new.name} is faster. "
        "A cell is the geometric mean of its cases, and is blank if it has none. "
        "The lines whose cases differ most come first."
        + (f" Not drawn: {plural(alone, 'case')} that only one of them timed." if alone else "")
    ]
    book = list(_maps(rows, [base, new], room))
    for number, (lines, headings, counted) in enumerate(book, 1):
        title = page_title(
            f"Time ratio of {style.fit(new.name, 3.3, 14)} over {style.fit(base.name, 3.3, 14)}",
            number,
            len(book),
        )
        sizes = [heading.replace("\n", " ") for heading in headings]
        cells = {
            name: {x: _cell(own, base, new, f"{name}, {counted}: {sizes[x]}") for x, own in line.items()}
            for name, line in lines.items()
        }
        yield ratio_map(title, origins([base, new]), _SHADE_KEYS, notes, cells, headings, counted)


def _about_types(label: str, types: pd.DataFrame, name: str, run_id: str) -> targets.About:
    figures = (
        f"{share_text(types['share'].sum())} of kernel time",
        f"{plural(int(types['calls'].sum()), 'kernel')}, {time_text(types['total_us'].sum())}",
    )
    return targets.About(label, name, figures, run_id, tuple(types["op"]), "kernel types")


def time_shares(name: str, types: pd.DataFrame, communication_us: float | None, run_id: str) -> Figure:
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
    for y, label in enumerate(names):  # the whole line answers, since a bar may be too short to point at
        own = types[y : y + 1 if y + 1 < len(names) else None]
        targets.add(axes, _about_types(label, own, name, run_id), 0, y - 0.5, 1.08 * max(values), 1)
    axes.set_xticks([])
    return figure
