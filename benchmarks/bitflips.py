"""Flips each bit of a small stored run in turn, and counts the flips that change it unnoticed."""

import logging
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from aclbench.errors import InputError
from aclbench.model import Sample
from aclbench.store.reader import open_run
from stores import case, store_run, timed


def outcome(run, name, whole):
    try:
        if name == "manifest.json":
            read = open_run(run.folder).manifest
            if read.altered:
                return "noticed"
            same = all(
                getattr(read, n) == getattr(run.manifest, n)
                for n in type(read).model_fields
                if n != "checksum"
            )
        else:
            same = (run.rows() if name == "results.parquet" else run.samples()).equals(whole[name])
    except InputError:
        return "noticed"
    return "harmless" if same else "silent"


def main():
    logging.disable(logging.WARNING)
    total = Counter()
    with tempfile.TemporaryDirectory() as results:
        samples = tuple(Sample(n, 2.5 + n) for n in range(3))
        run = store_run(
            results, [replace(timed(case(numel=n), 1.1 * n), samples=samples) for n in range(1, 9)]
        )
        whole = {"results.parquet": run.rows(), "samples.parquet": run.samples()}
        for name in (*whole, "manifest.json"):
            counts, content = Counter(), (run.folder / name).read_bytes()
            with (run.folder / name).open("r+b", buffering=0) as file:
                for place, byte in enumerate(content):
                    for bit in range(8):
                        file.seek(place)
                        file.write(bytes([byte ^ 1 << bit]))
                        counts[outcome(run, name, whole)] += 1
                    file.seek(place)
                    file.write(bytes([byte]))
            print(name, dict(counts))
            total += counts
    print(f"{total['silent']} silent of {total.total():,}")
    return bool(total["silent"])


if __name__ == "__main__":
    sys.exit(main())
