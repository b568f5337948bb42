"""How long a million-row kernel_details.csv takes to import, and in how much memory.

    python benchmarks/importing.py [--rows N]

The file is synthetic, with the 47 columns and the line length of a Level1 profile from CANN 8.3.
"""

import argparse
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TARGET_S, TARGET_GIB = 15, 1.5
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


def aclbench(*arguments: object) -> list[dict]:
    command = [sys.executable, "-m", "aclbench", *map(str, arguments), "--format", "json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder:
        path, results = Path(folder, "kernel_details.csv"), Path(folder, "results")
        write_profile(path, rows)
        began = time.monotonic()
        aclbench("import", path, "--soc", "Ascend910B4", "--results", results)
        seconds = time.monotonic() - began
        gib = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
        calls = sum(row["calls"] for row in aclbench("show", "--results", results))
        print(f"{rows:,} rows, {path.stat().st_size / 2**20:.0f} MiB; {calls:,} kernels stored")
    for figure, target, unit in ((seconds, TARGET_S, "s"), (gib, TARGET_GIB, "GiB")):
        print(f"{figure:.2f} {unit}, target {target} {unit}: {'met' if figure < target else 'NOT met'}")


if __name__ == "__main__":
    main()
