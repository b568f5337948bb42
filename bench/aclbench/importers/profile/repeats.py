"""Whether two runs are of one capture, read from different files or by different releases."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta

from aclbench.importers.profile.kernels import identify
from aclbench.store.grouped import grouped
from aclbench.store.manifest import Manifest
from aclbench.store.schema import PIPES, Row

_FORMS = ("statistic", None, "kernels", "database")  # the first releases noted none
_ROUNDING_US = 0.001


def may_be_one(first: Manifest, second: Manifest) -> bool:
    """By the manifests alone. A file without start times, such as op_statistic.csv, may be of any day."""
    undated = first.import_note("dated") is False or second.import_note("dated") is False
    together = undated or abs(first.time - second.time) < timedelta(seconds=1)
    return together and first.source == second.source == "profile" and first.soc == second.soc


def _by_type(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """As this release names types and tells collectives."""
    timed = [row for row in rows if row.get("total_us") is not None and row.get("calls")]
    kernels = [row for row in timed if not identify(row["op"], "", "")[-1]]
    return grouped(kernels, lambda row: identify(row["op"], "", "")[1])


def _agree(first: Sequence[Row], second: Sequence[Row]) -> bool:
    calls, other_calls = (sum(row["calls"] for row in rows) for rows in (first, second))
    us, other_us = (sum(row["total_us"] for row in rows) for rows in (first, second))
    shapes = [{(row["dtype"], row["shape"]) for row in rows if row["shape"]} for rows in (first, second)]
    alike = shapes[0] == shapes[1] or not all(shapes)
    return alike and calls == other_calls and abs(us - other_us) <= _ROUNDING_US * (calls + 0.5)


def same_kernels(first: Sequence[Row], second: Sequence[Row]) -> bool:
    ours, theirs = _by_type(first), _by_type(second)
    return bool(ours) and ours.keys() == theirs.keys() and all(_agree(ours[k], theirs[k]) for k in ours)


def detail(manifest: Manifest, rows: Sequence[Row]) -> tuple[int, ...]:
    """Greater for the reading of a capture that tells more."""
    has = (
        any(row.get(name) is not None for row in rows for name in names)
        for names in (["shape"], PIPES, ["launch_us"])
    )
    form = manifest.import_note("form")
    return (*has, _FORMS.index(form) if form in _FORMS else len(_FORMS))
