"""The catalogue, the list of runs and the doctor's findings, for people."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Callable
from typing import Any

import pandas as pd

from aclbench.errors import printable
from aclbench.render.terminal import print_table, say
from aclbench.store.schema import Row, records
from aclbench.units import plural

_DETAILED_ROWS = 4
_TAKEN_TOGETHER = {
    "float16,bfloat16,float32": "floats",
    "int8,uint8,int16,int32,int64": "ints",
    "int32,int8,uint8,int16,int64": "ints",
    "complex64,complex128": "complex",
}
_INSTALLED = {
    "ready": "agree with their headers",
    "no header": "have no header, so their signatures are unchecked",
    "mismatch": "differ from their headers, and will not be called",
    "not installed": "are in the catalogue but in no library, and will be `unsupported`",
    "not in catalogue": "are not in the catalogue; --ops-file adds one, and --format csv has its signature",
}


def print_ops(frame: pd.DataFrame) -> None:
    rows = list(records(frame))
    brief = len(rows) > _DETAILED_ROWS

    def dtypes(text: str) -> str:
        for names, word in _TAKEN_TOGETHER.items() if brief else ():
            text = text.replace(names, word)
        return text

    def where(row: dict[str, Any]) -> str:
        return {True: "yes", False: "no"}.get(row["documented"], str(row["families"]))

    by_group = _grouped(rows, lambda row: row["group"].partition(",")[0])
    for group, own in by_group.items():
        say(group, "bold")
        print_table(
            ["entry point", "dtypes", "attrs", "documented"],
            ([row["api"], dtypes(row["dtypes"]), row["attrs"].replace(",", "\n"), where(row)] for row in own),
            whole=[0, 2],
        )
        say()
    for row in () if brief else rows:
        say(f"{row['api']}{': ' * bool(row['summary'])}{row['summary']}", "bold")
        say(f"{row['api']}GetWorkspaceSize{row['signature']}")
        say()
    if brief:
        say("floats: float16, bfloat16, float32. ints: int8, uint8, int16, int32, int64.")
    if not all(row["families"] for row in rows):
        say("Where `documented` is blank or absent, any dtype is tried, and CANN decides.")
    say(f"{plural(len(rows), 'entry point')} of {plural(frame['op'].nunique(), 'operator')}")


def print_installed(frame: pd.DataFrame) -> None:
    by_status = _grouped(list(records(frame)), lambda row: row["status"])
    for status, meaning in _INSTALLED.items():
        if own := by_status.get(status):
            say(f"{status} ({len(own)}): these {meaning}", "bold")
            for library, rows in _grouped(own, lambda row: row["library"] or "").items():
                names = ", ".join(row["api"] for row in rows)
                say(f"{library}: {names}" if library else names)
            for row in own if status == "mismatch" else ():
                say(row["reason"])
            say()
    counts = (f"{len(by_status[status])} {status}" for status in _INSTALLED if status in by_status)
    say(f"{plural(len(frame), 'entry point')}: {', '.join(counts)}")


def _grouped(rows: list[Row], key: Callable[[Row], str]) -> dict[str, list[Row]]:
    return {name: [row for row in rows if key(row) == name] for name in dict.fromkeys(map(key, rows))}


def print_runs(frame: pd.DataFrame) -> None:
    def notes(row: dict[str, Any]) -> str:
        parts = (
            "" if row["complete"] else f"incomplete ({row['rows']}/{row['cases']})",
            "" if row["source"] == "measured" else f"imported {row['source']}",
            f"CANN {row['cann']}" if row["cann"] else "",
            row["labels"],
        )
        return "\n".join(filter(None, parts))

    if not frame.empty:
        rows = ([r["run_id"], r["soc"], str(r["ok"]), str(r["failed"]), notes(r)] for r in records(frame))
        print_table(["run", "SoC", "ok", "failed", "notes"], rows, right=[2, 3], whole=[0])


def print_findings(frame: pd.DataFrame) -> None:
    """Plain text at a fixed width, to paste into a bug report."""
    width = max(map(len, frame["check"]))
    for row in records(frame):
        lead = f"{row['level']:<8}{row['check']:<{width}}  "
        lines = printable(row["detail"]).splitlines() + ([f"-> {row['remedy']}"] if row["remedy"] else [])
        for line in lines:
            indent = " " * len(lead)
            print(
                textwrap.fill(
                    line,
                    80,
                    initial_indent=lead,
                    subsequent_indent=indent,
                    break_long_words=False,
                    break_on_hyphens=False,
                )
            )
            lead = indent
    levels = Counter(frame["level"])
    say()
    say(f"{plural(levels['problem'], 'problem')}, {plural(levels['warning'], 'warning')}", "bold")
