"""Our `device_us` beside the profiler's kernel times, which are the one authority outside aclbench."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from aclbench.diagnosis.agreement import AGREE, AGREE_US, REPORT, SEE_ABOVE
from aclbench.model import Diagnosis
from aclbench.socs import MIX_RANGE_US, is_mix
from aclbench.store.schema import PIPES, Row
from aclbench.units import plural, significant

# In public profiles of an A2, queued kernels lie under 0.1 us apart, and counting the pipes lengthens a short
# kernel by 0.3 us in the median and 0.9 at the third quartile.
_COUNTERS_US = 0.9
# These two are assumptions: the gap between a GPU's queued kernels, and on a CPU the cost of Python's call,
# which only we count, and of the profiler's own bookkeeping, which only it counts.
_GPU_GAP_US = 2
_CPU_SHARE, _CPU_US = 0.25, 10
_STRAY_SHARE = 0.1


@dataclass(frozen=True)
class Beside:
    """A case measured in one way. The last four are None unless the profiler has seen it."""

    case_id: str
    way: str
    device_us: float
    kernels: int | None = None
    profiler_us: float | None = None
    expected_lo_us: float | None = None
    expected_hi_us: float | None = None

    @property
    def excess_us(self) -> float | None:
        """By how much `device_us` lies above the expected range, or with a minus sign below it."""
        if self.expected_lo_us is None or self.expected_hi_us is None:
            return None
        return self.device_us - min(max(self.device_us, self.expected_lo_us), self.expected_hi_us)


def _expected_us(kernels: Sequence[Row], backend: str) -> tuple[float, float]:
    """The least and most that events around these kernels should read."""
    total_us, count = kernels[0]["kernels_us"], kernels[0]["kernels"]
    if backend == "cpu":
        slack_us = _CPU_SHARE * total_us + _CPU_US * count
        return total_us - slack_us, total_us + slack_us
    slack_us = AGREE * total_us + AGREE_US * max(count, 1)
    if backend == "cuda":
        return total_us - slack_us, total_us + slack_us + _GPU_GAP_US * count
    mixed = sum(is_mix(kernel["core"]) for kernel in kernels)
    counted = sum(any(kernel[pipe] is not None for pipe in PIPES) for kernel in kernels)
    least_us, most_us = (total_us + mixed * outer_us for outer_us in MIX_RANGE_US)
    return least_us - slack_us - counted * _COUNTERS_US, most_us + slack_us


def beside(case_id: str, way: str, device_us: float, kernels: Sequence[Row], backend: str) -> Beside:
    """`kernels` are the case's rows as `profile` gives them, if it has any."""
    if not kernels or kernels[0]["kernels"] is None:
        return Beside(case_id, way, device_us)
    least_us, most_us = _expected_us(kernels, backend)
    return Beside(
        case_id, way, device_us, kernels[0]["kernels"], kernels[0]["kernels_us"], max(0, least_us), most_us
    )


def _remedy(apart: Sequence[Beside], backend: str) -> str:
    if backend == "cpu":
        return "a CPU's profiler takes single calls on a core that may be busy, so this alone is no fault"
    if all(one.kernels == 0 for one in apart):
        return f"the profile has no kernel for these calls, so `aclbench profile` cannot show them; {REPORT}"
    above = statistics.median(one.excess_us or 0 for one in apart) > 0
    return f"device_us holds {'more' if above else 'less'} than the kernels' time; {REPORT}"


def against_profiler(check: str, times: Iterable[Beside], backend: str) -> Diagnosis:
    every = list(times)
    if not (seen := [one for one in every if one.excess_us is not None]):
        return Diagnosis.unanswered(check, "no case was both timed and profiled", SEE_ABOVE)
    apart = [one for one in seen if one.excess_us]
    detail = f"{len(seen) - len(apart)} of {plural(len(seen), 'case')} agree with the profiler's kernel times"
    if ratios := [one.device_us / one.profiler_us for one in seen if one.profiler_us]:
        detail += f", and ours is {statistics.median(ratios):.2f} of theirs in the median"
    if len(seen) < len(every):
        detail += f"; {len(every) - len(seen)} more were not profiled"
    if not apart:
        return Diagnosis(check, "ok", detail)
    worst = max(apart, key=lambda one: abs(one.excess_us or 0) / max(one.device_us, one.profiler_us or 0))
    ours, theirs = significant(worst.device_us), significant(worst.profiler_us or 0)
    detail += f"; furthest apart is {worst.case_id}, at {ours} us against {theirs}"
    stray = backend == "cpu" or len(apart) <= _STRAY_SHARE * len(seen)
    return Diagnosis(check, "warning" if stray else "problem", detail, _remedy(apart, backend))
