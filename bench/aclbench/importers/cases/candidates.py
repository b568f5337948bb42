"""What becomes of each kernel, recorded call or vendor's case on its way into a sweep."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from aclbench.model import Case


@dataclass(frozen=True)
class Candidate:
    name: str  # the operator, as its source spells it
    case: Case | None  # None if it is left out
    remark: str | None = None  # why it is left out, or how the case differs from it
    count: int = 1
    total_us: float | None = None  # of a profile's kernels
    spelled: Mapping[str, str] = field(default_factory=dict)  # a `shape` with names, or an `impl` in full


def merge(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Each case once, heaviest first. Those with no time keep their order."""
    merged: dict[object, Candidate] = {}
    for new in candidates:
        key = new.case.id if new.case else (new.name, new.remark)
        if old := merged.get(key):
            times = [time for time in (old.total_us, new.total_us) if time is not None]
            total_us = sum(times) if times else None
            new = replace(
                old, remark=old.remark or new.remark, count=old.count + new.count, total_us=total_us
            )
        merged[key] = new
    return sorted(merged.values(), key=lambda candidate: -(candidate.total_us or 0))


def keep_top(candidates: list[Candidate], top: int) -> list[Candidate]:
    kept = [candidate for candidate in candidates if candidate.case]
    beyond = (replace(candidate, case=None, remark=f"beyond --top {top}") for candidate in kept[top:])
    return merge([*kept[:top], *beyond, *(candidate for candidate in candidates if not candidate.case)])
