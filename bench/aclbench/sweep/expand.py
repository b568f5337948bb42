"""From a sweep to its list of cases."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import product
from operator import ior
from typing import Any

from aclbench.errors import InputError, at
from aclbench.model import MAX_CASES, AttrValue, Case, Collective, PlannedStep
from aclbench.ops.calls import Malformed, make_case, resolve
from aclbench.ops.catalogue import Catalogue
from aclbench.ops.define.schema import Incomplete, example
from aclbench.ops.operator import Operator
from aclbench.ops.sizes import OWN, Values, roots
from aclbench.parsing.values import ALL, FIRST, USUAL
from aclbench.sweep import formulas
from aclbench.sweep.extents import Extent, extents, require_used
from aclbench.sweep.formulas import OfSizes
from aclbench.sweep.impls import DEFAULT, impls_of
from aclbench.sweep.spec import Axes, StepFormulas, Sweep

_DEFAULTS = Axes(
    dtypes=(USUAL,),
    shapes=("usual",),
    inplace=(False, True),
    layouts=("contiguous",),
    caches=("cold",),
    modes=("eager",),
    impls=(DEFAULT,),
)
_SINGLE_DEFAULTS = replace(_DEFAULTS, inplace=())
_MOST_LISTED = 256  # combinations of one rule that are written out for look-up


def _dtypes(axes: Axes, op: Operator) -> list[tuple[str, ...]]:
    own = {ALL: op.support.dtypes, USUAL: op.usual_dtypes, FIRST: op.support.dtypes[:1]}
    found = (
        d for item in axes.dtypes for d in ([(dtype,) for dtype in own[item]] if item in own else [item])
    )
    return list(dict.fromkeys(found))


def _extents(axes: Axes, op: Operator) -> list[Extent]:
    return [extent for item in axes.shapes for extent in extents(op, item, axes.sizes)]


def _forms(axes: Axes, op: Operator) -> Sequence[bool]:
    """Those of the forms that exist. If only the other does, the case stays, and its row says so."""
    return [form for form in axes.inplace if form in op.forms] or axes.inplace or op.forms[:1]


def _factors(axes: Axes, op: Operator, spelled_inplace: bool) -> list[Sequence[Any]]:
    """The lists whose product is the operator's cases. The last three make twins neighbours."""
    attrs = [[(name, value) for value in given] for name, given in axes.attrs_of(op).items()]
    return [
        [True] if spelled_inplace else _forms(axes, op),
        _dtypes(axes, op),
        axes.layouts,
        _extents(axes, op),
        *attrs,
        axes.caches,
        axes.modes,
        impls_of(op, axes.impls),
    ]


def _cases(axes: Axes, catalogue: Catalogue) -> Iterator[Case]:
    for op, spelled_inplace in axes.ops:
        factors = _factors(axes, catalogue[op], spelled_inplace)
        # A user's function is one form or the other, so of both it is taken to be the one out of place.
        out_of_place = {one.name for one in axes.impls if one.function and len(factors[0]) > 1}
        for inplace, dtypes, layout, (shapes, sizes), *attrs, cache, mode, impl in product(*factors):
            if not (inplace and impl in out_of_place):
                yield make_case(
                    op, dtypes, shapes, inplace, layout, dict(attrs), cache, catalogue, sizes, mode, impl
                )


def _distinct(axes: Axes, catalogue: Catalogue) -> Iterable[Case]:
    """An entry's `calls` count once for a case that it spells in two ways."""
    return {case.id: case for case in _cases(axes, catalogue)}.values()


