"""What `import` and `cases` did, for a person."""

from __future__ import annotations

import pandas as pd

from aclbench.render.terminal import print_table, say
from aclbench.store.schema import records
from aclbench.units import plural

_MOST_CASES = 15


def print_imported(frame: pd.DataFrame) -> None:
    rows = list(records(frame))
    print_table(
        ["run", "SoC", "rows", ""],
        ([r["run_id"], r["soc"], f"{r['rows']:,}", "stored" if r["stored"] else "skipped"] for r in rows),
        right=[2],
        whole=[0],
    )
    stored = sum(row["stored"] for row in rows)
    skipped = f"; skipped {len(rows) - stored:,} already stored" if stored < len(rows) else ""
    say()
    say(f"Imported {plural(stored, 'run')}{skipped}", "bold")


def print_cases(frame: pd.DataFrame) -> None:
    """The heaviest cases of a profile, then the summary. The sweep file lists them all."""
    timed = frame[frame["case_id"].notna() & frame["share"].notna()]
    if len(timed):
        shown = timed.assign(covered=timed["share"].cumsum())[:_MOST_CASES]
        print_table(
            ["\ncase", "\nkernels", "share\n%", "covered\n%"],
            (
                [r["case_id"], f"{r['count']:,}", f"{100 * r['share']:.1f}", f"{100 * r['covered']:.1f}"]
                for r in records(shown)
            ),
            right=[1, 2, 3],
        )
        if len(timed) > len(shown):
            say(f"... and {len(timed) - len(shown):,} more")
        say()
    first, *rest = frame.attrs["summary"]
    say(first, "bold")
    for sentence in rest:
        say(sentence)
