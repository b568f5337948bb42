"""A picture's spots as the page's script reads them, each with the rows that it leads to."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from aclbench.errors import printable
from aclbench.render.blocks import Image, Table, Tip

_PARTS = 10_000  # of a picture's width or height


class Rows:
    """The rows of a page's tables by their keys. The first table that has a key keeps it."""

    def __init__(self, tables: Iterable[Table]) -> None:
        self._tables = [table for table in tables if table.key]
        self._places: dict[Hashable, tuple[int, list[int]]] = {}
        for number, table in enumerate(self._tables):
            for place, key in enumerate(map(table.key, table.rows) if table.key else ()):
                if self._places.setdefault(key, (number, []))[0] == number:
                    self._places[key][1].append(place)

    def number_of(self, table: Table) -> int | None:
        return next((number for number, one in enumerate(self._tables) if one is table), None)

    def _led_to(self, choices: Sequence[Sequence[Hashable]]) -> list[int]:
        """A table's number and then its rows: those of the first choice that one table has whole."""
        for keys in choices:
            found = [self._places[key] for key in keys if key in self._places]
            if len(found) == len(keys) and len({number for number, _ in found}) == 1:
                return [found[0][0], *sorted(place for _, own in found for place in own)]
        return []

    def spots_of(self, image: Image) -> dict[str, Any]:
        """A spot is its tip's place in `tips`, and its box."""
        tips: dict[Tip, int] = {}
        spots = [
            [tips.setdefault(tip, len(tips)), *(round(share * _PARTS) for share in box)]
            for box, tip in image.spots
        ]
        told = [[list(map(printable, tip.lines)), self._led_to(tip.rows)] for tip in tips]
        return {"parts": _PARTS, "spots": spots, "tips": told}
