"""What an import did, for a person."""

from __future__ import annotations

import pandas as pd

from aclbench.report.formats import records
from aclbench.report.terminal import print_table, say
from aclbench.units import plural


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
