"""Tables for people, made once and shown in a terminal, in Markdown or on a page."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from aclbench.errors import printable
from aclbench.render.formats import markdown_text
from aclbench.render.terminal import print_table, say
from aclbench.units import significant


@dataclass(frozen=True)
class Table:
    """A heading may have two lines. The columns in `numeric` are set to the right and sort as numbers."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Sequence[int] = ()
    note: str = ""

    @property
    def used(self) -> list[int]:
        """The columns that hold anything."""
        return [i for i in range(len(self.header)) if any(row[i] for row in self.rows)]


# Text is a paragraph.
Block = Table | str


def number(value: float | None) -> str:
    return "" if value is None else significant(value)


def percent(share: float | None) -> str:
    return "" if share is None else f"{100 * share:,.0f}"


def ratio_text(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.3f}" if 0.01 <= ratio < 10 else significant(ratio)


def _shown(blocks: Iterable[Block]) -> list[Block]:
    return [block for block in blocks if isinstance(block, str) or block.rows]


def print_blocks(blocks: Iterable[Block]) -> None:
    for index, block in enumerate(_shown(blocks)):
        if index:
            say()
        if isinstance(block, str):
            say(block)
            continue
        say(block.title, "bold")
        print_table(list(map(printable, block.header)), block.rows, block.numeric)
        if block.note:
            say(block.note)


def _markdown(block: Block) -> str:
    if isinstance(block, str):
        return markdown_text(block) + "\n"
    used = block.used
    lines = [
        [markdown_text(" ".join(block.header[i].split())) for i in used],
        ["---:" if i in block.numeric else "---" for i in used],
        *([markdown_text(row[i]) for i in used] for row in block.rows),
    ]
    grid = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return f"### {markdown_text(block.title)}\n\n{grid}" + (
        f"\n{_markdown(block.note)}" if block.note else ""
    )


def markdown_blocks(blocks: Iterable[Block]) -> str:
    return "\n".join(map(_markdown, _shown(blocks)))