def _wanted(axes: Axes, op: Operator, by_sizes: bool) -> dict[str, set[Any]]:
    """The values that `axes` allow a case of `op`, by field of Case, `=attribute` or `#size`."""
    forms: set[bool | None] = set(axes.inplace)
    if axes.ops and (op.name, False) not in axes.ops:
        forms = {True} if not forms or True in forms else {None}  # no case has the form None
    wanted: dict[str, set[Any]] = {
        "dtypes": set()
        if ALL in axes.dtypes
        else {op.calling.spell_dtypes(op, given) for given in _dtypes(axes, op)},
        "shapes": {op.calling.spell_shapes(op, shapes) or sizes for shapes, sizes in _extents(axes, op)},
        **{f"#{name}": set(given) for name, given in sorted(axes.sizes.items()) if by_sizes},
        "inplace": forms,
        "layout": set(axes.layouts),
        "cache": set(axes.caches),
        "mode": set(axes.modes),
        "impl": {*impls_of(op, axes.impls), None} if axes.impls else set(),
        **{f"={name}": set(given) for name, given in sorted(axes.attrs_of(op).items())},
    }
    return {name: allowed for name, allowed in wanted.items() if allowed}


def _value(op: Operator, case: Case, name: str) -> Any:
    if name == "shapes":
        return case.shapes or case.sizes
    if name.startswith("#"):
        return dict(case.sizes).get(name[1:])
    if not name.startswith("="):
        return getattr(case, name)
    attrs = dict(case.attrs)
    return {"out": op.result(case.dtypes, attrs), **op.scalars, **attrs}[name[1:]]


class _Index:
    """The rules for one operator, so that the time for a case does not grow with their number or length."""

    def __init__(self, rules: Iterable[dict[str, set[Any]]]) -> None:
        self._listed: dict[tuple[str, ...], set[tuple[Any, ...]]] = {}
        self._wide: dict[str, dict[Any, list[dict[str, set[Any]]]]] = {}  # by their longest axis
        for rule in rules:
            if math.prod(map(len, rule.values())) <= _MOST_LISTED:
                self._listed.setdefault(tuple(rule), set()).update(product(*rule.values()))
                continue
            longest = max(rule, key=lambda name: len(rule[name]))
            for value in rule[longest]:
                self._wide.setdefault(longest, {}).setdefault(value, []).append(rule)

    def holds(self, op: Operator, case: Case) -> bool:
        value = partial(_value, op, case)
        if any(tuple(value(name) for name in names) in rows for names, rows in self._listed.items()):
            return True
        near = (rule for name, rules in self._wide.items() for rule in rules.get(value(name), ()))
        return any(all(value(name) in allowed for name, allowed in rule.items()) for rule in near)


class _Rules:
    """Whether a case has, for some rule, one of the given values on every axis that the rule gives."""

    def __init__(self, rules: Iterable[Axes], excluding: bool = False) -> None:
        self._excluding = excluding
        self._by_op: dict[str | None, list[Axes]] = {}
        self._indexes: dict[str, _Index] = {}
        for rule in rules:
            for op in {op for op, _ in rule.ops} or [None]:
                self._by_op.setdefault(op, []).append(rule)

    def hold(self, op: Operator, case: Case) -> bool:
        if case.op not in self._indexes:
            self._indexes[case.op] = _Index(
                _wanted(rule, op, self._excluding and not rule.shapes)
                for rule in (*self._by_op.get(case.op, ()), *self._by_op.get(None, ()))
                # An exclusion by attribute says nothing about operators that lack the attribute.
                if not (self._excluding and rule.attrs) or rule.attrs_of(op)
            )
        return self._indexes[case.op].holds(op, case)


def _check_count(parts: Sequence[Axes], catalogue: Catalogue) -> None:
    count = 0
    for done, axes in enumerate(parts, 1):
        count += sum(math.prod(map(len, _factors(axes, catalogue[op], form))) for op, form in axes.ops)
        if count > MAX_CASES:
            raise InputError(
                f"the sweep has {'at least ' if done < len(parts) else ''}{count:,} cases and the "
                f"limit is {MAX_CASES:,}; give fewer values on some axis, or split it into several runs"
            )


def _single(entry: Axes, shared: Axes, sweep: Sweep) -> Axes:
    """Sizes from flags replace those of single cases too, which other flags only choose among."""
    every = {**shared.sizes, **entry.sizes}
    own = {OWN * formulas.uses(given[0], name, every) + name: given for name, given in entry.sizes.items()}
    axes = replace(entry, sizes=own).over(shared, sweep.catalogue).over(_SINGLE_DEFAULTS, sweep.catalogue)
    return replace(axes, sizes={**axes.sizes, **sweep.flags.sizes})


