"""The catalogue's targets: python benchmarks/catalogue.py [PART...]"""

from collections import Counter

import harness
from harness import report


def everything():
    """`aclbench run all` on the CPU"""
    done = harness.run("all", "--device", "cpu")
    statuses = Counter(row["status"] for row in done.rows)
    report(
        "rows that are ok", f"{statuses['ok']} of {len(done.rows)}", "all", statuses["ok"] == len(done.rows)
    )
    report("time, with no plots", f"{done.seconds:.1f} s", "under 90 s", done.seconds < 90)
    drawn = harness.aclbench("run", "all", "--device", "cpu")
    report("time, with plots", f"{drawn.seconds:.1f} s", "under 90 s", drawn.seconds < 90)


if __name__ == "__main__":
    harness.main({"all": everything})
