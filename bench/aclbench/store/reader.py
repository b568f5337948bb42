"""Finding and reading stored runs."""

from __future__ import annotations

import json
import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from aclbench.errors import InputError, NothingToDo, quote, unknown
from aclbench.socs import canonical_soc
from aclbench.store import journal
from aclbench.store.manifest import FILE_NAME, Damaged, Manifest, NewerFormat, read_manifest
from aclbench.store.schema import ROWS, SAMPLES, to_table
from aclbench.store.writer import RESULTS_FILE, SAMPLES_FILE

PathLike = str | os.PathLike[str]

log = logging.getLogger(__name__)


def results_folder(given: PathLike | None) -> Path:
    return Path(given or os.environ.get("ACLBENCH_RESULTS") or "results").expanduser()


def _read_parquet(
    path: Path, manifest: Manifest, schema: pa.Schema, columns: Sequence[str] | None
) -> pa.Table:
    """The wanted columns. One that was added after the run was stored is null."""
    wanted = pa.schema([schema.field(name) for name in columns or schema.names])
    try:
        with pq.ParquetFile(pa.BufferReader(manifest.read_file(path))) as file:
            stored = set(file.schema_arrow.names)
            if "case_id" not in stored:
                raise ValueError("it has no column case_id")
            table = file.read([name for name in wanted.names if name in stored], use_threads=False)
        arrays = [table[f.name] if f.name in stored else pa.nulls(len(table), f.type) for f in wanted]
        return pa.Table.from_arrays(arrays, schema=wanted)
    except (OSError, ValueError, pa.ArrowException) as error:
        raise Damaged(f"{path}: cannot be read ({getattr(error, 'strerror', None) or error})") from None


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
            return _read_parquet(self.folder / RESULTS_FILE, self.manifest, ROWS, columns)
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
        return _read_parquet(path, self.manifest, SAMPLES, None) if path.exists() else to_table([], SAMPLES)

    def damage(self) -> Damaged | None:
        """What keeps its rows or samples from being read."""
        try:
            self.rows()
            self.samples()
        except Damaged as error:
            return error
        return None

    def statuses(self) -> dict[str, int]:
        if self.manifest.complete:
            return self.manifest.statuses
        return dict(Counter(self.rows(["status"])["status"].to_pylist()))


@dataclass(frozen=True)
class UnreadableRun:
    """A folder whose manifest is damaged or of a newer format. `run` is what can still be made out."""

    error: InputError
    time: datetime
    run: StoredRun | None = None

    @classmethod
    def at(cls, folder: Path, error: InputError) -> UnreadableRun:
        with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
            manifest = Manifest.model_validate(json.loads((folder / FILE_NAME).read_bytes()))
            return cls(error, manifest.time, StoredRun(folder, manifest))
        with suppress(ValueError):  # an id is cut to the second, so its run may be that much later
            named = datetime.strptime(folder.name[:15], "%Y%m%d-%H%M%S")
            return cls(error, named.replace(microsecond=999_999, tzinfo=timezone.utc))
        return cls(error, datetime.fromtimestamp(folder.stat().st_mtime, timezone.utc))


