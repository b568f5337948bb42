"""The pictures of a page: which are drawn, and the row that each of their marks leads to."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter

from matplotlib.figure import Figure

from aclbench.analysis.sides import Side
from aclbench.plots import comparison, impls, roofline, socs, steps, style, targets, tuning
from aclbench.plots.canvas import WHOLE, Room
from aclbench.plots.sheets import Sheet, sheets_of_each
from aclbench.render.blocks import Block, Image, Note, Table, Tip, TipArea
from aclbench.store.grouped import grouped

# Drawing takes most of the time to build a page. Nobody reads the pictures of thousands of cases through,
# so those get the head of each plot, and the tables have the rest.
_PAGES_OF_ALL_KINDS, _MANY_CASES = 8, 1000


def of_cases(table: Table) -> Table:
    """The marks of its rows' cases lead to it."""
    return replace(table, key=lambda row: ("cases", row["run_id"], row["case_id"]))


def of_ratios(table: Table, run_id: str = "") -> Table:
    """`run_id` is of the run that it sets against the base, unless it has them all."""
    return replace(table, key=lambda row: ("ratio", run_id, row["case_id"]))


def of_kernel_types(table: Table, run_id: str) -> Table:
    return replace(table, key=lambda row: ("kernel types", run_id, row["op"]))


def of_history(table: Table, tonight: str) -> Table:
    """It has a row for each case of the series that ends in the run `tonight`."""
    return replace(table, key=lambda row: ("night", tonight, row["case_id"]))


@dataclass(frozen=True)
class Pictures:
    """`drawn` are the `sides` as they are compared, with ids that meet."""

    sides: Sequence[Side]
    drawn: Sequence[Side]
    x: str | None
    threshold: float

    @cached_property
    def _sheets(self) -> list[list[Sheet]]:
        each = sheets_of_each(self.drawn, self.x)
        return [[replace(sheet, threshold=self.threshold) for sheet in own] for own in each]

    @cached_property
    def _of_runs(self) -> dict[str, Side]:
        """Without a run that several sides share, as frames can."""
        each = ((run_id, side) for side in self.drawn for run_id in side.rows["run_id"].unique())
        return {run_id: own[0][1] for run_id, own in grouped(each, itemgetter(0)).items() if len(own) == 1}

    @cached_property
    def _own_ids(self) -> dict[str, dict[str, str]]:
        """By run, each case's own id under the one by which it meets the others."""
        return {run: {met: own for own, met in side.renamed.items()} for run, side in self._of_runs.items()}

    def room(self, plots: int) -> Room:
        """For each of so many plots."""
        if max(len(side.rows) for side in self.sides) > _MANY_CASES:
            return Room(1, 4 if len(self.sides) < 4 else 2, max(4, 24 // len(self.sides)))
        return WHOLE._replace(pages=max(1, _PAGES_OF_ALL_KINDS // plots))

    def _tip(self, about: targets.About, tonight: str) -> Tip:
        side, where = self._of_runs.get(about.run_id), about.where
        own_ids = self._own_ids.get(about.run_id, {})
        run_id = side.manifest.run_id if side else about.run_id

        def rows(kind: str, run: str) -> tuple[Hashable, ...]:
            return tuple((kind, run, own_ids.get(i, i) if kind == "cases" else i) for i in about.members)

        cases, ratios = rows("cases", about.run_id), (rows("ratio", run_id), rows("ratio", ""))
        choices = {
            "cases": (cases, *ratios),
            "ratio": (*ratios, cases),
            "kernel types": (rows("kernel types", about.run_id),),
            "night": (rows("night", tonight),),
        }
        if side and about.kind == "cases":
            where = side.name
        return Tip((about.name, where, *about.figures), choices[about.kind])

    def images(self, figures: Iterable[Figure], tonight: str = "") -> Iterator[Image]:
        """`tonight` is the last run of the series that they show, if they show one."""
        for figure in figures:
            png = style.to_png(figure)
            spots = [TipArea(target[:4], self._tip(target.about, tonight)) for target in targets.of(figure)]
            yield Image(figure.get_suptitle(), png, spots)

    def _cut_short(self, figures: Sequence[Figure], room: Room) -> Iterator[Block]:
        yield from self.images(figures)
        lengths = (re.search(r", page 1 of (\d+)$", figure.get_suptitle()) for figure in figures)
        if any(found and int(found[1]) > (room.pages or 0) for found in lengths):
            yield Note(
                "Only the first pages of a long plot are here, and the tables have every case. `aclbench "
                "plot` draws them all, and `aclbench report --op NAME` keeps to some operators."
            )

    def plots(self) -> Iterator[Block]:
        """Runs are drawn together, or each alone where there is nothing to draw together."""
        room = self.room(len(self.drawn) + 2)
        figures = list(comparison.draw_sheets(self.drawn, self._sheets, self.x, room).values())
        if not figures:
            room = self.room(2 * len(self.drawn))
            for side, sheets in zip(self.drawn, self._sheets, strict=True):
                sizes = {side.manifest.soc: side.l2_bytes} if side.l2_bytes else {}
                figures += steps.draw([side], self.x).values()
                figures += socs.draw_each(sheets, sizes, room).values()
        figures += [figure for sheets in self._sheets for figure in roofline.draw_each(sheets, room).values()]
        yield from self._cut_short(figures, room)
        if not figures:
            yield Note("No case has both a size and a time to draw.")

    def implementations(self, place: int) -> Iterator[Block]:
        """Of one of the sides."""
        sheets, room = self._sheets[place], self.room(2 * len(self.drawn))
        yield from self._cut_short(
            list((impls.draw(sheets, room) | tuning.draw(sheets, room)).values()), room
        )
