"""Narrowing rows by operator, dtype and case id, and choosing implementations."""

from __future__ import annotations

import shlex
from contextlib import suppress
from fnmatch import fnmatchcase

import pandas as pd

from aclbench.analysis.impls import with_defaults
from aclbench.dtypes import parse_dtype
from aclbench.errors import InputError, at, quote, unknown
from aclbench.model import Filters, Names
from aclbench.ops.catalogue import BUILT_IN, is_selector, split_name
from aclbench.parsing.values import split_impls, split_list


def _given(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else [str(name) for name in names or ()]


def _by_op(frame: pd.DataFrame, name: str) -> pd.Series[bool]:
    key, inplace = split_name(name)
    stored = list(frame["op"].dropna().unique())
    same = [op for op in stored if fnmatchcase(split_name(op)[0], key)]
    if is_selector(name):
        with suppress(InputError):  # a glob may fit only operators from outside the catalogue
            same += [op.name for op, _ in BUILT_IN.select(name)]
    elif not same and BUILT_IN.lookup(name) is None:
        raise unknown("operator", name, [*stored, *BUILT_IN], "`aclbench show` lists those of a run")
    chosen = frame["op"].isin(same)
    # A profile has no column for the form: a kernel such as InplaceAddRmsNorm has it in its type.
    by_name = frame["op"].isin([op for op in same if split_name(op)[1]])
    return chosen & (frame["inplace"].isin([True]) | by_name) if inplace else chosen


def _by_dtype(frame: pd.DataFrame, name: str) -> pd.Series[bool]:
    """One dtype fits a case in which any input has it, since a mask or a scale must not hide the case."""
    if name.lower() == "all":
        return pd.Series(True, index=frame.index)
    try:
        parts = [parse_dtype(part) for part in name.split("+")]
    except InputError:
        if not (frame["dtype"] == name).any():  # an imported row may have a dtype that we do not know
            raise
        parts = [name]
    fitting = [one for one in frame["dtype"].dropna().unique() if set(parts) <= set(one.split("+"))]
    return frame["dtype"].isin(["+".join(parts)] if len(set(parts)) > 1 else fitting)


def narrow(frame: pd.DataFrame, filters: Filters) -> pd.DataFrame:
    """The rows that have one of the operators, one of the dtypes and an id that fits one of the globs."""
    keep = pd.Series(True, index=frame.index)
    for flag, names, choose in (("--op", filters.op, _by_op), ("--dtype", filters.dtype, _by_dtype)):
        with at(flag):
            masks = [choose(frame, name) for text in _given(names) for name in split_list(text)]
        if masks:
            keep &= pd.concat(masks, axis=1).any(axis=1)
    if globs := _given(filters.case):
        ids = [i for i in frame["case_id"].unique() if any(i == g or fnmatchcase(i, g) for g in globs)]
        keep &= frame["case_id"].isin(ids)
    return frame if keep.all() else frame[keep].reset_index(drop=True)


def as_flags(filters: Filters) -> str:
    """As a command line would give them. Empty if there are none."""
    given = ((f"--{flag}", name) for flag, names in filters._asdict().items() for name in _given(names))
    return shlex.join(word for pair in given for word in pair)


def impl_names(frame: pd.DataFrame, given: Names) -> list[str]:
    """Those that `--impl` names, each of which the rows must have. `module:function` is the function's."""
    known = list(with_defaults(frame)["impl"].dropna().unique())
    with at("--impl"):
        names = [name.rpartition(":")[2] for text in _given(given) for name in split_impls(text)]
        for name in names:
            if name not in known:
                remedy = f"use one of {', '.join(known)}" if known else "these rows have none"
                raise InputError(f"unknown implementation {quote(name)}; {remedy}")
            if names.count(name) > 1:
                raise InputError(f"{quote(name)} is named twice; name each implementation once")
    return names
