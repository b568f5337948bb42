"""A call as a Python function that allocates its own results: the user's, or torch's on an NPU."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from time import perf_counter_ns
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from aclbench import stacks
from aclbench.dtypes import is_exact
from aclbench.errors import first_line, is_out_of_memory
from aclbench.ids import function_of, params_of
from aclbench.measure import backward
from aclbench.measure.data import POISON_BYTE, as_results, leaves, torch_dtype
from aclbench.measure.protocol import CaseFailure
from aclbench.measure.workload import figures_of, in_order_of
from aclbench.model import Shape, format_shape
from aclbench.ops.call import Call
from aclbench.ops.code import ALONE, NO_BACKWARD
from aclbench.ops.define.schema import passed
from aclbench.ops.families.products.npu import private_formats
from aclbench.ops.operator import Results, Typed
from aclbench.ops.tensors import TensorSpec
from aclbench.own import loading
from aclbench.own.benchmarks import as_arguments, setup_of
from aclbench.own.params import value_of
from aclbench.subjects import intorch
from aclbench.subjects.firstcall import announced, compile_each_size
from aclbench.units import plural

_OF_THE_CARD = re.compile(r"\b507\d{3}\b")  # the codes of a fault on the device


def _untyped(value: Any) -> Any:
    if isinstance(value, Typed):
        return value.value
    return type(value)(map(_untyped, value)) if isinstance(value, list | tuple) else value


def _spelled(tensor: Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def _without_gradients(learning: Sequence[Tensor], function: Callable[[], Any]) -> Any:
    """`backward` would add to those of the call before."""
    for tensor in learning:
        tensor.grad = None
    return function()


def _is_plain(tensor: object) -> bool:
    return type(tensor) in (Tensor, torch.nn.Parameter)


class Function:
    def __init__(self, call: Call) -> None:
        self._call, self._name = call, call.case.impl or call.op.name
        self._is_torchs = not call.code and bool(call.op.torch.on_npu or not call.op.own)
        self.figures: dict[str, Any] = {}
        self._backward = call.scalars["backward"] if call.op.workload else NO_BACKWARD
        self.is_set_up = False
        """Whether what is bound holds the inputs' values as they were, and so must be bound again."""
        self.set_up_bytes, self._is_called = 0, False
        self._given = WeakValueDictionary[int, Tensor]()  # what it gets beside the inputs, and may return
        self.result_shapes: dict[int, Shape] = {}

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Whatever is raised inside ends the case."""
        try:
            yield
        except (Exception, SystemExit) as error:
            if isinstance(error, CaseFailure) or is_out_of_memory(error):
                raise
            if not self._is_torchs:
                raise CaseFailure("error", f"{self._name} raised {stacks.with_traceback(error)}") from None
            is_vouched_for = self._call.op.established and not self._call.case.attrs
            status = "error" if is_vouched_for or _OF_THE_CARD.search(str(error)) else "unsupported"
            raise CaseFailure(status, f"torch {torch.__version__}: {first_line(error)}") from None

    def _users(self) -> Callable[..., Any]:
        if code := self._call.code:
            found: Any = loading.load(code["function"], code["folder"])
            return found.implementations[function_of(self._name)] if code["benchmark"] else found  # type: ignore[no-any-return]
        own = self._call.op.own
        if not (own and "reference" in own.python) or self._call.updated:
            raise CaseFailure("unsupported", "torch runs an operator file's reference, and only out of place")
        return loading.load(own.python["reference"], own.folder)

    def _arguments(self, inputs: Sequence[Tensor]) -> Sequence[Any]:
        call = self._call
        if call.op.torch.schemas:
            return passed(torch, call, call.named(inputs))
        if call.op.workload:
            return tuple(call.values["arguments"](inputs))
        tensors = vars(call.named(inputs))
        return [tensors.get(name, _untyped(call.value(name))) for name in call.op.calling.to_function or ()]

    def _set_up(
        self, prepare: Callable[..., Any], arguments: Sequence[Any], inputs: Sequence[Tensor]
    ) -> Sequence[Any]:
        on_npu, began = any(tensor.device.type == "npu" for tensor in inputs), perf_counter_ns()
        with (
            announced(f"the set-up of {self._name} in {self._call.case.work.id}"),
            private_formats(torch, on_npu),
        ):
            made = as_arguments(prepare(*arguments))
            if inputs and (kind := inputs[0].device.type) != "cpu":
                getattr(torch, kind).synchronize()
        self.figures["setup_us"] = (perf_counter_ns() - began) / 1000
        theirs = {tensor.untyped_storage().data_ptr() for tensor in inputs}
        dense = [one for one in leaves(made) if _is_plain(one) and not one.is_sparse]
        own = (one.untyped_storage() for one in dense)
        self.set_up_bytes = sum(one.nbytes() for one in own if one.data_ptr() not in theirs)
        self._given.update({id(one): one for one in dense})
        return made

    def bind(self, inputs: Sequence[Tensor]) -> Callable[[], Any]:
        """They hold their values already, for a set-up."""
        inputs = [tensor.detach() for tensor in inputs]
        with self.blamed():
            if self._is_torchs:
                return intorch.bind(self._call, inputs)
            users, arguments = self._users(), self._arguments(inputs)
            compile_each_size()
            self.is_set_up = self._backward == ALONE or setup_of(users) is not None
            if prepare := setup_of(users):
                arguments = self._set_up(prepare, arguments, inputs)
            params = {name: value_of(text) for name, text in params_of(self._name).items()}
            function = partial(users, *arguments, **params)
            learning = backward.learning(inputs)
            if self._backward == NO_BACKWARD:
                return partial(_without_gradients, learning, function) if learning else function
            with self._first_call():
                passes, upstream = backward.bound(function, learning, self._backward == ALONE)
            self._given.update({id(one): one for one in upstream})
            return passes

    @contextmanager
    def _first_call(self) -> Iterator[None]:
        began = perf_counter_ns()
        with (
            announced(f"the first call of {self._name} in {self._call.case.work.id}")
            if self._call.code
            else nullcontext()
        ):
            yield
        if self._call.case.impl and not self._is_called:
            self.figures["first_call_us"] = (
                self.figures.get("first_call_us", 0) + (perf_counter_ns() - began) / 1000
            )

    @contextmanager
    def first_call(self) -> Iterator[None]:
        """Around that call and the wait for its device. A backward pass adds to its forward one."""
        with self.blamed(), self._first_call():
            yield
        self._is_called = True
        compile_each_size()

    def poison(self, returned: Any, inputs: Sequence[Tensor]) -> None:
        """The allocator will give this memory to the next call, which could pass without writing it."""
        theirs = {tensor.untyped_storage().data_ptr() for tensor in (*inputs, *self._given.values())}
        for tensor in leaves(returned):
            dense = _is_plain(tensor) and not tensor.is_sparse and tensor.is_contiguous()
            if dense and tensor.numel() and tensor.untyped_storage().data_ptr() not in theirs:
                with torch.inference_mode(tensor.is_inference()):
                    tensor.data.as_strided([tensor.numel()], [1]).view(torch.uint8).fill_(POISON_BYTE)

    def _wrong(self, what: str) -> CaseFailure:
        return CaseFailure("wrong", f"{self._name} returned {what}")

    def _by_position(self, returned: Any) -> dict[int, Any]:
        """A function may leave out later results, and may return the inputs that it overwrote after all."""
        call = self._call
        if isinstance(returned, Mapping) and not call.op.workload:
            places = ((call.places.get(name, ()), given) for name, given in returned.items())
            each = (zip(leaves(place), leaves(given), strict=False) for place, given in places)
            return {position: one for pairs in each for position, one in pairs}
        given, every = leaves(returned), call.output_positions[: len(call.results)]
        checked = [position for position in every if call.tensors[position].check != "none"]
        if not checked:
            return {}
        too_many = call.code and len(given) > len(call.outputs)
        if too_many or (call.op.workload and returned is not None and len(given) < len(every)):
            raise self._wrong(f"{plural(len(given), 'result')}, not {len(every)}")
        return dict(zip(every if len(given) >= len(every) else checked, given, strict=False))

    def _fitted(self, given: Any, spec: TensorSpec, name: str, later: bool) -> Tensor:
        is_learnt = self._call.op.workload or self._call.op.torch.schemas
        if not isinstance(given, Tensor) and not (is_learnt and isinstance(given, int | float | complex)):
            raise self._wrong(f"{type(given).__name__} for {name}, not a tensor")
        tensor, wanted = (
            torch.as_tensor(given).detach().cpu().resolve_conj().resolve_neg(),
            torch_dtype(spec.dtype),
        )
        if not self._call.code and tensor.numel() == spec.numel:
            tensor = tensor.reshape(spec.shape)
        if tensor.shape != spec.shape and not spec.shrinks:
            raise self._wrong(
                f"the shape {format_shape(tensor.shape)} for {name}, not {format_shape(spec.shape)}"
            )
        # Indices and statistics come in several widths, and a benchmark need not cast its floats back.
        both_exact = is_exact(spec.dtype) and not (tensor.is_floating_point() or tensor.is_complex())
        both_floats = wanted.is_floating_point and tensor.is_floating_point()
        if both_exact and (tensor.to(wanted).to(tensor.dtype) == tensor).all():
            return tensor.to(wanted) if tensor.dtype != wanted else tensor
        is_statistic = spec.numel < self._call.output.numel or tensor.dtype == torch.float32
        if tensor.dtype == wanted or (both_floats and (self._call.op.workload or (later and is_statistic))):
            return tensor
        told = f"{self._name} returned {_spelled(tensor)} for {name}, not {spec.dtype}"
        raise CaseFailure("wrong" if self._call.code else "unsupported", told)

    def outputs(self, returned: Any, written: Callable[[int], Tensor]) -> Results:
        """On the host. `written` gives an input as it now is, by its position."""
        call = self._call
        if odd := [one for one in leaves(returned) if isinstance(one, Tensor) and not _is_plain(one)]:
            raise self._wrong(f"a {type(odd[0]).__name__}, which may put its work off; return a plain tensor")
        if call.op.workload:
            try:
                returned = in_order_of(call.values.get("structure"), returned)
            except KeyError as error:
                raise self._wrong(error.args[0]) from None
            self.figures |= figures_of(call, [one for one in leaves(returned) if isinstance(one, Tensor)])
        given = self._by_position(returned)
        outputs: list[Any] = []
        for number, (position, spec) in enumerate(zip(call.output_positions, call.outputs, strict=True)):
            if position in call.updated:
                outputs.append(written(position))
            elif spec.check == "none" or (number and given.get(position) is None and not call.op.workload):
                outputs.append(None)
            else:
                outputs.append(self._fitted(given.get(position), spec, call.name_of(position), number > 0))
                if spec.shrinks:
                    self.result_shapes[number] = tuple(outputs[-1].shape)
        return as_results(outputs)
