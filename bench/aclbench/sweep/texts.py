"""Values from Python, as the text that their flags would have."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any


def _is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _size_text(value: Any) -> str:
    """A whole float, such as 1e6, is a size."""
    is_float = isinstance(value, Real) and not isinstance(value, Integral)
    return str(int(value) if is_float and float(value).is_integer() else value)


def _shape_text(value: Any) -> str:
    return f"[{', '.join(map(_size_text, value))}]" if _is_list(value) else _size_text(value)


def _shape_texts(value: Any, outermost: bool = True) -> list[str]:
    """Numbers in a list are one shape. A list of shapes is several cases, and inside that, one per input."""
    if not _is_list(value):
        return [] if value is None else [_size_text(value)]
    items = list(value)
    if not any(_is_list(item) or isinstance(item, str) for item in items):
        return [_shape_text(items)] if items or isinstance(value, tuple) or not outermost else []
    if not outermost and any(map(_is_list, items)):
        return ["+".join(map(_shape_text, items))]
    return [text for item in items for text in _shape_texts(item, outermost=False)]


def texts_of(key: str, value: Any) -> list[str]:
    """A flag's values as text. From Python they may be numbers, and a shape may be a tuple of them."""
    if value is None:
        return []
    if isinstance(value, Mapping):
        return [f"{name}={text}" for name, given in value.items() for text in texts_of(key, given)]
    if key == "shape":
        return _shape_texts(value)
    if not _is_list(value):
        return [_size_text(value) if key in ("numel", "size") else str(value)]
    return [text for item in value for text in texts_of(key, item)]
