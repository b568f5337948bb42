"""Blocks and frames as Markdown, with users' text kept as text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from aclbench.errors import printable
from aclbench.render.blocks import Block, Column, Conclusion, Heading, Note, Statement, Table, shown
from aclbench.store.schema import records
from aclbench.units import significant

_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")


def _escaped(text: str) -> str:
    entities = printable(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _MARKUP.sub(r"\\\g<0>", entities).replace("\n", "<br>")


def _grid(columns: Sequence[Column], rows: Iterable[Iterable[str]]) -> str:
    lines = [
        [_escaped(column.heading.replace("\n", " ")) for column in columns],
        ["---:" if column.numeric else "---" for column in columns],
        *(map(_escaped, row) for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _paragraphs(block: Block | None) -> Iterator[str]:
    match block:
        case Conclusion(text):
            yield f"## aclbench: {_escaped(text.removesuffix('.'))}"
        case Heading(text):
            yield f"### {_escaped(text)}"
        case Statement(text, details, table):
            yield f"**{_escaped(text).strip()}**"
            yield "\n".join(f"- {_escaped(detail)}" for detail in details)
            yield from _paragraphs(table)
        case Table():
            yield block.title and f"### {_escaped(block.title)}"
            yield _grid(*block.filled)
            yield _escaped(block.note)
        case Note():
            yield _escaped(block.label + block.text)


def _place(block: Block) -> int:
    return 0 if isinstance(block, Conclusion) else 1 if isinstance(block, Statement) and block.leads else 2


def to_markdown(blocks: Iterable[Block]) -> str:
    ordered = sorted(shown(blocks), key=_place)
    return "\n\n".join(text for block in ordered for text in _paragraphs(block) if text) + "\n"


def _plain(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return significant(value, 4) if isinstance(value, float) else str(value)


def frame_to_markdown(frame: pd.DataFrame) -> str:
    """Every row and every column, also the empty ones."""
    columns = [
        Column(str(name), str(name), _plain, numeric=is_numeric_dtype(kind) and not is_bool_dtype(kind))
        for name, kind in frame.dtypes.items()
    ]
    return _grid(columns, ([column.cell(row) for column in columns] for row in records(frame))) + "\n"
