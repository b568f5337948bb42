"""Blocks as lines of text, which fit the terminal and never cut a value short."""

from __future__ import annotations

import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, zip_longest

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.text import Text

from aclbench.errors import printable
from aclbench.render.blocks import Block, Conclusion, Heading, Note, Statement, Table, shown

Line = tuple[str, str]  # its text and its style

_GAP = "  "
_LEAST_WIDTH, _PASTED_WIDTH = 10, 80
_COLORS = {"plain": "", "warning": "yellow", "failure": "red"}


def _wrapped(text: str, style: str, out: Console) -> Iterator[Line]:
    for line in Text(printable(text)).wrap(out, out.width) if text else ():
        yield line.plain.rstrip(), style


def _labelled(note: Note) -> Iterator[Line]:
    """Alike in every terminal and with paths unbroken, to be pasted into a bug report."""
    margin, width = printable(note.label), _PASTED_WIDTH - len(note.label)
    for paragraph in printable(note.text).splitlines():
        for line in textwrap.wrap(paragraph, width, break_long_words=False, break_on_hyphens=False):
            yield margin + line, _COLORS[note.tone]
            margin = " " * len(margin)


def _fold(text: str, width: int) -> list[str]:
    """Lines of at most `width`, broken after a separator where there is one."""
    lines: list[str] = []
    for line in text.split("\n"):
        start = 0
        while cell_len(rest := line[start : start + 4 * width]) > width:  # some characters take no room
            head = chop_cells(rest, width)[0]
            cut = max(head.rfind(separator) for separator in " ,/+") + 1 or len(head)
            lines.append(rest[:cut].rstrip())
            start += cut
        lines.append(line[start:])
    return lines


def _grid(table: Table, room: int) -> Iterator[Line]:
    """rich's own tables take seconds for the thousands of rows of a nightly run."""
    columns, cells = table.filled
    height = max(column.heading.count("\n") for column in columns)
    header = ["\n" * (height - column.heading.count("\n")) + column.heading for column in columns]
    rows = [list(map(printable, row)) for row in (header, *cells)]
    widths = [max(map(cell_len, "\n".join(texts).split("\n"))) for texts in zip(*rows, strict=True)]
    foldable = [i for i, column in enumerate(columns) if not (column.numeric or column.whole)]
    for i in foldable:
        widths[i] = min(widths[i], room)
    while foldable and sum(widths) + len(_GAP) * (len(columns) - 1) > room:
        widest = max(foldable, key=widths.__getitem__)
        if widths[widest] <= _LEAST_WIDTH:
            break
        widths[widest] -= 1

    def padded(text: str, i: int) -> str:
        pad = " " * (widths[i] - cell_len(text))
        return pad + text if columns[i].numeric else text + pad

    def lines(row: Sequence[str], style: str = "") -> Iterator[Line]:
        if widths[0] < cell_len(row[0]) <= room and "/" in row[0] and any(row[1:]):
            yield row[0], style  # an id is easier to read and to copy above its row than folded in it
            row = ["", *row[1:]]
        for parts in zip_longest(*map(_fold, row, widths), fillvalue=""):
            yield _GAP.join(padded(part, i) for i, part in enumerate(parts)).rstrip(), style

    yield from lines(rows[0], "bold")
    for row in (["-" * width for width in widths], *rows[1:]):
        yield from lines(row)


def _lines_of(block: Block | None, out: Console) -> Iterator[Line]:
    match block:
        case Heading(text) | Conclusion(text):
            yield from _wrapped(text, "bold", out)
        case Statement(text, details, table, tone):
            yield from _wrapped(text, f"bold {_COLORS[tone]}", out)
            yield from _wrapped("\n".join(details), "", out)
            yield from _lines_of(table, out)
        case Table(rows=rows, most=most):
            yield from _wrapped(block.title, "bold", out)
            yield from _grid(replace(block, rows=rows[:most]), out.width)
            if most is not None and len(rows) > most:
                yield from _wrapped(f"... and {len(rows) - most:,} more; --format md has them all", "", out)
            yield from _wrapped(block.note, "", out)
        case Note(text, tone, label):
            yield from _labelled(block) if label else _wrapped(text, _COLORS[tone], out)


def _lines(blocks: Iterable[Block], out: Console) -> Iterator[Line]:
    """A blank line parts blocks, but not notes and a conclusion, nor a heading and its note or table."""
    for before, block in pairwise(
        [None, *(b for b in shown(blocks) if not (isinstance(b, Table) and b.most == 0))]
    ):
        joined = isinstance(before, Note | Conclusion) and isinstance(block, Note | Conclusion)
        if before and not joined and not (isinstance(before, Heading) and isinstance(block, Note | Table)):
            yield "", ""
        yield from _lines_of(block, out)


def print_blocks(blocks: Iterable[Block]) -> None:
    out = Console(file=sys.stdout, highlight=False, markup=False, emoji=False)
    for text, style in _lines(blocks, out):
        if style:
            out.print(Text(text, style=style), soft_wrap=True)
        else:
            sys.stdout.write(text + "\n")


def to_text(blocks: Iterable[Block], width: int) -> str:
    return "".join(text + "\n" for text, _ in _lines(blocks, Console(width=width)))
