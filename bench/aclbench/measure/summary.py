"""A case's rounds as the figures of its row."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from aclbench.measure import stoprule
from aclbench.measure.protocol import Visit, clean_or_all
from aclbench.model import Cautions
from aclbench.stats import Estimate, estimate, median_of_known

_HOST_BOUND = (
    "in every sample the device ran dry before the host had queued it, so device_us includes host time; "
    "the call may synchronize, or the host is overloaded: try `aclbench doctor`"
)
_DISTURBED = "other work shared the core in nearly every round; run again on a quieter host"
_LEAST_QUIET = 3
_NO_KERNEL = "the call launched no kernel, as when a tensor is empty or a result is already in place"
# The shortest kernels in the vendor's profiles take 0.9 us.
_SHORTEST_KERNEL_US = 0.25


def usable(visits: Sequence[Visit]) -> Sequence[Visit]:
    """The undisturbed rounds, if there are a few; and of them those with a clean sample, if any has one."""
    quiet = [visit for visit in visits if not visit.disturbed]
    return clean_or_all(quiet if len(quiet) >= _LEAST_QUIET else visits)


def _host_us(visit: Visit, column: str) -> float | None:
    return median_of_known(getattr(sample, column) for sample in clean_or_all(visit.samples))


def by_round(visits: Sequence[Visit]) -> dict[str, tuple[float | None, ...]]:
    """Each round's times by column, with None for the rounds that are not used."""
    kept = set(map(id, usable(visits)))
    rounds = {column: [_host_us(visit, column) for visit in visits] for column in ("query_us", "launch_us")}
    rounds["device_us"] = [visit.device_us for visit in visits]
    return {
        column: tuple(time if id(visit) in kept else None for time, visit in zip(times, visits, strict=True))
        for column, times in rounds.items()
    }


def _columns(name: str, level: Estimate) -> dict[str, float | None]:
    return {f"{name}_us": level.value, f"{name}_lo_us": level.lo, f"{name}_hi_us": level.hi}


def _why_noisy(level: Estimate, rounds: int, cut_by: str | None) -> str:
    remedy = (
        f"give a larger {cut_by}" if cut_by else "stop other work on the host and the device, and run again"
    )
    if level.lo is None or not level.value:
        return f"too few rounds for an interval; {remedy}"
    return f"the interval is still +-{level.half_width / level.value:.1%} after {rounds} rounds; {remedy}"


def summarise(visits: Sequence[Visit], cut_by: str | None) -> tuple[dict[str, Any], Cautions]:
    """The timing columns, and cautions by flag. `cut_by` is the limit that ended sampling early, if any."""
    kept = usable(visits)
    device = estimate([visit.device_us for visit in kept])
    cautions: Cautions = {}
    if device.value < _SHORTEST_KERNEL_US:  # what is left is the events' own noise
        device, cautions["no_kernel"] = Estimate(0.0, 0.0, 0.0), _NO_KERNEL
    samples = [sample for visit in kept for sample in clean_or_all(visit.samples)]
    figures: dict[str, Any] = {
        **_columns("device", device),
        "device_min_us": min(device.value, *(sample.device_us for sample in samples)),
        "rounds": len(kept),
        "samples": len(samples),
        "query_event_us": median_of_known(visit.query_event_us for visit in visits),
        "launch_event_us": median_of_known(visit.launch_event_us for visit in visits),
    }
    for phase in ("query", "launch"):
        rounds = [_host_us(visit, f"{phase}_us") for visit in kept]
        if known := [value for value in rounds if value is not None]:
            figures.update(_columns(phase, estimate(known)))
    if any(visit.disturbed for visit in kept):
        cautions["noisy"] = _DISTURBED
    elif stoprule.is_noisy(device):
        cautions["noisy"] = _why_noisy(device, len(kept), cut_by)
    if any(visit.host_bound for visit in kept):
        cautions["host_bound"] = _HOST_BOUND
    return figures, cautions
