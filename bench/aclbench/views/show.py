"""A run's rows for a person: the table, what the units are, and what needs attention."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any

import pandas as pd

from aclbench.model import FAILURES
from aclbench.render.tables import number
from aclbench.render.terminal import print_table, say
from aclbench.store.manifest import Manifest
from aclbench.store.schema import records
from aclbench.units import format_bytes, plural, significant

_MOST_REASONS = 20
_SHOWN = (
    *("case_id", "status", "reason", "flags", "query_us", "launch_us"),
    *("device_us", "device_lo_us", "device_hi_us", "gbps", "peak_share", "tflops"),
)
_MARKS = {"noisy": "noisy", "host_bound": "host", "above_roof": ">roof", "unchecked": "unchecked"}
_ROOFS = {
    "user": "given with --peak-gbps",
    "measured": "a large cold copy in this run",
    "table": "the SoC's listed peak",
}
_BACKENDS = {"npu": "NPU", "cuda": "CUDA GPU", "cpu": "CPU"}


def _gbps(value: float | None) -> str:
    return "" if value is None else f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f}"


def _spread(row: dict[str, Any]) -> str:
    if not row["device_us"] or row["device_lo_us"] is None or row["device_hi_us"] is None:
        return ""
    return f"{50 * (row['device_hi_us'] - row['device_lo_us']) / row['device_us']:.1f}"


def _note(row: dict[str, Any]) -> str:
    flags = [_MARKS.get(flag, flag) for flag in (row["flags"] or "").split(",") if flag]
    return " ".join(flags) if row["status"] == "ok" else row["status"]


def heading(manifest: Manifest) -> str:
    """Says what the figures are of, so that none can be taken for another device's."""
    if manifest.source != "measured":
        return f"Run {manifest.run_id}: {manifest.soc}, imported from a {manifest.source}"
    kind = _BACKENDS.get(manifest.backend or "", "")
    software = (
        f", CANN {manifest.cann}" if manifest.cann else f", torch {manifest.torch}" if manifest.torch else ""
    )
    return f"Run {manifest.run_id}: {kind} {manifest.soc}{software}"


def _print_reasons(rows: list[dict[str, Any]]) -> None:
    """One line for each distinct reason, failures first, and one for each flag."""
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    flagged: dict[str, list[str]] = defaultdict(list)
    for row in rows:
        if row["status"] not in ("ok", "planned"):
            groups[row["status"], row["reason"] or "no reason given"].append(row["case_id"])
        for flag in filter(None, (row["flags"] or "").split(",")):
            told = [line for line in (row["reason"] or "").splitlines() if line.startswith(f"{flag}: ")]
            flagged[flag].append(f"{row['case_id']}{''.join(told[:1]).removeprefix(flag)}")
    ordered = sorted(groups.items(), key=lambda group: group[0][0] not in FAILURES)
    for (status, reason), ids in ordered[:_MOST_REASONS]:
        others = f" and {len(ids) - 1:,} more" if len(ids) > 1 else ""
        say(f"{status}: {ids[0]}{others}: {reason}", "red" if status in FAILURES else "")
    if len(ordered) > _MOST_REASONS:
        more = len(ordered) - _MOST_REASONS
        say(f"... and {more:,} more reasons; `aclbench show --format csv` has them all")
    for flag, notes in flagged.items():
        mark = "" if _MARKS.get(flag, flag) == flag else f" ({_MARKS[flag]})"
        say(f"{flag}{mark}: {plural(len(notes), 'case')}, such as {notes[0]}", "yellow")


def _print_counts(rows: list[dict[str, Any]]) -> None:
    counts = Counter(row["status"] for row in rows).most_common()
    say(
        f"{plural(len(rows), 'case')}: " + ", ".join(f"{count:,} {status}" for status, count in counts),
        "bold",
    )


def print_rows(frame: pd.DataFrame, manifest: Manifest) -> None:
    rows = list(records(frame[list(_SHOWN)]))
    say(heading(manifest), "bold")
    print_table(
        [
            "\ncase",
            "query\nus",
            "launch\nus",
            "device\nus",
            "+-\n%",
            "\nGB/s",
            "roof\n%",
            "\nTFLOP/s",
            "\nnote",
        ],
        (
            [
                row["case_id"],
                *(number(row[column]) for column in ("query_us", "launch_us", "device_us")),
                _spread(row),
                _gbps(row["gbps"]),
                "" if row["peak_share"] is None else f"{100 * row['peak_share']:.0f}",
                "" if row["tflops"] is None else f"{row['tflops']:,.{3 if row['tflops'] < 1 else 1}f}",
                _note(row),
            ]
            for row in rows
        ),
        right=range(1, 8),
    )
    say()
    legend = "Times are microseconds a call."
    if frame["device_lo_us"].notna().any():
        legend += " +- is half the 95% interval of the device time."
    if manifest.peak_gbps and manifest.peak_source:
        legend += f" The roof is {significant(manifest.peak_gbps)} GB/s: {_ROOFS[manifest.peak_source]}."
    say(legend)
    _print_reasons(rows)
    _print_counts(rows)


def print_plan(frame: pd.DataFrame) -> None:
    rows = list(records(frame))
    print_table(
        ["case", "out", "bytes", "status"],
        (
            [
                row["case_id"],
                row["out_dtype"] or "",
                "" if row["bytes"] is None else format_bytes(row["bytes"]),
                row["status"],
            ]
            for row in rows
        ),
        right=[2],
    )
    say()
    _print_reasons(rows)
    _print_counts(rows)
