"""torch's own formulas for the flops of its operators. Only a process that may load torch calls this."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from typing import Any


def _of_shapes(counter: Any, formula: Callable[..., int], *arguments: object, out_val: object) -> int:
    shapes, out_shape = counter.tree_map(counter.get_shape, (arguments, out_val))
    return formula(*shapes, out_shape=out_shape)


def flop_formulas() -> Mapping[Any, Callable[..., int]]:
    """By operator. Each takes a call's arguments, and its result as `out_val`."""
    counter = import_module("torch.utils.flop_counter")
    if hasattr(counter, "flop_registry"):
        return counter.flop_registry  # type: ignore[no-any-return]
    return {op: partial(_of_shapes, counter, one) for op, one in counter.flop_mapping.items()}  # torch 2.1
