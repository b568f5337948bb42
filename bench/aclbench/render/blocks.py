"""What a view makes and a renderer shows. All text in a block is plain, and each renderer escapes it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

Tone = Literal["plain", "warning", "failure"]


class Written(str):
    """A figure that a view has put into words itself. A page sorts by `exact`, and saves it."""

    exact: float | None
    verdict: str

    def __new__(cls, text: str, exact: float | None, verdict: str = "") -> Written:
        written = super().__new__(cls, text)
        written.exact, written.verdict = exact, verdict
        return written


@dataclass(frozen=True)
class Column:
    """`key` is a row's key or a function of the row. `form` writes that value, and None is left blank."""

    heading: str  # of one line or two
    key: str | int | Callable[[Any], Any]
    form: Callable[[Any], str] = str
    numeric: bool = False  # set to the right, and sorted as numbers
    whole: bool = False  # never folded, as numbers never are
    saved_as: str = ""  # its heading in a file, where the table's title is not there to explain it

    def value(self, row: Any) -> Any:
        return self.key(row) if callable(self.key) else row[self.key]

    def cell(self, row: Any) -> str:
        value = self.value(row)
        return "" if value is None else self.form(value)


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    rows: Sequence[Any]
    title: str = ""
    note: str = ""
    most: int | None = None  # rows in a terminal, which says where the others are
    key: Callable[[Any], Hashable] | None = None  # by which a picture's spot finds a row

    @cached_property
    def filled(self) -> tuple[list[Column], list[tuple[str, ...]]]:
        """The columns that hold anything, and each row's cells in them."""
        every = [(column, [column.cell(row) for row in self.rows]) for column in self.columns]
        used = [(column, cells) for column, cells in every if any(cells)]
        return [column for column, _ in used], list(zip(*(cells for _, cells in used), strict=True))


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Statement:
    """A finding: a sentence that can stand alone, with the sentences and the table that bear it out."""

    text: str
    details: Sequence[str] = ()
    table: Table | None = None
    tone: Tone = "plain"
    leads: bool = False  # Markdown moves it to the top, under the conclusion


@dataclass(frozen=True)
class Conclusion:
    """What it all comes to. A terminal shows it in its place, near the prompt; Markdown leads with it."""

    text: str


@dataclass(frozen=True)
class Note:
    text: str
    tone: Tone = "plain"
    label: str = ""  # stands in the margin


class Tip(NamedTuple):
    lines: tuple[str, ...]  # what it is, where, and then its figures
    rows: tuple[tuple[Hashable, ...], ...]  # choices of keys, the best first


class TipArea(NamedTuple):
    box: tuple[float, float, float, float]  # left, top, width and height, in shares of the picture
    tip: Tip


@dataclass(frozen=True)
class Image:
    """Only a page shows it."""

    title: str
    png: bytes
    spots: Sequence[TipArea]


Block = Heading | Statement | Conclusion | Table | Note | Image


def shown(blocks: Iterable[Block]) -> Iterator[Block]:
    """A table without rows and a note without text are left out, so a view need not test for them."""
    for block in blocks:
        if block.rows if isinstance(block, Table) else not isinstance(block, Note) or block.text:
            yield block
