"""Users' files as text, and users' text in files."""

from __future__ import annotations

import re
from pathlib import Path

from charset_normalizer import from_bytes

from aclbench.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "gb18030", "cp1252"]
# A spreadsheet runs a cell that begins so. Quotes already in front count too, so the guard can be undone.
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")


def guard_cell(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def unguard_cell(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def read_text(path: Path, limit_bytes: int) -> str:
    """The file's text in whichever usual encoding it was saved, without a byte-order mark."""
    try:
        with path.open("rb") as file:
            data = file.read(limit_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}); check the path") from None
    if len(data) > limit_bytes:
        raise InputError(f"{path}: is over the limit of {limit_bytes // 2**20} MiB; split it")
    match = from_bytes(data, cp_isolation=_ENCODINGS, threshold=0.5).best()
    if match is None:
        raise InputError(f"{path}: is not text; save it as UTF-8")
    return str(match).removeprefix("\ufeff")
