"""A timings table, CSV or JSON, as rows of text under the store's column names."""

from __future__ import annotations

import json
import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aclbench.errors import InputError
from aclbench.importers.delimited import Header, column_key, find_header, lines_of, read_rows
from aclbench.importers.table.headings import EXPECTED, REQUIRED, Headings, heading_key
from aclbench.importers.table.mapping import NO_MAP, ColumnMap, our_name
from aclbench.store.schema import Row
from aclbench.textfile import USE_THE_FLAG, read_text, unguard_cell

LIMIT_BYTES = 64 * 2**20

_BETWEEN_OBJECTS = re.compile(r"[\s,]*")
_TOTALS = ("total", "totals", "subtotal", "grandtotal", "\u5408\u8ba1", "\u603b\u8ba1")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TextTable:
    path: Path
    delimiter: str
    rows: list[tuple[int, dict[str, str]]]  # the line, and the cells by column
    headings: Headings

    def column(self, *names: str) -> set[str]:
        """The distinct cells of some columns."""
        return {cells[name] for _, cells in self.rows for name in names if name in cells}


def _with_rows(table: TextTable) -> TextTable:
    if not table.rows:
        raise _no_rows(table.path)
    return table


def _no_rows(path: Path) -> InputError:
    return InputError(f"{path}: has no rows; give a table with at least one timing")


def _header(path: Path, text: str, mapping: ColumnMap) -> Header:
    """The line with most of the headings that are wanted, or else with most words, to be refused."""
    named = set(map(column_key, mapping.headings))
    header = find_header(text, lambda keys: len(keys & named) + len({*map(our_name, keys)} & {*REQUIRED}))
    header = header or find_header(text, lambda keys: max(0, sum(key[:1].isalpha() for key in keys) - 1))
    if header is None:
        raise InputError(f"{path}: has no header that aclbench knows; {EXPECTED}")
    return header


def _is_total(cells: Iterable[str]) -> bool:
    """`Sum` and `Mean` are operators."""
    return column_key(next(filter(str.strip, cells), "")) in _TOTALS


def _read_delimited(path: Path, text: str, mapping: ColumnMap) -> TextTable:
    header = _header(path, text, mapping)
    headings = Headings(f"{path}:{header.line}", header.names, mapping)
    names, figures = (
        [header.keys[headings.places[name]] for name in wanted if name in headings.places]
        for wanted in (["op"], ["device_us", "shape"])
    )
    rows = []
    for line, split in read_rows(path, lines_of(text), header, names, figures):
        if mapping and _is_total(split):  # a fill would make a case of it
            log.warning("%s:%d: left out a row that is a total", path, line)
            continue
        cells = dict(enumerate(map(unguard_cell, split)))
        own = {name: cells.get(at, "") for name, at in headings.places.items()}
        rows.append((line, headings.row(f"{path}:{line}", own, cells)))
    return _with_rows(TextTable(path, header.delimiter, rows, headings))


def malformed_json(path: Path, error: json.JSONDecodeError) -> InputError:
    return InputError(
        f"{path}:{error.lineno}: malformed JSON at character {error.colno} ({error.msg}); "
        "check that the file is whole"
    )


def _objects(path: Path, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """The objects of an array, or of JSON Lines, each with its line. Numbers stay text."""
    decoder = json.JSONDecoder(parse_float=_unambiguous, parse_int=str, parse_constant=str)
    in_array = text.lstrip().startswith("[")
    position, line, counted = text.index("[") + 1 if in_array else 0, 1, 0
    while True:
        position += len(_BETWEEN_OBJECTS.match(text, position)[0])  # type: ignore[index]  # matches nothing too
        line, counted = line + text.count("\n", counted, position), position
        if text.startswith("]", position) and in_array:
            position, in_array = position + 1, False
            continue
        if position == len(text) and not in_array:
            return
        try:
            item, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise malformed_json(path, error) from None
        except RecursionError:
            item = None
        if not isinstance(item, dict):
            raise InputError(f"{path}:{line}: holds something other than a row object; {EXPECTED}")
        yield line, item


def _unambiguous(number: str) -> str:
    """JSON's `1.234` has one reading, which a fourth decimal makes plain to the reader of cells."""
    return f"{number}0" if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", number) else number


def _json_cell(name: str, value: Any) -> str:
    if name == "attrs" and isinstance(value, dict):
        value = ",".join(f"{key}={item}" for key, item in value.items())
    elif isinstance(value, list) and name == "shape":
        parts = value if value and all(isinstance(part, list) for part in value) else [value]
        value = "+".join("x".join(map(str, part)) or "scalar" for part in parts)
    elif isinstance(value, list) and name in ("dtype", "flags"):
        value = ("+" if name == "dtype" else ",").join(map(str, value))
    # An escape may stand for half a character, which no file can hold.
    return "" if value is None else str(value).encode(errors="replace").decode()


def _read_json(path: Path, text: str, mapping: ColumnMap) -> TextTable:
    if not (objects := list(_objects(path, text))):
        raise _no_rows(path)
    spelled = {heading: heading_key(heading) for _, item in objects for heading in item}
    by_key = {key: heading for heading, key in spelled.items()}
    places = {key: at for at, key in enumerate(by_key)}
    headings, rows = Headings(str(path), list(by_key.values()), mapping), []
    for line, item in objects:
        values = {places[spelled[heading]]: value for heading, value in item.items()}
        own = {name: _json_cell(name, values[at]) for name, at in headings.places.items() if at in values}
        if any(own.values()):
            cells = {at: _json_cell("", value) for at, value in values.items()} if mapping.fills else {}
            rows.append((line, headings.row(f"{path}:{line}", own, cells)))
    return _with_rows(TextTable(path, ",", rows, headings))


def read_table(path: Path, encoding: str | None = None, mapping: ColumnMap = NO_MAP) -> TextTable:
    text = read_text(path, LIMIT_BYTES, encoding, USE_THE_FLAG)
    is_json = re.match(r'\s*(\[\s*[{\[\]]|\{\s*["}])', text) or path.suffix.lower() in (".json", ".jsonl")
    return (_read_json if is_json else _read_delimited)(path, text, mapping)


def table_of(rows: Iterable[Row], mapping: ColumnMap = NO_MAP) -> TextTable:
    """A frame's rows, as its file of JSON Lines would be read. Messages count them from 1."""
    return _read_json(Path("frame"), "\n".join(json.dumps(row, default=str) for row in rows), mapping)
