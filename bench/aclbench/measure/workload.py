"""A benchmark's case as a call: its function makes the inputs, and its reference tells the outputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_map, tree_unflatten

from aclbench import stacks
from aclbench.dtypes import DTYPES, is_exact
from aclbench.errors import InputError, is_out_of_memory
from aclbench.measure import backward
from aclbench.measure.benchinputs import BenchmarkInputs
from aclbench.measure.data import as_results, dtype_name, torch_dtype, view
from aclbench.measure.draws import TIMED
from aclbench.measure.hostonly import only_torch
from aclbench.measure.protocol import CaseFailure
from aclbench.measure.settings import Settings, settings_of
from aclbench.model import Case
from aclbench.ops.call import Call
from aclbench.ops.code import ALONE, NO_BACKWARD
from aclbench.ops.expected import Piece, Precision
from aclbench.ops.operator import Checking
from aclbench.ops.tensors import TensorSpec, tensor_spec
from aclbench.own import loading
from aclbench.own.benchmarks import Benchmark, as_arguments, setup_of, takes

_FEWEST_LEVELS = 8


def _widened(tensor: Tensor) -> Tensor:
    """A copy. Integers stay as they are, since they may be indices or packed values."""
    wide = torch.complex128 if tensor.is_complex() else torch.float64 if tensor.is_floating_point() else None
    return tensor.detach().to(wide or tensor.dtype, copy=True)


def _is_quantised(values: Tensor, dtype: str) -> bool:
    """Whether 8-bit results were rounded from floats. A mask or a class has few values, and is exact."""
    if values.element_size() > 1 and not values.is_floating_point():
        return False
    return (
        not is_exact(dtype)
        and DTYPES[dtype].bits > 8
        and len(np.unique(values.float().numpy())) > _FEWEST_LEVELS
    )


def _result_spec(wide: Tensor, native: Tensor | None, dtype: str) -> TensorSpec:
    if native is not None and native.dtype != torch.float64:
        own = dtype_name(native.dtype)
    else:
        own = dtype if wide.dtype == torch.float64 and not is_exact(dtype) else dtype_name(wide.dtype)
    quantised = DTYPES[own].bits == 8 and _is_quantised(wide, dtype)
    return tensor_spec(own, tuple(wide.shape), check="step" if quantised else "close")


def in_order_of(structure: Any, returned: Any) -> Any:
    """With the keys of each dict in the order that the reference gave them. Other keys raise KeyError."""
    if isinstance(structure, Mapping) and isinstance(returned, Mapping):
        if structure.keys() != returned.keys():
            raise KeyError(f"the keys {', '.join(map(str, returned))}, not {', '.join(map(str, structure))}")
        return {key: in_order_of(inner, returned[key]) for key, inner in structure.items()}
    if (
        isinstance(structure, list | tuple)
        and isinstance(returned, list | tuple)
        and len(structure) == len(returned)
    ):
        return list(map(in_order_of, structure, returned))
    return returned


class _Run(NamedTuple):
    """Of the reference."""

    results: list[Tensor]
    inputs: list[Tensor]
    """As it left them."""
    structure: Any
    """What it returned, with 0 for each result."""


class Workload:
    """One benchmark at one size and dtype, which every implementation, cache state and mode shares."""

    def __init__(self, call: Call, seed: int, beside_a_card: bool = False) -> None:
        code, case, self._backward = call.op.workload, call.case, call.scalars["backward"]
        assert code
        self._settings = settings_of(code["function"], code["folder"])
        self._runs: dict[object, _Run] = {}
        try:
            self._benchmark: Benchmark = loading.load(code["function"], code["folder"])  # type: ignore[assignment]
            self.inputs = BenchmarkInputs(
                self._benchmark, case, seed, self._settings, self._backward != NO_BACKWARD
            )
            counts = self._counts(case)
        except (Exception, SystemExit) as error:
            if is_out_of_memory(error):
                raise
            told = error if isinstance(error, InputError) else stacks.with_traceback(error)
            raise CaseFailure("error", f"making the inputs of {case.op} raised {told}") from None
        first, function = next(iter(self._benchmark.implementations.items()))
        self.own_reference = None if self._benchmark.expected else first
        self._reference, specs = self._benchmark.expected or function, self.inputs.specs
        self._guard = only_torch if beside_a_card and self.own_reference else nullcontext
        self.call = self._with_reference(
            replace(
                call,
                inputs=specs,
                places={"inputs": tuple(range(len(specs))), "outputs": (len(specs),)},
                values={"arguments": self.inputs.arguments, "counts": counts},
                scratch=self.inputs.scratch,
            )
        )

    def _counts(self, case: Case) -> dict[str, int | None]:
        """Those of another pass than the benchmark's own are unknown, as is what a backward pass reads."""
        benchmark = self._benchmark
        counts: dict[str, int | None] = {} if self._backward == NO_BACKWARD else {"bytes": None}
        for name, function in benchmark.counts.items():
            if takes(function, "backward") or self._backward == benchmark.backward[0]:
                counts[name] = int(
                    benchmark.given(function, case.sizes, case.dtypes[0], backward=self._backward)
                )
            else:
                counts[name] = None
        return counts

    def _referred(self, tensors: Sequence[Tensor]) -> Any:
        given = self.inputs.arguments(tensors)
        prepare = setup_of(self._reference)
        with Settings(self._settings), self._guard():
            forward = partial(self._reference, *(as_arguments(prepare(*given)) if prepare else given))
            if self._backward == NO_BACKWARD:
                return forward()
            return backward.bound(forward, backward.learning(given), self._backward == ALONE)[0]()

    def _names(self, results: int) -> dict[int, str]:
        """Of the tensors, by their positions."""
        names = self.inputs.names(setup_of(self._reference) or self._reference)
        gradients = [
            f"the gradient of {names[at]}" for at in self.inputs.learning if self._backward != NO_BACKWARD
        ]
        plain = results - len(gradients)
        own = [f"result {number}" if plain > 1 else "the result" for number in range(1, plain + 1)]
        return dict(enumerate([*names, *own, *gradients]))

    def forget(self) -> None:
        """No further case will be prepared, and those that are measured need little of it."""
        self.inputs.forget()
        self._runs.clear()

    def _is_random(self, inputs: Sequence[Tensor], first: _Run) -> bool:
        again = self._run([tensor.clone() for tensor in inputs], Precision(torch))
        pairs = zip(first.results + first.inputs, again.results + again.inputs, strict=False)
        return not all(torch.equal(one.nan_to_num(), other.nan_to_num()) for one, other in pairs)

    def _run(self, inputs: Sequence[Tensor], precision: Precision) -> _Run:
        addresses = [tensor.data_ptr() for tensor in inputs]
        if (key := (*addresses, precision.held, precision.jitter)) in self._runs:
            return self._runs[key]
        tensors = [t.detach().clone() if precision.held else precision.shaken(_widened(t)) for t in inputs]
        flat, tree = tree_flatten(self._referred(tensors))
        run = _Run(
            [torch.as_tensor(one).detach().cpu() for one in flat if one is not None],
            [tensor.detach() for tensor in tensors],
            tree_unflatten([one if one is None else 0 for one in flat], tree),
        )
        if self.inputs.holds(addresses) and not precision.jitter:
            self._runs[key] = run
        return run

    def _compare(self, call: Call, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> str | None:
        assert self._benchmark.comparison
        run = self._run(inputs, Precision(torch))

        def nested(values: Sequence[Tensor]) -> Any:
            if not call.results:
                return as_results(values)
            left = iter(values)
            return tree_map(lambda one: one if one is None else next(left), run.structure)

        expected = nested(run.results or [run.inputs[place] for place in call.updated])
        try:
            given = self.inputs.arguments([tensor.clone() for tensor in inputs])
            verdict = self._benchmark.comparison(nested(outputs), expected, *given)
            return None if verdict is None or bool(verdict) else "the benchmark's comparison returned False"
        except AssertionError as error:
            return (
                f"the benchmark's comparison fails: {' '.join(str(error).split()) or stacks.summary(error)}"
            )
        except Exception as error:
            raise CaseFailure("error", f"the comparison raised {stacks.with_traceback(error)}") from None

    def _with_reference(self, call: Call) -> Call:
        benchmark, inputs = self._benchmark, list(map(view, self.inputs.storages(TIMED) or (), call.inputs))
        try:
            state = torch.get_rng_state()
            wide = self._run(inputs, Precision(torch))
            draws = not torch.equal(state, torch.get_rng_state())
            is_random = benchmark.random or (draws and self._is_random(inputs, wide))
            updated = tuple(
                place
                for place, (before, after) in enumerate(zip(inputs, wide.inputs, strict=True))
                if not torch.equal(_widened(before).nan_to_num(), after.nan_to_num())
                and not (wide.results and place in call.scratch)
            )
            if not (wide.results or updated):
                raise ValueError("it returns nothing and changes no input")
        except (Exception, SystemExit) as error:
            if is_out_of_memory(error):
                raise
            if benchmark.expected:
                raise CaseFailure("error", f"the reference raised {stacks.with_traceback(error)}") from None
            why = (
                f"{self.own_reference} cannot be the reference, on the CPU in float64 "
                f"({stacks.summary(error)}); write one after `@{benchmark.name}.reference`"
            )
            op = replace(call.op, check=replace(call.op.check, undefined=lambda call: why))
            return replace(call, op=op, scratch=tuple(range(len(inputs))))
        native = None
        with suppress(Exception):  # the CPU may lack the dtype, and there is then no second reference
            native = self._run(inputs, Precision(torch, torch_dtype(call.case.dtypes[0]))).results
        alike = native is not None and [one.shape for one in native] == [one.shape for one in wide.results]
        floats = [
            spec.dtype for spec in call.inputs if not is_exact(spec.dtype) and DTYPES[spec.dtype].bits > 8
        ]
        dtype = min(floats, key=lambda name: (DTYPES[name].bits, name), default=call.case.dtypes[0])
        specs = [
            _result_spec(one, native[at] if native and alike else None, dtype)
            for at, one in enumerate(wide.results)
        ]
        written = {
            place: replace(
                call.inputs[place], check=_result_spec(wide.inputs[place], inputs[place], dtype).check
            )
            for place in updated
        }

        def expected(call: Call, given: Any, precision: Precision) -> Piece:
            run = self._run(given.inputs, precision)
            changed = [one if place in updated else None for place, one in enumerate(run.inputs)]
            return {"outputs": run.results, "inputs": changed}

        count, addresses = len(call.inputs), {one.data_ptr() for one in wide.results}
        returned = [place for place in updated if wide.inputs[place].data_ptr() in addresses]
        check = Checking(
            expected=expected,
            two_references=alike,
            slack=lambda call: benchmark.tolerance,
            compare=self._compare if benchmark.comparison else None,
            random=(lambda torch, call, tensors: None) if is_random else None,
        )
        return replace(
            call,
            op=replace(call.op, check=check),
            inputs=tuple(written.get(place, spec) for place, spec in enumerate(call.inputs)),
            results=tuple(specs),
            updated=updated,
            places={**call.places, "outputs": tuple(range(count, count + len(specs)))},
            values={
                **call.values,
                "structure": wide.structure,
                "returned": returned,
                "names": self._names(len(specs)),
            },
            result_dtype=dtype,
        )


def figures_of(call: Call, returned: Sequence[Tensor]) -> dict[str, Any]:
    """The columns that an operator's definition gives beforehand, from what an implementation returned."""
    own = [tensor_spec(dtype_name(one.dtype), tuple(one.shape)) for one in returned] if call.results else []
    written = own + [call.inputs[place] for place in call.updated if place not in call.values["returned"]]
    if not written:
        return {}
    moved = replace(call, results=tuple(written), updated=()).bytes
    return {"out_dtype": written[0].dtype, "numel": written[0].numel, "bytes": moved, **call.values["counts"]}
