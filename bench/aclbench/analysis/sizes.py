"""How large a case is, even where only its shape is known, and its named sizes."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain

import pandas as pd

from aclbench.errors import InputError, at, unknown
from aclbench.model import Shape, Sizes
from aclbench.ops.catalogue import BUILT_IN
from aclbench.ops.sizes import Template
from aclbench.parsing.values import parse_stored_sizes
from aclbench.store.schema import Row

# By the least number of elements. A small case is all fixed cost, and a large one mostly memory traffic.
SIZE_CLASSES = {"small": 0, "medium": 2**16, "large": 2**22}
SIZE_LEGEND = "Small is under 64Ki elements, and large is 4Mi or more."
UNKNOWN_SIZE = "unknown"


def input_shapes(text: str | None) -> list[Shape]:
    """The inputs' shapes, or none if sizes stand in their place or an import spelled them in another way."""
    parts = (text or "").split("+")
    if not all(re.fullmatch(r"scalar|\d{1,19}(x\d{1,19})*", part) for part in parts):
        return []
    return [() if part == "scalar" else tuple(map(int, part.split("x"))) for part in parts]


def largest_input(shape: str | None) -> int | None:
    """Stands in for `numel` where an operator is outside the catalogue, and so its output is unknown."""
    return max(map(math.prod, input_shapes(shape)), default=None)


def elements(frame: pd.DataFrame) -> pd.Series[float]:
    guessed = {shape: largest_input(shape) for shape in frame["shape"].dropna().unique()}
    return frame["numel"].astype(float).fillna(frame["shape"].map(guessed).astype(float))


def size_classes(frame: pd.DataFrame) -> pd.Series[str]:
    edges = [*SIZE_CLASSES.values(), math.inf]
    classes = pd.cut(elements(frame), edges, right=False, labels=list(SIZE_CLASSES))
    return classes.cat.add_categories(UNKNOWN_SIZE).fillna(UNKNOWN_SIZE).astype(str)


@lru_cache(maxsize=2**14)
def named_sizes(text: object) -> Sizes:
    """Those in a cell of `sizes`, which may be null or, from a table, any text."""
    try:
        return parse_stored_sizes(text) if isinstance(text, str) else ()
    except InputError:
        return ()


@lru_cache(maxsize=2**14)
def sizes_in_shapes(op: str | None, shape: str | None) -> str | None:
    """A product's sizes by its own names, as in `M=8,K=64,N=64`. Its elements would not tell its work."""
    known = BUILT_IN.get(op or "")
    if not (known and known.cost.product and known.geometry.named and known.geometry.named.shapes):
        return None
    template, shapes = Template.of(known.geometry.named.shapes), input_shapes(shape)
    shapes = list(known.spread_shape(shapes[0])) if len(shapes) == 1 and len(shapes[0]) > 1 else shapes
    sizes = tuple(dict(zip(map(str, chain(*template.shapes)), chain(*shapes), strict=False)).items())
    fits = len(sizes) == len(template.names) and template.filled(sizes) == tuple(shapes)
    return ",".join(f"{name}={value}" for name, value in sizes) if fits else None


def size_names(texts: Iterable[object]) -> list[str]:
    return list(dict.fromkeys(name for text in texts for name, _ in named_sizes(text)))


def with_size_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """With `size_M` and so on, each null in the rows that lack that size."""
    cells = [dict(named_sizes(text)) for text in frame["sizes"]]
    names = size_names(frame["sizes"].unique())
    return frame.assign(**{f"size_{n}": pd.array([c.get(n) for c in cells], dtype="Int64") for n in names})


def require_size(x: str | None, rows: Iterable[Row]) -> None:
    """Refuse an `--x` that none of these cases has."""
    each = (row["sizes"] or sizes_in_shapes(row["op"], row["shape"]) for row in rows)
    if x is not None and x not in (names := size_names(each)):
        with at("--x"):
            raise unknown(
                "size", x, names, "" if names else "these cases have no named sizes, so drop the flag"
            )
