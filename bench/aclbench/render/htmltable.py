"""A table with what a page adds to it: facets to filter by, rows that stand out, and a phone's columns."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, NamedTuple

from aclbench.errors import printable
from aclbench.model import FAILURES
from aclbench.render.blocks import Column, Table

_OUTCOMES = ("verdict", "status")
_MARKS = {"regressed": "slower", **dict.fromkeys(("broken", *FAILURES), "broken")}
# By a heading's first line. A phone shows these beside the columns that name a row.
_KEY_HEADINGS = {"device", "ratio", "change", "share", *_OUTCOMES}
_COLUMNS_THAT_FIT = 4
_PLAIN_NUMBER = re.compile(r"[-+]?[\d,.]+%?")

Facets = dict[str, list[str]]  # by the picker's label; a case can have several dtypes


class PageRow(NamedTuple):
    cells: Sequence[str]
    exact: Mapping[int, float]  # by column, the numbers that are not written as such, like "1.5 MiB"
    mark: str | None


@dataclass(frozen=True)
class PageTable:
    columns: Sequence[Column]
    classes: Sequence[str]  # of each column's cells: n for a number, k for a key column, v for a verdict
    brief: bool  # whether a phone leaves columns out
    rows: Sequence[PageRow]
    facets: Sequence[Facets]  # each combination once
    facets_of_rows: Sequence[int]


def _key_columns(columns: Sequence[Column]) -> set[int]:
    """Empty where a phone shows every column."""
    found = {
        place for place, column in enumerate(columns) if column.heading.partition("\n")[0] in _KEY_HEADINGS
    }
    if len({columns[place].heading for place in found}) < len(found):
        return set()  # only their neighbours tell such columns apart
    names = len(list(takewhile(lambda column: not column.numeric, columns)))
    kept = found.union(range(names))
    return kept if found and len(columns) > max(len(kept), _COLUMNS_THAT_FIT) else set()


def _facets(row: Mapping[str, Any], shown: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    """A verdict is taken as the table words it, which may be "slower" for `regressed`."""
    outcome = "verdict" if "verdict" in shown or "verdict" in row else "status"
    values = {
        "operator": row.get("op"),
        "dtype": row.get("dtype"),
        "SoC": row.get("soc") or row.get("new_soc"),
        outcome: shown.get(outcome) or row.get(outcome),
    }
    return tuple((name, value) for name, value in values.items() if value and isinstance(value, str))


def _values(name: str, text: str) -> list[str]:
    return printable(text).split("+") if name == "dtype" else [printable(text)]


def page_table(table: Table) -> PageTable:
    columns, texts = table.filled
    key = _key_columns(columns)
    numeric = [place for place, column in enumerate(columns) if column.numeric]
    outcomes = {c.heading: place for place, c in enumerate(columns) if c.heading in _OUTCOMES}
    rows, places, combinations = [], [], dict[tuple[tuple[str, str], ...], int]()
    # A table whose cells are all blank has rows but no texts.
    for row, cells in zip(table.rows, texts, strict=False):
        known = row if isinstance(row, Mapping) else {}
        shown = {name: cells[place] for name, place in outcomes.items()}
        places.append(combinations.setdefault(_facets(known, shown), len(combinations)))
        exact = {
            place: value
            for place in numeric
            if cells[place]
            and not _PLAIN_NUMBER.fullmatch(cells[place])
            and isinstance(value := columns[place].value(row), int | float)
        }
        outcome = known.get("verdict") or known.get("status") or shown.get("verdict", "")
        rows.append(PageRow(cells, exact, _MARKS.get(outcome)))
    kinds = {"n": numeric, "k": key, "v": outcomes.values()}
    classes = [" ".join(name for name, has in kinds.items() if place in has) for place in range(len(columns))]
    facets = [{name: _values(name, text) for name, text in found} for found in combinations]
    return PageTable(columns, classes, bool(key), rows, facets, places)
