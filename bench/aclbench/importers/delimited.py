"""Delimited text as spreadsheets save it: any usual separator, and title lines above the header."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from aclbench.errors import InputError

_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 100
_MOST_HEADER_CHARACTERS = 2**15


def column_key(name: str) -> str:
    """What all spellings of a header share: `Device (µs)` and `device_us` are both `deviceus`."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold().replace("\u03bc", "u"))


@dataclass(frozen=True)
class Header:
    line: int
    delimiter: str
    names: tuple[str, ...]

    @property
    def keys(self) -> list[str]:
        return [column_key(name) for name in self.names]


def _lines(text: str) -> io.StringIO:
    return io.StringIO(text, newline="")


def find_header(text: str, score: Callable[[set[str]], int]) -> Header | None:
    """The first of the leading lines whose column keys score highest, unless none scores at all."""
    candidates = [
        Header(number, delimiter, tuple(name.strip() for name in cells))
        for number, line in enumerate(islice(_lines(text[: 2**20]), _MOST_TITLE_LINES), 1)
        for delimiter in _DELIMITERS
        for cells in csv.reader(
            [line[:_MOST_HEADER_CHARACTERS].replace("\0", "")], delimiter=delimiter, skipinitialspace=True
        )
    ]
    best = max(candidates, key=lambda header: score(set(header.keys)), default=None)
    return best if best and score(set(best.keys)) else None


def read_rows(path: Path, text: str, header: Header) -> Iterator[tuple[int, list[str]]]:
    """Each row below the header, as wide as it, with the line on which the row begins."""
    below = islice(_lines(text), header.line, None)
    reader = csv.reader(below, delimiter=header.delimiter, skipinitialspace=True)
    keys, line = header.keys, header.line + 1
    width = max(index for index, name in enumerate(header.names, 1) if name)
    try:
        for cells in reader:
            filled = [cell for cell in cells if cell.strip(" \t\r\n\x1a\u00a0")]
            repeats_header = len(cells) == len(keys) and all(
                column_key(cell) == key for cell, key in zip(cells, keys, strict=True)
            )
            is_comment = len(filled) == 1 and filled[0].startswith("#")
            if filled and not (repeats_header or is_comment):
                if any(cell.strip() for cell in cells[len(keys) :]):
                    raise InputError(
                        f"{path}:{line}: has {len(cells)} cells and the header has {width}; "
                        f"put quotes round a cell that holds {header.delimiter!r}"
                    )
                yield line, (cells + [""] * width)[:width]
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}:{line}: cannot be split into cells ({error}); check its quotes") from None
