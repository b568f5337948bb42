"""A stored id, taken apart: `Op[_]/dtype/shape[/layout][/attrs][/warm][/graph][/impl=NAME]`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

KERNEL = "kernel:"  # begins the id of a profile's kernel
_ID = re.compile(r"([^/]*?)(_?)((?:/.*?)?)((?:/warm)?)((?:/graph)?)((?:/impl=[^/]*)?)", re.DOTALL)


class CaseId(NamedTuple):
    """Each part is as the id has it, with its slash, or empty."""

    op: str
    inplace: str
    call: str
    warm: str
    graph: str
    impl: str

    @classmethod
    def of(cls, case_id: str) -> CaseId:
        found = _ID.fullmatch(case_id)
        assert found
        return cls(*found.groups())

    def text(self, **changed: str) -> str:
        return "".join(self._replace(**changed))

    @property
    def variant(self) -> str:
        return self.warm + self.graph + self.impl


def plain_id(case_id: str) -> str:
    """Without the cache, the mode and the implementation."""
    return "".join(CaseId.of(case_id)[:3])


def work_id(case_id: str, impl: object) -> str:
    """The id without that implementation."""
    return case_id.removesuffix(f"/impl={impl}")


def impl_in_id(row: Mapping[str, Any]) -> str:
    """Empty for the device's default, so that two kinds of device have it in common."""
    case_id, impl = str(row.get("case_id")), row.get("impl")
    return str(impl) if work_id(case_id, impl) != case_id else ""


def function_of(impl: str) -> str:
    """`tiled` of `tiled[BLOCK=64]`."""
    return impl.partition("[")[0]


def params_of(impl: str) -> dict[str, str]:
    """As the name spells them."""
    items = (item.partition("=") for item in impl.partition("[")[2].removesuffix("]").split(",") if item)
    return {name: value for name, _, value in items}
