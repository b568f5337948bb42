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
from aclbench.errors import InputError, NothingToDo, at, quote, unknown
from aclbench.model import Names
from aclbench.ops.catalogue import Catalogue, split_name
from aclbench.ops.define.schema import example
from aclbench.ops.families.order import notes_on
from aclbench.ops.installed import Offers
from aclbench.ops.operator import EntryPoint, Operator
from aclbench.ops.rules import accepted_dtypes
from aclbench.ops.signature import in_c
from aclbench.own.build import catalogue_of, references_of
from aclbench.own.draft import draft as draft_of
from aclbench.own.torchops import Modules, TorchOperators
from aclbench.own.trial import require_loadable
from aclbench.parsing.values import split_list
from aclbench.socs import FAMILIES, parse_soc
from aclbench.sweep.arguments import Target, read_operator_files

Row = dict[str, Any]


def _row(op: Operator, entry: EntryPoint, family: str | None) -> Row:
    return {
        "op": op.name,
        "api": entry.api,
        "inplace": entry.inplace,
        "dtypes": ",".join(accepted_dtypes(op, entry.inplace, family)),
        "attrs": ",".join(f"{name}={value}" for name, value in op.scalars.items()),
        "families": ",".join(name for name in FAMILIES if name in op.support.documented),
        "documented": family in op.support.documented if family and op.established else None,
        "summary": op.summary,
        "group": ",".join(op.groups),
        "signature": None if op.calling.through_torch else spell(in_c(entry.parameters)),
        "sizes": ",".join(f"{n}={v}" for n, v in op.geometry.named.large.items())
        if op.geometry.named
        else "",
        "torch": None if (op.torch.text or "").startswith("npu_") else op.torch.text,
        "example": example(op.name, op.torch.schemas[entry.inplace]) if op.torch.schemas else None,
        "shapes": op.geometry.named.shapes if op.geometry.named else None,
        "notes": " ".join(notes_on(op)) or None,
    }


def _entries(chosen: Iterable[tuple[Operator, bool]]) -> list[tuple[Operator, EntryPoint]]:
    """Each once. Several operators may share an entry point."""
    found = {
        (op.name, entry.api, entry.inplace): (op, entry)
        for op, only_inplace in chosen
        for entry in op.entry_points
        if entry.inplace or not only_inplace
    }
    return list(found.values())


def _select(name: str, catalogue: Catalogue) -> list[tuple[Operator, bool]]:
    chosen = catalogue.select(name)
    for op, inplace in chosen:
        if inplace and True not in op.forms:
            raise InputError(f"{op.name} has only the entry point {op.api(False)}; ask for {op.name}")
    return chosen


def _fits(api: str, name: str) -> bool:
    (key, inplace), (pattern, only_inplace) = split_name(api), split_name(name)
    return inplace >= only_inplace and (pattern == "all" or fnmatchcase(key, pattern))


def _offers(flag: str) -> Offers:
    if (install := find_install(os.environ)) is None:
        raise NothingToDo(f"{flag}: {why_no_install(os.environ)}")
    return Offers(install.library_files(os.environ), Headers(install.header_folders))


def _bare_row(api: str) -> Row:
    return {"op": re.sub("^aclnn(Inplace)?", "", api), "api": api, "inplace": api.startswith("aclnnInplace")}


def _installed(names: Sequence[str], family: str | None, catalogue: Catalogue) -> list[Row]:
    offers = _offers("--installed")
    unlisted = sorted(
        offers.library_of.keys() - {e.api for op in catalogue.values() for e in op.entry_points}
    )
    first = next(iter(catalogue.values()))
    columns = dict.fromkeys(_row(first, first.entry_points[0], None))
    rows: dict[tuple[str, str, bool], Row] = {}

    def add(row: Row, entry: EntryPoint | None, direct: bool = True) -> None:
        offer = offers.of(row["api"], entry, direct)
        joined = {**row, **offer._asdict(), "signature": offer.signature or row.get("signature")}
        rows[row["op"], row["api"], row["inplace"]] = columns | joined

    for name in names or ["all"]:
        others = [api for api in unlisted if _fits(api, name)]
        try:
            for op, entry in _entries(_select(name, catalogue)):
                add(_row(op, entry, family), entry, not op.calling.through_torch)
        except InputError:
            if not others:
                raise
        for api in others:
            add(_bare_row(api), None)
    return list(rows.values())


def _drafts(names: Sequence[str]) -> list[Row]:
    offers, rows = _offers("--draft"), {}
    for name in names:
        key, inplace = split_name(name)
        alike = [api for api in offers.library_of if split_name(api) == (key, inplace)]
        with at("--draft"):
            if not alike:
                hint = "`aclbench ops --installed` lists those of this CANN"
                raise unknown("entry point", name, offers.library_of, hint)
            api = name if name in alike else alike[0]
            if not (declared := offers.declarations(api)):
                raise InputError(
                    f"no header beside {quote(offers.library_of[api])} declares {api}; "
                    "install the package's headers, or write the operator file from its API page"
                )
            rows[api] = _bare_row(api) | {
                "header": str(declared[0].header),
                "draft": draft_of(api, declared[0]),
            }
    return list(rows.values())


def operators(
    *names: str,
    soc: str | None = None,
    installed: bool = False,
    ops_file: Target | Iterable[Target] | None = None,
    draft: Names = None,
    imports: Modules = None,
) -> pd.DataFrame:
    """The catalogue, a row for each entry point of each operator. `names` may be globs and families.

    With `soc`, the dtypes are those of that SoC's family. `installed` adds the entry points that only this
    CANN has, and the columns `status`, `library` and `reason`. `draft` names installed entry points, and
    gives a row for each in which the column `draft` is the text of an operator file, to be filled in.
    """
    if draft is not None:
        if soc or installed or ops_file:
            raise InputError(
                "--draft reads only the installed header; drop --soc, --installed and --ops-file"
            )
        if isinstance(draft, bool):
            raise InputError('draft takes the name of an entry point; write it like draft="aclnnTril"')
        wanted = [*([draft] if isinstance(draft, str) else draft), *names]
        return pd.DataFrame(_drafts([name for text in wanted for name in split_list(text)]))
    with at("--soc"):
        family = parse_soc(soc)[1] if soc else None
    definitions = read_operator_files(ops_file)
    require_loadable(references_of(definitions))
    each = [name for text in names for name in split_list(text)]
    catalogue = catalogue_of([*definitions, *TorchOperators.importing(imports).require(each)])
    if installed:
        return pd.DataFrame(_installed(each, family, catalogue))
    chosen = [one for name in each or ["all"] for one in _select(name, catalogue)]
    return pd.DataFrame([_row(op, entry, family) for op, entry in _entries(chosen)])
