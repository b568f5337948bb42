"""A sweep's formulas of sizes, such as `(N + 2 * Nkv) * D / TP`. They are those of operator files."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from aclbench.errors import InputError
from aclbench.ops import sizes
from aclbench.ops.geometry import Malformed
from aclbench.own.formulas import Formula, Wanted, parse_formula
from aclbench.parsing.values import parse_size_values

# A size's name, or the key of a model's configuration.
_NAMES = re.compile(r"(?<![\w.])(?:[A-Z]\w*|[a-z]+_\w+)", re.ASCII)
_LARGEST = 2**56


class OfSizes(str):
    """The formula of an attribute."""


def is_formula(text: str) -> bool:
    return bool(_NAMES.search(unicodedata.normalize("NFKC", text)))


@lru_cache(maxsize=4096)
def formula(text: str, wanted: Wanted = "whole") -> Formula:
    plain = unicodedata.normalize("NFKC", text).replace("\u00d7", "*").replace("\u2212", "-")
    return parse_formula(plain, wanted, dict.fromkeys(_NAMES.findall(plain), "whole"))


def names_in(texts: Iterable[object]) -> list[str]:
    """Of those that are formulas, of whatever kind."""
    plain = (unicodedata.normalize("NFKC", text) for text in texts if isinstance(text, str))
    return list(dict.fromkeys(name for text in plain for name in _NAMES.findall(text)))


def values_text(text: str, scope: Mapping[str, int]) -> str:
    return ", ".join(f"{name}={scope[name]}" for name in names_in([text]) if name in scope)


def worked_out(text: str, scope: Mapping[str, int], wanted: Wanted = "whole") -> Any:
    try:
        value = formula(text, wanted)(scope)
        if wanted == "whole" and not 0 <= value <= _LARGEST:
            raise Malformed(f"`{text}` is {value}, and a size or a count is from 0 to 2^56")
    except Malformed as error:
        given = values_text(text, scope)
        raise InputError(f"{error}{f' ({given})' * bool(given)}; give other sizes") from None
    return value


def read(text: str) -> sizes.Computed:
    return sizes.Computed(names_in([text]), lambda scope: worked_out(text, scope))


def parse_values(text: str) -> list[int | str]:
    """Numbers, or one formula."""
    return [formula(text.strip()).text] if is_formula(text) else parse_size_values(text)


def roots(texts: Iterable[object], values: sizes.Values) -> list[str]:
    return sizes.roots(names_in(texts), values, read)


def scopes(texts: Iterable[object], values: sizes.Values) -> Iterator[sizes.Worked]:
    """One for each combination of the values that these formulas come from."""
    return sizes.choices(names_in(texts), values, read)


def uses(text: object, name: str, values: sizes.Values) -> bool:
    """Whether a formula comes from that size, by itself or through others."""
    left, seen = names_in([text]), set()
    while left and name not in left:
        seen.update(left)
        left = [one for one in names_in(values[n][0] for n in left if n in values) if one not in seen]
    return bool(left)
