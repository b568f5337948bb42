"""`show` and `run`: a run's rows, what the units are, and what needs attention."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import pandas as pd

from aclbench.analysis.impls import alternatives
from aclbench.analysis.sides import compute_roofs_text, roof_text
from aclbench.gate.groups import Row, split
from aclbench.model import FAILURES
from aclbench.render.blocks import Block, Column, Conclusion, Heading, Note, Table
from aclbench.store import roofs
from aclbench.store.manifest import Manifest
from aclbench.store.schema import records
from aclbench.units import and_more, plural, significant, tally
from aclbench.views.columns import (
    BOUND,
    BYTES,
    CALLS,
    CASE,
    DEVICE,
    GBPS,
    LAUNCH,
    QUERY,
    ROOF,
    STATUS,
    TFLOPS,
    share,
)
from aclbench.views.impls import impl_tables
from aclbench.views.step import run_step

_MOST_REASONS = 20
_SHOWN = (
    *("case_id", "status", "reason", "flags", "query_us", "launch_us"),
    *("device_us", "device_lo_us", "device_hi_us", "gbps", "peak_share", "tflops"),
    *("op", "checked_share", *roofs.COLUMNS, "run_id", "source", "mode", "impl"),
)
_MARKS = {"host_bound": "host", "above_roof": ">roof", "ai_cpu": "AI CPU"}
_BACKENDS = {"npu": "NPU", "cuda": "CUDA GPU", "cpu": "CPU"}


def _flags(row: Row) -> list[str]:
    return [flag for flag in (row["flags"] or "").split(",") if flag]


def marks(row: Row) -> list[str]:
    """Its flags, in words that fit a narrow column."""
    return [_MARKS.get(flag, flag) for flag in _flags(row)]


def reason(row: Row) -> str:
    return row["reason"] or "no reason given"


def _spread(row: Row) -> float | None:
    if not row["device_us"] or row["device_lo_us"] is None or row["device_hi_us"] is None:
        return None
    return float((row["device_hi_us"] - row["device_lo_us"]) / row["device_us"] / 2)


def heading(manifest: Manifest) -> Heading:
    """Says what the figures are of, so that none can be taken for another device's."""
    if manifest.source != "measured":
        return Heading(f"Run {manifest.run_id}: {manifest.soc}, imported from a {manifest.source}")
    kind = _BACKENDS.get(manifest.backend or "", "")
    software = (
        f", CANN {manifest.cann}" if manifest.cann else f", torch {manifest.torch}" if manifest.torch else ""
    )
    return Heading(f"Run {manifest.run_id}: {kind} {manifest.soc}{software}")


def reasons(rows: Sequence[Row]) -> Iterator[Note]:
    """One note for each distinct reason, failures first."""
    untimed = (row for row in rows if row["status"] not in ("ok", "planned"))
    groups = split(untimed, lambda row: (row["status"], reason(row)))
    groups.sort(key=lambda group: group[0]["status"] not in FAILURES)
    for group in groups[:_MOST_REASONS]:
        status, cases = group[0]["status"], and_more([row["case_id"] for row in group], 1)
        yield Note(f"{status}: {cases}: {reason(group[0])}", "failure" if status in FAILURES else "plain")
    if (more := len(groups) - _MOST_REASONS) > 0:
        yield Note(f"... and {more:,} more reasons; `aclbench show --format csv` has them all")


def _attention(rows: Sequence[Row]) -> Iterator[Block]:
    yield from reasons(rows)
    flagged: dict[str, list[str]] = defaultdict(list)
    for row in rows:
        for flag in _flags(row):
            told = [line for line in (row["reason"] or "").splitlines() if line.startswith(f"{flag}: ")]
            flagged[flag].append(f"{row['case_id']}{''.join(told[:1]).removeprefix(flag)}")
    for flag, notes in flagged.items():
        mark = f" ({_MARKS[flag]})" if flag in _MARKS else ""
        yield Note(f"{flag}{mark}: {plural(len(notes), 'case')}, such as {notes[0]}", "warning")


def _count(rows: Sequence[Row]) -> Conclusion:
    return Conclusion(f"{plural(len(rows), 'case')}: {tally(Counter(row['status'] for row in rows))}")


def roofs_note(rows: Sequence[Row], manifest: Manifest) -> str:
    """What the column `roof %` is a share of."""
    if not manifest.peak_gbps:
        return ""
    memory = roof_text(manifest.peak_gbps, manifest.peak_source)
    if not (products := [row for row in rows if row["gbps"] and roofs.is_product(row["op"])]):
        return f"The roof is {memory}."
    told = f"The memory roof is {memory}."
    if compute := compute_roofs_text(products):
        told += f" The compute roof is {compute}. A product is set against the lower one, mem or comp."
    if any(row["bound"] is None for row in products):
        told += " A product has no share where its flops or its compute roof are unknown."
    return told


def _rows_view(rows: Sequence[Row], manifest: Manifest) -> Iterator[Block]:
    note = Column("note", lambda row: " ".join(marks(row)) if row["status"] == "ok" else row["status"])
    yield Table([CASE, QUERY, LAUNCH, DEVICE, share("+-\n%", _spread), GBPS, ROOF, BOUND, TFLOPS, note], rows)
    legend = "Times are microseconds a call."
    if any(row["device_lo_us"] is not None for row in rows):
        legend += " +- is half the 95% interval of the device time."
    yield Note(f"{legend} {roofs_note(rows, manifest)}".strip())


def run_view(
    frame: pd.DataFrame, manifest: Manifest, threshold: float = 5, x: str | None = None
) -> Iterator[Block]:
    """`threshold`, in percent, and the named size `x` are for the findings on implementations."""
    rows = list(records(frame[list(_SHOWN)]))
    several = alternatives(rows)
    beside = {row["case_id"] for case in several for row in case.rows.values()}
    yield heading(manifest)
    if (alone := [row for row in rows if row["case_id"] not in beside]) or not several:
        yield from _rows_view(alone, manifest)
    yield from impl_tables(several)
    if several or any(row["mode"] == "graph" for row in rows):
        from aclbench.views.wins import impl_findings  # loads matplotlib, which a plain table does without

        yield from impl_findings(frame, threshold, x)
    if partly := [row for row in rows if 0 < (row["checked_share"] or 0) < 1]:
        least = min(partly, key=lambda row: row["checked_share"])
        yield Note(
            f"Checked in part, to save time: {plural(len(partly), 'case')}, down to "
            f"{significant(100 * least['checked_share'], 2)}% of the result of {least['case_id']}."
        )
    yield from _attention(rows)
    yield from run_step(frame, manifest)
    yield _count(rows)


def plan_view(frame: pd.DataFrame) -> Iterator[Block]:
    rows = list(records(frame))
    yield Table([CASE, Column("out", "out_dtype"), BYTES, CALLS, STATUS], rows)
    yield from _attention(rows)
    yield _count(rows)
