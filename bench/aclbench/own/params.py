"""The parameters by which a function is tuned, and the names of its variants, such as `tiled[BLOCK=64]`."""

from __future__ import annotations

import inspect
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import product
from typing import Any

from aclbench.errors import InputError, quote
from aclbench.ids import function_of, params_of
from aclbench.parsing.values import parse_size_values, split_list

Params = Mapping[str, Sequence[str]]
_WORDS = {"true": True, "false": False, "none": None}
_MOST_VARIANTS = 1024
_EXAMPLE = "write it like BLOCK=64,128,256"


def value_of(text: str) -> Any:
    for read in (int, float):
        with suppress(ValueError):
            return read(text)
    return _WORDS.get(text.lower(), text)


def _values(text: str) -> list[str]:
    if ".." in text or "^" in text:
        return list(map(str, parse_size_values(text)))
    if not re.fullmatch(r"[\w.+-]+", text, re.ASCII):
        raise InputError(f"{quote(text)} is no number and no word; {_EXAMPLE}")
    return [str(value_of(text))]


def parse_params(texts: Iterable[str]) -> dict[str, list[str]]:
    """`BLOCK=64,128` or `BLOCK=16..256,WARPS=4`."""
    found: dict[str, dict[str, None]] = {}
    for text in texts:
        name = ""
        for item in split_list(text):
            given, equals, value = (part.strip() for part in item.rpartition("="))
            if not (name := given if equals else name).isidentifier():
                raise InputError(f"{quote(text)} does not begin with a parameter's name; {_EXAMPLE}")
            found.setdefault(name, {}).update(dict.fromkeys(_values(value)))
    return {name: list(values) for name, values in found.items()}


def spelled(params: Any) -> list[str]:
    """Of a dict from Python, a text or a list of texts."""
    if not isinstance(params, Mapping):
        return [params] if isinstance(params, str) else list(map(str, params or ()))
    lists = {n: v if isinstance(v, list | tuple | range) else [v] for n, v in params.items()}
    return [f"{name}={','.join(map(str, values))}" for name, values in lists.items()]


def tunable(function: Callable[..., Any], passed: int = 0) -> list[str]:
    """The parameters that have a default and are not among the first so many, which it is given."""
    try:
        every = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):  # torch's own functions do not tell
        return []
    return [
        one.name for one in every[passed:] if one.default is not one.empty and one.kind != one.POSITIONAL_ONLY
    ]


def variants(impl: str, params: Params) -> list[str]:
    """One for each combination. These values replace those that the name has."""
    every = dict(sorted({**{name: [value] for name, value in params_of(impl).items()}, **params}.items()))
    if (count := math.prod(map(len, every.values()))) > _MOST_VARIANTS:
        raise InputError(
            f"{function_of(impl)} would have {count:,} variants, and the limit is {_MOST_VARIANTS:,}; "
            f"give fewer values"
        )
    each = (",".join(map("=".join, zip(every, values, strict=True))) for values in product(*every.values()))
    return [f"{function_of(impl)}[{text}]" if text else impl for text in each]
