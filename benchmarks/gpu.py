"""The CUDA backend beside triton's do_bench and the profiler's kernel times: python benchmarks/gpu.py

A GPU is an asynchronous device with an outside truth, so this is the check of the busy-stream method that the
stand-in cannot give. It needs a CUDA build of torch, which brings triton.
"""

import os
import statistics
import sys
from functools import partial
from pathlib import Path

os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"

import torch
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile

from aclbench.ops.references import load
from aclbench.sweep.values import parse_stored_sizes
from harness import run

SIZES = [2**power for power in range(10, 29, 2)]
REPEATS = 30


def profiled_us(launch, evict):
    """The median time of the tanh kernel itself."""
    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        for _ in range(REPEATS):
            evict()
            launch()
        torch.cuda.synchronize()
    kernels = [e for e in profiler.events() if e.device_type == DeviceType.CUDA and "tanh" in e.name]
    return statistics.median(kernel.time_range.elapsed_us() for kernel in kernels)


def ours(*flags):
    sweep = ["Tanh", "--dtype", "float32", "--inplace", "no", "--numel", ",".join(map(str, SIZES))]
    return {row["numel"]: row["device_us"] for row in run(*sweep, "--device", "cuda", *flags).rows}


def kernels_us(launch, evict):
    """The mean time of all the kernels of a call, without the filler's."""
    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        for _ in range(REPEATS):
            evict()
            launch()
        torch.cuda.synchronize()
    kernels = [e for e in profiler.events() if e.device_type == DeviceType.CUDA and "Fill" not in e.name]
    return sum(kernel.time_range.elapsed_us() for kernel in kernels) / REPEATS


def functions(do_bench, evict):
    path = Path(__file__).resolve().parents[1] / "examples" / "bench_triton.py"
    benchmark = load(f"{path.stem}:Gate", str(path.parent))
    print(f"{'case':<56}", *(f"{name:>10}" for name in ("ours", "kernels", "do_bench")))
    for row in run(path, "--size", "T=1,64,4096", "--mode", "both", "--device", "cuda").rows:
        inputs = [
            tensor.cuda() for tensor in benchmark.arguments(parse_stored_sizes(row["sizes"]), row["dtype"])
        ]
        launch = partial(benchmark.implementations[row["impl"]], *inputs)
        theirs = 1000 * do_bench(launch, return_mode="median")
        times = row["device_us"], kernels_us(launch, evict), theirs
        print(f"{row['case_id']:<56}", *(f"{time:>10.2f}" for time in times))


def main():
    if not torch.cuda.is_available():
        sys.exit("there is no CUDA device")
    from triton.testing import do_bench

    columns = {"fill": ours(), "read": ours("--filler", "read"), "warm": ours("--cache", "warm")}
    filler = torch.zeros(torch.cuda.get_device_properties(0).L2_cache_size, device="cuda")
    print(f"Tanh float32 on {torch.cuda.get_device_name()}, microseconds")
    names = [f"{who} {state}" for state in columns for who in ("ours", "kernel")]
    print(f"{'elements':>10}", *(f"{name:>12}" for name in [*names, "do_bench"]))
    for numel in SIZES:
        x = torch.rand(numel, device="cuda") * 6 - 3
        out = torch.empty_like(x)

        def launch(x=x, out=out):
            torch.tanh(x, out=out)

        times = []
        for state, evict in (("fill", lambda: filler.fill_(1)), ("read", filler.sum), ("warm", lambda: None)):
            times += [columns[state][numel], profiled_us(launch, evict)]
        times.append(1000 * do_bench(launch, return_mode="median"))
        print(f"{numel:>10}", *(f"{time:>12.2f}" for time in times))
    functions(do_bench, lambda: filler.fill_(1))


if __name__ == "__main__":
    main()
