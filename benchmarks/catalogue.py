"""The catalogue's targets: python benchmarks/catalogue.py [PART...]"""

import json
import sys
from collections import Counter

import harness
import oracle
from harness import report


def everything():
    """`aclbench run all` on the CPU"""
    listed = harness.aclbench("ops", "--format", "json").rows
    done = harness.run("all", "--device", "cpu")
    statuses = Counter(row["status"] for row in done.rows)
    report("entry points", len(listed), "200 or more", len(listed) >= 200)
    report("rows that are ok", f"{statuses['ok']} of {len(done.rows)}", "all", statuses["ok"] == len(listed))
    report("time, with no plots", f"{done.seconds:.1f} s", "under 90 s", done.seconds < 90)
    drawn = harness.aclbench("run", "all", "--device", "cpu")
    report("time, with plots", f"{drawn.seconds:.1f} s", "under 90 s", drawn.seconds < 90)


def against_torch():
    """the entry points that torch_npu reaches on the stand-in"""
    card = harness.card()
    card.add_stubs(oracle.catalogue_stubs())
    lines = harness.timed([sys.executable, oracle.__file__], card.env()).out.splitlines()
    calls = [json.loads(line) for line in lines if line.startswith("{")]
    reached = [call for call in calls if call["api"] in call["torch"]]
    covered, total = (len({call["api"] for call in some}) for some in (reached, calls))
    report("entry points compared", f"{covered} of {total}", "most", covered > total / 2)
    report("calls compared", len(reached))


if __name__ == "__main__":
    harness.main({"all": everything, "oracle": against_torch})
