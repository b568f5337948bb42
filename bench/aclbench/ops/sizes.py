"""Named sizes: shapes that have names in them, and the sizes that an operator brings."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from operator import itemgetter
from typing import NamedTuple

from aclbench.errors import InputError
from aclbench.model import MAX_CASES, Shape, Sizes

# A name has no x, so that it can stand in a shape.
NAME = "[A-Z][A-Za-wyz0-9_]*"
Values = Mapping[str, Sequence[int | str]]
"""The values of each size. One that comes from others has its formula, or a name, as its only value."""
OWN = "="
"""Before the name of a size that an entry works out from the sweep's size of that name, as in `N: N / TP`."""
_LONGEST_CHAIN = 32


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


class Computed(NamedTuple):
    """What a size's text stands for."""

    names: Collection[str]  # of the sizes that it uses
    value: Callable[[Mapping[str, int]], int]


Reader = Callable[[str], Computed]


def following(text: str) -> Computed:
    return Computed((text,), itemgetter(text))


def roots(names: Iterable[str], values: Values, read: Reader = following) -> list[str]:
    """The sizes that have numbers, and from which these are worked out."""
    found: dict[str, None] = {}
    done: set[str] = set()

    def visit(name: str, chain: tuple[str, ...]) -> None:
        if name in chain:
            circle = ", ".join(chain[chain.index(name) :])
            raise InputError(f"the sizes {circle} follow one another; give one of them a number")
        if name not in values:
            raise InputError(f"the size {name} has no value; give one, as with --size {name}=1024")
        if len(chain) > _LONGEST_CHAIN:
            raise InputError(
                f"the size {chain[0]} comes through more than {_LONGEST_CHAIN} others; shorten that"
            )
        if not isinstance(text := values[name][0], str):
            found[name] = None
        elif name not in done:
            for used in sorted(read(text).names):
                visit(used, (*chain, name))
            done.add(name)

    for name in names:
        visit(name, ())
    return list(found)


class Worked(dict[str, int]):
    """One value of each size. Those that come from others are worked out as they are asked for."""

    def __init__(self, chosen: Mapping[str, int], values: Values, read: Reader) -> None:
        super().__init__(chosen)
        self._values, self._read = values, read

    def __missing__(self, name: str) -> int:
        self[name] = self._read(str(self._values[name][0])).value(self)
        return self[name]


def choices(names: Iterable[str], values: Values, read: Reader = following) -> Iterator[Worked]:
    """Every combination of the values that these sizes come from."""
    axes = {name: values[name] for name in roots(names, values, read)}
    if (count := math.prod(map(len, axes.values()))) > MAX_CASES:
        raise InputError(f"the sizes make {count:,} cases and the limit is {MAX_CASES:,}; give fewer values")
    return (
        Worked(dict(zip(axes, map(int, each), strict=True)), values, read) for each in product(*axes.values())
    )


def combinations(names: Iterable[str], values: Values, read: Reader = following) -> list[Sizes]:
    keys = {name: OWN + name if OWN + name in values else name for name in names}
    return [
        tuple((name, one[key]) for name, key in keys.items()) for one in choices(keys.values(), values, read)
    ]
