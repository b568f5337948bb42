"""Writing a run, so that whatever stops the process leaves every finished row readable."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from aclbench.errors import InputError
from aclbench.model import Case
from aclbench.store import journal
from aclbench.store.manifest import FILE_NAME, Damaged, Manifest, now
from aclbench.store.schema import SAMPLES, to_table

RESULTS_FILE, SAMPLES_FILE = "results.parquet", "samples.parquet"
_PLAN_FILE, _LOCK_FILE = "plan.jsonl", ".writing"
_ROWS_AT_ONCE = 250


def require_writable(folder: Path, flag: str) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(b"?")
    except OSError as error:
        cause = "a file has that name" if isinstance(error, FileExistsError) else error.strerror
        raise InputError(f'{flag}: cannot write to "{folder}" ({cause}); give another folder') from None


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


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """A hidden folder to fill, which then appears as `folder`, so that no reader sees it half made."""
    draft = folder.with_name(f".{folder.name}.{os.getpid()}.part")
    draft.mkdir(parents=True)
    try:
        yield draft
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def write_manifest(folder: Path, manifest: Manifest) -> None:
    with replacing(folder / FILE_NAME) as draft:
        draft.write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")


def write_complete(
    folder: Path, manifest: Manifest, entries: Iterable[journal.Entry], order: Sequence[str] = ()
) -> None:
    """Write the tables, a batch at a time, and then the manifest that declares them complete.

    `order` lists the case ids, where the rows should not stay as they came.
    """
    statuses: Counter[str] = Counter()
    stream = iter(entries)
    with (
        replacing(folder / RESULTS_FILE) as rows_path,
        replacing(folder / SAMPLES_FILE) as samples_path,
        pq.ParquetWriter(samples_path, SAMPLES) as samples,
    ):
        batches = [to_table([])]
        while batch := list(islice(stream, _ROWS_AT_ONCE)):
            statuses.update(row["status"] for row, _ in batch)
            batches.append(to_table(row for row, _ in batch))
            flat = ({"case_id": row["case_id"], **s._asdict()} for row, taken in batch for s in taken)
            samples.write_table(to_table(flat, SAMPLES))
        rows = pa.concat_tables(batches)
        if order:
            rows = rows.take(pc.sort_indices(pc.index_in(rows["case_id"], pa.array(order))))
        pq.write_table(rows, rows_path)  # one row group reads fastest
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
            with (draft / _PLAN_FILE).open("w", encoding="utf-8") as plan:
                plan.writelines(json.dumps(astuple(case)) + "\n" for case in cases)
                plan.flush()
                os.fsync(plan.fileno())
            write_manifest(draft, manifest)
        return cls(folder, manifest)

    def __enter__(self) -> RunWriter:
        try:
            self._lock.acquire(timeout=0)
        except Timeout:
            raise InputError(f"run {self.manifest.run_id} is still going; wait for it, or stop it") from None
        journal.end_last_line(self._journal)
        return self

    def __exit__(self, *exception: object) -> None:
        self._lock.release()
        if self.manifest.complete:
            (self.folder / _LOCK_FILE).unlink(missing_ok=True)

    def plan(self) -> list[Case]:
        """Every case of the run. It is stored, so that editing the sweep file cannot change a resumed run."""
        path = self.folder / _PLAN_FILE
        try:
            with path.open(encoding="utf-8") as plan:
                cases = [
                    Case(
                        op,
                        tuple(dtypes),
                        tuple(map(tuple, shapes)),
                        inplace,
                        layout,
                        tuple(map(tuple, attrs)),
                        cache,
                    )
                    for op, dtypes, shapes, inplace, layout, attrs, cache in map(json.loads, plan)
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
        (self.folder / _PLAN_FILE).unlink()
