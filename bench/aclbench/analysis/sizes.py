"""How large a case is, even where only its shape is known."""

from __future__ import annotations

import math
import re

import pandas as pd

from aclbench.model import Shape

# By the least number of elements. A small case is all fixed cost, and a large one mostly memory traffic.
SIZE_CLASSES = {"small": 0, "medium": 2**16, "large": 2**22}
SIZE_LEGEND = "Small is under 64Ki elements, and large is 4Mi or more."
UNKNOWN_SIZE = "unknown"


def input_shapes(text: str | None) -> list[Shape]:
    """The inputs' shapes, or none if an import spelled them in some other way."""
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
