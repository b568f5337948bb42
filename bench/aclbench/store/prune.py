"""Dropping old runs' raw samples. Their rows, which are all that tracking reads, stay."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from datetime import datetime

from aclbench.errors import InputError, quote
from aclbench.store.reader import StoredRun
from aclbench.store.writer import SAMPLES_FILE

_DAYS = {"h": 1 / 24, "d": 1, "w": 7}


def parse_age(value: str | float) -> float:
    """Days, from a number of them or from text such as `30d`, `8w` or `12h`."""
    found = re.fullmatch(r"(\d{1,5}(?:\.\d*)?) *(h|hours?|d|days?|w|weeks?)?", str(value).strip().lower())
    if not found:
        raise InputError(f"--older-than: {quote(value)} is not an age; write it like 30d, 8w or 12h")
    return float(found[1]) * _DAYS[(found[2] or "d")[0]]


def prunable(runs: Iterable[StoredRun], before: datetime) -> Iterator[tuple[StoredRun, int]]:
    """The runs with samples to drop, and their bytes. An unfinished run needs its journal to be resumed."""
    for run in runs:
        path = run.folder / SAMPLES_FILE
        if run.manifest.complete and run.manifest.time < before and path.is_file():
            yield run, path.stat().st_size


def drop_samples(run: StoredRun) -> None:
    path = run.folder / SAMPLES_FILE
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f'cannot remove "{path}" ({error.strerror}); check who owns the store') from None
