"""The CSV files of Ascend's profilers, streamed, with columns found by name in any spelling."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter
from pathlib import Path

from aclbench.errors import InputError
from aclbench.importers.cells import LEAST_US, MOST_US, Ambiguous, Numbers
from aclbench.importers.delimited import CutOff, Header, find_header, lines_of, read_rows
from aclbench.textfile import USE_THE_FLAG, guess_encoding, read_bytes, tell_guess, unreadable

LIMIT_BYTES = 8 * 2**30
_HEAD_BYTES = 2**18
_LINES_A_REPORT = 20_000

Columns = Mapping[str, Sequence[str]]  # our name: the keys of its spellings
OnProgress = Callable[[Path, int, int], None]  # the file, the bytes read, and its size

log = logging.getLogger(__name__)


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

    def _split(self, lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
        names, figures = (self.columns[name] for name in self.needed[:2])
        return read_rows(self.path, lines, self.header, names, figures)

    def numbers(self, *columns: str) -> Numbers:
        """With the decimal mark that the first cells of some columns show."""
        wanted, sample = [self.header.position(self.columns[name]) for name in columns], []
        with suppress(InputError):  # the head ends anywhere, and `rows` names a real fault
            for _, cells in islice(self._split(lines_of(self.head)), 1000):
                sample += [cells[at] for at in wanted if 0 <= at < len(cells)]
        # The profilers print three decimals, so one whole number shows that `1,234` may be whole too.
        as_printed = self.header.delimiter == ";" and not any(cell.strip().isdigit() for cell in sample)
        return Numbers(sample, self.header.delimiter, three_decimals=as_printed)

    def time_reader(self, *columns: str) -> Callable[[int, str], float | None]:
        """Reads a time on a line. What is no time is None, and what may be two times is refused."""
        numbers, has_points = self.numbers(*columns), False
        with suppress(Ambiguous):
            has_points = numbers.real("1.234") < 2

        def read(line: int, text: str) -> float | None:
            try:  # float() is ten times as fast, and takes every cell of a file that nobody has touched
                if (has_points or "." not in text) and LEAST_US <= (time := float(text)) <= MOST_US:
                    return time
            except ValueError:
                pass
            try:
                return numbers.time(text)
            except Ambiguous as error:
                name = self.header.names[self.header.position(self.columns[columns[0]])]
                raise InputError(f"{self.path}:{line}: column {name}: {error}") from None
            except InputError:
                return None

        return read

    def rows(self, on_progress: OnProgress | None = None) -> Iterator[tuple[int, tuple[str, ...]]]:
        """Each row's line and its cells, in the order of the columns. One that the file lacks is `N/A`."""
        if self.guessed:
            tell_guess(self.path, self.encoding, USE_THE_FLAG)
        pick = itemgetter(*map(self.header.position, self.columns.values()))
        size, width = os.path.getsize(self.path), self.header.width
        short: tuple[int, tuple[str, ...]] | None = None  # held back, since the last line may be cut off
        trimmed, cut_off = False, 0
        try:
            # The encoding is that of the head. What is read from a profile is ASCII in every usual one.
            with self.path.open(encoding=self.encoding, errors="replace", newline="") as file:
                for line, cells in self._split(file):
                    if on_progress and line % _LINES_A_REPORT == 0:
                        on_progress(self.path, os.lseek(file.fileno(), 0, os.SEEK_CUR), size)
                    if short:
                        yield short
                        short, trimmed = None, True
                    if len(cells) < width:
                        short = line, pick(cells + ["N/A"] * width)
                    else:
                        cells.append("N/A")
                        yield line, pick(cells)
        except CutOff as error:
            cut_off = error.line
        except OSError as error:
            raise unreadable(self.path, error) from None
        except UnicodeError as error:  # UTF-16 without its byte-order mark
            raise InputError(f"{self.path}: is not {self.encoding} ({error}); {USE_THE_FLAG}") from None
        if short and (trimmed or cut_off):  # some spreadsheets drop the empty cells that end any row
            yield short
        elif short:
            cut_off = short[0]
        if cut_off:
            log.warning("%s:%d: left out the last line, which is cut off", self.path, cut_off)
        if on_progress:
            on_progress(self.path, size, size)
