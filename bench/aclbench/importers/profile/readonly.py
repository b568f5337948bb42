"""Opening a SQLite file so that neither it nor its folder changes."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from aclbench.errors import InputError
from aclbench.textfile import read_bytes

_MAGIC = b"SQLite format 3\0"
_HEADER_BYTES = 100
# Where SQLite's file format puts the locks of a writer: in the database, and in the index of its log.
_WRITE_LOCKS = {"": (2**30, 512), "-shm": (120, 1)}
_LOCKED = "is locked by another program; close that, or wait until the profiler has finished"
_COPY_AGAIN = "copy or export it again, or put it aside and give the profiler's CSV files"


def is_database(path: Path) -> bool:
    """By its content or, if it is damaged, by its name."""
    return read_bytes(path, len(_MAGIC)) == _MAGIC or path.suffix.lower() == ".db"


def _is_locked(file: Path, start: int, length: int) -> bool:
    try:
        with file.open("rb", buffering=0) as opened:
            opened.seek(start)
            try:
                os.lockf(opened.fileno(), os.F_TEST, length)
            except (PermissionError, BlockingIOError):
                return True
    except OSError:  # no such file, or a file system without locks
        pass
    return False


def _require_whole(path: Path) -> None:
    real, header = path.resolve(), read_bytes(path, _HEADER_BYTES)
    if not _MAGIC.startswith(header[: len(_MAGIC)]):
        raise InputError(f"{path}: is not a SQLite database; {_COPY_AGAIN}")
    if any(_is_locked(Path(f"{real}{suffix}"), *place) for suffix, place in _WRITE_LOCKS.items()):
        raise InputError(f"{path}: {_LOCKED}")
    for pending in (Path(f"{real}-wal"), Path(f"{real}-journal")):
        if pending.is_file() and any(read_bytes(pending, 8)):
            raise InputError(
                f"{path}: has unfinished changes in {pending.name}; close the program that has it open, "
                "or open and close it once with sqlite3, which settles them"
            )
    page_bytes, pages = int.from_bytes(header[16:18], "big"), int.from_bytes(header[28:32], "big")
    size = real.stat().st_size
    if size < max(_HEADER_BYTES, pages * (2**16 if page_bytes == 1 else page_bytes)):
        raise InputError(f"{path}: is cut off after {size:,} bytes; {_COPY_AGAIN}")


@contextmanager
def open_read_only(path: Path) -> Iterator[sqlite3.Connection]:
    """A read-only connection still makes -wal and -shm files, and only an immutable one does not.

    That kind heeds no lock and no log, so those are looked for first.
    """
    _require_whole(path)
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro&immutable=1", uri=True)) as db:
            db.text_factory = lambda data: data.decode(errors="replace")
            yield db
    except (sqlite3.Error, UnicodeDecodeError) as error:  # SQLite's message may quote the damaged bytes
        raise InputError(f"{path}: cannot be read as a profile ({error}); {_COPY_AGAIN}") from None
