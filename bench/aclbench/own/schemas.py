"""Reading the schemas of `torch.ops`. Only a process that may load torch calls this."""

from __future__ import annotations

import re
from collections.abc import Sequence
from difflib import get_close_matches
from functools import cache
from importlib import import_module
from typing import Any

from aclbench.errors import InputError, quote
from aclbench.ops.define.schema import example
from aclbench.ops.schemas import MEMORY_FORMATS, REQUIRED, Argument, Schema, TorchName, is_tensor, spelled
from aclbench.own.definition import Definition
from aclbench.own.flopcounts import flop_formulas

_PRODUCTS = re.compile(r"matmul|mm$|conv(?!ert)|attention|linear$|einsum|tensordot")
_SCALAR_TYPES = ("uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64")  # by code


def _type(text: str) -> str:
    if found := re.fullmatch(r"(Optional|List)\[(.*)\]", text):
        return _type(found[2]) + ("?" if found[1] == "Optional" else "[]")
    return {"number": "Scalar", "SymInt": "int", "SymBool": "bool"}.get(text, text)


def _argument(theirs: Any) -> Argument:
    kind, default = _type(str(theirs.real_type)), theirs.default_value
    names = {"ScalarType": _SCALAR_TYPES, "MemoryFormat": MEMORY_FORMATS}.get(kind.rstrip("?"))
    if kind.startswith(("Layout", "Device")):
        default = None
    known = theirs.has_default_value() or kind.endswith("?")
    return Argument(
        name=theirs.name.lower(),
        type=kind,
        default=spelled(kind, names[default] if names and default is not None else default)
        if known
        else REQUIRED,
        keyword=theirs.kwarg_only,
        written=bool(theirs.alias_info and theirs.alias_info.is_write),
    )


@cache
def schema_of(overload: Any) -> Schema:
    theirs = overload._schema
    name = f"{theirs.name.replace('::', '.')}.{theirs.overload_name or 'default'}"
    return Schema(overload=name, text=str(theirs), arguments=list(map(_argument, theirs.arguments)))


def _overloads(torch: Any, namespace: str, name: str) -> dict[str, Any]:
    """Not those that only TorchScript has."""
    packet = getattr(getattr(torch.ops, namespace, None), name, None)
    found = {key: getattr(packet, key) for key in packet.overloads()} if hasattr(packet, "overloads") else {}  # type: ignore[union-attr]
    return {key: one for key, one in found.items() if torch._C._dispatch_has_kernel(one.name())}


def _takes(schema: Schema) -> list[tuple[str, str]]:
    return [(argument["name"], argument["type"]) for argument in schema["arguments"]]


def definition_of(overload: Any) -> Definition:
    """With its other form, if that takes the same arguments."""
    torch, own = import_module("torch"), schema_of(overload)
    named = TorchName.of(own["overload"])
    assert named
    forms, name = {named.inplace: own}, str(named).removesuffix(".default")
    if other := _overloads(torch, named.namespace, named.name + "_" * (not named.inplace)).get(
        named.overload
    ):
        if _takes(schema_of(other)) == _takes(own):
            forms[not named.inplace] = schema_of(other)
        elif named.inplace:
            name = own["overload"]
    counted = overload.overloadpacket in flop_formulas()
    return Definition(
        name=name,
        summary=forms[min(forms)]["text"],
        forms=sorted(forms),
        schemas=[forms[form] for form in sorted(forms)],
        product=counted or bool(_PRODUCTS.search(named.name)),
        place="torch.ops",
        folder="",
        reference=None,
        arguments=[],
        outputs=[],
        dtypes=[],
        ranges=[],
        shapes=[],
        tolerance=0,
    )


def _choices(overloads: Sequence[Any]) -> str:
    definitions = map(definition_of, overloads)
    return "".join(
        f"\n  {one['summary']}\n    {example(one['name'], one['schemas'][0])}" for one in definitions
    )


def _unknown(torch: Any, text: str, named: TorchName) -> InputError:
    prefix = f"{named.namespace}::"
    known = {
        one.removeprefix(prefix).partition(".")[0]
        for one in torch._C._dispatch_get_all_op_names()
        if one.startswith(prefix)
    }
    if near := get_close_matches(named.name, sorted(known), 1):
        overloads = list(_overloads(torch, named.namespace, near[0]).values())
        remedy = f"the nearest is {named.namespace}.{near[0]}:{_choices(_usual(overloads))}"
    elif named.namespace == "aten":
        remedy = "`aclbench run torch --dry-run` lists some that it has"
    else:
        remedy = f"name the module that registers it, as in `aclbench run {text} --import MODULE`"
    return InputError(f"unknown operator {quote(text)} in torch {torch.__version__}; {remedy}")


def _usual(overloads: Sequence[Any]) -> list[Any]:
    """Those that allocate their results, if there are any."""

    def writes_out(one: Any) -> bool:
        return any(is_tensor(a) and a["keyword"] and a["written"] for a in schema_of(one)["arguments"])

    return [one for one in overloads if not writes_out(one)] or list(overloads)


def find(text: str) -> Definition:
    """Without an overload, a name stands for the default one, or for the only one."""
    torch, named = import_module("torch"), TorchName.of(text)
    assert named
    names = [f"{named.name}_"] if named.inplace else [named.name, f"{named.name}_"]
    found = [overloads for name in names if (overloads := _overloads(torch, named.namespace, name))]
    if not found:
        raise _unknown(torch, text, named)
    usual = _usual(list(found[0].values()))
    chosen = next((one[key] for one in found if (key := named.overload or "default") in one), None)
    if chosen is None and (named.overload or len(usual) > 1):
        problem = f"has no overload {quote(named.overload)}" if named.overload else "has several overloads"
        raise InputError(f"{quote(text)} {problem}; name one of these:{_choices(usual)}")
    return definition_of(chosen or usual[0])
