"""A sweep from the arguments and flags of `run`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from aclbench.errors import InputError, at, quote
from aclbench.ids import function_of
from aclbench.interpreter import Interpreter
from aclbench.model import AttrValue
from aclbench.ops.catalogue import GROUPS, USERS_GROUP, Catalogue, is_selector, split_name
from aclbench.ops.code import NO_BACKWARD
from aclbench.options import DEFINING_FLAGS
from aclbench.own.benchmarks import Benchmark
from aclbench.own.build import catalogue_of, references_of
from aclbench.own.definition import Definition
from aclbench.own.opsfile import distinct, read_operators
from aclbench.own.params import Params, parse_params, spelled
from aclbench.own.torchops import TorchOperators
from aclbench.own.trial import NamedFunction, benchmarks_in, require_loadable
from aclbench.parsing import values
from aclbench.parsing.commas import Commas
from aclbench.sweep import formulas
from aclbench.sweep.configs import with_model
from aclbench.sweep.files import presets, read_sweep, sweep_of
from aclbench.sweep.ids import is_id, parse_id
from aclbench.sweep.impls import Impl, functions_among, home_of, impl_of, parse_impls
from aclbench.sweep.spec import EVERY_OP, NUMERIC, Axes, Sweep, check_attr, read_axis
from aclbench.sweep.texts import texts_of
from aclbench.sweep.tuning import tuned
from aclbench.units import and_more

Target = str | os.PathLike[str]
Named = Target | Benchmark | Mapping[str, object]


def _is_file(target: str) -> bool:
    return target.lower().endswith((".yaml", ".yml")) or os.sep in target or os.path.isfile(target)


def read_operator_files(paths: Target | Iterable[Target] | None) -> tuple[Definition, ...]:
    """What `--ops-file` gives."""
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths or ()
    return distinct(found for path in listed for found in read_operators(Path(os.path.expanduser(path))))


def _read_benchmarks(path: Path, operators: tuple[Definition, ...], interpreter: Interpreter | None) -> Sweep:
    if not path.is_file():
        raise InputError(f"{quote(path)} is no file; give the path of a benchmark file")
    if not (found := benchmarks_in(os.path.abspath(path), interpreter)):
        raise InputError(
            f"{path}: holds no benchmark; put `@aclbench.benchmark(...)` before a function that makes the "
            f"inputs, or time a function of it beside an operator with --impl {path.stem}:FUNCTION"
        )
    places = {split_name(one["name"])[0]: one["place"] for one in operators}
    for one in found:
        if other := places.get(key := split_name(one["name"])[0]):
            raise InputError(f"{one['place']}: {quote(one['name'])} is also defined at {other}; rename one")
        places[key] = one["place"]
    passes = {one["name"]: declared["backward"] for one in found if (declared := one["benchmark"])}
    attrs = {name: {"backward": tuple(given)} for name, given in passes.items() if given != [NO_BACKWARD]}
    axes = Axes(ops=tuple((one["name"], False) for one in found), attrs=attrs)
    return Sweep(str(path), axes, operators=operators, code=tuple(found))


def _read_sweep(
    targets: Sequence[str],
    given: Sequence[Mapping[str, object]],
    operators: tuple[Definition, ...],
    torch: TorchOperators,
) -> tuple[Sweep, list[str]]:
    """The sweep among the targets, or an empty one, and the targets that name operators."""
    shipped, catalogue = presets(), catalogue_of(operators)
    sweeps, names = [sweep_of(given, operators, torch)] if given else [], []
    for target in targets:
        word = target.lower()
        if word in shipped:
            sweeps.append(
                replace(read_sweep(shipped[word], operators, None, torch, True), name=word, preset=True)
            )
        elif target.endswith(".py"):
            sweeps.append(_read_benchmarks(Path(target).expanduser(), operators, torch.interpreter))
        elif catalogue.lookup(target) is None and word not in GROUPS and _is_file(target):
            sweeps.append(read_sweep(Path(target).expanduser(), operators, None, torch))
        else:
            names += values.split_list(target)
    if len(sweeps) > 1:
        first, second = (quote(sweep.name) for sweep in sweeps[:2])
        raise InputError(f"{first} and {second} are both sweeps; run one at a time")
    return (sweeps[0] if sweeps else Sweep(" ".join(targets), operators=operators)), names


def _named(names: Sequence[str], catalogue: Catalogue) -> Axes:
    axes = Axes()
    for name in names:
        if catalogue.lookup(name) is None and not is_selector(name):
            hint = f"`aclbench ops` lists the operators, and the presets are {', '.join(presets())}"
            raise catalogue.unknown(name, "operator or preset", [*presets(), *GROUPS], hint)
        axes = axes.add("op", read_axis("op", name, catalogue))
    return axes


def _of_ids(sweep: Sweep, ids: Sequence[str], names: Sequence[str]) -> Sweep:
    """A file beside them only defines the user's operators, benchmarks and functions."""
    if names:
        raise InputError(f"{quote(names[0])} is an operator and {quote(ids[0])} a case's id; give one kind")
    known = [impl for axes in (sweep.axes, *sweep.cases) for impl in axes.impls]
    cases = tuple(_with_known(parse_id(text, sweep.catalogue), known) for text in ids)
    return Sweep(and_more(ids, 1), cases=cases, operators=sweep.operators, code=sweep.code)


