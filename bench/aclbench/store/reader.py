"""Finding and reading stored runs."""

from __future__ import annotations

import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from aclbench.errors import InputError, NothingToDo, quote, unknown
from aclbench.socs import canonical_soc
from aclbench.store import journal
from aclbench.store.manifest import FILE_NAME, Damaged, Manifest, read_manifest
from aclbench.store.schema import ROWS, SAMPLES, to_table
from aclbench.store.writer import RESULTS_FILE, SAMPLES_FILE

PathLike = str | os.PathLike[str]

log = logging.getLogger(__name__)


def results_folder(given: PathLike | None) -> Path:
    return Path(given or os.environ.get("ACLBENCH_RESULTS") or "results").expanduser()


def _read_parquet(path: Path, schema: pa.Schema, columns: Sequence[str] | None) -> pa.Table:
    """The wanted columns. One that was added after the run was stored is null."""
    wanted = pa.schema([schema.field(name) for name in columns or schema.names])
    try:
        with pq.ParquetFile(path) as file:
            stored = set(file.schema_arrow.names)
            if "case_id" not in stored:
                raise ValueError("it has no column case_id")
            table = file.read([name for name in wanted.names if name in stored], use_threads=False)
        arrays = [table[f.name] if f.name in stored else pa.nulls(len(table), f.type) for f in wanted]
        return pa.Table.from_arrays(arrays, schema=wanted)
    except (OSError, ValueError, pa.ArrowException) as error:
        raise Damaged(f"{path}: cannot be read ({error})") from None


@dataclass(frozen=True)
class StoredRun:
    folder: Path
    manifest: Manifest
    superseded: bool = False  # a merged run holds its rows

    @property
    def id(self) -> str:
        return self.manifest.run_id

    @property
    def is_confirmation(self) -> bool:
        return "confirms" in self.manifest.labels

    @property
    def is_aside(self) -> bool:
        """`latest` and baselines skip such a run, whose cases another run stands for."""
        return self.is_confirmation or self.superseded

    def _is_tabled(self) -> bool:
        # A run may have finished, and dropped its journal, since its manifest was read.
        gone = not (self.folder / journal.FILE_NAME).exists()
        return self.manifest.complete or (gone and (self.folder / RESULTS_FILE).exists())

    def rows(self, columns: Sequence[str] | None = None) -> pa.Table:
        if self._is_tabled():
            return _read_parquet(self.folder / RESULTS_FILE, ROWS, columns)
        path = self.folder / journal.FILE_NAME
        try:
            return to_table(row for row, _ in journal.read(path)).select(columns or ROWS.names)
        except (OSError, pa.ArrowException) as error:
            raise Damaged(f"{path}: cannot be read ({error})") from None

    def samples(self) -> pa.Table:
        if not self._is_tabled():
            entries = journal.read(self.folder / journal.FILE_NAME)
            flat = ({"case_id": row["case_id"], **s._asdict()} for row, taken in entries for s in taken)
            return to_table(flat, SAMPLES)
        path = self.folder / SAMPLES_FILE
        return _read_parquet(path, SAMPLES, None) if path.exists() else to_table([], SAMPLES)

    def statuses(self) -> dict[str, int]:
        if self.manifest.complete:
            return self.manifest.statuses
        return dict(Counter(self.rows(["status"])["status"].to_pylist()))


def open_run(folder: Path) -> StoredRun:
    return StoredRun(folder, read_manifest(folder))


def readable(
    runs: Iterable[StoredRun], columns: Sequence[str] | None = None
) -> Iterator[tuple[StoredRun, pa.Table]]:
    """Each run with its rows. A damaged one costs a warning."""
    for run in runs:
        try:
            yield run, run.rows(columns)
        except Damaged as error:
            log.warning("left out a damaged run: %s", error)


def join(tables: Iterable[pa.Table]) -> pa.Table:
    return pa.concat_tables(list(tables) or [to_table([])])


class Store:
    """A results folder."""

    def __init__(self, folder: PathLike | None = None) -> None:
        self.folder = results_folder(folder)

    @cached_property
    def runs(self) -> list[StoredRun]:
        """Every run, oldest first. A damaged folder costs a warning; a copied one counts once."""
        try:
            folders = sorted(self.folder.iterdir())
        except FileNotFoundError:
            return []
        except OSError as error:
            raise InputError(
                f'--results: cannot read "{self.folder}" ({error.strerror}); give a results folder'
            ) from None
        found: dict[str, StoredRun] = {}
        for folder in folders:
            marks = (FILE_NAME, RESULTS_FILE, journal.FILE_NAME)
            if folder.name.startswith(".") or not any(os.path.exists(folder / name) for name in marks):
                continue
            try:
                run = open_run(folder)
            except Damaged as error:
                log.warning("left out a damaged run: %s", error)
                continue
            if run.id not in found or run.manifest.complete > found[run.id].manifest.complete:
                found[run.id] = run
        merged = {run_id for run in found.values() for run_id in run.manifest.merged}
        marked = (replace(run, superseded=run.id in merged) for run in found.values())
        return sorted(marked, key=lambda run: (run.manifest.time, run.id))

    def find(self, reference: PathLike = "latest") -> StoredRun:
        """The run that `reference` names: latest, latest~N, soc:NAME, label:KEY=VALUE, an id or a folder."""
        text = os.fspath(reference).strip()
        latest = re.fullmatch(r"latest(?:~(\d{1,9}))?", text)
        if not latest and os.path.exists(Path(text).expanduser() / FILE_NAME):
            return open_run(Path(text).expanduser())
        if not self.runs:
            empty = f'no runs in "{self.folder}"; make one with `aclbench run`, or give --results'
            raise NothingToDo(empty) if latest else InputError(f"run {quote(text)}: {empty}")
        main = [run for run in self.runs if not run.is_aside]
        if latest:
            back = int(latest[1] or 0)
            if back >= len(main):
                raise InputError(
                    f'run {quote(text)}: "{self.folder}" has only {len(main)}; see `aclbench runs`'
                )
            return main[-1 - back]
        if text.startswith("soc:"):
            return self._by_soc(text.removeprefix("soc:"), main)
        if text.startswith("label:"):
            return self._by_label(text.removeprefix("label:"), main)
        return self._by_id(text)

    def _by_soc(self, name: str, runs: list[StoredRun]) -> StoredRun:
        for run in reversed(runs):
            if canonical_soc(run.manifest.soc).lower() == canonical_soc(name).lower():
                return run
        raise unknown(f'SoC in "{self.folder}"', name, [run.manifest.soc for run in runs])

    def _by_label(self, label: str, runs: list[StoredRun]) -> StoredRun:
        key, _, value = label.partition("=")
        for run in reversed(self.runs if key == "confirms" else runs):
            if run.manifest.labels.get(key) == value:
                return run
        known = [f"{k}={v}" for run in runs for k, v in run.manifest.labels.items()]
        raise unknown("label", label, known, "write label:KEY=VALUE; `aclbench runs` lists the labels")

    def _by_id(self, prefix: str) -> StoredRun:
        exact = [run for run in self.runs if prefix in (run.id, run.folder.name)]
        found = exact or [run for run in self.runs if prefix and run.id.startswith(prefix)]
        if len(found) > 1:
            some = ", ".join(run.id for run in found[-3:])
            raise InputError(
                f"run {quote(prefix)} fits {len(found)} runs, such as {some}; give more of the id"
            )
        if not found:
            raise InputError(f'no run {quote(prefix)} in "{self.folder}"; `aclbench runs` lists them')
        return found[0]
