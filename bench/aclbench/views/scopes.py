"""A scope in words: "Tanh, float16, from 1Mi elements"."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from aclbench.analysis.scopes import Scope, Span, op_of
from aclbench.store.grouped import split
from aclbench.units import and_more, count_label, listed_with_and, plural

_MOST_NAMED = 4
_FORMS: dict[str, Callable[[Any], str]] = {
    "inplace": lambda value: "in place" if value else "out of place",
    "attrs": lambda value: value or "default attributes",
    "cache": "{} cache".format,
    "mode": "{} mode".format,
    "impl": "impl={}".format,
    "pattern": lambda value: value or "named sizes",
}


def names_text(names: Sequence[str]) -> str:
    return and_more(names, _MOST_NAMED - 1) if len(names) > _MOST_NAMED else listed_with_and(names)


def held_text(scope: Scope) -> str:
    return ", ".join(names_text(list(map(_FORMS.get(axis, str), values))) for axis, values in scope.held)


def _span_text(span: Span) -> str:
    name, low, high = span
    first, last = (f"{name}={size}" if name else count_label(size or 0) for size in (low, high))
    if low is None or high is None:
        text = f"up to {last}" if low is None else f"from {first}"
    else:
        text = f"at {first}" if low == high else f"from {first} to {last}"
    return text if name else f"{text} elements"


def sizes_text(scope: Scope) -> str:
    """It counts the cases, unless they are all that its words cover."""
    spans, count = " and ".join(map(_span_text, scope.spans)), len(scope.cases)
    if not scope.is_exact:
        some = f"{count:,} of {scope.among:,} cases" if scope.among else plural(count, "case")
        return f"in {some} {spans}".rstrip()
    if spans:
        return spans
    sizes = [{tuple(row["extent"].items()) for row in own} for own in split(scope.cases, op_of)]
    if all(len(own) > 1 for own in sizes):
        return "at every size"
    if len(every := set.union(*sizes)) == 1 and (extent := every.pop()):
        name, size = extent[0]
        return f"at the one size, {_span_text(Span(name, size, size)).removeprefix('at ')}"
    return f"in all {count:,} cases" if count > 1 else "in its one case"


def scope_text(scope: Scope, subject: str = "") -> str:
    """A single case is told by its id."""
    if len(scope.cases) == 1:
        return str(scope.cases[0]["case_id"])
    return ", ".join(filter(None, (subject or names_text(scope.ops), held_text(scope), sizes_text(scope))))
