"""Writing a run, so that whatever stops the process leaves every finished row readable."""

from __future__ import annotations

import errno
import json
import os
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import astuple
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from aclbench.errors import InputError
from aclbench.model import Case
from aclbench.store import drafts, journal, origin
from aclbench.store.manifest import FILE_NAME, Damaged, Manifest, now
from aclbench.store.schema import ROWS, SAMPLES, to_table

RESULTS_FILE, SAMPLES_FILE = "results.parquet", "samples.parquet"
PLAN_FILE, _LOCK_FILE = "plan.jsonl", ".writing"
_ROWS_AT_ONCE = 250


@contextmanager
def writing_to(path: Path, flag: str) -> Iterator[None]:
    """Explain a failure to write to the file or folder that the user named with `flag`."""
    try:
        yield
    except OSError as error:
        cause = "a file has that name" if isinstance(error, FileExistsError) else error.strerror or error
        remedy = "make room there" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "give another place"
        raise InputError(f'{flag}: cannot write to "{path}" ({cause}); {remedy}') from None


def require_writable(folder: Path, flag: str) -> None:
    """Make the folder, and refuse it now if a file cannot be written there."""
    with writing_to(folder, flag):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(b"?")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write, which then takes the place of `path` whole or not at all."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        yield draft
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_file(path: Path, data: bytes, flag: str) -> None:
    """Write a file that the user asked for with `flag`, whole or not at all, or say why it cannot be."""
    require_writable(path.parent, flag)
    with writing_to(path, flag), replacing(path) as draft:
        draft.write_bytes(data)


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """A hidden folder to fill, which then appears as `folder`, so that no reader sees it half made."""
    with drafts.staging(folder.parent) as hidden:
        (draft := hidden / folder.name).mkdir()
        yield draft
        draft.rename(folder)


def write_manifest(folder: Path, manifest: Manifest) -> None:
    with replacing(folder / FILE_NAME) as draft:
        draft.write_text(manifest.to_json(), encoding="utf-8")


def write_table(path: Path, manifest: Manifest, parts: Iterable[pa.Table], schema: pa.Schema) -> None:
    """A row group for each part, and the file's checksum into `manifest`.

    Parquet's own checksums leave out page headers and the footer. Arrow is handed an open file, since it
    takes no path that is not UTF-8.
    """
    with replacing(path) as draft, draft.open("wb") as file, pq.ParquetWriter(file, schema) as writer:
        for part in parts:
            writer.write_table(part)
    manifest.note_file(path)


def write_tables(folder: Path, manifest: Manifest, rows: pa.Table, samples: pa.Table) -> None:
    manifest.checksums = {}
    write_table(folder / RESULTS_FILE, manifest, [rows], ROWS)
    write_table(folder / SAMPLES_FILE, manifest, [samples], SAMPLES)
    write_manifest(folder, manifest)


def write_complete(
    folder: Path, manifest: Manifest, entries: Iterable[journal.Entry], order: Sequence[str] = ()
) -> None:
    """Write the tables, a batch at a time, and then the manifest that declares them complete.

    `order` lists the case ids, where the rows should not stay as they came.
    """
    statuses: Counter[str] = Counter()
    stream, batches = iter(entries), [to_table([])]

    def samples() -> Iterator[pa.Table]:
        while batch := list(islice(stream, _ROWS_AT_ONCE)):
            statuses.update(row["status"] for row, _ in batch)
            batches.append(to_table(row for row, _ in batch))
            flat = ({"case_id": row["case_id"], **s._asdict()} for row, taken in batch for s in taken)
            yield to_table(flat, SAMPLES)

    manifest.checksums = {}
    write_table(folder / SAMPLES_FILE, manifest, samples(), SAMPLES)
    rows = pa.concat_tables(batches)
    if order:
        rows = rows.take(pc.sort_indices(pc.index_in(rows["case_id"], pa.array(order))))
    write_table(folder / RESULTS_FILE, manifest, [rows], ROWS)  # one row group reads fastest
    manifest.statuses, manifest.cases = dict(statuses), statuses.total()
    manifest.complete, manifest.stopped = True, None
    write_manifest(folder, manifest)


class RunWriter:
    """The one process that may add to an unfinished run. Use it in a `with` block."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder, self.manifest = folder, manifest
        self._journal = folder / journal.FILE_NAME
        self._lock = FileLock(folder / _LOCK_FILE)

    @classmethod
    def create(cls, results: Path, manifest: Manifest, cases: Sequence[Case]) -> RunWriter:
        folder = results / manifest.run_id
        with new_folder(folder) as draft:
            with (draft / PLAN_FILE).open("w", encoding="utf-8") as plan:
                plan.writelines(json.dumps(astuple(case)) + "\n" for case in cases)
                plan.flush()
                os.fsync(plan.fileno())
            manifest.note_file(draft / PLAN_FILE)
            origin.mark(draft, results, manifest)
            write_manifest(draft, manifest)
        return cls(folder, manifest)

    def __enter__(self) -> RunWriter:
        try:
            self._lock.acquire(timeout=0)
        except Timeout:
            raise InputError(f"run {self.manifest.run_id} is still going; wait for it, or stop it") from None
        for draft in self.folder.glob(".*.part"):  # only the holder of the lock writes here
            with suppress(OSError):
                draft.unlink()
        journal.end_last_line(self._journal)
        return self

    def __exit__(self, *exception: object) -> None:
        self._lock.release()
        if self.manifest.complete:
            (self.folder / _LOCK_FILE).unlink(missing_ok=True)

    def plan(self) -> list[Case]:
        """Every case of the run. It is stored, so that editing the sweep file cannot change a resumed run."""
        path = self.folder / PLAN_FILE
        try:
            lines = map(json.loads, self.manifest.read_file(path).splitlines())
            cases = [
                Case(
                    op,
                    tuple(dtypes),
                    tuple(map(tuple, shapes)),
                    inplace,
                    layout,
                    tuple(map(tuple, attrs)),
                    cache,
                    tuple(map(tuple, later[0])) if later else (),
                    *later[1:],
                )
                for op, dtypes, shapes, inplace, layout, attrs, cache, *later in lines
            ]
            if len(cases) != self.manifest.cases:
                raise ValueError(f"it has {len(cases)} of {self.manifest.cases} cases")
        except (OSError, ValueError, TypeError) as error:
            raise Damaged(f"{path}: cannot be read ({error}); start a new run") from None
        return cases

    def statuses(self) -> dict[str, str]:
        """The status of each case that has its row."""
        return {row["case_id"]: row["status"] for row, _ in journal.read(self._journal)}

    def append(self, entries: Iterable[journal.Entry]) -> None:
        journal.append(self._journal, entries)

    def save_manifest(self) -> None:
        write_manifest(self.folder, self.manifest)

    def finish(self) -> None:
        finished = self.manifest.model_copy(update={"finished": now()})
        order = [case.id for case in self.plan()]
        write_complete(self.folder, finished, journal.read(self._journal, quiet=True), order)
        self.manifest = finished
        self._journal.unlink(missing_ok=True)
        (self.folder / PLAN_FILE).unlink()
