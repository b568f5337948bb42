"""The operators of an install: which library has each, and whether it is safe to call."""

from __future__ import annotations

import re
from collections.abc import Sequence

from aclbench.cann.headers import Headers
from aclbench.cann.install import Install
from aclbench.measure.protocol import CaseFailure
from aclbench.ops.call import Call
from aclbench.ops.catalogue import Catalogue
from aclbench.ops.installed import disagreement
from aclbench.ops.operator import EntryPoint
from aclbench.subjects.aclnn.acl import Acl
from aclbench.subjects.aclnn.subject import AclnnSubject


class AclnnOperators:
    def __init__(self, install: Install, family: str | None) -> None:
        self._acl, self._headers = Acl(install), Headers(install.header_folders)
        self._version, self._family = install.version or "(version unknown)", family
        self._misses: dict[int, float] = {}
        self.libraries = self._acl.libraries

    def library_of_each(self, catalogue: Catalogue) -> dict[str, str | None]:
        direct = (op for op in catalogue.values() if not op.calling.through_torch)
        entries = {e.api: self._acl.entry_point(e.api) for op in direct for e in op.entry_points}
        return {api: entry.library if entry else None for api, entry in entries.items()}

    def subject(self, call: Call, stream: int) -> AclnnSubject:
        """Through the version that torch_npu would take: the first that is installed."""
        entries = call.entry_points(self._family)
        for entry in entries:
            if functions := self._acl.entry_point(entry.api):
                if difference := disagreement(
                    entry, self._headers.declarations(entry.api, functions.library)
                ):
                    raise CaseFailure(
                        "error", f"not called, since a wrong signature corrupts memory: {difference}"
                    )
                return AclnnSubject(self._acl, entry, functions, call, stream, self._family, self._misses)
        raise self._lacking(entries)

    def require_any_version(self, call: Call) -> None:
        """Of a call that torch_npu makes. Without one, it would compile an older kind of operator instead."""
        for entry in (entries := call.entry_points(self._family)):
            stem = re.sub(r"V\d$", "", entry.api)
            if any(self._acl.entry_point(stem + version) for version in ("", "V2", "V3", "V4", "V5")):
                return
        raise self._lacking(entries)

    def _lacking(self, entries: Sequence[EntryPoint]) -> CaseFailure:
        wanted = ", or ".join(f"both {entry.api} and {entry.api}GetWorkspaceSize" for entry in entries)
        broken = "".join(f"; {problem}" for problem in self.libraries.unloadable.values())
        return CaseFailure("unsupported", f"no library of CANN {self._version} has {wanted}{broken}")
