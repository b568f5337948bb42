"""How the time to plan a sweep grows: python benchmarks/sweeps.py [PART...]"""

import tempfile
import time
from pathlib import Path

import harness
from aclbench.errors import InputError
from aclbench.sweep.arguments import build_sweep
from aclbench.sweep.expand import expand
from harness import report

COUNTS = (2_000, 20_000, 100_000)


def _seconds(text, **flags):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sweep.yaml")
        path.write_text(f"dtypes: float16\ninplace: no\n{text}")
        start = time.process_time()
        try:
            planned = len(expand(build_sweep([path], flags)))
        except InputError:
            planned = None
        return time.process_time() - start, planned


def _growth(make):
    """`make` gives a file's text and flags, from a list of shapes."""
    each = []
    for count in COUNTS:
        text, flags = make([f"{n}x8" for n in range(1, count + 1)])
        seconds, planned = _seconds(text, **flags)
        each.append(seconds / count)
        report(f"{count:,} shapes", f"{seconds:.2f} s of CPU", "planned", bool(planned))
    growth = each[-1] / each[0]
    report("time for a shape, most against fewest", f"{growth:.1f} times", "under 3", growth < 3)


def _listed(key, pattern, shapes):
    return f"{key}:\n" + "".join(f"- {pattern % shape}\n" for shape in shapes)


def in_a_file():
    """shapes listed in a file"""
    _growth(lambda shapes: ("ops: Tanh\n" + _listed("shapes", "%s", shapes), {}))


def in_flags():
    """shapes given as flags"""
    _growth(lambda shapes: ("ops: Tanh", {"shape": shapes}))


def single_cases():
    """an entry of `cases` for each shape, filtered by as many flags"""
    _growth(lambda shapes: (_listed("cases", "{op: Tanh, shape: %s}", shapes), {"shape": shapes}))


def exclusions():
    """an entry of `exclude` for every second shape"""
    _growth(lambda shapes: ("ops: Tanh\n" + _listed("exclude", "shape: %s", shapes[::2]), {"shape": shapes}))


def aliases():
    """a small file whose aliases stand for a billion values"""
    levels = [f"- &n{n} {{<<: [{', '.join([f'*n{n - 1}'] * 8)}]}}" for n in range(1, 11)]
    seconds, planned = _seconds("\n".join(["cases:", "- &n0 {op: Tanh}", *levels]))
    report("time to refuse it", f"{seconds:.3f} s", "under 1 s", planned is None and seconds < 1)


if __name__ == "__main__":
    harness.main(
        {
            "file": in_a_file,
            "flags": in_flags,
            "cases": single_cases,
            "exclude": exclusions,
            "aliases": aliases,
        }
    )
