"""`ops`: the catalogue, and how it meets the installed CANN."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any

import pandas as pd

from aclbench.cann.headers import Headers, spell
from aclbench.cann.install import find_install, why_no_install
from aclbench.errors import InputError, NothingToDo, at
from aclbench.ops.catalogue import Catalogue, split_name
from aclbench.ops.custom import catalogue_of, require_references
from aclbench.ops.installed import UNLISTED, Offer, offers
from aclbench.ops.operator import EntryPoint, Operator
from aclbench.ops.rules import accepted_dtypes
from aclbench.ops.signature import in_c
from aclbench.socs import FAMILIES, parse_soc
from aclbench.sweep.arguments import Target, read_operator_files
from aclbench.sweep.values import split_list

Row = dict[str, Any]


def _row(op: Operator, entry: EntryPoint, family: str | None) -> Row:
    return {
        "op": op.name,
        "api": entry.api,
        "inplace": entry.inplace,
        "dtypes": ",".join(accepted_dtypes(op, entry.inplace, family)),
        "attrs": ",".join(f"{name}={value}" for name, value in op.scalars.items()),
        "families": ",".join(name for name in FAMILIES if name in op.documented),
        "documented": family in op.documented if family and op.established else None,
        "summary": op.summary,
        "group": ",".join(op.groups),
        "signature": spell(in_c(entry.parameters)),
        "sizes": ",".join(f"{n}={v}" for n, v in op.geometry.named.large.items())
        if op.geometry.named
        else "",
        "torch": op.torch,
    }


def _rows(chosen: Iterable[tuple[Operator, bool]], family: str | None) -> dict[tuple[str, str], Row]:
    """By operator and entry point. One that serves both forms is listed once, as the first asked for."""
    rows: dict[tuple[str, str], Row] = {}
    for op, only_inplace in chosen:
        for entry in op.entry_points:
            if entry.inplace or not only_inplace:
                rows.setdefault((op.name, entry.api), _row(op, entry, family))
    return rows


def _select(name: str, catalogue: Catalogue) -> list[tuple[Operator, bool]]:
    chosen = catalogue.select(name)
    for op, inplace in chosen:
        if inplace and True not in op.forms:
            raise InputError(f"{op.name} has only the entry point {op.api(False)}; ask for {op.name}")
    return chosen


def _fits(api: str, name: str) -> bool:
    (key, inplace), (pattern, only_inplace) = split_name(api), split_name(name)
    return inplace >= only_inplace and (pattern == "all" or fnmatchcase(key, pattern))


def _installed(names: Sequence[str], family: str | None, catalogue: Catalogue) -> list[Row]:
    if (install := find_install(os.environ)) is None:
        raise NothingToDo(f"--installed: {why_no_install(os.environ)}")
    found = offers(install.library_files(os.environ), Headers(install.header_folders), catalogue)
    rows: dict[tuple[str, str], Row] = {}
    for name in names or ["all"]:
        others = [api for api, offer in found.items() if offer.status == UNLISTED and _fits(api, name)]
        try:
            rows |= _rows(_select(name, catalogue), family)
        except InputError:
            if not others:
                raise
        for api in others:
            op = re.sub("^aclnn(Inplace)?", "", api)
            rows[op, api] = {"op": op, "api": api, "inplace": api.startswith("aclnnInplace")}

    def joined(row: Row, offer: Offer) -> Row:
        return {**row, **offer._asdict(), "signature": offer.signature or row.get("signature")}

    first = next(iter(catalogue.values()))
    columns = dict.fromkeys(_row(first, first.entry_points[0], None))
    return [columns | joined(row, found[api]) for (_, api), row in rows.items()]


def operators(
    *names: str,
    soc: str | None = None,
    installed: bool = False,
    ops_file: Target | Iterable[Target] | None = None,
) -> pd.DataFrame:
    """The catalogue, a row for each entry point. `names` may be globs and families.

    With `soc`, the dtypes are those of that SoC's family. `installed` adds the entry points that only this
    CANN has, and the columns `status`, `library` and `reason`.
    """
    with at("--soc"):
        family = parse_soc(soc)[1] if soc else None
    definitions = read_operator_files(ops_file)
    require_references(definitions)
    each = [name for text in names for name in split_list(text)]
    catalogue = catalogue_of(definitions)
    if installed:
        return pd.DataFrame(_installed(each, family, catalogue))
    chosen = [one for name in each or ["all"] for one in _select(name, catalogue)]
    return pd.DataFrame(list(_rows(chosen, family).values()))
