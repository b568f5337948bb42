"""A row for each kernel of each case, from its profiled launches."""

from __future__ import annotations

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from aclbench.analysis.pipes import with_busiest
from aclbench.store.schema import PIPES

# A kernel's name, core and microseconds, and the busy share of each of its pipes.
Timed = tuple[str, str | None, float, Mapping[str, float]]
Launch = Sequence[Timed]

_OF_CASE = ["run_id", "backend", "soc", "case_id", "op", "api", "status", "reason", "device_us"]
_OF_KERNEL = ["kernels", "kernels_us", "position", "kernel", "core", "kernel_us", *PIPES]


def _busy(kernels: Sequence[Timed]) -> dict[str, float]:
    """Each pipe's share over the launches of one kernel, weighted by time."""
    counted = {pipe: [(us, busy[pipe]) for *_, us, busy in kernels if pipe in busy] for pipe in PIPES}
    return {
        pipe: round(sum(us * share for us, share in pairs) / sum(us for us, _ in pairs), 4)
        for pipe, pairs in counted.items()
        if pairs
    }


def _usual_kernels(launches: Sequence[Launch]) -> Iterator[dict[str, Any]]:
    """The commonest chain of kernels, with the median time of each."""
    chains = [tuple(kernel[:2] for kernel in launch) for launch in launches]
    usual = Counter(chains).most_common(1)[0][0]
    alike = [launch for launch, chain in zip(launches, chains, strict=True) if chain == usual]
    repeats = list(zip(*alike, strict=True))
    medians = [statistics.median(kernel[2] for kernel in own) for own in repeats]
    whole = {"kernels": len(usual), "kernels_us": sum(medians)}
    if not usual:
        yield whole
    for position, ((name, core), time, own) in enumerate(zip(usual, medians, repeats, strict=True), 1):
        yield {**whole, "position": position, "kernel": name, "core": core, "kernel_us": time, **_busy(own)}


def kernel_rows(rows: pd.DataFrame, launches: Iterable[tuple[str, Launch]]) -> pd.DataFrame:
    """`rows` are the run's. A case with no kernel keeps one row, which says what became of it."""
    by_case: dict[str, list[Launch]] = defaultdict(list)
    for case_id, launch in launches:
        by_case[case_id].append(launch)
    found = [{"case_id": i, **kernel} for i, own in by_case.items() for kernel in _usual_kernels(own)]
    types = {"kernels": "Int64", "position": "Int64", "kernels_us": "float64", "kernel_us": "float64"}
    kernels = pd.DataFrame(found, columns=["case_id", *_OF_KERNEL]).astype(types)
    return with_busiest(rows[_OF_CASE].merge(kernels, on="case_id", how="left"))
