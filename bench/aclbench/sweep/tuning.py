"""`--param`: each function that declares a parameter becomes an implementation for each of its values."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from aclbench.errors import InputError, at, quote, unknown
from aclbench.ids import function_of, params_of
from aclbench.ops.code import Code
from aclbench.own.params import Params, variants
from aclbench.sweep.spec import Axes, Sweep


def tuned(sweep: Sweep, params: Params, functions: Iterable[tuple[str, Sequence[str]]]) -> Sweep:
    """`functions` are the user's beside an operator, each with the parameters that it declares there."""
    takes = {name: list(own) for name, own in functions}
    of_benchmarks = [one["benchmark"].get("tunable", {}) for one in sweep.code if one["benchmark"]]
    every = [*takes.items(), *(item for own in of_benchmarks for item in own.items())]
    parts = (sweep.flags, sweep.axes, *sweep.cases)
    for impl in {one.name for axes in parts for one in axes.impls}:
        declared = [name for function, own in every if function == function_of(impl) for name in own]
        if odd := params_of(impl).keys() - set(declared):
            raise InputError(f"{quote(impl)}: it has no parameter {min(odd)} with a default; declare one")
    with at("--param"):
        for name in params.keys() - (known := {name for _, own in every for name in own}):
            remedy = f"declare it with a default in a function of yours, as in `def tiled(x, {name}=64)`"
            raise unknown("parameter", name, sorted(known), remedy)
    if not params:
        return sweep

    def names(impl: str, own: Collection[str]) -> list[str]:
        with at("--param"):
            return variants(impl, {name: values for name, values in params.items() if name in own})

    def of_axes(axes: Axes) -> Axes:
        """A benchmark's plain name stands for all the variants that the benchmark has."""
        impls = (
            one._replace(name=name)
            for one in axes.impls
            for name in names(
                one.name, takes[function_of(one.name)] if one.function else params_of(one.name).keys()
            )
        )
        return replace(axes, impls=tuple(dict.fromkeys(impls)))

    def of_code(code: Code) -> Code:
        if not (declared := code["benchmark"]):
            return code
        each = (names(impl, declared["tunable"][function_of(impl)]) for impl in declared["impls"])
        impls = list(dict.fromkeys(name for own in each for name in own))
        return {**code, "benchmark": {**declared, "impls": impls}}

    flags, axes, *cases = map(of_axes, parts)
    return replace(sweep, flags=flags, axes=axes, cases=tuple(cases), code=tuple(map(of_code, sweep.code)))
