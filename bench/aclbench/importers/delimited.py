"""The one reader of CSV, for tables, profiles and TTK cases: any usual separator, titles above the header.

A quote that would cost rows is refused with its line.
"""

from __future__ import annotations

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from aclbench.errors import InputError
from aclbench.importers.plaincsv import split_plain

_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 100
_MOST_HEADER_CHARACTERS = 2**15
_FILLER = " \t\r\n\0\x1a\u00a0"
_FIGURE = re.compile(r"[\s'\"(\[.]*\d")
_SPLIT_NUMBER = re.compile(r"(?<![^,])[1-9]\d{0,2},\d{3}(\.\d+)?,")


class CutOff(InputError):
    """The file ends inside a quoted cell that began on its last line."""

    def __init__(self, path: Path, line: int) -> None:
        super().__init__(f"{path}:{line}: a quote is never closed; close it, or check that the file is whole")
        self.line = line


@lru_cache(maxsize=2**12)
def column_key(name: str) -> str:
    """What all spellings of a header share: `Device (µs)` and `device_us` are both `deviceus`."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold().replace("\u03bc", "u"))


@dataclass(frozen=True)
class Header:
    line: int
    delimiter: str
    names: tuple[str, ...]

    @cached_property
    def keys(self) -> list[str]:
        return [column_key(name) for name in self.names]

    @property
    def width(self) -> int:
        """Up to the last column that has a name."""
        return max(index for index, name in enumerate(self.names, 1) if name)

    def position(self, keys: Iterable[str]) -> int:
        """That of the first of `keys` that it has, or -1."""
        own = self.keys
        return next((own.index(key) for key in keys if key in own), -1)


def lines_of(text: str) -> io.StringIO:
    return io.StringIO(text, newline="")


def find_header(text: str, score: Callable[[set[str]], int]) -> Header | None:
    """The first of the leading lines whose column keys score highest, unless none scores at all."""
    candidates = [
        Header(number, delimiter, tuple(name.strip() for name in cells))
        for number, line in enumerate(islice(lines_of(text[: 2**20]), _MOST_TITLE_LINES), 1)
        for delimiter in _DELIMITERS
        for cells in csv.reader(
            [line[:_MOST_HEADER_CHARACTERS].replace("\0", "")], delimiter=delimiter, skipinitialspace=True
        )
    ]
    best = max(candidates, key=lambda header: score(set(header.keys)), default=None)
    return best if best and score(set(best.keys)) else None


def _unpadded(lines: Iterable[str], delimiter: str) -> Iterator[str]:
    """People who align columns put spaces after a closing quote, where strict CSV has none."""
    padded = re.compile(rf'((?<![^{delimiter}]) *"[^"]+") +(?![^{delimiter}\r\n])')
    return (padded.sub(r"\1", line) if " " in line and '" ' in line else line for line in lines)


def _spells(cell: str, key: str) -> bool:
    return column_key(cell) == key


def _hides_rows(cells: list[str], delimiter: str, name_at: int, figures_at: list[int]) -> bool:
    """Whether a row of several lines is several rows, which two stray quotes have joined."""

    def is_row(cells: list[str]) -> bool:
        return (
            len(cells) > max(name_at, *figures_at)
            and (name_at < 0 or any(character.isalpha() for character in cells[name_at]))
            and any(_FIGURE.match(cells[at]) for at in figures_at)
        )

    opened = (cell if "\n" in cell or "\r" in cell else cell.replace(delimiter, " ") for cell in cells)
    return sum(is_row(line.split(delimiter)) for line in lines_of(delimiter.join(opened))) > is_row(cells)


class RowReader:
    """Splits the lines below a header, which may come a part at a time.

    A row is told from a line of a note by a word under one of the keys `names` and a number under one of
    the keys `figures`.
    """

    def __init__(self, path: Path, header: Header, names: Collection[str], figures: Collection[str]) -> None:
        self._path, self._header, self._keys = path, header, header.keys
        self._name_at = header.position(names)
        self._figures_at = [self._keys.index(key) for key in figures if key in self._keys]
        self._any_fits = False
        self._spilled: InputError | None = None
        self.line = header.line  # the last that was read

    def _is_filler(self, cells: list[str]) -> bool:
        """An empty row, a comment, or the header again."""
        filled = [cell for cell in cells if cell.strip(_FILLER)]
        is_comment = len(filled) == 1 and filled[0].startswith("#")
        is_header = len(cells) == len(self._keys) and all(map(_spells, cells, self._keys))
        return not filled or is_comment or is_header

    def _check_long(self, line: int, cells: list[str]) -> None:
        """Empty cells may trail. But an unquoted 1,234 pushes an empty last cell out there too."""
        delimiter = self._header.delimiter
        overflows = any(cell.strip(_FILLER) for cell in cells[len(self._keys) :])
        if overflows or (not self._spilled and _SPLIT_NUMBER.search(delimiter.join(cells))):
            self._spilled = InputError(
                f"{self._path}:{line}: has {len(cells)} cells and the header has {self._header.width}; "
                f"put quotes round a cell that holds {delimiter!r}"
            )
            if overflows:
                raise self._spilled

    def rows(self, lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
        """Each row, which may be shorter than the header, with the line on which it begins."""
        path, delimiter, above = self._path, self._header.delimiter, self.line
        reader = csv.reader(
            _unpadded(lines, delimiter), delimiter=delimiter, skipinitialspace=True, strict=True
        )
        count, figure_at = len(self._keys), self._figures_at[0]
        try:
            for cells in reader:
                line, self.line = self.line + 1, above + reader.line_num
                if self.line > line and _hides_rows(cells, delimiter, self._name_at, self._figures_at):
                    raise InputError(
                        f"{path}:{line}: a quote opens here and closes on line {self.line}, which makes one "
                        "cell of the rows between; close each quote on its own line, or remove it"
                    )
                if (len(cells) != count or not cells[figure_at][:1].isdigit()) and self._is_filler(cells):
                    continue
                if len(cells) <= count:
                    self._any_fits = True
                else:
                    self._check_long(line, cells)
                yield line, cells
        except csv.Error as error:
            line, end = self.line + 1, above + reader.line_num
            if end == line and "end of data" in str(error):
                raise CutOff(path, line) from None
            problem = f"a quote is still open on line {end}" if end > line else f"cannot be split ({error})"
            raise InputError(
                f'{path}:{line}: {problem}; close each quoted cell, and write a quote inside one as ""'
            ) from None

    def rows_of_block(self, text: str, later: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
        """Those of some whole lines, and of `later` blocks until a row ends where one of them does."""
        last_line = self.line

        def lines() -> Iterator[str]:
            nonlocal last_line
            for block in chain([text], later):
                own = lines_of(block).readlines()
                last_line += len(own)
                yield from own
                if self.line == last_line:
                    return

        return self.rows(lines())

    def plain_rows(
        self, text: str, places: Collection[int], numbers: Collection[int] = ()
    ) -> pa.Table | None:
        """What `split_plain` gives for some lines, if `rows` would take each of them as it stands.

        Any thread may call it, on any lines. `count_plain` takes note of them in their turn.
        """
        figure_at = self._figures_at[0]
        table = split_plain(text, self._header.delimiter, len(self._keys), {*places, figure_at}, numbers)
        if table is None:
            return None
        has_figure = pc.ascii_is_decimal(pc.utf8_slice_codeunits(table[str(figure_at)], 0, 1))
        return table if pc.all(has_figure).as_py() else None

    def count_plain(self, table: pa.Table) -> range:
        """The lines of its rows."""
        self._any_fits = True
        self.line += len(table)
        return range(self.line - len(table) + 1, self.line + 1)

    def finish(self) -> None:
        """Empty cells that trail some rows and not others show only at the end."""
        if self._spilled and self._any_fits:
            raise self._spilled


def read_rows(
    path: Path, lines: Iterable[str], header: Header, names: Collection[str], figures: Collection[str]
) -> Iterator[tuple[int, list[str]]]:
    """The rows of a whole file, as `RowReader` gives them."""
    reader = RowReader(path, header, names, figures)
    yield from reader.rows(islice(lines, header.line, None))
    reader.finish()
