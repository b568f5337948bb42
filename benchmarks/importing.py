"""How long a million-row kernel_details.csv takes to import, beside pandas.read_csv, and in how much memory.

    python benchmarks/importing.py [--rows N] [--turns N] [--like kernel_details.csv] [--format table]

The file is synthetic, with the 47 columns and the line length of a Level1 profile from CANN 8.3. With --like
it is the rows of a real profile, over and over.

Each time is that of a new process, on a file that is in the page cache. The two sides take turns, and a ratio
is the median of the turns' ratios. There are two pairs:

- The commands. `aclbench import --format json` starts Python, loads its modules, reads and groups the
  kernels, and stores the run in an empty store. With `--format table` it also reads the run back and prints
  where the time goes. The other starts Python, loads pandas, and calls `read_csv` with its defaults.
- The calls. `aclbench.import_runs` and `pandas.read_csv` alone, once their modules are loaded.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

TARGET_RATIO, TARGET_MIB = 2, 278
PIPES = [f"aic_{pipe}" for pipe in ("mac", "scalar", "mte1", "mte2", "fixpipe")]
PIPES += [f"aiv_{pipe}" for pipe in ("vec", "scalar", "mte2", "mte3")]
COUNTERS = [f"{pipe}_{figure}" for pipe in PIPES for figure in ("time(us)", "ratio")]
COUNTERS += ["aicore_time(us)", "aic_total_cycles", "aic_icache_miss_rate", "cube_utilization(%)"]
COUNTERS += ["aiv_time(us)", "aiv_total_cycles", "aiv_icache_miss_rate"]
HEADER = (
    "Step Id,Device_id,Model ID,Task ID,Stream ID,Name,Type,OP State,Accelerator Core,Start Time(us),"
    "Duration(us),Wait Time(us),Block Dim,Mix Block Dim,HF32 Eligible,Input Shapes,Input Data Types,"
    "Input Formats,Output Shapes,Output Data Types,Output Formats,Context ID," + ",".join(COUNTERS)
)
TYPES = ("Add", "Mul", "Sub", "RealDiv", "Maximum")


def write_profile(path: Path, rows: int) -> None:
    """10,000 distinct kernels, which is a hundred times what a training step with fixed shapes has."""
    rng = random.Random(0)
    counters = ",".join(f"{rng.uniform(0, 1 if 'ratio' in name else 999):.3f}" for name in COUNTERS)
    with path.open("w") as file:
        file.write(f"{HEADER}\n")
        for row in range(rows):
            kind, shape = rng.choice(TYPES), f"{rng.randrange(1, 2001)},1,1024"
            file.write(
                f"1,0,4294967295,{row % 65536},2,aclnn{kind}_{kind}AiCore_{kind},{kind},dynamic,"
                f"AI_VECTOR_CORE,{1764246877000000 + 50 * row}.640\t,{rng.uniform(2, 48):.3f},0.5,40,0,NO,"
                f'"""{shape};{shape}""",DT_BF16;DT_BF16,ND;ND,"""{shape}""",DT_BF16,ND,N/A,{counters}\n'
            )


def repeat_profile(path: Path, rows: int, real: Path) -> None:
    header, *lines = real.read_bytes().splitlines()
    with path.open("wb") as file:
        file.writelines(line + b"\n" for line in (header, *islice(cycle(lines), rows)))


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mib: float


def of_process(*arguments: object) -> tuple[Cost, bytes]:
    """What Python costs with these arguments, and what it prints."""
    began = time.perf_counter()
    with tempfile.TemporaryFile() as told:
        command = [sys.executable, *map(str, arguments)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=told) as process:
            printed = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            told.seek(0)
            sys.exit(told.read().decode())
    cost = Cost(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
    return cost, printed


def of_call(setup: str, call: str) -> tuple[Cost, Cost]:
    """The cost of a process that makes the call, and that of the call alone."""
    clocks = "time.perf_counter(), time.process_time()"
    code = f"import time; {setup}; began = {clocks}; frame = {call}; print(*began, {clocks})"
    whole, printed = of_process("-c", code)
    wall, cpu, wall_after, cpu_after = map(float, printed.split())
    return whole, Cost(wall_after - wall, cpu_after - cpu, whole.peak_mib)


def verdict(figure: float, target: float) -> str:
    return f"target {target}: {'met' if figure <= target else 'NOT met'}"


def report(name: str, turns: list[tuple[Cost, Cost]]) -> None:
    for field, clock in (("wall_s", "wall"), ("cpu_s", "CPU")):
        pairs = [(getattr(ours, field), getattr(theirs, field)) for ours, theirs in turns]
        ours, theirs = map(statistics.median, zip(*pairs, strict=True))
        ratios = [first / second for first, second in pairs]
        ratio = statistics.median(ratios)
        print(
            f"{name}, {clock}: {ours:.2f} s against {theirs:.2f} s, ratio {ratio:.2f} "
            f"({min(ratios):.2f} to {max(ratios):.2f}), {verdict(ratio, TARGET_RATIO)}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--like", type=Path, help="a real kernel file whose rows are repeated")
    parser.add_argument("--format", default="json", choices=("json", "table"))
    given = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # pandas is installed with its bytecode
    commands, calls = [], []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel_details.csv")
        if given.like:
            repeat_profile(path, given.rows, given.like)
        else:
            write_profile(path, given.rows)
        setup = "from aclbench import import_runs"
        of_process("-c", setup)
        for turn in range(given.turns):
            results = Path(folder, f"results-{turn}")
            command, _ = of_process(
                "-m",
                "aclbench",
                "import",
                path,
                "--soc",
                "910B4",
                "--results",
                results,
                "--format",
                given.format,
            )
            pandas_command, pandas_call = of_call("import pandas", f"pandas.read_csv({str(path)!r})")
            _, call = of_call(
                setup, f"import_runs({str(path)!r}, soc='910B4', results={f'{results}-call'!r})"
            )
            commands.append((command, pandas_command))
            calls.append((call, pandas_call))
        rows = json.loads(of_process("-m", "aclbench", "show", "--results", results, "--format", "json")[1])
        print(
            f"{given.rows:,} rows, {path.stat().st_size / 2**20:.0f} MiB; "
            f"{sum(row['calls'] for row in rows):,} kernels stored in {len(rows):,} rows"
        )
    report("commands", commands)
    report("calls", calls)
    ours, theirs = (max(cost.peak_mib for cost in side) for side in zip(*commands, strict=True))
    print(f"peak memory of the command: {ours:.0f} MiB against {theirs:.0f} MiB, {verdict(ours, TARGET_MIB)}")


if __name__ == "__main__":
    main()
