"""The CUDA backend beside triton's do_bench: python benchmarks/do_bench.py

It needs a CUDA build of torch, which brings triton. `aclbench doctor --full` has the profiler's times.
"""

import os
import sys
from functools import partial
from pathlib import Path

os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"

import torch

from aclbench.own.loading import load
from aclbench.parsing.values import parse_stored_sizes
from harness import run

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "bench_triton.py"


def tanh():
    sizes = ",".join(f"2^{power}" for power in range(10, 29, 2))
    for row in run(
        "Tanh", "--dtype", "float32", "--inplace", "no", "--numel", sizes, "--device", "cuda"
    ).rows:
        x = torch.rand(row["numel"], device="cuda") * 6 - 3
        yield row, partial(torch.tanh, x, out=torch.empty_like(x))


def functions():
    benchmark = load(f"{EXAMPLE.stem}:Gate", str(EXAMPLE.parent))
    for row in run(EXAMPLE, "--size", "T=1,64,4096", "--mode", "both", "--device", "cuda").rows:
        inputs = benchmark.arguments(parse_stored_sizes(row["sizes"]), row["dtype"])
        yield row, partial(benchmark.implementations[row["impl"]], *(tensor.cuda() for tensor in inputs))


def main():
    if not torch.cuda.is_available():
        sys.exit("there is no CUDA device")
    from triton.testing import do_bench

    print(f"{f'{torch.cuda.get_device_name()}, microseconds':<56} {'ours':>10} {'do_bench':>10}")
    for cases in (tanh, functions):
        for row, launch in cases():
            theirs = 1000 * do_bench(launch, return_mode="median")
            print(f"{row['case_id']:<56} {row['device_us']:>10.2f} {theirs:>10.2f}")


if __name__ == "__main__":
    main()
