"""A function's backward pass as a function, alone or with the forward."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from aclbench.measure.data import leaves


def learning(arguments: Sequence[Any]) -> list[Tensor]:
    return [one for one in leaves(arguments) if isinstance(one, Tensor) and one.requires_grad]


def _differentiable(returned: Any) -> list[Tensor]:
    if isinstance(returned, dict):  # in any order of keys, each result gets the same gradient
        returned = [returned[key] for key in sorted(returned, key=str)]
    if not (found := learning([returned])):
        raise ValueError("no result depends on an input through autograd; use a torch.autograd.Function")
    return found


def _upstream(place: int, result: Tensor) -> Tensor:
    """The same values in every float dtype and on every device."""
    values = torch.randn(
        result.shape, generator=torch.Generator().manual_seed(place), dtype=torch.float32, device="cpu"
    )
    return values.mul_(32).round_().clamp_(-128, 128).div_(32).to(result.dtype).to(result.device)


def _gradients(
    results: Sequence[Tensor], inputs: Sequence[Tensor], upstream: Sequence[Tensor], keep: bool
) -> Any:
    # In autograd's own thread for a card, the host's time would be that of waking it.
    with torch.autograd.set_multithreading_enabled(False):
        return torch.autograd.grad(results, inputs, upstream, retain_graph=keep)


def bound(
    forward: Callable[[], Any], inputs: Sequence[Tensor], alone: bool
) -> tuple[Callable[[], Any], list[Tensor]]:
    """Makes a forward pass now. The function gives the gradients of `inputs`, or the results and those.

    It comes with the results' gradients, which it is given.
    """
    with torch.enable_grad():
        results = _differentiable(forward())
    upstream = [_upstream(place, result) for place, result in enumerate(results)]
    if alone:
        return partial(_gradients, results, inputs, upstream, keep=True), upstream

    def both() -> Any:
        with torch.enable_grad():
            returned = forward()
        gradients = _gradients(_differentiable(returned), inputs, upstream, keep=False)
        return tree_map(lambda one: one.detach() if isinstance(one, Tensor) else one, returned), gradients

    return both, upstream