def _settled(axes: Axes) -> Iterator[Axes]:
    """An entry with numbers for its calls and attributes, for each choice of the sizes that it is run at."""
    if not axes.formulas:
        yield axes
        return
    varied = [name for name in formulas.roots(axes.formulas, axes.sizes) if len(axes.sizes[name]) > 1]
    for scope in formulas.scopes(axes.formulas, axes.sizes):
        calls = formulas.worked_out(axes.calls, scope) if isinstance(axes.calls, str) else axes.calls
        if calls != 0:
            attrs = {
                op: {name: tuple(_number(value, scope) for value in given) for name, given in own.items()}
                for op, own in axes.attrs.items()
            }
            sizes = {**axes.sizes, **{name: (scope[name],) for name in varied}}
            yield replace(axes, calls=calls, attrs=attrs, sizes=sizes)


def _number(value: AttrValue, scope: Mapping[str, int]) -> AttrValue:
    number = formulas.worked_out(value, scope, "real") if isinstance(value, OfSizes) else value
    return int(number) if isinstance(value, OfSizes) and number % 1 == 0 else number


def _choices(entries: Sequence[Axes], shared: Axes, sweep: Sweep) -> dict[str, tuple[int | str, ...]]:
    """The sizes that make a step: the sweep's own that its entries use, and any that they agree to vary."""
    used = {(name, shared.sizes[name]): None for name in formulas.roots(sweep.of_steps.texts, shared.sizes)}
    for axes in entries:
        each = (e for one in _settled(axes) for op, _ in one.ops for e in _extents(one, sweep.catalogue[op]))
        names = dict.fromkeys(name for extent in each for name, _ in extent.sizes)
        keys = [key for name in names if (key := OWN * (OWN + name in axes.sizes) + name) in axes.sizes]
        # A formula may also use a size that only the operator has.
        given = {**dict.fromkeys(names, (0,)), **axes.sizes}
        found = roots([*keys, *formulas.names_in(axes.formulas)], given, formulas.read)
        used |= {(name, axes.sizes[name]): None for name in found if name in axes.sizes}
    several = Counter(name for name, values in used if len(values) > 1)
    own = {name: values for name, values in shared.sizes.items() if (name, values) in used}
    return own | {n: values for n, values in used if n not in own and len(values) > 1 and several[n] == 1}


def _described(step: PlannedStep, given: StepFormulas, values: Values) -> PlannedStep:
    scope = next(formulas.scopes(given.texts, values))
    count = partial(formulas.worked_out, scope=scope)
    tokens, weights, cache = (
        count(text) if text else None for text in (given.tokens, given.weights, given.cache)
    )
    return replace(
        step,
        tokens=tokens,
        weight_bytes=weights,
        cache_bytes=cache,
        collectives=tuple(
            Collective(name, count(calls), count(size))
            for name, calls, size in given.collectives
            if count(calls)
        ),
        notes=tuple(text for when, text in given.notes if count(when, wanted="truth")),
    )


