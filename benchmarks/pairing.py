"""`aclbench ab` of one environment against itself on this CPU: python benchmarks/pairing.py"""

import json
import subprocess
import sys

import harness
from harness import report

RUNS = 20
SWEEP = ["--device", "cpu", "--dtype", "float16,float32", "--numel", "2^10,2^14,2^18"]


def alarms():
    """20 real runs of 48 cases, in which every alarm is false"""
    codes, judged = [], []
    for _ in range(RUNS):
        command = [
            sys.executable,
            "-m",
            "aclbench",
            "ab",
            "--a",
            sys.executable,
            "--b",
            sys.executable,
            *SWEEP,
        ]
        done = subprocess.run([*command, "--format", "json"], capture_output=True, cwd=harness.scratch())
        assert done.returncode in (0, 1), done.stderr.decode()
        codes.append(done.returncode)
        judged += [row["verdict"] for row in json.loads(done.stdout)]
    report("runs with an alarm", f"{sum(codes)} of {RUNS}", "at most 1", sum(codes) <= 1)
    report("verdicts that are unsure", f"{judged.count('unsure') / len(judged):.1%}")


if __name__ == "__main__":
    harness.main({"alarms": alarms})
