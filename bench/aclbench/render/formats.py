"""Frames as CSV, JSON and Markdown, with users' text kept as text."""

from __future__ import annotations

import csv
import json
import re
from typing import Any, TextIO

import pandas as pd

from aclbench.errors import printable
from aclbench.store.schema import records
from aclbench.textfile import guard_cell
from aclbench.units import significant

_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")  # all but tabs and line ends
_MARKDOWN = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")


def markdown_text(text: str) -> str:
    entities = printable(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _MARKDOWN.sub(r"\\\g<0>", entities).replace("\n", "<br>")


def write_json(frame: pd.DataFrame, file: TextIO) -> None:
    file.write("[")
    file.writelines(",\n " * bool(place) + json.dumps(record) for place, record in enumerate(records(frame)))
    file.write("]\n")


def _csv_cell(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        return guard_cell(_CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", value))
    return value


def write_csv(frame: pd.DataFrame, file: TextIO) -> None:
    """Floats keep every digit. A control character, which could drive a terminal, is spelled out."""
    plain, quoted = (
        csv.writer(file, lineterminator="\n", quoting=q) for q in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
    )
    plain.writerow(frame.columns)
    for record in records(frame):
        cells = list(map(_csv_cell, record.values()))
        # The csv module quotes a carriage return only where lines end in one.
        (quoted if any(isinstance(c, str) and "\r" in c for c in cells) else plain).writerow(cells)


def _markdown_cell(value: Any) -> str:
    if isinstance(value, float):
        return significant(value, 4)
    return "" if value is None else markdown_text(str(_csv_cell(value) if isinstance(value, bool) else value))


def to_markdown(frame: pd.DataFrame) -> str:
    numeric = [
        pd.api.types.is_numeric_dtype(kind) and not pd.api.types.is_bool_dtype(kind) for kind in frame.dtypes
    ]
    lines = [
        [markdown_text(str(name)) for name in frame.columns],
        ["---:" if right else "---" for right in numeric],
        *([_markdown_cell(value) for value in record.values()] for record in records(frame)),
    ]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)
