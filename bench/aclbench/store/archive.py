"""Runs in a zip file, as `doctor --full` sends them: `runs/RUN_ID/` has a run's folder."""

from __future__ import annotations

import re
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import pyarrow as pa

from aclbench.errors import InputError
from aclbench.privacy import Mask
from aclbench.store.manifest import FILE_NAME
from aclbench.store.reader import StoredRun
from aclbench.store.writer import RESULTS_FILE, SAMPLES_FILE, write_manifest, write_tables
from aclbench.textfile import unreadable
from aclbench.units import MIB, format_bytes

SUFFIX = ".zip"
_RUN_FILE = re.compile(rf"runs/\w[\w.-]*/({FILE_NAME}|{RESULTS_FILE}|{SAMPLES_FILE})")
_MOST_BYTES = 256 * MIB
_WITH_NAMES = ("host", "environment", "libraries", "library_digests", "settings")


def packed(run: StoredRun, mask: Mask) -> dict[str, bytes]:
    """A complete run's files by their names in an archive, without the names that `mask` hides."""
    manifest = run.manifest.model_copy(
        update={name: mask(getattr(run.manifest, name)) for name in _WITH_NAMES}
    )
    rows = run.rows()
    reasons = pa.array(mask(rows["reason"].to_pylist()), pa.string())
    rows = rows.set_column(rows.schema.get_field_index("reason"), "reason", reasons)
    with tempfile.TemporaryDirectory(prefix="aclbench-archive-") as folder:
        write_tables(Path(folder), manifest, rows, run.samples())
        write_manifest(Path(folder), manifest)
        return {f"runs/{run.id}/{path.name}": path.read_bytes() for path in sorted(Path(folder).iterdir())}


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """A temporary folder with the archive's runs, and nothing else of it."""
    with tempfile.TemporaryDirectory(prefix="aclbench-archive-") as folder:
        try:
            with ZipFile(path) as archive:
                members = [one for one in archive.infolist() if _RUN_FILE.fullmatch(one.filename)]
                if (size := sum(one.file_size for one in members)) <= _MOST_BYTES:
                    archive.extractall(folder, members)
        except OSError as error:
            raise unreadable(path, error) from None
        except (BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
            raise InputError(f"{path}: cannot be read as a zip file ({error}); copy it again") from None
        if size > _MOST_BYTES:
            raise InputError(
                f"{path}: its runs take {format_bytes(size)}, and the limit is "
                f"{format_bytes(_MOST_BYTES)}; unpack it, and import the folder"
            )
        if not members:
            raise InputError(
                f"{path}: holds no run of `aclbench doctor --full`; unpack it, and import what is inside"
            )
        yield Path(folder)
