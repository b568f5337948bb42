"""Runs each command once on the CPU, through the `aclbench` that is installed beside this Python.

It needs nothing but that install, so it can try any: python .ci/commands.py
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

PROGRAM = Path(sys.executable).with_name("aclbench")
SMALL = ["Tanh", "--dtype", "float32", "--numel", "2^8..2^13", "--inplace", "no", "--device", "cpu"]
RECORD = """
import aclbench, torch
with aclbench.record("model.yaml") as recording:
    torch.nn.Linear(8, 4)(torch.ones(2, 8)).relu().tril()
assert "100.0% of 128 flops" in recording.summary, recording.summary
"""
BENCHMARK = """
import aclbench, torch

@aclbench.benchmark(sizes={"N": 1024}, dtypes="float32", backward="alone")
def Double(N, dtype):
    return torch.randn(N, dtype=dtype)

@Double.impl
def product(x):
    return 2 * x

@Double.impl(params={"times": [1, 2]})
def addition(x, times=1):
    return x.add(x, alpha=times)
"""
tried = set()


def aclbench(*arguments, codes=(0,)):
    tried.add(arguments[0])
    done = subprocess.run([PROGRAM, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode in codes, (
        f"aclbench {arguments} exited with {done.returncode}:\n{done.stderr}{done.stdout}"
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done.stdout


def rows(*arguments, codes=(0,)):
    return json.loads(aclbench(*arguments, "--format", "json", codes=codes))


def statuses(found):
    return Counter(row["status"] for row in found)


def measuring():
    assert statuses(rows("run", *SMALL)) == {"ok": 6}
    assert len(list(Path("plots").glob("*.png"))) == 2
    catalogue = rows("run", "all", "--device", "cpu", "--no-plots")
    assert set(statuses(catalogue)) <= {"ok", "unsupported"}
    lacking = [row["reason"] for row in catalogue if row["status"] == "unsupported"]
    assert all(re.search(r"torch \d", reason) for reason in lacking), lacking
    print("run all:", dict(statuses(catalogue)))
    subprocess.run([sys.executable, "-c", RECORD], check=True)
    Path("bench.py").write_text(BENCHMARK)
    assert statuses(rows("run", "bench.py", "--device", "cpu", codes=(1,))) == {"ok": 2, "wrong": 1}
    assert "1.5 times the reference" in aclbench("replay", codes=(1,))
    sides = "--a", sys.executable, "--b", sys.executable
    assert rows("ab", *sides, "model.yaml", "--device", "cpu", codes=(0, 1, 3))  # a busy host decides which
    assert statuses(rows("run", "aten.tril", "--shape", "8x8", "--dtype", "float32", "--inplace", "no")) == {
        "ok": 1
    }
    assert {row["kernel"] for row in rows("profile", *SMALL)} == {"aten::tanh"}
    assert "operator" in {row["check"] for row in rows("doctor", "--device", "cpu") if row["level"] == "ok"}
    for shard in ("1/2", "2/2"):
        aclbench("run", *SMALL, "--shard", shard, "--no-plots", "--results", "shards")
    assert len(rows("merge", "latest", "latest~1", "--results", "shards")) == 6


def reading():
    """On ten made-up nights, of which the last is twice as slow."""
    os.environ["ACLBENCH_RESULTS"] = "nights"
    lines = [
        f"Ascend910B3,2026-01-{night:02d}T00:00:00Z,Tanh,float16,{4**power},"
        f"{(2 + 4**power / 1e5 + night % 3 / 100) * (1 + night // 10)}"
        for night in range(1, 11)
        for power in range(5, 12)
    ]
    Path("nights.csv").write_text("\n".join(["soc,time,op,dtype,shape,device_us", *lines]))
    assert len(rows("import", "nights.csv")) == len(rows("runs")) == 10
    assert "Tanh/float16/1024" in aclbench("show")
    assert "Tanh" in aclbench("ops", "Tanh")
    assert "Tanh/float16" in aclbench("fit")
    aclbench("plot", "--plots", "drawn", "--image-format", "svg")
    assert list(Path("drawn").glob("*.svg"))
    assert {row["verdict"] for row in rows("compare", "latest~1", "latest", codes=(0, 1))} == {"regressed"}
    assert "Tanh" in aclbench("check", "--junit", "verdicts.xml", codes=(1,))
    aclbench("history")
    aclbench("report", "latest~1", "latest", "-o", "page.html")
    assert "<img" in Path("page.html").read_text()
    aclbench("accept", "--all", "--reason", "a new kernel")
    aclbench("check")
    aclbench("cases", "latest", "-o", "again.yaml")
    assert len(rows("run", "again.yaml", "--dry-run")) == 7
    aclbench("prune", "--older-than", "1d")
    assert "floor" in aclbench("run", "llm-decode", "--dry-run", "--soc", "910B3", "--steps")


def profiles():
    """Of enough rows for several batches."""
    os.environ["ACLBENCH_RESULTS"] = "profiles"
    tensors = "Input Shapes,Input Data Types,Output Shapes,Output Data Types"
    lines = [f"Name,Type,Duration(us),{tensors},aiv_time(us),aiv_vec_ratio"]
    lines += [
        f'Tanh,Tanh,2.5,"""{8 + row % 3},16""",FLOAT16,"""{8 + row % 3},16""",FLOAT16,2,0.5'
        for row in range(30_000)
    ]
    Path("kernel_details.csv").write_text("\n".join(lines))
    aclbench("import", "kernel_details.csv", "--soc", "910B3")
    assert [(row["calls"], row["vector_share"]) for row in rows("show")] == [(10_000, 0.5)] * 3
    assert len(rows("cases", "kernel_details.csv", "-o", "kernels.yaml")) == 3


def main():
    os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        commands = re.findall(r"^  (\w+)  ", aclbench("--help").partition("Commands:")[2], re.MULTILINE)
        assert "--dtype" in aclbench("run", "--help")
        measuring()
        reading()
        profiles()
    assert set(commands) == tried - {"--help"}, f"not tried: {set(commands) - tried}"
    print(f"Each of the {len(commands)} commands works on Python {sys.version.split()[0]}")


if __name__ == "__main__":
    main()
