"""The CSV files of Ascend's profilers, read in batches, with columns found by name in any spelling."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from aclbench.errors import InputError
from aclbench.importers.blocks import split_ahead
from aclbench.importers.cells import LEAST_US, MOST_US, Ambiguous, Numbers
from aclbench.importers.delimited import CutOff, Header, RowReader, find_header, lines_of
from aclbench.importers.profile.columns import tuples_of
from aclbench.textfile import USE_THE_FLAG, guess_encoding, read_bytes, tell_guess, unreadable

LIMIT_BYTES = 8 * 2**30
_HEAD_BYTES = 2**18
_ROWS_A_BATCH = 10_000  # a batch costs a step of Python for each distinct kernel in it
_ABSENT = "N/A"

Columns = Mapping[str, Sequence[str]]  # our name: the keys of its spellings
OnProgress = Callable[[Path, int, int], None]  # the file, the bytes read, and its size

log = logging.getLogger(__name__)


class CsvRows(NamedTuple):
    lines: Sequence[int]  # on which each row begins
    cells: pa.RecordBatch  # text, under our names of the columns


class TimeReader:
    """Reads a column's times, with the decimal mark that its file shows."""

    def __init__(self, path: Path, column: str, numbers: Numbers) -> None:
        self._path, self._column, self._numbers = path, column, numbers
        marks = ""
        for mark in ".,":
            with suppress(Ambiguous):
                marks += mark if numbers.real(f"1{mark}234") < 2 else ""
        self._usual = rf"^\d+([{marks}]\d+)?$" if marks else r"^\d+$"

    def __call__(self, line: int, text: str) -> float | None:
        """What is no time is None, and what may be two times is refused."""
        try:
            return self._numbers.time(text)
        except Ambiguous as error:
            raise InputError(f"{self._path}:{line}: column {self._column}: {error}") from None
        except InputError:
            return None

    def usual(self, cells: pa.Array) -> npt.NDArray[np.float64]:
        """The times that are bare digits and a decimal mark. NaN stands for a cell that needs a call."""
        bare = pc.if_else(pc.match_substring_regex(cells, self._usual), cells, "nan")
        times = np.asarray(pc.replace_substring(bare, ",", ".").cast(pa.float64()))
        return np.where((times >= LEAST_US) & (times <= MOST_US), times, np.nan)


