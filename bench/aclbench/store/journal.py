"""The journal of an unfinished run: a line of JSON for each row with its samples."""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path

from aclbench.model import Sample
from aclbench.store.manifest import checksum
from aclbench.store.schema import ROWS, Row, require_declared

FILE_NAME = "journal.jsonl"
_CHECKSUM = b', "checksum": '  # of the line up to here; older lines have none
Entry = tuple[Row, Sequence[Sample]]

log = logging.getLogger(__name__)


def _line(entry: Entry) -> bytes:
    require_declared(entry[0])
    body = json.dumps({"row": entry[0], "samples": entry[1]}, default=datetime.isoformat).encode()[:-1]
    return b'%b%b"%b"}\n' % (body, _CHECKSUM, checksum(body).encode())


def append(path: Path, entries: Iterable[Entry]) -> None:
    """On disk when this returns."""
    with path.open("ab") as file:
        file.write(b"".join(map(_line, entries)))
        file.flush()
        os.fsync(file.fileno())


def _parse(line: bytes) -> Entry | None:
    try:
        entry = json.loads(line)
        if "checksum" in entry and entry["checksum"] != checksum(line.rpartition(_CHECKSUM)[0]):
            return None
        # A later release may have written columns that this one does not know.
        row = {name: entry["row"][name] for name in ROWS.names if name in entry["row"]}
        row["time"] = datetime.fromisoformat(row["time"])
        whole = isinstance(row["case_id"], str) and isinstance(row["status"], str)
        return (row, [Sample(*sample) for sample in entry["samples"]]) if whole else None
    except (ValueError, KeyError, TypeError):
        return None


def read(path: Path, quiet: bool = False) -> Iterator[Entry]:
    """The whole entries. A cut-off or damaged line costs a warning."""
    if not path.exists():
        return
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if entry := _parse(line):
                yield entry
            elif line.strip() and not quiet:
                log.warning(
                    "%s:%d: left out a damaged or cut-off line; --resume measures its case again",
                    path,
                    number,
                )


def end_last_line(path: Path) -> None:
    """Keep new entries from being glued to a line that was cut off."""
    if path.exists() and path.stat().st_size:
        with path.open("rb+") as file:
            file.seek(-1, os.SEEK_END)
            if file.read(1) != b"\n":
                file.write(b"\n")
