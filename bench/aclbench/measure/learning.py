"""Learning the call of an operator of `torch.ops`: inputs that are valid, its results, and its reference.

The CPU form runs before the card's, since it refuses the indices and shapes on which a card would fault.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from aclbench.dtypes import DTYPES, bytes_of, is_exact
from aclbench.errors import InputError, first_line, is_out_of_memory
from aclbench.measure.data import changeable, dtype_name, leaves, make_storages, torch_dtype, view
from aclbench.measure.draws import TIMED, Draw
from aclbench.measure.hostmemory import available_bytes
from aclbench.measure.protocol import CaseFailure
from aclbench.ops.call import Call
from aclbench.ops.contents import INDEX, guessed
from aclbench.ops.define.schema import RESULTS, UPSTREAM, bind, forward, overload_of
from aclbench.ops.expected import Piece, Precision
from aclbench.ops.operator import Checking
from aclbench.ops.schemas import is_tensor
from aclbench.ops.signature import Parameter
from aclbench.ops.tensors import Range, TensorSpec, placeholder, tensor_spec
from aclbench.units import format_bytes

_MOST_FLOPS = 2**38  # some twenty seconds of one core, in float64
COMPOSITE = (
    "CompositeImplicitAutograd",
    "CompositeExplicitAutograd",
    "CompositeExplicitAutogradNonFunctional",
)
_KEYS = {"cpu": "CPU", "cuda": "CUDA", "npu": "PrivateUse1"}
# What these return after their result is kept for the gradient, in a form that is each device's own.
_KEEPS_MORE = re.compile(
    r"(?!.*backward)(native_|_native|_ctc|_embedding_bag|_scaled_dot|_thnn|.*_forward|.*max_pool)"
)
_NOT_UNIQUE = re.compile(r"qr|linalg_(eig|eigvals|lu|ldl|lstsq)(?!h|sh|_solve)|empty|^mode$")
_VALUES_AT = {
    "_linalg_svd": 1,
    "linalg_svd": 1,
    "svd": 1,
    "_linalg_eigh": 0,
    "linalg_eigh": 0,
}  # beside vectors
_WRITES_BY_INDEX = re.compile(r"scatter_?$|put|index_copy|unpool")
_READS_LESS = re.compile(r"like|fill|copy_|zero|where")


def has_kernel(overload: Any, keys: Sequence[str]) -> bool:
    return any(torch._C._dispatch_has_kernel_for_dispatch_key(overload.name(), key) for key in keys)


def _spec(result: Any) -> TensorSpec:
    if result is None:
        return placeholder("float32")
    tensor = torch.as_tensor(result)
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
        raise CaseFailure("unsupported", "it returns a sparse, nested or quantized tensor")
    try:
        return tensor_spec(dtype_name(tensor.dtype), tuple(tensor.shape))
    except InputError:
        raise CaseFailure("unsupported", f"it returns {tensor.dtype}, which aclbench does not have") from None


def _copy(tensor: Tensor, spec: TensorSpec, wide: str | None, precision: Precision) -> Tensor:
    """With the strides of the case, so that torch refuses the same overlaps."""
    kind = DTYPES[spec.dtype].kind if wide else "int"
    dtype = {"float": torch_dtype(wide or spec.dtype), "complex": torch.complex128}.get(kind, tensor.dtype)
    flat = precision.shaken(tensor.as_strided([spec.storage_numel], [1]).to(dtype, copy=True))
    return torch.as_strided(flat, spec.shape, spec.strides)


class _HostCall:
    """One call of the operator on the host or on the meta device. `wide` is the dtype that floats take."""

    def __init__(self, call: Call, inputs: Sequence[Tensor], wide: str | None, precision: Precision) -> None:
        self.given = inputs  # held, so that no other tensor can take their addresses
        self.inputs = [
            _copy(one, spec, wide, precision) for one, spec in zip(inputs, call.inputs, strict=True)
        ]
        call = replace(call, values={**call.values, "widened to": wide})
        state = torch.get_rng_state()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self.results = leaves(bind(torch, call, call.named(self.inputs))())
        self.draws = not torch.equal(state, torch.get_rng_state())

    @property
    def is_finite(self) -> bool:
        tensors = (one for one in (*self.results, *self.inputs) if isinstance(one, Tensor))
        return all(
            one.isfinite().all() for one in tensors if one.layout == torch.strided and one.element_size() > 1
        )


def _on(call: Call, device: str) -> Call:
    return replace(call, values={**call.values, "device": device})


def _blank(call: Call, device: str) -> list[Tensor]:
    storages = (torch.zeros(s.storage_numel, dtype=torch_dtype(s.dtype), device=device) for s in call.inputs)
    return [one.as_strided(s.shape, s.strides) for one, s in zip(storages, call.inputs, strict=True)]


class LearntCall:
    """One case's call, which every implementation, cache state and mode shares."""

    def __init__(self, call: Call, seed: int, device: str) -> None:
        self._seed, self._device = seed, device
        self._wide: str | None = None
        self._schema = call.op.torch.schemas[call.case.inplace]
        self._name = self._schema["overload"].split(".")[1]
        self._runs: dict[object, _HostCall] = {}
        self._overload = self._require_kernel(call)
        if (needed := 4 * sum(8 * spec.storage_numel for spec in call.inputs)) > available_bytes():
            raise CaseFailure("skipped", f"its reference needs {format_bytes(needed)} of host memory")
        call = self._with_upstream(call.plain()) if call.values.get("gradients of") else call.plain()
        shapes, flops = self._on_meta(call)
        if why := self._why_no_reference(call, flops):
            call, run = guessed(call)[0], None
            self._storages = make_storages(call, seed)
        else:
            call, run = self._valid(call)
        self.call = self._completed(call, run, shapes, why)
        self.figures = self._figures(self.call, shapes, flops)

    def _require_kernel(self, call: Call) -> Any:
        try:
            overload = overload_of(torch, self._schema)
        except (AttributeError, RuntimeError):
            raise CaseFailure(
                "unsupported", f"torch {torch.__version__} has no {call.op.name} here"
            ) from None
        if torch.Tag.inplace_view in overload.tags:
            raise CaseFailure(
                "unsupported", "it changes its input's shape or storage, so it cannot be repeated"
            )
        if not has_kernel(overload, (_KEYS[self._device], *COMPOSITE)):
            lack = "torch_npu has no kernel for it, and would compute it on the host"
            raise CaseFailure(
                "unsupported", lack if self._device == "npu" else f"it has no {self._device} kernel"
            )
        return overload

    def _with_upstream(self, call: Call) -> Call:
        """The gradient that arrives at its first result is a further input."""
        errors = []
        for device in ("meta", "cpu"):
            try:
                first = _spec(
                    leaves(forward(torch, _on(call, device), call.named(_blank(call, device)))())[0]
                )
            except Exception as error:
                errors.append(first_line(error))
                continue
            return replace(
                call,
                op=replace(call.op, parameters=(*call.op.parameters, Parameter("input", UPSTREAM))),
                inputs=(*call.inputs, replace(first, fill=Range(-1, 1))),
                places={**call.places, UPSTREAM: len(call.inputs), RESULTS: (len(call.inputs) + 1,)},
            )
        raise CaseFailure("unsupported", f"torch refuses it: {errors[0]}")

    def _on_meta(self, call: Call) -> tuple[list[TensorSpec] | None, int | None]:
        """Its results and its flops, where shapes alone tell them."""
        with suppress(Exception), warnings.catch_warnings():  # the CPU or the card will say what is wrong
            warnings.simplefilter("ignore")
            function = bind(torch, _on(call, "meta"), call.named(_blank(call, "meta")))
            with FlopCounterMode(display=False) as counter:
                results = leaves(function())
            return list(map(_spec, results)), counter.get_total_flops() or None
        return None, None

    def _why_no_reference(self, call: Call, flops: int | None) -> str | None:
        # Another's kernel for "any device" may be one that a host's address would fault.
        trusted = self._overload.namespace == "aten" or self._device == "cpu"
        guesses = [
            at for at, spec in enumerate(call.inputs) if DTYPES[spec.dtype].kind == "int" and not spec.fill
        ]
        if has_kernel(self._overload, ("CPU", *COMPOSITE * trusted)):
            is_long = (flops or 0) > _MOST_FLOPS and not guesses
            return "its reference would take too long on the host" if is_long else None
        if guesses:
            contents = "+".join("0..0" if at in guesses else "any" for at in range(len(call.inputs)))
            raise CaseFailure(
                "unsupported",
                f"it has no CPU form to try its integers on, and a bad one faults a card; say what "
                f"{call.name_of(guesses[0])} holds, as with --attr contents={contents}",
            )
        return "it has no CPU form to compare with"

    def _run(self, call: Call, inputs: Sequence[Tensor], precision: Precision) -> _HostCall:
        key = (*(one.data_ptr() for one in inputs), precision.held, precision.jitter)
        if (run := self._runs.get(key)) is None:
            wide = self._wide and ("float32" if precision.held else self._wide)
            run = _HostCall(_on(call, "cpu"), inputs, wide, precision)
            self._runs = self._runs if precision.jitter or precision.held else {key: run}
        return run

    def _valid(self, call: Call) -> tuple[Call, _HostCall]:
        """The first guess of which the CPU makes finite results, in the widest floats that it has."""
        taken, refusal = [], ""
        for turn, guess in enumerate(guessed(call)):
            storages = make_storages(guess, self._seed)
            for self._wide in ("float64", "float32", None):
                self._runs.clear()
                try:
                    run = self._run(guess, list(map(view, storages, guess.inputs)), Precision(torch))
                except Exception as error:
                    if is_out_of_memory(error):
                        raise
                    refusal = refusal if turn else first_line(error)
                    continue
                taken.append((guess, run, storages, self._wide))
                break
            if taken and taken[-1][1].is_finite:
                del taken[:-1]
                break
        if not taken:
            raise CaseFailure("unsupported", f"torch refuses it on the CPU: {refusal}")
        call, run, self._storages, self._wide = taken[0]
        return call, run

    def _results(
        self, call: Call, run: _HostCall | None, shapes: list[TensorSpec] | None
    ) -> list[TensorSpec]:
        """In the dtypes that the case itself gives."""
        if run is None:
            return [placeholder("float32")]
        if all(one is None or any(one is given for given in run.inputs) for one in run.results) and any(
            argument["written"] for argument in self._schema["arguments"]
        ):
            return []
        specs = list(map(_spec, run.results))
        if shapes is None or self._device == "cpu" or [s.shape for s in shapes] != [s.shape for s in specs]:
            with suppress(Exception):  # the CPU may lack the dtype
                shapes = list(
                    map(_spec, _HostCall(_on(call, "cpu"), run.given, None, Precision(torch)).results)
                )
        if shapes is None or len(shapes) != len(specs):
            own = next((spec.dtype for spec in call.inputs if not is_exact(spec.dtype)), call.case.dtypes[0])
            shapes = [replace(spec, dtype=own) if spec.dtype == self._wide else spec for spec in specs]
        specs = [replace(spec, dtype=other.dtype) for spec, other in zip(specs, shapes, strict=True)]
        keeps = _KEEPS_MORE.match(self._name) and not call.values.get("gradients of")
        only = _VALUES_AT.get(self._name, 0 if keeps else None)
        return [spec if only in (None, at) else replace(spec, check="none") for at, spec in enumerate(specs)]

    def _updated(self, call: Call, run: _HostCall | None) -> tuple[int, ...]:
        """Some schemas do not say all that they write, as that of a batch norm does not."""
        written = {one["name"] for one in self._schema["arguments"] if is_tensor(one) and one["written"]}

        def changed(at: int) -> bool:
            return run is not None and not torch.equal(
                run.given[at].to(run.inputs[at].dtype), run.inputs[at].detach()
            )

        return tuple(
            at
            for at in range(len(call.inputs))
            if call.name_of(at).partition("[")[0] in written or changed(at)
        )

    def _left_open(self, call: Call, run: _HostCall) -> str | None:
        if _NOT_UNIQUE.search(self._name) or call.values.get("sorted") is False:
            return "torch leaves the order, the signs or the choice among its results open"
        if _WRITES_BY_INDEX.search(self._name) and not (
            call.values.get("accumulate") or call.values.get("reduce")
        ):
            dim = call.values.get("dim")
            for index in (one for at, one in enumerate(run.given) if INDEX.match(call.name_of(at))):
                lanes = index.flatten() if dim is None or index.dim() < 2 else index.movedim(dim, -1)
                if (lanes.sort().values.diff() == 0).any():
                    return "torch leaves a place that is written twice open"
        return None

    def _completed(
        self, call: Call, run: _HostCall | None, shapes: list[TensorSpec] | None, why: str | None
    ) -> Call:
        results, updated, count = self._results(call, run, shapes), self._updated(call, run), len(call.inputs)
        places = {**call.places, RESULTS: tuple(range(count, count + len(results)))}
        floats = [
            spec.dtype
            for spec in (*results, *call.inputs)
            if DTYPES[spec.dtype].kind == "float" and spec.numel
        ]
        seeded = torch.Tag.nondeterministic_seeded in self._overload.tags

        def expected(call: Call, t: Any, precision: Precision) -> Piece:
            given = [
                one for name, place in places.items() if name != RESULTS for one in leaves(getattr(t, name))
            ]
            run = self._run(call, given, precision)
            values = [one if at in updated else None for at, one in enumerate(run.inputs)]
            values += [one if one is None else torch.as_tensor(one).resolve_conj() for one in run.results]
            return {
                name: values[place] if isinstance(place, int) else [values[member] for member in place]
                for name, place in places.items()
            }

        def kernel(
            torch: Any, call: Call, inputs: Sequence[Tensor], *outputs: Tensor
        ) -> Callable[[], object]:
            made = leaves(bind(torch, _on(call, "cpu"), call.named(inputs))())[: len(results)]
            return lambda: [
                out.copy_(one) for out, one in zip(outputs, made, strict=False) if one is not None
            ]

        check = Checking(undefined=lambda call: why)
        if seeded and (run is None or run.draws):
            check = Checking(random=lambda torch, call, tensors: None)
        elif run and self._device == "cpu" and floats and floats[0] == (self._wide or floats[0]):
            check = Checking(undefined=lambda call: "the CPU has no form of it in a higher precision")
        elif run:
            left_open, has_second = self._left_open(call, run), bool(floats and self._wide == "float64")
            check = Checking(
                expected=expected,
                undefined=lambda call: left_open,
                # On the CPU in float32, the second reference would be the very kernel that is checked.
                two_references=has_second and (self._device != "cpu" or DTYPES[floats[0]].bits < 32),
            )
        return replace(
            _on(call, self._device),
            op=replace(call.op, check=check, torch=replace(call.op.torch, kernel=kernel)),
            results=tuple(results),
            updated=updated,
            places=places,
            result_dtype=(results[0] if results else call.inputs[updated[0]]).dtype,
        )

    def _figures(self, call: Call, shapes: list[TensorSpec] | None, flops: int | None) -> dict[str, Any]:
        """Only of an elementwise operator, a reduction or a product is it known that all inputs are read."""
        known = call.op.check.expected or any(spec.numel for spec in call.outputs)
        if not (written := list(call.outputs) if known else shapes):
            return {"flops": flops}
        tags = {str(tag).removeprefix("Tag.") for tag in self._overload.tags}
        is_whole = tags & {"pointwise", "reduction"} or self._name.endswith(("mm", "matmul", "linear"))
        read = sum(bytes_of(spec.dtype, min(spec.numel, spec.storage_numel)) for spec in call.inputs)
        is_known = is_whole and not (_READS_LESS.search(self._name) or call.values.get("gradients of"))
        return {
            "out_dtype": written[0].dtype,
            "numel": written[0].numel,
            "bytes": read + sum(spec.bytes for spec in written)
            if is_known and "out" not in call.places
            else None,
            "flops": flops,
        }

    def storages(self, draw: Draw) -> list[Tensor] | None:
        """None for other values that the CPU refuses, or that give results of other shapes."""
        call = self.call
        if draw == TIMED:
            return [storage.clone() for storage in self._storages]
        if (
            not call.op.check.expected
            or call.values.get("gradients of")
            or (draw.change and not changeable(call))
        ):
            return None
        with suppress(Exception):
            storages = make_storages(call, self._seed, draw)
            run = self._run(call, list(map(view, storages, call.inputs)), Precision(torch))
            if all(
                _spec(one).shape == spec.shape for one, spec in zip(run.results, call.results, strict=False)
            ):
                return storages
        return None
