"""The targets of functions and graphs: python benchmarks/impls.py [PART...]

The stand-in's figures test the method against a known truth. They say nothing about any card.
"""

import compileall
import json
import statistics
import sys

import aclbench
import harness
from functions import TWO_KERNELS, true_us, write
from harness import card, report, run

ON_CPU = """
    import torch
    import aclbench

    @aclbench.benchmark(sizes={"T": "1,16,256,1024", "H": 1024})
    def Gate(T, H, dtype):
        return torch.randn(T, H, dtype=dtype), torch.randn(T, H, dtype=dtype)

    @Gate.impl
    def silu(x, y):
        return torch.nn.functional.silu(x) * y

    @Gate.impl
    def spelled(x, y):
        return x / (1 + torch.exp(-x)) * y

    @aclbench.benchmark(sizes={"T": "1,16,256,1024", "H": 1024})
    def Norm(T, H, dtype):
        return torch.randn(T, H, dtype=dtype)

    @Norm.impl
    def layer_norm(x):
        return torch.nn.functional.layer_norm(x, x.shape[-1:])

    @aclbench.benchmark(sizes={"T": "1,16,256,1024", "H": 256})
    def Layer(T, H, dtype):
        return torch.randn(T, H, dtype=dtype), torch.randn(H, H, dtype=dtype) / 16

    @Layer.impl
    def linear(x, weight):
        return torch.relu(x @ weight)
"""
PLAIN_TIMER = """
import json, runpy, sys, torch
from torch.utils.benchmark import Timer

times = {}
for one in (held for held in runpy.run_path(sys.argv[1]).values() if hasattr(held, "implementations")):
    for tokens in one.sizes["T"]:
        sizes = ("T", tokens), ("H", one.sizes["H"][0])
        for name, function in one.implementations.items():
            timer = Timer("f(*given)", globals={"f": function, "given": one.arguments(sizes, "float32")})
            case = f"{one.name}/float32/T={tokens},H={sizes[1][1]}/warm/impl={name}"
            times[case] = timer.blocked_autorange().median * 1e6
print(json.dumps(times))
"""


def accuracy():
    """the stand-in's known times: torch and a function of two kernels, cold and warm, eager and graph"""
    ways = ["--cache", "both", "--mode", "both", "--device", "npu"]
    sweeps = {
        "aclnn and torch": ["Tanh", "--impl", "aclnn,torch", "--dtype", "fp16", "--numel", "2^8,2^18,2^22"],
        "two kernels": [write(harness.scratch() / "bench.py", TWO_KERNELS), "--size", "N=2^8,2^18,2^22"],
    }
    for host, settings in (("quiet", {}), ("3 ms stalls in 5%", {"stall_ms": 3, "stall_share": 0.05})):
        for what, sweep in sweeps.items():
            on = card(event_us=1, hbm_gbps=100, l2_gbps=400, **settings)
            rows = run(*sweep, *ways, on=on).rows
            assert on.violations() == []
            worst = max(abs(row["device_us"] - true_us(on, row)) / max(true_us(on, row), 5) for row in rows)
            report(f"{what}, {host}: {len(rows)} cases", f"{worst:.2%} off", "2% or 0.1 us", worst <= 0.02)
            report("  host_bound rows", str(sum("host_bound" in row["flags"] for row in rows)))


def cpu():
    """16 warm CPU cases, five times each, in turn with torch's blocked_autorange"""
    path, ours, theirs = write(harness.scratch() / "bench.py", ON_CPU), [], []
    for _ in range(5):
        ours.append(
            {r["case_id"]: r["device_us"] for r in run(path, "--device", "cpu", "--cache", "warm").rows}
        )
        theirs.append(json.loads(harness.timed([sys.executable, "-c", PLAIN_TIMER, path]).out))
    ratios = []
    for case in ours[0]:
        a, b = (statistics.median(times[case] for times in side) for side in (ours, theirs))
        report(f"  {case}", f"{a:.1f}, {b:.1f} us")
        ratios.append(a / b)
    middle = statistics.median(ratios)
    figure = f"{middle:.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
    report("ours over theirs", figure, "0.9 to 1.1", 0.9 <= middle <= 1.1)


def turn():
    """one case of one function on the CPU, and a bare import of torch, in turn"""
    compileall.compile_dir(aclbench.__path__[0], quiet=1)  # as an install does, and as torch is
    file = harness.scratch() / "mine.py"
    file.write_text("import torch\n\ndef my_tanh(x):\n    return torch.tanh(x)\n")
    flags = ("--impl", f"{file}:my_tanh", "--shape", "1024x64", "--dtype", "float32", "--device", "cpu")
    pairs = [
        (
            harness.timed([sys.executable, "-c", "import torch"]).seconds,
            harness.aclbench("run", "Tanh", *flags).seconds,
        )
        for _ in range(9)
    ]
    bare, ours = map(statistics.median, zip(*pairs, strict=True))
    ratio = statistics.median(ours / bare for bare, ours in pairs)
    report("import torch, and a turn", f"{bare:.2f} s, {ours:.2f} s")
    report("the median of their ratios", f"{ratio:.2f}", "<= 1.5", ratio <= 1.5)


if __name__ == "__main__":
    harness.main({part.__name__: part for part in (accuracy, cpu, turn)})
