"""What an install offers, from its libraries' symbol tables and its headers. Nothing here loads a library."""

from __future__ import annotations

import logging
import mmap
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from aclbench.ops.catalogue import CATALOGUE
from aclbench.ops.headers import Headers, disagreement, spell

# 64-bit little-endian ELF, which CANN is on both x86-64 and aarch64.
_MAGIC = b"\x7fELF\x02\x01"
_FILE_HEADER = struct.Struct("<40xQ10xHH")  # where the section headers are, their size and their number
_SECTION = struct.Struct("<4xI16xQQI")  # type, offset, size, linked section
_SYMBOL = struct.Struct("<I2xH16x")  # name, section (0 if it is only imported)
_DYNAMIC_SYMBOLS = 11
_QUERY = "GetWorkspaceSize"

READY, NO_HEADER, MISMATCH, ABSENT, UNLISTED = (
    "ready",
    "no header",
    "mismatch",
    "not installed",
    "not in catalogue",
)

log = logging.getLogger(__name__)


class Offer(NamedTuple):
    status: str
    library: str | None = None
    signature: str | None = None  # as the header has it
    reason: str | None = None


def _exports(image: mmap.mmap) -> Iterator[str]:
    if image[: len(_MAGIC)] != _MAGIC:
        raise ValueError("it is not a 64-bit ELF library")
    start, size, count = _FILE_HEADER.unpack_from(image)
    sections = [_SECTION.unpack_from(image, start + index * size) for index in range(count)]
    for kind, offset, length, link in sections:
        for name, section in _SYMBOL.iter_unpack(
            image[offset : offset + length] if kind == _DYNAMIC_SYMBOLS else b""
        ):
            begin = sections[link][1] + name
            if section and image[begin : begin + 5] == b"aclnn":
                yield image[begin : image.find(b"\0", begin)].decode(errors="replace")


def entry_points(library: Path) -> set[str]:
    """Those of which the library defines both phases."""
    try:
        with library.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as image:
            names = set(_exports(image))
    except (OSError, ValueError, IndexError, OverflowError, struct.error) as error:
        log.warning("%s: its symbols cannot be read (%s); repair or remove its package", library, error)
        return set()
    return {name for name in names if name + _QUERY in names}


def offers(libraries: Sequence[Path], headers: Headers) -> dict[str, Offer]:
    """By entry point: the catalogue's, then the install's others. The first library with one supplies it."""
    library_of = {api: str(library) for library in reversed(libraries) for api in entry_points(library)}
    listed = {op.api(inplace): (op, inplace) for op in CATALOGUE.values() for inplace in op.forms}
    found = {}
    for api in [*listed, *sorted(library_of.keys() - listed)]:
        if (library := library_of.get(api)) is None:
            found[api] = Offer(ABSENT)
            continue
        declared = headers.declarations(api, library)
        reason = disagreement(*listed[api], declared) if api in listed else None
        status = UNLISTED if api not in listed else MISMATCH if reason else READY if declared else NO_HEADER
        found[api] = Offer(status, library, spell(declared[0].parameters) if declared else None, reason)
    return found
