"""The catalogue, the list of runs and the doctor's findings, for people."""

from __future__ import annotations

import textwrap
from collections import Counter
from typing import Any

import pandas as pd

from aclbench.report.formats import printable, records
from aclbench.report.terminal import print_table, say
from aclbench.units import plural


def print_ops(frame: pd.DataFrame) -> None:
    def where(row: dict[str, Any]) -> str:
        return {True: "yes", False: "no"}.get(row["documented"], str(row["families"]))

    print_table(
        ["op", "entry point", "dtypes", "attrs", "documented"],
        (
            [row["op"] + "_" * row["inplace"], row["api"], row["dtypes"], row["attrs"], where(row)]
            for row in records(frame)
        ),
    )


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
