"""Whether `run` will take a sweep that was just written."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from pathlib import Path

from aclbench.importers.cases.candidates import Candidate
from aclbench.model import MAX_CASES
from aclbench.parsing.nodes import LIMIT_BYTES

log = logging.getLogger(__name__)


def warn_if_too_large(sweep: Path, size_bytes: int, candidates: Iterable[Candidate]) -> None:
    count = sum(candidate.case is not None for candidate in candidates)
    if size_bytes > LIMIT_BYTES or count > MAX_CASES:
        log.warning(
            "%s: has %s, and `run` takes at most %s; give fewer paths, or --top",
            sweep,
            f"{count:,} cases in {size_bytes / 2**20:.1f} MiB",
            f"{MAX_CASES:,} in {LIMIT_BYTES / 2**20:g} MiB",
        )
