"""Host cores for each card's worker, so that workers do not disturb one another's host times."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence


def _deal(cards: Sequence[int], cores: Sequence[int]) -> dict[int, list[int]]:
    """Runs of neighbouring cores, or one shared core each if there are too few."""
    if len(cores) < len(cards):
        return {card: [cores[place % len(cores)]] for place, card in enumerate(cards)}
    size = len(cores) // len(cards)
    return {card: list(cores[place * size : (place + 1) * size]) for place, card in enumerate(cards)}


def assign_cores(near: Mapping[int, Collection[int]], allowed: Collection[int]) -> dict[int, list[int]]:
    """Cores for each card, from those near it as long as that leaves no two cards sharing one."""
    groups: dict[frozenset[int], list[int]] = defaultdict(list)
    for card, cores in near.items():
        groups[frozenset(cores) & frozenset(allowed)].append(card)
    apart = sum(map(len, groups)) == len(frozenset[int]().union(*groups))
    if not apart or any(len(cores) < len(cards) for cores, cards in groups.items()):
        return _deal(list(near), sorted(allowed))
    return {card: own for cores, cards in groups.items() for card, own in _deal(cards, sorted(cores)).items()}
