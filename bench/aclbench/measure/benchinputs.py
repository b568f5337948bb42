"""The inputs that a benchmark's own function makes, in each draw."""

from __future__ import annotations

import inspect
import random
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten

from aclbench.dtypes import is_exact
from aclbench.measure.data import dtype_name, leaves, padded_bytes
from aclbench.measure.draws import TIMED, Draw, Redrawn
from aclbench.measure.settings import Settings
from aclbench.model import Case
from aclbench.ops.tensors import TensorSpec
from aclbench.own.benchmarks import Benchmark
from aclbench.units import MIB

_KEPT_BYTES = 256 * MIB  # of inputs and results, which the next implementation then need not wait for
_WITH_RESULTS = 10  # times the inputs' bytes, since the reference's results are in float64


def _laid_out(tensor: Tensor) -> tuple[TensorSpec, Tensor]:
    """With the strides that it has, and the bytes that they span."""
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    spec = TensorSpec(
        dtype_name(tensor.dtype), tuple(tensor.shape), tensor.stride(), (last + 1) * bool(tensor.numel())
    )
    spec = replace(spec, read=min(spec.numel, spec.storage_numel))
    storage = torch.zeros(padded_bytes(spec), dtype=torch.uint8)
    storage.view(tensor.dtype)[: spec.storage_numel] = tensor.detach().as_strided([spec.storage_numel], [1])
    return spec, storage


@dataclass(frozen=True)
class _Place:
    """Where a tensor is among a benchmark's arguments."""

    requires_grad: bool


def _alike(ours: Sequence[Any], theirs: Sequence[Any]) -> bool:
    """Other objects, such as modules, cannot be compared, and the first ones are kept."""
    plain = (_Place, bool, int, float, str)
    return all(one == other for one, other in zip(ours, theirs, strict=True) if isinstance(one, plain))


class BenchmarkInputs:
    def __init__(self, benchmark: Benchmark, case: Case, seed: int, settings: Settings, learns: bool) -> None:
        """If it `learns` and no input requires a gradient, all the floats do."""
        self._benchmark, self._case, self._seed, self._settings = benchmark, case, seed, settings
        made, redrawn = self._make(TIMED, seed)
        self._leaves, self._tree, self.specs, timed = self._taken_apart(made)
        places = [leaf for leaf in self._leaves if isinstance(leaf, _Place)]
        self.learning = [at for at, place in enumerate(places) if place.requires_grad]
        if learns and not self.learning:
            self.learning = [at for at, spec in enumerate(self.specs) if not is_exact(spec.dtype)]
        self._made: dict[Draw, list[Tensor] | None] = {TIMED: timed}
        self._room = _KEPT_BYTES // max(1, _WITH_RESULTS * sum(spec.storage_bytes for spec in self.specs))
        tensors = (leaf for leaf in leaves(made) if isinstance(leaf, Tensor))
        self.scratch = tuple(place for place, tensor in enumerate(tensors) if redrawn.is_blank(tensor))

    def holds(self, addresses: list[int]) -> bool:
        """Whether the inputs at these addresses are kept, so that no others will come to lie there."""
        return any(
            [storage.data_ptr() for storage in made] == addresses for made in self._made.values() if made
        )

    def _make(self, draw: Draw, seed: int) -> tuple[Any, Redrawn]:
        for seeded in (torch.default_generator.manual_seed, np.random.seed, random.seed):
            seeded(seed % 2**32)
        with Settings(self._settings), (redrawn := Redrawn(draw)):
            return self._benchmark.arguments(self._case.sizes, self._case.dtypes[0]), redrawn

    @staticmethod
    def _taken_apart(made: Any) -> tuple[list[Any], Any, tuple[TensorSpec, ...], list[Tensor]]:
        """The arguments with no data in their tensors, how they nest, and each tensor's layout and bytes."""
        flat, tree = tree_flatten(made)
        laid_out = [_laid_out(leaf.cpu()) for leaf in flat if isinstance(leaf, Tensor)]
        flat = [_Place(leaf.requires_grad) if isinstance(leaf, Tensor) else leaf for leaf in flat]
        return flat, tree, tuple(spec for spec, _ in laid_out), [storage for _, storage in laid_out]

    def _redrawn(self, draw: Draw) -> list[Tensor] | None:
        """Only values in the same buffers can be tried, beside the same other arguments."""
        made, redrawn = self._make(draw, self._seed)
        if draw.shift and not redrawn.count:  # its values are not from torch's generators
            if draw.change:
                return None
            made, _ = self._make(TIMED, self._seed + draw.shift)
        flat, tree, inputs, storages = self._taken_apart(made)
        return storages if (inputs, tree) == (self.specs, self._tree) and _alike(flat, self._leaves) else None

    def storages(self, draw: Draw) -> list[Tensor] | None:
        if draw in self._made:
            return self._made[draw]
        storages = None
        with suppress(Exception):  # the benchmark cannot make its inputs from such values
            storages = self._redrawn(draw)
        if len(self._made) < self._room:
            self._made[draw] = storages
        return storages

    def forget(self) -> None:
        """No further case will need the timed values."""
        self._room = 0
        self._made.clear()

    def arguments(self, tensors: Sequence[Tensor]) -> tuple[Any, ...]:
        """What the benchmark returned, with these in the place of its tensors."""
        left = (tensor.requires_grad_(at in self.learning) for at, tensor in enumerate(tensors))
        given = [next(left) if isinstance(leaf, _Place) else leaf for leaf in self._leaves]
        return tuple(tree_unflatten(given, self._tree))

    def names(self, function: Callable[..., Any]) -> list[str]:
        """Of the tensors, after the parameters of a function that takes them."""
        known: list[str] = []
        with suppress(TypeError, ValueError):  # torch's own functions do not tell
            every = inspect.signature(function).parameters.values()
            known = [one.name for one in every if one.kind <= one.POSITIONAL_OR_KEYWORD]
        names = []
        for number, argument in enumerate(tree_unflatten(self._leaves, self._tree)):
            name = known[number] if number < len(known) else f"inputs[{number}]"
            count = sum(isinstance(leaf, _Place) for leaf in leaves(argument))
            names += [name] if isinstance(argument, _Place) else [f"{name}[{at}]" for at in range(count)]
        return names
