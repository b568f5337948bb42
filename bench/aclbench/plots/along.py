"""Which named size a row is drawn along, and what the other sizes make of its line."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from aclbench.analysis.sizes import named_sizes
from aclbench.store.grouped import grouped
from aclbench.store.schema import Row

_LONGEST_HELD = 40  # characters that fit under the narrowest panel


class Axis(NamedTuple):
    """A panel's x axis. With no name it counts elements or bytes."""

    name: str = ""
    held: str = ""  # the sizes that all of the panel's lines share

    def title(self, line: str = "") -> str:
        return ", at ".join(filter(None, (self.name, ", ".join(filter(None, (self.held, line))))))


class Spot(NamedTuple):
    axis: Axis
    x: int
    line: str  # the sizes that set its line apart


Key = tuple[str | None, str | None, str | None]


def key_of(row: Row) -> Key:
    return row["op"], row["sizes"], row["shape"]


def _most_varied(kin: Sequence[Key]) -> str | None:
    """Of cases with the same names: the size with the most values, and of several such the widest."""
    columns = grouped((size for key in kin for size in named_sizes(key[1])), lambda size: size[0])
    values = {name: {value for _, value in own} for name, own in columns.items()}
    name = max(values, key=lambda n: (len(values[n]), max(values[n]) / max(1, min(values[n]))))
    return name if len(values[name]) > 1 else None


def _lines(keys: Sequence[Key], x: str | None) -> Iterator[tuple[Key, str, tuple[str, ...]]]:
    """Each case that has an axis, with the axis's name and its other sizes, such as `N=512`."""
    kins = grouped(keys, lambda key: (key[0], tuple(name for name, _ in named_sizes(key[1]))))
    varied = {kind: _most_varied(kin) for kind, kin in kins.items()}
    usual = [name for name, _ in Counter(varied.values()).most_common()]
    for (op, names), kin in kins.items():
        # A single case joins the size that the other cases run along, if it has that size.
        if along := next((name for name in (x, varied[op, names], *usual) if name and name in names), None):
            sizes = [dict(named_sizes(key[1])) for key in kin]
            follow = {name for name in names if len(kin) > 1 and all(s[name] == s[along] for s in sizes)}
            for key, own in zip(kin, sizes, strict=True):
                others = (f"{n}={along if n in follow else own[n]}" for n in names if n != along)
                yield key, along, tuple(others)


def _templates(xs: dict[Key, int], name: str) -> dict[Key, str]:
    """Each shape with the name in it, as `Mx512`. Where M is 512 too, the template that fits most wins."""
    own = {re.sub(rf"(?<!\d){x}(?!\d)", name, key[2] or "") for key, x in xs.items()}
    fitted = {text: [key for key, x in xs.items() if text.replace(name, str(x)) == key[2]] for text in own}
    return {key: text for text in sorted(own, key=lambda t: (len(fitted[t]), t)) for key in fitted[text]}


def spots(rows: Sequence[Row], x: str | None) -> dict[Key, Spot]:
    """For the rows that run along a named size: `x` where they have it, or else the one that varies most."""
    keys = [key for key in dict.fromkeys(map(key_of, rows)) if named_sizes(key[1])]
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
