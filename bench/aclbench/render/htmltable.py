"""A table with what a page adds to it: exact figures, words to filter by, marks, and a phone's columns."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from itertools import takewhile
from typing import Any

from aclbench.errors import printable
from aclbench.model import FAILURES
from aclbench.render.blocks import Column, Table, Written

ROWS_SHOWN = 25
_OUTCOMES = ("verdict", "status")
_MARKS = {"regressed": "slower", "slower": "slower", **dict.fromkeys(("broken", *FAILURES), "broken")}
# By a heading's first line. A phone shows these beside the columns that name a row.
_KEY_HEADINGS = {"device", "ratio", "change", "share", "busiest", *_OUTCOMES}
_NAME_HEADINGS = ("case", "kernel", "curve", "operator")
_COLUMNS_THAT_FIT, _LONGEST_WORD = 4, 10
_PLAIN_NUMBER = re.compile(r"([-+]?\d[\d,]*(?:\.\d+)?)%?")
_FACETS = ("op", "dtype", "soc", "new_soc", "api", "verdict", "status", "verdicts", "words")

# By the picker's label, or for `api` and `words` only for the filter. A case can have several dtypes.
Facets = dict[str, list[str]]


@dataclass(frozen=True)
class PageTable:
    columns: Sequence[Column]
    classes: Sequence[str]  # of each column's cells: n a number, k a key column, v a verdict, c the name
    folds: Sequence[bool]  # whether a phone may break a word of the heading, such as a SoC's name
    brief: bool  # whether a phone leaves columns out
    body: str  # as HTML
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


def _facets(row: Mapping[str, Any], shown: Mapping[str, str]) -> Facets:
    """A verdict is taken as the table words it, which may be "slower" for `regressed`."""
    outcome = "verdict" if "verdict" in shown or row["verdict"] or row["verdicts"] else "status"
    values = {
        "operator": [row["op"]],
        "dtype": (row["dtype"] or "").split("+"),
        "SoC": [row["soc"] or row["new_soc"]],
        outcome: row["verdicts"] or [shown.get(outcome) or row[outcome]],
        "api": [row["api"]],
        "words": row["words"] or [],
    }
    texts = {name: [printable(v) for v in own if v and isinstance(v, str)] for name, own in values.items()}
    return {name: own for name, own in texts.items() if own}


def _scale(column: Column) -> float:
    """What a column multiplies its values by to write them, as it does a share by 100."""
    written = _PLAIN_NUMBER.fullmatch(column.form(1000))
    return float(written[1].replace(",", "")) / 1000 if written else 1


def _text(text: str) -> str:
    return escape(printable(text), quote=False)


def _written(value: Written) -> str:
    exact = "" if value.exact is None else f" data-n={float(value.exact)!r}"
    verdict = f' data-verdict="{escape(value.verdict)}"' if value.verdict else ""
    return exact + verdict


def _cells(table: Table, column: Column, classes: str) -> list[str]:
    """A column's cells, without the end tags that HTML can spare. A figure keeps every digit in `data-n`."""
    opening, values = f'<td class="{classes}"' if classes else "<td", list(map(column.value, table.rows))
    numbers = column.numeric and any(isinstance(value, int | float) for value in values)
    scale = _scale(column) if numbers else 1

    def cell(value: Any) -> str:
        text, exact = "" if value is None else column.form(value), ""
        if isinstance(value, Written):
            exact = _written(value)
        elif numbers and text and isinstance(value, int | float):
            exact = f" data-n={value}" if scale == 1 else f" data-n={value * scale:.15g}"
        return f"{opening}{exact}>{_text(text)}" if text else ""

    if numbers or all(type(value) is str for value in values):  # many are alike
        known = {value: cell(value) for value in set(values)}
        cells = list(map(known.__getitem__, values))
    else:
        cells = list(map(cell, values))
    return [one or f"{opening}>" for one in cells]


def _sizes(row: Mapping[str, Any]) -> str:
    """What a plot's axis calls the case, which its id may not say."""
    if "case_id" not in row:
        return ""
    x, sizes = row.get("x") or row.get("numel"), row.get("sizes")
    return (f" data-x={int(x)}" if x else "") + (f' data-sizes="{escape(printable(sizes))}"' if sizes else "")


def page_table(table: Table) -> PageTable:
    columns = [column for column in table.columns if any(map(column.cell, table.rows))]
    key = _key_columns(columns)
    outcomes = {c.heading: place for place, c in enumerate(columns) if c.heading in _OUTCOMES}
    kinds = {
        "n": [place for place, column in enumerate(columns) if column.numeric],
        "k": key,
        "v": outcomes.values(),
        "c": [place for place, column in enumerate(columns) if column.heading in _NAME_HEADINGS][:1],
    }
    classes = [" ".join(name for name, has in kinds.items() if place in has) for place in range(len(columns))]
    cells = zip(*(_cells(table, *both) for both in zip(columns, classes, strict=True)), strict=True)
    lines, places, facets = list[str](), [], list[Facets]()
    combinations: dict[tuple[Any, ...], tuple[int, str]] = {}
    # A table whose cells are all blank has rows but no cells.
    for row, own in zip(table.rows, cells, strict=False):
        known = row if isinstance(row, dict) else {}
        shown = {name: columns[place].cell(row) for name, place in outcomes.items()}
        if (alike := (*map(known.get, _FACETS), *shown.values())) not in combinations:
            mark = _MARKS.get(known.get("verdict") or known.get("status") or shown.get("verdict", ""))
            combinations[alike] = len(facets), f" class={mark}" if mark else ""
            facets.append(_facets(dict(zip(_FACETS, alike, strict=False)), shown))
        place, mark = combinations[alike]
        places.append(place)
        lines.append(f"<tr{mark}{_sizes(known)}{' hidden' * (len(lines) >= ROWS_SHOWN)}>{''.join(own)}</tr>")
    folds = [any(len(word) > _LONGEST_WORD for word in column.heading.split()) for column in columns]
    return PageTable(columns, classes, folds, bool(key), "\n".join(lines), facets, places)
