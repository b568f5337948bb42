"""A case that a recorded call, a profile's kernel or a vendor's test may stand for."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from aclbench.model import AttrValue, Shape

if TYPE_CHECKING:
    from aclbench.ops.call import Call

NOT_IN_CATALOGUE = "not in the catalogue"
OTHER_WORK = "the kernel does other work than the operator of that name"
OTHER_ARGUMENTS = "the catalogue has it only with other arguments"
MISFIT = "its shapes do not fit"
UNIFORM = "indices are assumed to be uniform"


class Inexpressible(Exception):
    """Says why no case stands for something."""


def only_if(holds: object, reason: str) -> None:
    if not holds:
        raise Inexpressible(reason)


class Shortening(NamedTuple):
    """Of a proposal that took the most that a kernel's tensors have room for."""

    what: str
    to: Callable[[float], Proposal]  # a share of that


@dataclass(frozen=True)
class Proposal:
    op: str
    dtypes: Sequence[str]
    shapes: Sequence[Shape]
    misfits: Callable[[Call], Iterable[str]] = lambda call: ()
    """How the call that the catalogue works out differs from what the source gave."""
    attrs: Mapping[str, AttrValue] = field(default_factory=dict)
    layouts: Sequence[str] = ("contiguous",)
    sizes: Mapping[str, int] = field(default_factory=dict)
    inplace: bool | None = None  # None is the operator's first form
    assumed: Sequence[str | None] = ()
    has_strides: bool = False
    """Whether it keeps those of a recorded call. Any other stands only for dense tensors."""
    shortened: Shortening | None = None


def writes(shape: Shape, dtype: str | None, any_output: bool = False) -> Callable[[Call], list[str]]:
    """The misfits of a source that gave this output, as the call's first or as any."""

    def misfits(call: Call) -> list[str]:
        dtypes = [spec.dtype for spec in call.outputs[: None if any_output else 1] if spec.shape == shape]
        if not dtypes:
            return [f"{MISFIT} {call.op.name}"] * 2  # further from the truth than another dtype is
        return (
            [] if dtype in (None, *dtypes) else [f"it writes {dtype}, and {call.op.name} writes {dtypes[0]}"]
        )

    return misfits


def joined(numbers: Sequence[int]) -> AttrValue:
    """An array as an attribute."""
    return numbers[0] if len(numbers) == 1 else "+".join(map(str, numbers))
