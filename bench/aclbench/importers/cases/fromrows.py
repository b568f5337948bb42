"""A stored profile's rows as rows of the cases that `cases` makes of their kernels."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from aclbench.importers.cases.candidates import Candidate
from aclbench.importers.cases.fromprofile import kernel_candidates, work_of
from aclbench.importers.profile.origins import Origin, origins_of
from aclbench.ops.catalogue import Catalogue
from aclbench.socs import is_mix
from aclbench.store.grouped import grouped
from aclbench.store.manifest import Manifest
from aclbench.store.rows import case_columns, run_columns
from aclbench.store.schema import Row

_OF_A_KERNEL = ("case_id", "op", "api", "dtype", "out_dtype", "shape", "numel", "attrs", "bytes")


class _Mapped(NamedTuple):
    row: Row
    origin: Origin
    candidate: Candidate
    has_company: bool  # its API launched other kinds of kernel too

    @property
    def id(self) -> str:
        return self.candidate.case.id if self.candidate.case else str(self.row["case_id"])


def _likeliest(candidates: Sequence[Candidate], measured: Container[str]) -> Candidate:
    return max(candidates, key=lambda one: (bool(one.case and one.case.id in measured), bool(one.case)))


def _case_row(parts: Sequence[_Mapped], manifest: Manifest, catalogue: Catalogue) -> Row:
    """Its time is the kernels' mean, with their outer tasks, so that the rows add up to the compute time."""
    first, case = parts[0], parts[0].candidate.case
    if case:
        row = case_columns(case, manifest.backend, catalogue, manifest.family)
    else:
        row = {name: first.row[name] for name in _OF_A_KERNEL}
    calls = sum(part.origin.calls for part in parts)
    total_us = sum(p.origin.total_us + p.origin.calls * (p.row["outer_us"] or 0) for p in parts)
    return {
        **run_columns(manifest),
        **row,
        **dict.fromkeys(("cache", "mode", "impl")),
        "status": "ok",
        "flags": "ai_cpu" if any("ai_cpu" in (part.row["flags"] or "") for part in parts) else "",
        "calls": calls,
        "total_us": total_us,
        "device_us": total_us / calls,
        "gbps": row["bytes"] * calls / total_us / 1000 if row.get("bytes") and total_us else None,
        "kernels": " ".join(dict.fromkeys(part.row["case_id"] for part in parts)),
        "has_case": case is not None,
        "remark": next(filter(None, (part.candidate.remark for part in parts)), None),
        "has_company": any(part.has_company for part in parts),
        "lacks_outer": any(is_mix(part.row["core"]) and part.row["outer_us"] is None for part in parts),
    }


def _mapped(rows: Iterable[Row], catalogue: Catalogue, measured: Container[str]) -> list[_Mapped]:
    """Where an older row may stand for several cases, one whose id is among the `measured` is taken."""
    timed = (row for row in rows if row["status"] == "ok" and row["op"] and row["device_us"] is not None)
    origins = [(row, origin) for row in timed for origin in origins_of(row)]
    guesses = [guess for _, origin in origins for guess in origin.guesses]
    kinds: dict[str | None, set[str]] = defaultdict(set)
    for guess in (guess for guess in guesses if guess.api):
        kinds[guess.api].add(work_of(guess.signature.type))
    candidates = iter(kernel_candidates(guesses, catalogue))
    return [
        _Mapped(
            row,
            origin,
            _likeliest(list(islice(candidates, len(origin.guesses))), measured),
            len(kinds[origin.guesses[0].api]) > 1,
        )
        for row, origin in origins
    ]


def profile_rows_candidates(rows: Iterable[Row], catalogue: Catalogue) -> list[Candidate]:
    each = _mapped(rows, catalogue, ())
    return [replace(one.candidate, count=one.origin.calls, total_us=one.origin.total_us) for one in each]


def case_rows(
    rows: Iterable[Row], manifest: Manifest, catalogue: Catalogue, measured: Container[str]
) -> list[Row]:
    """A row for each case, and for each kernel that has none, heaviest first."""
    mapped = _mapped(rows, catalogue, measured)
    found = (_case_row(parts, manifest, catalogue) for parts in grouped(mapped, lambda one: one.id).values())
    return sorted(found, key=lambda row: -row["total_us"])
