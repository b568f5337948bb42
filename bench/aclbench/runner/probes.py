"""Cases that every card of a run measures, apart from the rows, to tell a slow card from a slow kernel."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Mapping
from typing import Any

from aclbench.model import Outcome
from aclbench.ops.calls import make_case

# Hardtanh is one kernel on nearly every family. The small one follows the clock, the large one the memory.
PROBES = tuple(make_case("Hardtanh", ["float16"], [(numel,)]) for numel in (2**12, 2**23))
SLOW = 1.03  # below the gate's default threshold, so that a card is known as slow before it can trip that


def times_of(groups: Iterable[Iterable[Outcome]]) -> dict[str, float]:
    """The probes that were measured, by id."""
    outcomes = (outcome for group in groups for outcome in group)
    return {o.case.id: o.figures["device_us"] for o in outcomes if o.figures.get("device_us")}


def slowdowns(times_us: Mapping[str, Mapping[str, float]]) -> dict[str, float]:
    """For each card, its worst probe over that of the middle card; of two cards, the faster is the middle."""
    ids = {case_id for times in times_us.values() for case_id in times}
    usual = {i: statistics.median_low(times[i] for times in times_us.values() if i in times) for i in ids}
    return {card: max(times[i] / usual[i] for i in times) for card, times in times_us.items() if times}


def judged(cards: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """The manifest's `cards`: each one's facts, with `slowdown` and `slow` where it has `probes_us`."""
    found = {name: dict(card) for name, card in cards.items()}
    for name, slowdown in slowdowns(
        {name: card.get("probes_us", {}) for name, card in found.items()}
    ).items():
        found[name].update(slowdown=slowdown, slow=slowdown > SLOW)
    return found
