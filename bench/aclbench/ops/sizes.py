"""Named sizes: shapes that have names in them, and the sizes that an operator brings."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

from aclbench.errors import InputError
from aclbench.model import MAX_CASES, Shape, Sizes

# A name has no x, so that it can stand in a shape.
NAME = "[A-Z][A-Za-wyz0-9_]*"
Values = Mapping[str, Sequence[int | str]]
"""The values of each size. One that follows another has that one's name as its only value."""


@dataclass(frozen=True)
class Template:
    """A shape for each input, in which a name stands for a size."""

    shapes: tuple[tuple[int | str, ...], ...]

    @classmethod
    def of(cls, text: str) -> Template:
        """From the catalogue's own spelling, such as `MxK+KxN`."""
        parts = (part.split("x") for part in text.split("+"))
        return cls(tuple(tuple(int(size) if size.isdigit() else size for size in part) for part in parts))

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(size for shape in self.shapes for size in shape if isinstance(size, str)))

    def filled(self, sizes: Sizes) -> tuple[Shape, ...]:
        given = dict(sizes)
        return tuple(tuple(given[s] if isinstance(s, str) else s for s in shape) for shape in self.shapes)


@dataclass(frozen=True)
class NamedSizes:
    """An operator's own sizes, in the order in which ids list them."""

    shapes: str | None
    """Such as `MxK+KxN`. None where shapes do not settle a case, so that its id has the sizes."""
    large: Mapping[str, int | str]
    """Every size, as in a real model. A name, as in `"Skv": "S"`, makes it follow that size."""
    small: Mapping[str, int | str] = field(default_factory=dict)
    """Those that differ in the smallest case that is like a real one."""
    usual: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """Those that a sweep goes through when it is given none."""

    def values(self, word: str) -> dict[str, Sequence[int | str]]:
        single = {**self.large, **(self.small if word == "small" else {})}
        return {
            **{name: (value,) for name, value in single.items()},
            **(self.usual if word == "usual" else {}),
        }


def leader(name: str, values: Values) -> str:
    """The size that `name` follows, or itself."""
    chain = [name]
    while chain[-1] in values and isinstance(followed := values[chain[-1]][0], str):
        if followed in chain:
            raise InputError(f"the sizes {', '.join(chain)} follow one another; give one of them a number")
        chain.append(followed)
    if chain[-1] not in values:
        raise InputError(f"the size {chain[-1]} has no value; give one, as with --size {chain[-1]}=1024")
    return chain[-1]


def combinations(names: Iterable[str], values: Values) -> list[Sizes]:
    leaders = {name: leader(name, values) for name in names}
    axes = {name: values[name] for name in leaders.values()}
    if (count := math.prod(map(len, axes.values()))) > MAX_CASES:
        raise InputError(f"the sizes make {count:,} cases and the limit is {MAX_CASES:,}; give fewer values")
    chosen = (dict(zip(axes, each, strict=True)) for each in product(*axes.values()))
    return [tuple((name, int(one[leading])) for name, leading in leaders.items()) for one in chosen]
