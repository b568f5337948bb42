"""The operators by name."""

from __future__ import annotations

import re

from aclbench.errors import unknown
from aclbench.ops import elementwise
from aclbench.ops.operator import Operator

CATALOGUE = {op.name: op for op in elementwise.OPERATORS}

_BY_KEY = {name.lower(): op for name, op in CATALOGUE.items()}


def split_name(text: str) -> tuple[str, bool]:
    """A key that all spellings of an operator share, and whether this spelling means the in-place form."""
    name = re.sub(r"^(torch\.|aten::|aten\.|aclnn)|getworkspacesize$", "", text.strip().lower())
    key = re.sub(r"[_\s-]", "", name)
    return key.removeprefix("inplace"), name.endswith("_") or key.startswith("inplace")


def lookup(text: str) -> Operator | None:
    return _BY_KEY.get(split_name(text)[0])


def find(text: str) -> tuple[Operator, bool]:
    """The operator that `text` names in any usual way, and whether it names the in-place form."""
    op = lookup(text)
    if op is None:
        raise unknown("operator", text.strip(), CATALOGUE, "`aclbench ops` lists them")
    return op, split_name(text)[1]
