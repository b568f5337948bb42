"""Calling the Python that the definition of a stated operator names."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from aclbench.errors import is_out_of_memory, quote
from aclbench.ops.call import Call
from aclbench.ops.expected import Piece, Precision
from aclbench.ops.geometry import Malformed
from aclbench.ops.operator import Typed
from aclbench.ops.tensors import Tensor
from aclbench.own import loading
from aclbench.own.arguments import Description
from aclbench.own.definition import Definition, functions_of
from aclbench.units import plural


def _each(convert: Callable[[Any], Any], given: Any) -> Any:
    """Of one thing, or of a list's members."""
    if isinstance(given, list | tuple) and not isinstance(given, Typed):
        return type(given)(map(convert, given))
    return None if given is None else convert(given)


def _members(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _pairs(ours: Any, theirs: Any, name: str) -> Iterator[tuple[Any, Any]]:
    ours, theirs = _members(ours), _members(theirs)
    if len(ours) != len(theirs):
        raise ValueError(f"it gave {plural(len(theirs), 'tensor')} for {name}, not {len(ours)}")
    return zip(ours, theirs, strict=True)


def _widened(tensor: Tensor) -> Tensor:
    if tensor.is_complex():
        return tensor.cdouble().clone()
    if tensor.is_floating_point():
        return tensor.double() if tensor.element_size() < 8 else tensor.clone()
    return tensor.clone() if str(tensor.dtype) in ("torch.bool", "torch.int64") else tensor.long()


class UserFunctions:
    def __init__(self, definition: Definition, description: Description) -> None:
        self._functions, self._folder = functions_of(definition), definition["folder"]
        self._description = description

    def _bound(self, key: str, call: Call, tensors: Any, convert: Callable[[Tensor], Tensor]) -> partial[Any]:
        def argument(name: str) -> Any:
            if hasattr(tensors, name):
                return _each(convert, getattr(tensors, name))
            return _each(lambda item: item.value if isinstance(item, Typed) else item, call.value(name))

        function = loading.load(self._functions[key], self._folder)
        return partial(function, *map(argument, self._description.passed))

    @staticmethod
    def _by_name(results: Any, names: list[str], call: Call) -> Iterator[tuple[str, Any]]:
        if len(names) == 1 and isinstance(call.places.get(names[0]), tuple):
            results = [results]
        if len(results := _members(results)) != len(names):
            raise ValueError(f"it gave {plural(len(results), 'result')}; return ({', '.join(names)})")
        return ((name, one) for name, one in zip(names, results, strict=True) if name in call.places)

    def expected(self, call: Call, inputs: Any, precision: Precision) -> Piece:
        """The second reference is the function in the tensors' own dtypes, as a CPU or a GPU times it."""

        def copy(tensor: Tensor) -> Tensor:
            return tensor.clone() if precision.held else precision.shaken(_widened(tensor))

        results = self._bound("reference", call, inputs, copy)()
        piece = {}
        for name, given in self._by_name(results, self._description.returned(call.case.inplace), call):
            specs = getattr(call.specs, name)
            if any(spec.check != "none" for spec in _members(specs)):
                if given is None:
                    raise ValueError(f"it gave None for {name}; return its values, or give it `check: none`")
                members = [precision.torch.as_tensor(one) for _, one in _pairs(specs, given, name)]
                piece[name] = members if isinstance(specs, list) else members[0]
        return piece

    def eager(self, torch: Any, call: Call, tensors: Any) -> Callable[[], object]:
        compute = self._bound("reference", call, tensors, lambda tensor: tensor)
        names = self._description.returned(call.case.inplace)
        shrinking = {name for name in names if "shrinks" in self._description.parts[name]}

        def run() -> None:
            for name, given in self._by_name(compute(), names, call):
                for out, result in () if given is None else _pairs(getattr(tensors, name), given, name):
                    if name in shrinking:
                        out = out.view(-1)[: result.numel()].view(result.shape)
                    if out is not result:
                        out.copy_(result)

        return run

    def prepare(self, torch: Any, call: Call, inputs: Any) -> None:
        """With torch's generator seeded, so that each run has the same inputs."""
        try:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(0)
                made = self._bound("prepare", call, inputs, lambda tensor: tensor)()
            if not isinstance(made, Mapping):
                raise ValueError("it must return a dict of inputs by name")
            for name, given in made.items():
                if name not in self._description.passed or not hasattr(inputs, name):
                    raise ValueError(f"it gave {quote(name)}, which is no input")
                if (own := getattr(inputs, name)) is not None:
                    for tensor, values in _pairs(own, given, name):
                        tensor.copy_(torch.as_tensor(values).detach())
        except Exception as error:  # it is a user's code
            if is_out_of_memory(error):
                raise
            function = quote(self._functions["prepare"])
            raise Malformed(
                f"preparing the inputs with {function}: {type(error).__name__}: {error}"
            ) from None