def _with_known(axes: Axes, known: Iterable[Impl]) -> Axes:
    """An id has only a function's name."""
    functions = {function_of(one.name): one for one in known if one.function}
    impls = (
        one if one.function else functions.get(function_of(one.name), one)._replace(name=one.name)
        for one in axes.impls
    )
    return replace(axes, impls=tuple(impls))


def _spelled(targets: Sequence[Target | Benchmark]) -> list[str]:
    """A benchmark from Python stands for its file and its name."""
    own = [one for one in targets if isinstance(one, Benchmark)]
    files = dict.fromkeys(str(home_of(one.inputs, "the benchmark", '"mine.py"')[1]) for one in own)
    return [*files, *(one.name if isinstance(one, Benchmark) else os.fspath(one) for one in targets)]


def _with_functions(sweep: Sweep, params: Params, interpreter: Interpreter | None) -> Sweep:
    """Find the user's functions among the implementations, and try all the sweep's Python."""
    shared = sweep.flags.over(sweep.axes, sweep.catalogue)
    parts = [shared, *(one.over(shared, sweep.catalogue) for one in sweep.cases if one.impls or shared.impls)]
    uses = dict.fromkeys((impl, op) for axes in parts for impl in axes.impls for op, _ in axes.ops)
    place = "--impl" if sweep.flags.impls else sweep.name
    ops = [sweep.catalogue[op] for op in dict.fromkeys(op for _, op in uses)]
    functions = functions_among(dict.fromkeys(impl for impl, _ in uses), ops, place)
    wanted = [
        NamedFunction(impl.function, impl.folder, sweep.catalogue[op].calling.to_function, place, "function")
        for impl, op in uses
        if impl.function
    ]
    written = [one for one in sweep.operators if "schemas" not in one]  # the others have been loaded
    answers = require_loadable([*wanted, *references_of(written)], interpreter)
    names = (function_of(impl.name) for impl, _ in uses if impl.function)
    return tuned(replace(sweep, code=(*sweep.code, *functions)), params, zip(names, answers, strict=False))


def build_sweep(
    targets: Sequence[Named], flags: Mapping[str, Any], interpreter: Interpreter | None = None
) -> Sweep:
    """`flags` has the axis flags of `run` and `ops_file` by name, None where not given."""
    operators = read_operator_files(flags.get("ops_file"))
    given = [one for one in targets if isinstance(one, Mapping)]
    texts = _spelled([one for one in targets if not isinstance(one, Mapping)])
    texts = texts if targets else [USERS_GROUP if operators else "quick"]
    ids, torch = list(filter(is_id, texts)), TorchOperators.importing(flags.get("imports"), interpreter)
    words = (text.partition("/")[0] if text in ids else text for text in texts)
    operators += tuple(torch.require(word for text in words for word in text.split(",")))
    sweep, names = _read_sweep([text for text in texts if text not in ids], given, operators, torch)
    if ids:
        sweep = _of_ids(sweep, ids, names)
    if flags.get("model") is not None or flags.get("quant") is not None:
        sweep = with_model(sweep, flags.get("model"), flags.get("quant"))
    axes = {key: flags[key] for key in flags if key not in (*DEFINING_FLAGS, "model", "quant", "param")}
    with at("--param"):
        params = parse_params(spelled(flags.get("param")))
    return _with_functions(_with_flags(sweep, _named(names, sweep.catalogue), axes), params, interpreter)


def _with_impls(axes: Axes, given: Any) -> Axes:
    for one in given if isinstance(given, list | tuple) else [given]:
        axes = axes.add("impl", [impl_of(one)] if callable(one) else parse_impls(str(one)))
    return axes


def _with_attrs(axes: Axes, texts: Iterable[str], ops: Sequence[str], catalogue: Catalogue) -> Axes:
    attrs: dict[str, list[AttrValue]] = {}
    for text in texts:
        for name, parsed in values.parse_attrs(text, catalogue).items():
            attrs.setdefault(name, []).extend(parsed)
    for name, parsed in attrs.items():
        check_attr(name, ops, catalogue)
        axes = axes.add_attr(EVERY_OP, name, parsed)
    return axes


def _with_flags(sweep: Sweep, axes: Axes, flags: Mapping[str, Any]) -> Sweep:
    ops = [op for op, _ in axes.ops or [op for part in (sweep.axes, *sweep.cases) for op in part.ops]]
    commas = Commas()
    for key, given in flags.items():
        texts = texts_of(key, given)
        for text in texts if key in NUMERIC else ():
            commas.check(text, f"--{key}", shape=key == "shape")
        with at(f"--{key}"):
            if key == "attr":
                axes = _with_attrs(axes, texts, ops, sweep.catalogue)
            elif key == "impl" and texts:
                axes = _with_impls(axes, given)
            elif key == "size":
                each = (values.parse_sizes(text, formulas.parse_values) for text in texts)
                for name, parsed in (item for sizes in each for item in sizes.items()):
                    axes = axes.add_size(name, parsed)
            elif texts:
                axes = axes.add(
                    key, (value for text in texts for value in read_axis(key, text, sweep.catalogue))
                )
    for op, spelled_inplace in axes.ops:
        if spelled_inplace and axes.inplace == (False,):
            raise InputError(
                f'--inplace: "no" contradicts the in-place name given for {op}; drop one of them'
            )
    cases, whole = (
        tuple(_with_known(one, axes.impls) for one in sweep.cases),
        {one.name for one in axes.impls},
    )
    variants = (one for entry in cases for one in entry.impls if function_of(one.name) in whole - {one.name})
    return replace(sweep, flags=axes.add("impl", variants), cases=cases)