def open_run(folder: Path) -> StoredRun:
    run = StoredRun(folder, read_manifest(folder))
    if run.manifest.altered:
        log.warning(
            '%s: has been edited or damaged; import a good copy, or remove its line "checksum"',
            folder / FILE_NAME,
        )
    return run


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
    def _contents(self) -> tuple[list[StoredRun], dict[str, UnreadableRun]]:
        try:
            folders = sorted(self.folder.iterdir())
        except FileNotFoundError:
            folders = []
        except OSError as error:
            raise InputError(
                f'--results: cannot read "{self.folder}" ({error.strerror}); give a results folder'
            ) from None
        found: dict[str, StoredRun] = {}
        unreadable: dict[str, UnreadableRun] = {}
        for folder in folders:
            marks = (FILE_NAME, RESULTS_FILE, journal.FILE_NAME)
            if folder.name.startswith(".") or not any(os.path.exists(folder / name) for name in marks):
                continue
            try:
                run = open_run(folder)
            except (Damaged, NewerFormat) as error:
                log.warning(
                    "left out a %s run: %s", "damaged" if isinstance(error, Damaged) else "newer", error
                )
                unreadable[folder.name] = UnreadableRun.at(folder, error)
                continue
            if run.id not in found or run.manifest.complete > found[run.id].manifest.complete:
                found[run.id] = run
        whole = {run.id for run in found.values() if run.manifest.complete}
        unreadable = {name: other for name, other in unreadable.items() if name not in whole}
        merged = {run_id for run in found.values() for run_id in run.manifest.merged}
        marked = (replace(run, superseded=run.id in merged) for run in found.values())
        return sorted(marked, key=lambda run: (run.manifest.time, run.id)), unreadable

    @property
    def runs(self) -> list[StoredRun]:
        """Every run, oldest first. An unreadable folder costs a warning; a copied one counts once."""
        return self._contents[0]

    @property
    def unreadable(self) -> dict[str, UnreadableRun]:
        """By the folder's name. One of which a good copy lies beside it does not count."""
        return self._contents[1]

    def find(
        self, reference: PathLike = "latest", counts: Callable[[StoredRun], bool] = lambda run: True
    ) -> StoredRun:
        """The run that `reference` names: latest, latest~N, soc:NAME, label:KEY=VALUE, an id or a folder.

        `counts` narrows the runs among which `latest` and `soc:` choose.
        """
        text = os.fspath(reference).strip()
        latest = re.fullmatch(r"latest(?:~(\d{1,9}))?", text)
        if not latest and os.path.exists(Path(text).expanduser() / FILE_NAME):
            return open_run(Path(text).expanduser())
        if not self.runs and not self.unreadable:
            empty = f'no runs in "{self.folder}"; make one with `aclbench run`, or give --results'
            raise NothingToDo(empty) if latest else InputError(f"run {quote(text)}: {empty}")
        if latest:
            if run := self._latest(text, counts, int(latest[1] or 0)):
                return run
            count = sum(counts(run) and not run.is_aside for run in self.runs)
            raise InputError(f'run {quote(text)}: "{self.folder}" has only {count}; see `aclbench runs`')
        if text.startswith("soc:"):
            return self._by_soc(text, counts)
        return self._by_label(text) if text.startswith("label:") else self._by_id(text)

    def _latest(
        self, reference: str, fits: Callable[[StoredRun], bool], back: int = 0, aside_too: bool = False
    ) -> StoredRun | None:
        """An unreadable run keeps its place, so that the run before it is never taken for it."""
        places: list[tuple[datetime, StoredRun | None, InputError | None]] = [
            *((run.manifest.time, run, None) for run in self.runs),
            *((other.time, other.run, other.error) for other in self.unreadable.values()),
        ]
        fitting = [
            (run, error)
            for _, run, error in sorted(places, key=lambda place: place[0])
            if run is None or (fits(run) and (aside_too or not run.is_aside))
        ]
        run, error = fitting[-1 - back] if back < len(fitting) else (None, None)
        if error:
            raise type(error)(f"run {quote(reference)}: {error}; to take another run, give its id")
        return run

    def _by_soc(self, reference: str, counts: Callable[[StoredRun], bool]) -> StoredRun:
        name = reference.removeprefix("soc:")
        wanted = canonical_soc(name).lower()
        if run := self._latest(
            reference, lambda r: counts(r) and canonical_soc(r.manifest.soc).lower() == wanted
        ):
            return run
        raise unknown(f'SoC in "{self.folder}"', name, [run.manifest.soc for run in self.runs if counts(run)])

    def _by_label(self, reference: str) -> StoredRun:
        label = reference.removeprefix("label:")
        key, _, value = label.partition("=")
        if run := self._latest(
            reference, lambda r: r.manifest.labels.get(key) == value, 0, key == "confirms"
        ):
            return run
        known = [f"{k}={v}" for run in self.runs if not run.is_aside for k, v in run.manifest.labels.items()]
        raise unknown("label", label, known, "write label:KEY=VALUE; `aclbench runs` lists the labels")

    def _by_id(self, prefix: str) -> StoredRun:
        exact = [run for run in self.runs if prefix in (run.id, run.folder.name)]
        found = exact or [run for run in self.runs if prefix and run.id.startswith(prefix)]
        for name, other in () if exact or not prefix else self.unreadable.items():
            if name.startswith(prefix):
                raise other.error
        if len(found) > 1:
            some = ", ".join(run.id for run in found[-3:])
            raise InputError(
                f"run {quote(prefix)} fits {len(found)} runs, such as {some}; give more of the id"
            )
        if not found:
            raise InputError(f'no run {quote(prefix)} in "{self.folder}"; `aclbench runs` lists them')
        return found[0]
