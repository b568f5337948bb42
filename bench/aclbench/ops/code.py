"""A user's function or benchmark as plain data, which travels to the worker and the manifest."""

from __future__ import annotations

from typing import TypedDict

BACKWARD = NO_BACKWARD, ALONE, WITH_FORWARD = "no", "alone", "with_forward"


class _Planning(TypedDict, total=False):
    """What only a new plan needs, so a stored run may lack it."""

    tunable: dict[str, list[str]]  # each implementation's parameters
    backward: list[str]


class Declared(_Planning):
    """What a benchmark file says of one benchmark."""

    summary: str
    sizes: dict[str, list[int | str]]
    dtypes: list[str]
    takes_dtype: bool
    has_flops: bool
    impls: list[str]
    arguments: list[str] | None  # of its implementations, if its inputs could be made


class Code(TypedDict):
    name: str
    function: str  # as `module:name`
    folder: str
    place: str
    benchmark: Declared | None
