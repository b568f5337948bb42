"""`benchmark` and `setup`, for a file of functions. The worker imports this with the user's file."""

from __future__ import annotations

import inspect
import math
import re
from collections.abc import Callable, Mapping
from typing import Any, overload

from aclbench.dtypes import parse_dtype
from aclbench.errors import InputError, at, quote, unknown
from aclbench.ops.catalogue import require_free, split_name
from aclbench.ops.code import BACKWARD, NO_BACKWARD, WITH_FORWARD
from aclbench.ops.sizes import roots
from aclbench.own.benchmarks import SETUP, Benchmark, takes
from aclbench.parsing import values
from aclbench.parsing.commas import Commas
from aclbench.sweep.texts import texts_of
from aclbench.units import number_or_nan

Function = Callable[..., Any]


def _sizes(given: Mapping[str, Any]) -> dict[str, list[int | str]]:
    if not isinstance(given, Mapping):
        raise InputError(f'{quote(given)} is no dict; write it like {{"T": "1..4096", "H": 5120}}')
    sizes, commas = {}, Commas()
    for name, listed in given.items():
        texts = texts_of("size", listed)
        for text in texts:
            commas.check(text, name, shape=False)
        found = list(dict.fromkeys(value for text in texts for value in values.parse_size_values(text)))
        if not found or (len(found) > 1 and any(isinstance(value, str) for value in found)):
            raise InputError(f"{name} is {quote(listed)}; give it numbers, or the name of one size to follow")
        sizes[values.parse_size_name(str(name))] = found
    roots(sizes, sizes)
    return sizes


def _require_fit(what: str, function: Function, names: list[str], each: bool) -> None:
    """The function must do with these keywords, and take `each` of them if so asked."""
    try:
        inspect.signature(function).bind(**{name: None for name in names if each or takes(function, name)})
    except TypeError:
        raise InputError(f"{what} must be a function that takes ({', '.join(names)}); correct it") from None


def _name(inputs: Function) -> str:
    name = getattr(inputs, "__name__", "")
    if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) or split_name(name)[1]:
        raise InputError(
            f"{quote(name or inputs)} cannot name a benchmark; put the decorator before a def whose name is "
            "in ASCII, and neither begins with Inplace nor ends with _"
        )
    require_free(name)
    return name


@overload
def benchmark(inputs: Function, /) -> Benchmark: ...
@overload
def benchmark(
    *,
    sizes: Mapping[str, Any] | None = None,
    dtypes: Any = "float32",
    tolerance: float = 0,
    bytes: Function | None = None,
    flops: Function | None = None,
    random: bool = False,
    backward: Any = NO_BACKWARD,
) -> Callable[[Function], Benchmark]: ...


def benchmark(
    inputs: Function | None = None,
    /,
    *,
    sizes: Mapping[str, Any] | None = None,
    dtypes: Any = "float32",
    tolerance: float = 0,
    bytes: Function | None = None,
    flops: Function | None = None,
    random: bool = False,
    backward: Any = NO_BACKWARD,
) -> Benchmark | Callable[[Function], Benchmark]:
    """Make a benchmark of a function that takes the sizes and `dtype`, and returns the inputs on the CPU.

    Add implementations with `@NAME.impl`, and optionally `@NAME.reference`. `tolerance` is an absolute error
    that is allowed beyond the dtype's own. `bytes` and `flops` are functions of the sizes and `dtype`.
    `random` says that results differ from call to call, so that only a `@NAME.compare` can judge them.
    `backward` is "alone" or "with_forward" to time and check the gradients, "no", or a list of those.
    """
    with at("sizes"):
        parsed = _sizes({} if sizes is None else sizes)
    with at("dtypes"):
        listed = values.split_list(",".join(texts_of("dtype", dtypes)))
        names = list(dict.fromkeys(map(parse_dtype, listed)))
    given = backward if isinstance(backward, list | tuple) else [backward]
    passes = [(WITH_FORWARD if one else NO_BACKWARD) if isinstance(one, bool) else str(one) for one in given]
    if odd := [one for one in passes if one not in BACKWARD]:
        with at("backward"):
            raise unknown("pass", str(odd[0]), BACKWARD)
    if not 0 <= number_or_nan(tolerance) < math.inf:
        raise InputError(f"tolerance: {quote(tolerance)} is not 0 or more; give a number such as 0.01")
    counts = {name: given for name, given in (("bytes", bytes), ("flops", flops)) if given is not None}
    for what, function in counts.items():
        _require_fit(what, function, [*parsed, "dtype", "backward"], each=False)

    def make(function: Function) -> Benchmark:
        name = _name(function)
        needs_dtype = len(names) > 1 or takes(function, "dtype")
        _require_fit(name, function, [*parsed, "dtype"] if needs_dtype else list(parsed), each=True)
        return Benchmark(
            name, function, parsed, names, float(tolerance), counts, bool(random), passes or [NO_BACKWARD]
        )

    return make if inputs is None else make(inputs)


def setup(prepare: Function) -> Callable[[Function], Function]:
    """Give a function a set-up, which runs on the device for each set of inputs, outside the time.

    `prepare` takes the case's arguments, and returns those that the function is called with.
    """

    def decorate(function: Function) -> Function:
        vars(function)[SETUP] = prepare
        return function

    if not callable(prepare):
        raise InputError(f"setup: {quote(prepare)} is no function; write `@aclbench.setup(prepare)`")
    return decorate
