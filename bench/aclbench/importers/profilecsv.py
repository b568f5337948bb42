"""The CSV files of Ascend's profilers, streamed, with columns found by name in any spelling."""

from __future__ import annotations

import csv
import io
import json
import logging
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter
from pathlib import Path

import pyarrow as pa
import pyarrow.csv as arrow_csv

from aclbench.errors import InputError
from aclbench.importers.cells import Numbers
from aclbench.importers.delimited import Header, find_header

LIMIT_BYTES = 8 * 2**30
_HEAD_BYTES = 2**18
_BLOCK_BYTES = 2**20
_LINES_A_REPORT = 20_000

Columns = Mapping[str, Sequence[str]]  # our name: the keys of its spellings
OnProgress = Callable[[Path, int, int], None]  # the file, the bytes read, and its size

log = logging.getLogger(__name__)


def read_head(path: Path) -> tuple[str, str]:
    """The beginning of a file, and its encoding. What is read from a profile is ASCII in every other one."""
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}); check the path") from None
    encoding = json.detect_encoding(head)
    return head.decode(encoding, errors="replace"), encoding


@dataclass(frozen=True)
class ProfileCsv:
    path: Path
    head: str
    encoding: str
    header: Header
    positions: dict[str, int | None]

    @classmethod
    def open(cls, path: Path, columns: Columns, needed: Sequence[str]) -> ProfileCsv | None:
        """None if the file lacks one of the `needed` columns."""
        head, encoding = read_head(path)
        header = find_header(head, lambda keys: all(keys.intersection(columns[name]) for name in needed))
        if header is None:
            return None
        if os.path.getsize(path) > LIMIT_BYTES:
            raise InputError(f"{path}: is over the limit of {LIMIT_BYTES // 2**30} GiB; profile fewer steps")
        keys = header.keys
        found = {name: [keys.index(k) for k in spellings if k in keys] for name, spellings in columns.items()}
        return cls(path, head, encoding, header, {name: at[0] if at else None for name, at in found.items()})

    def time_reader(self, *columns: str) -> Callable[[str], float | None]:
        """Reads the times of some columns, with the file's decimal mark. What is no time is None."""
        below = islice(io.StringIO(self.head, newline=""), self.header.line, 1000)
        wanted = [at for name in columns if (at := self.positions[name]) is not None]
        try:
            sample = [row[at] for row in self._split(below) for at in wanted if at < len(row)]
        except csv.Error:
            sample = []
        numbers = Numbers(sample, self.header.delimiter, three_decimals=True)
        has_points = numbers.mark != ","

        def read(text: str) -> float | None:
            try:  # float() is ten times as fast, and takes every cell of a file that nobody has touched
                if (has_points or "." not in text) and 0 <= (time := float(text)) < math.inf:
                    return time
            except ValueError:
                pass
            try:
                return numbers.real(text)
            except InputError:
                return None

        return read

    def _split(self, lines: Iterator[str]) -> Iterator[list[str]]:
        return csv.reader(lines, delimiter=self.header.delimiter, skipinitialspace=True)

    def rows(self, on_progress: OnProgress | None = None) -> Iterator[tuple[int, tuple[str, ...]]]:
        """Each row's line and its cells, in the order of the columns. One that the file lacks is `N/A`.

        Arrow reads much faster than the csv module, which takes over at the first block that Arrow refuses.
        """
        size, done, line = os.path.getsize(self.path), 0, self.header.line
        try:
            for columns in self._blocks():
                for cells in zip(*columns, strict=True):
                    line += 1
                    if cells[0].strip() or any(cell.strip() not in ("", "N/A") for cell in cells):
                        yield line, cells
                done += _BLOCK_BYTES
                if on_progress:
                    on_progress(self.path, min(done, size), size)
        except (pa.ArrowException, OSError, UnicodeError):
            yield from self._ragged_rows(line, on_progress)
        if on_progress:
            on_progress(self.path, size, size)

    def _blocks(self) -> Iterator[list[list[str]]]:
        if not self.encoding.startswith("utf-8"):
            raise UnicodeError("Arrow reads only UTF-8 by itself")
        names = [str(index) for index in range(len(self.header.names))]
        wanted = {str(at): pa.string() for at in self.positions.values() if at is not None}
        with pa.OSFile(str(self.path)) as file:
            for block in arrow_csv.open_csv(
                file,
                arrow_csv.ReadOptions(
                    skip_rows=self.header.line, column_names=names, block_size=_BLOCK_BYTES
                ),
                arrow_csv.ParseOptions(
                    delimiter=self.header.delimiter, newlines_in_values=True, ignore_empty_lines=False
                ),
                arrow_csv.ConvertOptions(column_types=wanted, include_columns=list(wanted)),
            ):
                yield [
                    ["N/A"] * len(block) if at is None else block[str(at)].to_numpy(False).tolist()
                    for at in self.positions.values()
                ]

    def _ragged_rows(
        self, line: int, on_progress: OnProgress | None
    ) -> Iterator[tuple[int, tuple[str, ...]]]:
        """The rows after `line`, of any width."""
        pick = itemgetter(*(-1 if at is None else at for at in self.positions.values()))
        width = max(index for index, name in enumerate(self.header.names, 1) if name)
        size = os.path.getsize(self.path)
        short: tuple[int, list[str]] | None = None  # held back, since the last line may have been cut off
        trimmed = False
        try:
            with self.path.open(encoding=self.encoding, errors="replace", newline="") as file:
                below = self._split(islice(file, self.header.line, None))
                for cells in islice(below, line - self.header.line, None):
                    line += 1
                    if on_progress and line % _LINES_A_REPORT == 0:
                        on_progress(self.path, os.lseek(file.fileno(), 0, os.SEEK_CUR), size)
                    if not (cells and (cells[0].strip(" \t\x1a") or "".join(cells).strip(" \t\x1a"))):
                        continue
                    if short:
                        yield short[0], pick(short[1] + ["N/A"] * width)
                        short, trimmed = None, True
                    if len(cells) < width:
                        short = line, cells
                        continue
                    cells.append("N/A")
                    yield line, pick(cells)
        except csv.Error as error:
            raise InputError(
                f"{self.path}:{line + 1}: cannot be split into cells ({error}); check its quotes"
            ) from None
        except OSError as error:
            raise InputError(f"{self.path}: cannot be read ({error.strerror}); check the path") from None
        if short and trimmed:  # some spreadsheets drop the empty cells that end any row
            yield short[0], pick(short[1] + ["N/A"] * width)
        elif short:
            log.warning("%s:%d: left out the last line, which is cut off", self.path, short[0])
