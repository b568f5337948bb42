"""A timings table, CSV or JSON, as rows of text under the store's column names."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

from aclbench.errors import InputError, quote
from aclbench.importers.delimited import column_key, find_header, lines_of, read_rows
from aclbench.ops.sizes import NAME
from aclbench.store.schema import ROWS, Row
from aclbench.textfile import USE_THE_FLAG, read_text, unguard_cell

LIMIT_BYTES = 64 * 2**20
UNIT = "unit"  # not stored, and read only to see that it agrees with device_us
REQUIRED = ("op", "dtype", "shape", "device_us")
EXPECTED = (
    f"expected a timings table with the columns {', '.join(REQUIRED)} and soc, a run's folder, "
    "or profiler output (kernel_details.csv, op_summary*.csv, OpBasicInfo*.csv, op_statistic*.csv, *.db)"
)

_OWN = {column_key(name): name for name in ROWS.names}
_ALIASES = {
    "operator": "op",
    "datatype": "dtype",
    "devicetimeus": "device_us",
    "chip": "soc",
    "date": "time",
    "timestamp": "time",
    **dict.fromkeys(("unit", "units", "timeunit", "\u5355\u4f4d"), UNIT),
}
_BETWEEN_OBJECTS = re.compile(r"[\s,]*")


@dataclass(frozen=True)
class TextTable:
    path: Path
    delimiter: str
    rows: list[tuple[int, dict[str, str]]]  # the line, and the cells by column
    ignored: list[str]  # headers that are no column of ours

    def column(self, *names: str) -> set[str]:
        """The distinct cells of some columns."""
        return {cells[name] for _, cells in self.rows for name in names if name in cells}


def _key(header: str) -> str:
    """A frame's `size_S` is not the column `sizes`."""
    return header if re.fullmatch(f"size_{NAME}", header) else column_key(header)


def _columns(place: str, headers: Sequence[str]) -> list[str | None]:
    """Our name for each header. An alias counts only where the proper name is absent."""
    keys = list(map(_key, headers))
    names = [_OWN.get(key) for key in keys]
    for index, key in enumerate(keys):
        if key in _ALIASES and _ALIASES[key] not in names:
            names[index] = _ALIASES[key]
        elif key in _OWN and keys.count(key) > 1:
            raise InputError(f"{place}: the column {quote(headers[index])} is there twice; remove one")
    if missing := [name for name in REQUIRED if name not in names]:
        raise InputError(f"{place}: has no column {' or '.join(missing)}; {EXPECTED}")
    return names


def _ignored(headers: Sequence[str], names: list[str | None]) -> list[str]:
    return [header for header, name in zip(headers, names, strict=True) if header and name in (None, UNIT)]


def _read_delimited(path: Path, text: str) -> TextTable:
    header = find_header(text, lambda keys: len({_OWN.get(k) or _ALIASES.get(k) for k in keys} & {*REQUIRED}))
    if header is None:
        raise InputError(f"{path}: has no header that aclbench knows; {EXPECTED}")
    names = _columns(f"{path}:{header.line}", header.names)
    key_of = dict(zip(names, header.keys, strict=True))
    split = read_rows(path, lines_of(text), header, [key_of["op"]], [key_of["device_us"], key_of["shape"]])
    rows = [
        (line, {name: unguard_cell(cell) for name, cell in zip_longest(names, cells, fillvalue="") if name})
        for line, cells in split
    ]
    return TextTable(path, header.delimiter, rows, _ignored(header.names, names))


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


def _read_json(path: Path, text: str) -> TextTable:
    objects = list(_objects(path, text))
    spelled = {header: _key(header) for _, item in objects for header in item}
    headers = list({key: header for header, key in spelled.items()}.values())
    names = _columns(str(path), headers) if objects else []
    by_key = {spelled[header]: name for header, name in zip(headers, names, strict=True)}
    rows = [
        (line, {name: _json_cell(name, v) for header, v in item.items() if (name := by_key[spelled[header]])})
        for line, item in objects
    ]
    return TextTable(path, ",", [row for row in rows if any(row[1].values())], _ignored(headers, names))


def _with_rows(table: TextTable) -> TextTable:
    if not table.rows:
        raise InputError(f"{table.path}: has no rows; give a table with at least one timing")
    return table


def read_table(path: Path, encoding: str | None = None) -> TextTable:
    text = read_text(path, LIMIT_BYTES, encoding, USE_THE_FLAG)
    is_json = re.match(r'\s*(\[\s*[{\[\]]|\{\s*["}])', text) or path.suffix.lower() in (".json", ".jsonl")
    return _with_rows(_read_json(path, text) if is_json else _read_delimited(path, text))


def table_of(rows: Iterable[Row]) -> TextTable:
    """A frame's rows, as its file of JSON Lines would be read. Messages count them from 1."""
    return _with_rows(_read_json(Path("frame"), "\n".join(json.dumps(row, default=str) for row in rows)))
