"""Users' files as text, and users' text in files."""

from __future__ import annotations

import logging
import re
from pathlib import Path

import chardet

from aclbench.errors import InputError, quote

USE_THE_FLAG = "name its encoding with --encoding, such as gbk or cp1252"

_ENCODINGS = [
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
    "gb18030",
    "cp1252",
]
# A spreadsheet runs a cell that begins so. Quotes already in front count too, so the guard can be undone.
FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")

log = logging.getLogger(__name__)


def guard_cell(text: str) -> str:
    return f"'{text}" if FORMULA.match(text) else text


def unguard_cell(text: str) -> str:
    return text[1:] if text.startswith("'") and FORMULA.match(text) else text


def check_encoding(name: str | None) -> None:
    try:
        if name is not None:
            "a".encode(name).decode(name, errors="replace")
    except (LookupError, ValueError):
        raise InputError(f"--encoding: {quote(name)} is no encoding; give one such as gbk or utf-8") from None


def unreadable(path: Path, error: OSError) -> InputError:
    return InputError(f"{path}: cannot be read ({error.strerror}); check the path")


def read_bytes(path: Path, most: int) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(most)
    except OSError as error:
        raise unreadable(path, error) from None


def guess_encoding(path: Path, data: bytes, remedy: str) -> str:
    # chardet weighs only the start of what it is given, and a table's one Chinese note may be far down.
    telling = re.search(rb"[\x80-\xff]", data)
    start = max(0, telling.start() - 64) // 4 * 4 if telling else 0
    found = chardet.detect(data[start:], include_encodings=_ENCODINGS, compat_names=False)["encoding"]
    if found is None:
        raise InputError(f"{path}: is not text; {remedy}")
    return "utf-8" if found == "ascii" else found


def tell_guess(path: Path, encoding: str, remedy: str) -> None:
    """Unicode shows in the bytes. Any other encoding is a guess, which a short text can lead astray."""
    if not encoding.startswith("utf"):
        name = {"gb18030": "GBK (gb18030)", "cp1252": "Windows-1252 (cp1252)"}.get(encoding, encoding)
        log.warning("%s: is not Unicode, and was read as %s; if that is wrong, %s", path, name, remedy)


def read_text(
    path: Path, limit_bytes: int, encoding: str | None = None, remedy: str = "save it as UTF-8"
) -> str:
    """The file's text in `encoding`, or whichever usual one it was saved in, without a byte-order mark."""
    data = read_bytes(path, limit_bytes + 1)
    if len(data) > limit_bytes:
        raise InputError(f"{path}: is over the limit of {limit_bytes // 2**20} MiB; split it")
    taken = encoding or guess_encoding(path, data, remedy)
    try:
        text = data.decode(taken)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(taken, errors="replace").count("\n") + 1
        raise InputError(
            f"{path}:{line}: the byte {error.object[error.start]:#04x} is not {taken} text; {remedy}"
        ) from None
    if not encoding:
        tell_guess(path, taken, remedy)
    return text.removeprefix("\ufeff")