@dataclass(frozen=True)
class ProfileCsv:
    path: Path
    head: str
    encoding: str
    guessed: bool
    header: Header
    columns: Columns
    needed: Sequence[str]  # the column of names, then those of figures

    @classmethod
    def open(
        cls, path: Path, columns: Columns, needed: Sequence[str], encoding: str | None
    ) -> ProfileCsv | None:
        """None if the file lacks one of the `needed` columns."""
        data = read_bytes(path, _HEAD_BYTES)
        taken = encoding or guess_encoding(path, data, USE_THE_FLAG)
        head = data.decode(taken, errors="replace")
        header = find_header(head, lambda keys: all(keys.intersection(columns[name]) for name in needed))
        if header is None:
            return None
        if os.path.getsize(path) > LIMIT_BYTES:
            raise InputError(f"{path}: is over the limit of {LIMIT_BYTES // 2**30} GiB; profile fewer steps")
        return cls(path, head, taken, not encoding, header, columns, needed)

    def _reader(self) -> RowReader:
        names, figures = (self.columns[name] for name in self.needed[:2])
        return RowReader(self.path, self.header, names, figures)

    def numbers(self, *columns: str) -> Numbers:
        """With the decimal mark that the first cells of some columns show."""
        wanted, sample = [self.header.position(self.columns[name]) for name in columns], []
        with suppress(InputError):  # the head ends anywhere, and `rows` names a real fault
            below = islice(lines_of(self.head), self.header.line, None)
            for _, cells in islice(self._reader().rows(below), 1000):
                sample += [cells[at] for at in wanted if 0 <= at < len(cells)]
        # The profilers print three decimals, so one whole number shows that `1,234` may be whole too.
        as_printed = self.header.delimiter == ";" and not any(cell.strip().isdigit() for cell in sample)
        return Numbers(sample, self.header.delimiter, three_decimals=as_printed)

    def time_reader(self, *columns: str) -> TimeReader:
        """For the first of some columns of times."""
        name = self.header.names[self.header.position(self.columns[columns[0]])]
        return TimeReader(self.path, name, self.numbers(*columns))

    @cached_property
    def _places(self) -> list[int]:
        return [self.header.position(keys) for keys in self.columns.values()]

    def _of_rows(self, rows: Sequence[tuple[int, list[str]]]) -> CsvRows:
        columns = [
            pa.array([cells[at] if 0 <= at < len(cells) else _ABSENT for _, cells in rows], pa.string())
            for at in self._places
        ]
        return CsvRows([line for line, _ in rows], pa.record_batch(columns, list(self.columns)))

    def _of_tables(self, tables: list[pa.Table], reader: RowReader) -> Iterator[CsvRows]:
        """Empties the list."""
        if tables:
            table = pa.concat_tables(tables).combine_chunks()
            tables.clear()
            absent = pa.repeat(_ABSENT, len(table))
            columns = [table[str(at)].chunk(0) if at >= 0 else absent for at in self._places]
            yield CsvRows(reader.count_plain(table), pa.record_batch(columns, list(self.columns)))

    def _split(self, file: TextIO, numbers: Iterable[str]) -> Iterator[CsvRows]:
        """Raises `CutOff` for a last row that is short, unless others are too.

        Some spreadsheets drop the empty cells that end any row.
        """
        reader, width, shorts = self._reader(), self.header.width, 0
        floats = {self.header.position(self.columns[name]) for name in numbers} - {-1}
        blocks = split_ahead(file, partial(reader.plain_rows, places={*self._places} - {-1}, numbers=floats))
        tables: list[pa.Table] = []
        rows: list[tuple[int, list[str]]] = []  # between blocks, a short row that may be the last
        for text, table in blocks:
            if table is None or (tables and table.schema != tables[0].schema):
                yield from self._of_tables(tables, reader)
            if table is not None:
                if rows:
                    yield self._of_rows([rows.pop()])
                tables.append(table)
                if sum(map(len, tables)) >= min(reader.line, _ROWS_A_BATCH):
                    yield from self._of_tables(tables, reader)
                continue
            try:
                for row in reader.rows_of_block(text, (later for later, _ in blocks)):
                    rows.append(row)
                    shorts += len(row[1]) < width
            except InputError:
                yield self._of_rows(rows)  # they may hold an earlier fault
                raise
            held = [rows.pop()] if rows and len(rows[-1][1]) < width else []
            batch, rows = self._of_rows(rows), held
            yield batch
        yield from self._of_tables(tables, reader)
        reader.finish()
        if rows and shorts == 1:
            raise CutOff(self.path, rows[0][0])
        if rows:
            yield self._of_rows(rows)

    def batches(
        self, on_progress: OnProgress | None = None, numbers: Iterable[str] = ()
    ) -> Iterator[CsvRows]:
        """All the rows. A cell that the file or a row lacks is `N/A`.

        The columns `numbers` may come as floats, with a null for such a cell or an empty one.
        """
        if self.guessed:
            tell_guess(self.path, self.encoding, USE_THE_FLAG)
        size = os.path.getsize(self.path)
        try:
            # The encoding is that of the head. What is read from a profile is ASCII in every usual one.
            with self.path.open(encoding=self.encoding, errors="replace", newline="") as file:
                for _ in range(self.header.line):
                    file.readline()
                for batch in self._split(file, numbers):
                    if on_progress:
                        on_progress(self.path, os.lseek(file.fileno(), 0, os.SEEK_CUR), size)
                    if batch.lines:
                        yield batch
        except CutOff as error:
            log.warning("%s:%d: left out the last line, which is cut off", self.path, error.line)
        except OSError as error:
            raise unreadable(self.path, error) from None
        except UnicodeError as error:  # UTF-16 without its byte-order mark
            raise InputError(f"{self.path}: is not {self.encoding} ({error}); {USE_THE_FLAG}") from None
        if on_progress:
            on_progress(self.path, size, size)

    def rows(self) -> Iterator[tuple[int, tuple[str, ...]]]:
        """Each row's line and its cells, in the order of the columns."""
        for lines, cells in self.batches():
            yield from zip(lines, tuples_of(cells.columns), strict=True)
