"""Which named size a case runs along, and what the other sizes make of its curve."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from aclbench.analysis.sizes import named_sizes
from aclbench.store.grouped import grouped

_MOST_FOLLOWERS = 4
_LONGEST_HELD = 40  # characters that fit under the narrowest panel


class Axis(NamedTuple):
    """What a curve runs along. With no name it counts elements or bytes."""

    name: str = ""
    held: str = ""  # the sizes that all its operator's curves along it share

    def title(self, line: str = "") -> str:
        return ", at ".join(filter(None, (self.name, ", ".join(filter(None, (self.held, line))))))


class Spot(NamedTuple):
    axis: Axis
    x: int
    line: str  # the sizes that set its line apart


Key = tuple[str | None, str | None, str | None]  # the operator, the sizes and the shape


def _most_varied(kin: Sequence[Key]) -> str | None:
    """Of cases with the same names: the size with the most values, and of several such the widest."""
    columns = grouped((size for key in kin for size in named_sizes(key[1])), lambda size: size[0])
    values = {name: {value for _, value in own} for name, own in columns.items()}
    name = max(values, key=lambda n: (len(values[n]), max(values[n]) / max(1, min(values[n]))))
    return name if len(values[name]) > 1 else None


def _others(sizes: dict[str, int], along: str) -> Iterator[tuple[str, ...]]:
    """Each way to read a case's other sizes, since one that equals the axis may be following it."""
    equal = [name for name, value in sizes.items() if value == sizes[along] and name != along][
        :_MOST_FOLLOWERS
    ]
    for follow in (some for count in range(len(equal) + 1) for some in combinations(equal, count)):
        yield tuple(
            f"{name}={along if name in follow else value}" for name, value in sizes.items() if name != along
        )


def _lines(keys: Sequence[Key], x: str | None) -> Iterator[tuple[Key, str, tuple[str, ...]]]:
    """Each case that has an axis, with its name and the other sizes, read as most cases have them."""
    kins = grouped(keys, lambda key: (key[0], tuple(name for name, _ in named_sizes(key[1]))))
    varied = {kind: _most_varied(kin) for kind, kin in kins.items()}
    usual = [name for name, _ in Counter(varied.values()).most_common()]
    for (op, names), kin in kins.items():
        # A single case joins the size that the other cases run along, if it has that size.
        if along := next((name for name in (x, varied[op, names], *usual) if name and name in names), None):
            options = {key: list(_others(dict(named_sizes(key[1])), along)) for key in kin}
            cases = Counter(others for own in options.values() for others in own)
            yield from ((key, along, max(own, key=cases.__getitem__)) for key, own in options.items())


def _templates(xs: dict[Key, int], name: str) -> dict[Key, str]:
    """Each shape with the name in it, as `Mx512`. Where M is 512 too, the template that fits most wins."""
    own = {re.sub(rf"(?<!\d){x}(?!\d)", name, key[2] or "") for key, x in xs.items()}
    fitted = {text: [key for key, x in xs.items() if text.replace(name, str(x)) == key[2]] for text in own}
    return {key: text for text in sorted(own, key=lambda t: (len(fitted[t]), t)) for key in fitted[text]}


def spots(cases: Iterable[Key], x: str | None) -> dict[Key, Spot]:
    """For the cases that run along a named size: `x` where they have it, or else the one that varies most."""
    keys = [key for key in dict.fromkeys(cases) if named_sizes(key[1])]
    found = {}
    for (_, name), panel in grouped(_lines(keys, x), lambda line: (line[0][0], line[1])).items():
        held = [size for size in panel[0][2] if all(size in others for *_, others in panel)]
        while len(", ".join(held)) > _LONGEST_HELD:
            del held[0]
        axis = Axis(name, ", ".join(held))
        for alike in grouped(panel, lambda line: frozenset(line[2])).values():
            xs = {key: dict(named_sizes(key[1]))[name] for key, *_ in alike}
            # The same sizes may stand in several shapes, as in a model's up and down projections.
            templates = _templates(xs, name) if len(set(xs.values())) < len(xs) else {}
            others = [size for size in alike[0][2] if size not in held]
            for key, value in xs.items():
                found[key] = Spot(axis, value, ", ".join(filter(None, (*others, templates.get(key)))))
    return found