def planned_steps(sweep: Sweep) -> list[PlannedStep]:
    """One for each combination of the sizes, and for each of several dtypes, with all the cases that it runs.

    Flags, `exclude` and shards then choose among those cases.
    """
    catalogue, shared = sweep.catalogue, sweep.flags.over(sweep.axes, sweep.catalogue)
    if not (entries := [_single(entry, shared, sweep) for entry in sweep.cases if entry.calls]):
        return []
    choices = _choices(entries, shared, sweep)
    varied = len(shared.dtypes) > 1 and any(axes.dtypes == shared.dtypes for axes in entries)
    dtypes = [(one,) for one in shared.dtypes] if varied else [shared.dtypes]
    if (count := math.prod(map(len, choices.values())) * len(dtypes)) * len(entries) > MAX_CASES:
        raise InputError(
            f"the sweep has {count:,} steps of {len(entries):,} entries each, and the limit is {MAX_CASES:,} "
            "in all; give fewer values of some size"
        )
    # A size of 0 that no shape has, such as the experts of a dense model, tells nothing.
    blank = {name for name, values in choices.items() if values == (0,) and sweep.formulas}
    steps = []
    for dtype, values in product(dtypes, product(*choices.values())):
        chosen, calls, several = dict(zip(choices, values, strict=True)), Counter[str](), 0
        for axes in entries:
            fixed = {name: (chosen[name],) for name in chosen if axes.sizes.get(name) == choices[name]}
            own = dtype if varied and axes.dtypes == shared.dtypes else axes.dtypes
            for one in _settled(replace(axes, sizes={**axes.sizes, **fixed}, dtypes=own)):
                cases = _distinct(one, catalogue)
                calls.update({case.id: int(one.calls or 0) for case in cases})
                several += len({replace(case, cache="cold", mode="eager", impl="").id for case in cases}) > 1
        named = ",".join(f"{name}={value}" for name, value in chosen.items() if name not in blank)
        step = PlannedStep(named, "+".join(dtype[0]) if varied else None, dict(calls), several)
        steps.append(
            _described(step, sweep.of_steps, {**shared.sizes, **{n: (v,) for n, v in chosen.items()}})
        )
    return steps


def _require_rules(sweep: Sweep, values: Values) -> None:
    for condition, told in sweep.rules:
        for scope in formulas.scopes([condition], values):
            if not formulas.worked_out(condition, scope, "truth"):
                raise InputError(f"{told} ({formulas.values_text(condition, scope)})")


def _require_arguments(case: Case, catalogue: Catalogue) -> None:
    try:
        resolve(case, catalogue)
    except Incomplete as lack:
        schema = catalogue[case.op].torch.schemas[case.inplace]
        remedy = f"\n  {schema['text']}\n    {example(case.op, schema)}"
        raise InputError(f"{case.op}: {lack}; give its arguments as here:{remedy}") from None
    except Malformed:
        return  # its row will say so


def expand(sweep: Sweep) -> list[Case]:
    """The sweep's distinct cases, in order. A case's `calls` are the most that any step makes."""
    catalogue = sweep.catalogue
    shared = sweep.flags.over(sweep.axes, catalogue)
    whole = [shared.over(_DEFAULTS, catalogue)] if sweep.axes.ops or not sweep.cases else []
    singles = [_single(entry, shared, sweep) for entry in sweep.cases]
    with at(sweep.name):
        require_used(whole + singles, catalogue, sweep.formulas)
        _require_rules(sweep, shared.sizes)
        singles = [one for axes in singles for one in _settled(axes)]
        _check_count(whole + singles, catalogue)
        chosen = _Rules([replace(sweep.flags, sizes=shared.sizes)])
        exclusions = (
            replace(one, sizes={**shared.sizes, **one.sizes}) if one.shapes else one for one in sweep.exclude
        )
        excluded = _Rules(exclusions, excluding=True)
        found = [case for axes in whole for case in _cases(axes, catalogue)]
        found += [
            c for axes in singles for c in _distinct(axes, catalogue) if chosen.hold(catalogue[c.op], c)
        ]
        calls = reduce(ior, (Counter(step.calls) for step in planned_steps(sweep)), Counter[str]())
    by_id: dict[str, Case] = {}
    for case in (case for case in found if not excluded.hold(catalogue[case.op], case)):
        if case.sizes or case.id not in by_id:  # of two spellings, the one with named sizes tells more
            by_id[case.id] = case
    for case in (case for case in by_id.values() if catalogue[case.op].torch.schemas):
        _require_arguments(case, catalogue)
    if not by_id:
        raise InputError(f"{sweep.name}: no case is left after the flags and `exclude`; loosen them")
    return [replace(case, calls=calls[key]) if key in calls else case for key, case in by_id.items()]
