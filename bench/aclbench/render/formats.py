"""Frames as CSV and JSON, with users' text kept as text."""

from __future__ import annotations

import csv
import json
import re
from typing import Any, TextIO

import pandas as pd

from aclbench.store.schema import records
from aclbench.textfile import guard_cell

_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")  # all but tabs and line ends


def write_json(frame: pd.DataFrame, file: TextIO) -> None:
    file.write("[")
    file.writelines((",\n " if place else "") + json.dumps(row) for place, row in enumerate(records(frame)))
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
