"""A benchmark's case as a call: its function makes the inputs, and its reference tells the outputs."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten

from aclbench import stacks
from aclbench.dtypes import DTYPES, is_exact
from aclbench.errors import InputError, is_out_of_memory
from aclbench.measure.data import dtype_name, leaves, padded_bytes
from aclbench.measure.protocol import CaseFailure
from aclbench.ops import references
from aclbench.ops.expected import Piece, Precision
from aclbench.ops.operator import SMALLEST_SCALE, Call
from aclbench.ops.own.benchmarks import Benchmark
from aclbench.ops.tensors import TensorSpec, tensor_spec

# The size of fewer values than this says little of the terms that made them.
_FEWEST_FOR_SCALE = 32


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


def _widened(tensor: Tensor) -> Tensor:
    """A copy. Integers stay as they are, since they may be indices or packed values."""
    wide = torch.complex128 if tensor.is_complex() else torch.float64 if tensor.is_floating_point() else None
    return tensor.detach().to(wide or tensor.dtype, copy=True)


def _result_spec(wide: Tensor, native: Tensor | None, dtype: str) -> TensorSpec:
    if native is not None and native.dtype != torch.float64:
        own = dtype_name(native.dtype)
    else:
        own = dtype if wide.dtype == torch.float64 and not is_exact(dtype) else dtype_name(wide.dtype)
    finite = (
        wide[wide.isfinite()].abs() if not is_exact(own) and wide.element_size() > 1 else wide.new_empty(0)
    )
    scale = float(finite.double().median()) if len(finite) else 0
    scale = scale if len(finite) >= _FEWEST_FOR_SCALE and scale else max(scale, SMALLEST_SCALE)
    quantised = DTYPES[own].bits == 8 and own != "bool" and DTYPES[dtype].bits > 8 and not is_exact(dtype)
    return tensor_spec(own, tuple(wide.shape), scale=scale, check="step" if quantised else "close")


class Workload:
    """One benchmark at one size and dtype, which every implementation, cache state and mode shares."""

    def __init__(self, call: Call, seed: int) -> None:
        code, case = call.op.benchmark, call.case
        assert code
        try:
            self._benchmark: Benchmark = references.load(code["function"], code["folder"])  # type: ignore[assignment]
            for seeded in (torch.default_generator.manual_seed, np.random.seed, random.seed):
                seeded(seed % 2**32)
            made = self._benchmark.arguments(case.sizes, case.dtypes[0])
            self._leaves, self._tree = tree_flatten(made)
            self._tensors = [leaf.cpu() for leaf in self._leaves if isinstance(leaf, Tensor)]
            laid_out = list(map(_laid_out, self._tensors))
            count = partial(self._benchmark.given, sizes=case.sizes, dtype=case.dtypes[0])
            counts = {name: int(count(function)) for name, function in self._benchmark.counts.items()}
        except (Exception, SystemExit) as error:
            if is_out_of_memory(error):
                raise
            told = error if isinstance(error, InputError) else stacks.with_traceback(error)
            raise CaseFailure("error", f"making the inputs of {case.op} raised {told}") from None
        self.storages = [storage for _, storage in laid_out]
        inputs = tuple(spec for spec, _ in laid_out)
        self.call = self._with_reference(
            replace(
                call,
                inputs=inputs,
                places={"inputs": tuple(range(len(inputs))), "outputs": (len(inputs),)},
                values={"arguments": self._arguments, "counts": counts},
            )
        )

    def _arguments(self, tensors: Sequence[Tensor]) -> tuple[Any, ...]:
        """What the benchmark returned, with these in the place of its tensors."""
        left = iter(tensors)
        given = [
            next(left).requires_grad_(leaf.requires_grad) if isinstance(leaf, Tensor) else leaf
            for leaf in self._leaves
        ]
        return tuple(tree_unflatten(given, self._tree))

    def _run(
        self, function: Callable[..., Any], copy: Callable[[Tensor], Tensor]
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Its results, and its inputs afterwards."""
        tensors = list(map(copy, self._tensors))
        returned = function(*self._arguments(tensors))
        results = (torch.as_tensor(one).detach().cpu() for one in leaves(returned) if one is not None)
        return list(results), [tensor.detach() for tensor in tensors]

    def _with_reference(self, call: Call) -> Call:
        benchmark = self._benchmark
        first, function = next(iter(benchmark.implementations.items()))
        function = benchmark.expected or function
        try:
            results, after = self._run(function, _widened)
            changed = (
                not torch.equal(_widened(a).nan_to_num(), b.nan_to_num())
                for a, b in zip(self._tensors, after, strict=True)
            )
            updated = () if results else tuple(place for place, holds in enumerate(changed) if holds)
            if not (results or updated):
                raise ValueError("it returns nothing and changes no input")
        except (Exception, SystemExit) as error:
            if is_out_of_memory(error):
                raise
            if benchmark.expected:
                raise CaseFailure("error", f"the reference raised {stacks.with_traceback(error)}") from None
            why = (
                f"{first} cannot be the reference, on the CPU in float64 ({stacks.summary(error)}); "
                f"write one after `@{benchmark.name}.reference`"
            )
            return replace(call, op=replace(call.op, undefined=lambda call: why))
        wide, native = results or [after[place] for place in updated], []
        with suppress(Exception):  # the CPU may lack the dtype, and there is then no second reference
            own, after = self._run(function, lambda tensor: tensor.detach().clone())
            native = own or [after[place] for place in updated]
        native = native if [one.shape for one in native] == [one.shape for one in wide] else []
        floats = [
            spec.dtype for spec in call.inputs if not is_exact(spec.dtype) and DTYPES[spec.dtype].bits > 8
        ]
        dtype = min(floats, key=lambda name: (DTYPES[name].bits, name), default=call.case.dtypes[0])
        specs = [_result_spec(one, native[at] if native else None, dtype) for at, one in enumerate(wide)]

        def expected(call: Call, inputs: Any, precision: Precision) -> Piece:
            values = native if precision.held else wide
            by_place = dict(zip(updated, values, strict=False))
            return {"inputs": list(map(by_place.get, range(len(after))))} if updated else {"outputs": values}

        count = len(call.inputs)
        judged = {
            at: replace(call.inputs[at], scale=spec.scale) for at, spec in zip(updated, specs, strict=False)
        }
        return replace(
            call,
            op=replace(
                call.op,
                expected=expected,
                two_references=bool(native),
                slack=lambda call: benchmark.tolerance,
            ),
            inputs=tuple(judged.get(place, spec) for place, spec in enumerate(call.inputs)),
            results=() if updated else tuple(specs),
            updated=updated,
            places={**call.places, "outputs": () if updated else tuple(range(count, count + len(specs)))},
            result_dtype=dtype,
        )


def figures_of(call: Call, returned: Sequence[Tensor]) -> dict[str, Any]:
    """The columns that an operator's definition gives beforehand, from what an implementation returned."""
    written = [call.inputs[place] for place in call.updated] or [
        tensor_spec(dtype_name(one.dtype), tuple(one.shape)) for one in returned
    ]
    if not written:
        return {}
    moved = replace(call, results=tuple(written), updated=()).bytes
    return {"out_dtype": written[0].dtype, "numel": written[0].numel, "bytes": moved, **call.values["counts"]}
