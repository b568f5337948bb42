"""Splitting lines of CSV with Arrow, where it cannot differ from the strict reader.

Arrow takes any stray quote, keeps the spaces before a cell, and counts no lines. So it is given only text
that has no such quote or space, and a row on each line.
"""

from __future__ import annotations

import csv
import re
from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

_LINE_END = re.compile(r"[\r\n]")


def _is_plain(data: bytes, delimiter: str) -> bool:
    ends = rf"{delimiter}\r\n"
    cell = rf'(?:[^{ends}"\x00 ][^{ends}"\x00]*|"(?:[^"\r\n\x00]|"")*")?'
    found = pc.match_substring_regex(pa.scalar(data), rf"\A{cell}(?:[{ends}]{cell})*\z")
    return bool(found.as_py())


def _has_short_lines(text: str) -> bool:
    """Whether no cell can be longer than the strict reader allows."""
    step = csv.field_size_limit() // 2
    return all(_LINE_END.search(text, end - step, end) for end in range(step, len(text) + 1, step))


def split_plain(text: str, delimiter: str, count: int, places: Collection[int]) -> pa.Table | None:
    """The cells at `places`, or None unless the text is plain and each line has `count` cells or none."""
    data = text.encode(errors="replace")
    # Arrow would drop a byte-order mark.
    if text.startswith("\ufeff") or not _has_short_lines(text) or not _is_plain(data, delimiter):
        return None
    names = list(map(str, places))
    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=list(map(str, range(count))), use_threads=False, block_size=len(data) + 1
            ),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                include_columns=names, column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None


def all_begin_with_digits(cells: pa.ChunkedArray) -> bool:
    return bool(pc.all(pc.ascii_is_decimal(pc.utf8_slice_codeunits(cells, 0, 1))).as_py())
