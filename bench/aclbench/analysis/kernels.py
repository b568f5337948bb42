"""A row for each kernel of each case, from its profiled launches."""

from __future__ import annotations

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pandas as pd

Launch = Sequence[tuple[str, str | None, float]]  # each kernel's name, core and microseconds

_OF_CASE = ["run_id", "backend", "soc", "case_id", "op", "api", "status", "reason", "device_us"]
_OF_KERNEL = ["kernels", "kernels_us", "position", "kernel", "core", "kernel_us"]


def _usual_kernels(launches: Sequence[Launch]) -> Iterator[dict[str, Any]]:
    """The commonest chain of kernels, with the median time of each."""
    chains = [tuple(kernel[:2] for kernel in launch) for launch in launches]
    usual = Counter(chains).most_common(1)[0][0]
    times = [
        [kernel[2] for kernel in launch]
        for launch, chain in zip(launches, chains, strict=True)
        if chain == usual
    ]
    medians = [statistics.median(column) for column in zip(*times, strict=True)]
    whole = {"kernels": len(usual), "kernels_us": sum(medians)}
    if not usual:
        yield whole
    for position, ((name, core), time) in enumerate(zip(usual, medians, strict=True), 1):
        yield {**whole, "position": position, "kernel": name, "core": core, "kernel_us": time}


def kernel_rows(rows: pd.DataFrame, launches: Iterable[tuple[str, Launch]]) -> pd.DataFrame:
    """`rows` are the run's. A case with no kernel keeps one row, which says what became of it."""
    by_case: dict[str, list[Launch]] = defaultdict(list)
    for case_id, launch in launches:
        by_case[case_id].append(launch)
    found = [{"case_id": i, **kernel} for i, own in by_case.items() for kernel in _usual_kernels(own)]
    types = {"kernels": "Int64", "position": "Int64", "kernels_us": "float64", "kernel_us": "float64"}
    kernels = pd.DataFrame(found, columns=["case_id", *_OF_KERNEL]).astype(types)
    return rows[_OF_CASE].merge(kernels, on="case_id", how="left")
