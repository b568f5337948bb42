"""Splitting lines of CSV with Arrow, where it cannot differ from the strict reader.

Arrow takes any stray quote, keeps the spaces before a cell, and counts no lines. So it is given only text
that has no such quote or space, and a row on each line.
"""

from __future__ import annotations

import csv
import re
from collections.abc import Collection

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.csv

_LINE_END = re.compile(rb"[\r\n]")
_NO_NUMBER = ["", "N/A"]
_CR, _LF, _QUOTE, _SPACE = b'\r\n" '


def _all_among(codes: npt.NDArray[np.uint8], characters: str) -> bool:
    return not codes.tobytes().translate(None, characters.encode())


def _has_plain_cells(data: bytes, delimiter: str) -> bool:
    """Whether quotes stand only round whole cells or doubled in them, and no space begins a cell."""
    codes, edges = np.frombuffer(data, np.uint8), f'{delimiter}\r\n"'
    quotes = np.flatnonzero(codes == _QUOTE)
    opening, closing = quotes[::2], quotes[1::2]
    beside = codes.take(np.concatenate([opening - 1, closing + 1]), mode="clip")
    if len(opening) != len(closing) or not _all_among(beside, edges):
        return False
    if _SPACE not in data:
        return True
    spaces = np.flatnonzero(codes == _SPACE)
    bare = spaces[np.searchsorted(quotes, spaces) % 2 == 0]
    return data[0] != _SPACE and not np.isin(codes[bare - 1], list(edges.encode())).any()


def _has_short_lines(data: bytes) -> bool:
    """Whether no cell can be longer than the strict reader allows."""
    step = csv.field_size_limit() // 2
    return all(_LINE_END.search(data, end - step, end) for end in range(step, len(data) + 1, step))


def _count_lines(data: bytes) -> int:
    codes = np.frombuffer(data, np.uint8)
    ends = np.count_nonzero(codes[:-1] == _LF)
    if _CR in data:
        ends += np.count_nonzero(codes[np.flatnonzero(codes[:-1] == _CR) + 1] != _LF)
    return int(ends) + 1


def _parse(data: bytes, delimiter: str, count: int, types: dict[str, pa.DataType]) -> pa.Table | None:
    names = list(map(str, range(count)))
    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                include_columns=list(types), column_types=types, null_values=_NO_NUMBER, check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None


def split_plain(
    text: str, delimiter: str, count: int, places: Collection[int], numbers: Collection[int] = ()
) -> pa.Table | None:
    """The cells at `places`, or None unless the text is plain and each line has `count` cells or none.

    Each column is named by its place. Those at `numbers` are floats, unless a cell of them is other text.
    """
    data = text.encode(errors="replace")
    # Arrow would drop a byte-order mark, and Python 3.10 refuses a NUL.
    if text[0] == "\ufeff" or 0 in data or not (_has_short_lines(data) and _has_plain_cells(data, delimiter)):
        return None
    texts = {str(place): pa.string() for place in places}
    table = _parse(data, delimiter, count, texts | {str(place): pa.float64() for place in numbers})
    if table is None and numbers:
        table = _parse(data, delimiter, count, texts)
    return table if table is not None and len(table) == _count_lines(data) else None
