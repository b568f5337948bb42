"""What a run's folder holds for a function's author: its output, and the tensors of its wrong cases."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Iterable
from pathlib import Path

from aclbench.errors import legible
from aclbench.units import MIB

LOG_FILE, _WRONG = "output.log", "wrong"
_MOST_BYTES = 256 * MIB  # of one run's wrong cases

log = logging.getLogger(__name__)


def _add(path: Path, data: bytes, mode: str) -> None:
    """The rows matter more, so a failure stops nothing."""
    try:
        path.parent.mkdir(exist_ok=True)
        with path.open(mode) as file:
            file.write(data)
    except OSError as error:
        log.warning("%s is not kept (%s)", path, error.strerror)


def keep_output(folder: Path, outputs: Iterable[Iterable[bytes]]) -> None:
    if text := b"".join(line for lines in outputs for line in list(lines)):
        _add(folder / LOG_FILE, text, "ab")


def evidence_path(folder: Path, case_id: str) -> Path:
    return folder / _WRONG / f"{hashlib.sha256(legible(case_id).encode()).hexdigest()[:12]}.npz"


def keep_evidence(folder: Path, case_id: str, data: bytes) -> None:
    if sum(path.stat().st_size for path in (folder / _WRONG).glob("*.npz")) + len(data) <= _MOST_BYTES:
        _add(evidence_path(folder, case_id), data, "wb")
