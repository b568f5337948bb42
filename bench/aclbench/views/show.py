"""`show`, and `run` of a few cases: the rows, what the units are, and what needs attention."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from aclbench.analysis.cautions import compute_roofs_text, roof_text
from aclbench.analysis.impls import alternatives
from aclbench.analysis.sides import Side
from aclbench.model import FAILURES
from aclbench.render.blocks import Block, Column, Conclusion, Heading, Note, Statement, Table
from aclbench.store import roofs
from aclbench.store.grouped import split
from aclbench.store.manifest import Manifest
from aclbench.store.schema import Row, flags_of, records
from aclbench.units import MIB, and_more, format_bytes, plural, significant, tally
from aclbench.views.columns import (
    BOUND,
    BYTES,
    CALLS,
    CASE,
    DEVICE,
    GBPS,
    LAUNCH,
    PEAK,
    QUERY,
    ROOF,
    STATUS,
    TFLOPS,
    WORKSPACE,
    share,
)
from aclbench.views.impls import impl_tables
from aclbench.views.step import planned_steps_view, run_steps
from aclbench.views.wins import launch_findings, untuned

_MOST_REASONS = 20
# A workspace is worth a word from this size on, if it is this many times what the call reads and writes.
_LARGE_WORKSPACE, _WORKSPACE_TIMES = MIB, 2
_MARKS = {"host_bound": "host", "above_roof": ">roof", "ai_cpu": "AI CPU"}
_BACKENDS = {"npu": "NPU", "cuda": "CUDA GPU", "cpu": "CPU"}


def marks(row: Row) -> list[str]:
    """Its flags, in words that fit a narrow column."""
    return [_MARKS.get(flag, flag) for flag in flags_of(row)]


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


def reasons(rows: Sequence[Row], most: int = _MOST_REASONS, command: str = "aclbench show") -> Iterator[Note]:
    """One note for each distinct reason, failures first."""
    untimed = (row for row in rows if row["status"] not in ("ok", "planned"))
    groups = split(untimed, lambda row: (row["status"], reason(row)))
    groups.sort(key=lambda group: group[0]["status"] not in FAILURES)
    for group in groups[:most]:
        status, cases = group[0]["status"], and_more([row["case_id"] for row in group], 1)
        yield Note(f"{status}: {cases}: {reason(group[0])}", "failure" if status in FAILURES else "plain")
    if (more := len(groups) - most) > 0:
        yield Note(f"... and {plural(more, 'more reason')}; `{command} --format csv` has them all")


def cautions(rows: Sequence[Row]) -> Iterator[Note]:
    flagged: dict[str, list[str]] = defaultdict(list)
    for row in rows:
        for flag in flags_of(row):
            told = [line for line in (row["reason"] or "").splitlines() if line.startswith(f"{flag}: ")]
            flagged[flag].append(f"{row['case_id']}{''.join(told[:1]).removeprefix(flag)}")
    for flag, notes in flagged.items():
        mark = f" ({_MARKS[flag]})" if flag in _MARKS else ""
        yield Note(f"{flag}{mark}: {plural(len(notes), 'case')}, such as {notes[0]}", "warning")


def status_count(rows: Sequence[Row]) -> Conclusion:
    return Conclusion(f"{plural(len(rows), 'case')}: {tally(Counter(row['status'] for row in rows))}")


def roofs_note(rows: Sequence[Row], manifest: Manifest) -> str:
    """What the column `roof %` is a share of."""
    if not manifest.peak_gbps:
        return ""
    memory = roof_text(manifest.peak_gbps, manifest.peak_source)
    if not (products := [row for row in rows if row["gbps"] and roofs.is_product(row)]):
        return f"The roof is {memory}."
    told = f"The memory roof is {memory}."
    if compute := compute_roofs_text(products):
        told += f" The compute roof is {compute}. A product is set against the lower one, mem or comp."
    if any(row["bound"] is None for row in products):
        told += " A product has no share where its flops or its compute roof are unknown."
    return told


def _rows_view(rows: Sequence[Row], manifest: Manifest) -> Iterator[Block]:
    note = Column("note", lambda row: " ".join(marks(row)) if row["status"] == "ok" else row["status"])
    yield Table(
        [
            CASE,
            QUERY,
            LAUNCH,
            DEVICE,
            share("+-\n%", _spread),
            GBPS,
            ROOF,
            BOUND,
            TFLOPS,
            WORKSPACE,
            PEAK,
            note,
        ],
        rows,
    )
    legend = "Times are microseconds a call."
    if any(row["device_lo_us"] is not None for row in rows):
        legend += " +- is half the 95% interval of the device time."
    yield Note(f"{legend} {roofs_note(rows, manifest)}".strip())


def workspace_finding(rows: Sequence[Row]) -> list[str]:
    large = [
        row
        for row in rows
        if row["bytes"]
        and (row["workspace_bytes"] or 0) >= max(_LARGE_WORKSPACE, _WORKSPACE_TIMES * row["bytes"])
    ]
    if not large:
        return []
    most = max(large, key=lambda row: (row["workspace_bytes"], row["bytes"]))
    others = list(dict.fromkeys(row["op"] for row in large if row["op"] != most["op"]))
    also = f" Cases of {and_more(others, 3)} ask for {_WORKSPACE_TIMES} times or more too." if others else ""
    return [
        f"{most['case_id']} asks for {format_bytes(most['workspace_bytes'])} of workspace, "
        f"{significant(most['workspace_bytes'] / most['bytes'], 2)} times the {format_bytes(most['bytes'])} "
        f"that it reads and writes.{also}"
    ]


def partly_checked(rows: Sequence[Row]) -> Iterator[Note]:
    if partly := [row for row in rows if 0 < (row["checked_share"] or 0) < 1]:
        least = min(partly, key=lambda row: row["checked_share"])
        yield Note(
            f"Checked in part, to save time: {plural(len(partly), 'case')}, down to "
            f"{significant(100 * least['checked_share'], 2)}% of the result of {least['case_id']}."
        )


def run_view(side: Side, threshold: float = 0.05, x: str | None = None) -> Iterator[Block]:
    """`threshold` and the named size `x` are for the findings on implementations."""
    rows, manifest = side.records, side.manifest
    several = alternatives(rows)
    beside = {row["case_id"] for case in several for row in case.rows.values()}
    of_model = any(step.plan.tokens for step in side.steps)  # whose answer comes first
    yield heading(manifest)
    yield from run_steps(side) if of_model else ()
    if (alone := [row for row in rows if row["case_id"] not in beside]) or not several:
        yield from _rows_view(alone, manifest)
    yield from impl_tables(alternatives(untuned(side, threshold).records))
    yield from launch_findings(side, threshold, x)
    yield from map(Note, workspace_finding(rows))
    yield from partly_checked(rows)
    yield from reasons(rows)
    yield from cautions(rows)
    yield from () if of_model else run_steps(side)
    yield status_count(rows)


def steps_view(side: Side) -> Iterator[Block]:
    """With every step and every operator."""
    yield heading(side.manifest)
    for block in run_steps(side):
        if isinstance(block, Statement):
            yield replace(block, table=block.table and replace(block.table, most=None))
        elif isinstance(block, Table):
            yield replace(block, most=None)


def plan_view(frame: pd.DataFrame, side: Side | None = None) -> Iterator[Block]:
    rows = list(records(frame))
    if side and any(step.plan.tokens or step.floor_us for step in side.steps):
        yield from planned_steps_view(side)
    yield Table([CASE, Column("out", "out_dtype"), BYTES, CALLS, STATUS], rows)
    yield from reasons(rows, command="--dry-run")
    yield from cautions(rows)
    yield status_count(rows)
