"""Cases that every card of a run measures, apart from the rows, to tell a slow card from a slow kernel."""

from __future__ import annotations

import statistics
from collections.abc import Mapping

from aclbench.ops.calls import make_case

# Hardtanh is one kernel on nearly every family. The small one follows the clock, the large one the memory.
PROBES = tuple(make_case("Hardtanh", ["float16"], [(numel,)]) for numel in (2**12, 2**23))
SLOW = 1.03  # below the gate's default threshold, so that a card is known as slow before it can trip that


def slowdowns(times_us: Mapping[str, Mapping[str, float]]) -> dict[str, float]:
    """For each card, its worst probe over that of the middle card; of two cards, the faster is the middle."""
    ids = {case_id for times in times_us.values() for case_id in times}
    usual = {i: statistics.median_low(times[i] for times in times_us.values() if i in times) for i in ids}
    return {card: max(times[i] / usual[i] for i in times) for card, times in times_us.items() if times}
