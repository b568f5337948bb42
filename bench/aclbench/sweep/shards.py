"""A sweep in disjoint parts, for CI matrices and job arrays."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from aclbench.errors import InputError, quote
from aclbench.model import Case


def _digest(texts: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Shard:
    index: int  # from 1
    count: int

    def holds(self, case: Case) -> bool:
        """Goes by the id alone, so a case stays in its shard as the sweep changes. Twins stay together."""
        return (
            int(_digest([replace(case, cache="cold", mode="eager", impl="").id]), 16) % self.count
            == self.index - 1
        )

    def describe(self, whole: Sequence[Case]) -> dict[str, Any]:
        """For the manifest: enough for `merge` to tell that shards belong together."""
        sweep = _digest(sorted(f"{case.id} {case.calls}" if case.calls else case.id for case in whole))
        return {"index": self.index, "count": self.count, "cases": len(whole), "sweep": sweep}


def parse_shard(value: str | Sequence[int]) -> Shard:
    text = value if isinstance(value, str) else "/".join(map(str, value))
    match = re.fullmatch(r"\s*(\d{1,6})\s*/\s*(\d{1,6})\s*", text, re.ASCII)
    if match is None or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f"--shard: {quote(text)} is not I/N with I from 1 to N; write it like 1/4")
    return Shard(int(match[1]), int(match[2]))
