"""Counting the calls that do work while the user's torch runs.

A dispatch mode sees each kernel's call, backward too. A function mode above it keeps whole the few functions
that torch would first take apart in a different way on each device.
"""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from aclbench.cann.install import release
from aclbench.ops.foreign.torchcalls import TorchCall
from aclbench.recording.described import OpSignature, described, is_ordinary

# They launch no kernel, though their schemas do not say so.
_FREE = {"_unsafe_view", "unsafe_split", "unsafe_split_with_sizes", "_local_scalar_dense", "record_stream"}
_FREE |= {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"}
_FREE |= {"empty_with_format", "resize_", "set_"}
_DISPATCH_KEYS = {
    "cpu": "CPU",
    "cuda": "CUDA",
    "meta": "Meta",
    "mps": "MPS",
    "xpu": "XPU",
}  # an NPU is private
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd

# Each function that is kept whole: its operator, and its arguments with their defaults.
_ATTENTION = dict.fromkeys(("query", "key", "value", "attn_mask")) | {
    "dropout_p": 0,
    "is_causal": False,
    "scale": None,
}
_ATTENTION |= {"enable_gqa": False} if release(torch.__version__) >= (2, 5) else {}
_RMS_NORM = ("rms_norm", dict.fromkeys(("input", "normalized_shape", "weight", "eps")))
_WHOLE: dict[object, tuple[str, Mapping[str, Any]]] = {
    functional.scaled_dot_product_attention: ("scaled_dot_product_attention", _ATTENTION),
    functional.dropout: ("dropout", {"input": None, "p": 0.5, "training": True}),
    **{home.rms_norm: _RMS_NORM for home in (torch, functional) if hasattr(home, "rms_norm")},
}
# A function mode is off inside the function that it was called for, and these call the ones above.
_OUTER = (
    functional.multi_head_attention_forward,
    Tensor.backward,
    torch.autograd.backward,
    torch.autograd.grad,
)
_REDISPATCH = getattr(torch.overrides, "redispatch_function", None)  # older versions of torch lack it


@cache
def _signature(op: Any) -> OpSignature | None:
    """None if the operator does no work."""
    schema, name = op._schema, op._schema.name.partition("::")[2]
    gives_tensors = any("Tensor" in str(result.type) for result in schema.returns)
    reads_values = torch.Tag.data_dependent_output in op.tags
    is_metadata = op.namespace in ("aten", "prim", "profiler") and not (
        gives_tensors or reads_values or schema.is_mutable
    )
    if name in _FREE or op.is_view or torch.Tag.inplace_view in op.tags or is_metadata:
        return None
    renamed = {"input": "self"} if op.namespace == "npu" else {}  # torch_npu registers its `self` as `input`
    arguments = {renamed.get(one.name, one.name): one for one in schema.arguments}
    return OpSignature(
        name if op.namespace in ("aten", "npu") else schema.name,
        op,
        {key: one.default_value for key, one in arguments.items()},
        frozenset(key for key, one in arguments.items() if not one.has_default_value()),
    )


@cache
def _is_composite(op: Any, device: str) -> bool:
    """Whether torch runs it as other operators. Autograd unfolds these, but not in inference mode."""
    if not torch._C._dispatch_has_kernel(op.name()):
        return False
    has = partial(torch._C._dispatch_has_kernel_for_dispatch_key, op.name())
    own = (_DISPATCH_KEYS.get(device, "PrivateUse1"), "CompositeExplicitAutograd")
    return has(_COMPOSITE) and not any(map(has, own))


def _unfolds(op: Any, args: Sequence[Any]) -> bool:
    flat = (item for arg in args for item in (arg if isinstance(arg, list | tuple) else [arg]))
    tensors = [item for item in flat if isinstance(item, Tensor)]
    device = next((tensor.device.type for tensor in tensors if not tensor.is_cpu), "cpu")
    return all(map(is_ordinary, tensors)) and _is_composite(op, device)


@contextmanager
def _tracking_views() -> Iterator[None]:
    """A dispatch mode turns this off, and matmul picks its kernel by whether a weight's view is tracked."""
    key = torch._C.DispatchKey.ADInplaceOrView
    before = torch._C._dispatch_tls_is_dispatch_key_excluded(key)
    torch._C._dispatch_tls_set_dispatch_key_excluded(key, False)
    try:
        yield
    finally:
        torch._C._dispatch_tls_set_dispatch_key_excluded(key, before)


class _Inside(threading.local):
    """Where a thread is within a function that is kept whole."""

    forward = False
    node: tuple[int, bool] | None = None


def _place(node: Any) -> tuple[int, bool]:
    """The grad mode tells a node's own calls from those of a checkpoint that it has recomputed."""
    return node._sequence_nr(), torch.is_grad_enabled()


class _CallCounter:
    def __init__(self, cleanup: ExitStack) -> None:
        self.calls: Counter[TorchCall] = Counter()
        self._cleanup, self._inside, self._lock = cleanup, _Inside(), threading.Lock()

    def add(self, call: TorchCall) -> None:
        if not call.outputs or any(output.numel for output in call.outputs):
            with self._lock:  # each card has a thread for its backward pass
                self.calls[call] += 1

    @property
    def is_inside(self) -> bool:
        node = self._inside.node and torch._C._current_autograd_node()
        return self._inside.forward or (node is not None and _place(node) == self._inside.node)

    def whole(
        self, run: Callable[[], Tensor], describe: Callable[[Tensor], TorchCall], learning: tuple[str, ...]
    ) -> Tensor:
        """Count one call, and one for its gradient when that runs, in place of all their parts."""
        first = torch._C._autograd._get_sequence_nr()
        self._inside.forward = True
        try:
            self.add(call := describe(result := run()))
        finally:
            self._inside.forward = False
        if (last := result.grad_fn) is not None:
            gradient = replace(call, name=f"{call.name}_backward", gradients=learning, flops=2 * call.flops)
            self._cleanup.callback(last.register_prehook(lambda _: self.add(gradient)).remove)
            self._hide(last, range(first, last._sequence_nr() + 1))
        return result

    def _hide(self, last: Any, numbers: range) -> None:
        """Autograd runs nodes from the highest number, and after each adds its gradients to earlier ones.

        The first such sum for an input would be made after a fused kernel too, so it stays in the count.
        """
        waiting = {numbers[-1]: last} if numbers else {}
        fed: set[object] = set()
        while waiting:
            node = waiting.pop(number := max(waiting))
            edges = [edge for edge in node.next_functions if edge[0] is not None]
            waiting |= {child._sequence_nr(): child for child, _ in edges if child._sequence_nr() in numbers}
            outer = {edge for edge in edges if edge[0]._sequence_nr() not in numbers}
            self._cleanup.callback(node.register_prehook(partial(self._enter, number)).remove)
            if outer - fed:
                self._cleanup.callback(node.register_hook(self._leave).remove)
            fed |= outer

    def _enter(self, number: int, gradients: object) -> None:
        self._inside.node = number, torch.is_grad_enabled()

    def _leave(self, *gradients: object) -> None:
        self._inside.node = None


class _Kernels(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, counter: _CallCounter) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._counter = counter

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self._counter.is_inside:
            return func(*args, **kwargs)
        if not isinstance(func, torch._ops.OpOverload):
            self._counter.add(
                TorchCall(func.__name__, unreadable="a higher-order operator, which takes a function")
            )
            return func(*args, **kwargs)
        if _unfolds(func, args):
            # Not `decompose`, which prefers versions in Python that may round otherwise.
            with self, nullcontext() if func.is_view else _tracking_views():
                return func._op_dk(_COMPOSITE, *args, **kwargs)
        result = func(*args, **kwargs)
        if signature := _signature(func):
            given = dict(zip(signature.defaults, args, strict=False)) | kwargs
            self._counter.add(described(signature, given, result))
        return result


def _as_autocast_would(given: Mapping[str, Any]) -> dict[str, Any] | None:
    """Attention's arguments. The casts are made here, so that they are counted as calls of their own."""
    query = given["query"]
    kind = query.device.type
    if query.is_meta or not hasattr(torch, "get_autocast_dtype") or not torch.is_autocast_enabled(kind):
        return None
    tensors = {key: one for key, one in given.items() if isinstance(one, Tensor)}
    floats = {key for key, one in tensors.items() if one.is_floating_point() and one.dtype != torch.float64}
    dtype = torch.get_autocast_dtype(kind)
    return {key: one.to(dtype) if key in floats else one for key, one in given.items()}


class _Functions(TorchFunctionMode):
    def __init__(self, counter: _CallCounter) -> None:
        super().__init__()
        self._counter = counter

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        run = partial(func, *args, **(kwargs or {}))
        if func in _OUTER and _REDISPATCH and set(types) <= {Tensor}:
            with self:
                return _REDISPATCH(func, types, args, kwargs or {})
        if func not in _WHOLE:
            return run()
        name, defaults = _WHOLE[func]
        given = dict(zip(defaults, args, strict=False)) | (kwargs or {})
        if name == "dropout" and not (given["training"] and 0 < given["p"] < 1):
            return run()
        if func is functional.scaled_dot_product_attention and (cast := _as_autocast_would(given)):
            run, given = partial(func, **cast), cast
        signature = OpSignature(
            name, getattr(torch.ops.aten, name).default, defaults, frozenset(("p", "training"))
        )
        learning = tuple(key for key, one in given.items() if isinstance(one, Tensor) and one.requires_grad)
        return self._counter.whole(run, partial(described, signature, given), learning)


@contextmanager
def observing() -> Iterator[Mapping[TorchCall, int]]:
    """How often this thread, and autograd on its behalf, has made each call."""
    with ExitStack() as cleanup:
        counter = _CallCounter(cleanup)
        with _Functions(counter), _Kernels(counter):
            yield counter.calls
