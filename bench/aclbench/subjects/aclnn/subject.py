"""The two phases of one aclnn call, timed apart."""

from __future__ import annotations

import statistics
from collections import deque
from collections.abc import Mapping, Sequence
from ctypes import addressof, c_uint64, c_void_p
from typing import Any

from torch import Tensor

from aclbench.measure.subject import Subject
from aclbench.model import Shape
from aclbench.ops.call import Call
from aclbench.ops.operator import EntryPoint
from aclbench.ops.refusals import hint
from aclbench.ops.rules import is_documented, is_expected
from aclbench.subjects.aclnn.acl import Acl, Functions, is_internal
from aclbench.subjects.aclnn.arguments import Arguments, c_types
from aclbench.subjects.aclnn.stopwatch import TimedFunction

_MISSES = 16


class AclnnSubject(Subject):
    """Owns a case's descriptors and executors. An executor is good for one launch, which frees it.

    Some queries rewrite a descriptor's shape or dtype, and a launch rewrites that of a result that shrinks.
    No header says which, so every operator that states its own arguments gets new descriptors for each query.
    """

    takes_addresses = True

    def __init__(
        self,
        acl: Acl,
        entry: EntryPoint,
        functions: Functions,
        call: Call,
        stream: int,
        family: str | None,
        misses: dict[int, float],
    ) -> None:
        super().__init__(call)
        self._acl, self._stream, self._misses = acl, c_void_p(stream), misses
        self._entry, self._family, self._accepted = entry, family, False
        self._query = TimedFunction(functions.query_address, *c_types(entry.parameters), c_void_p, c_void_p)
        self._launch = TimedFunction(functions.launch_address, c_void_p, c_uint64, c_void_p, c_void_p)
        self._size, self._executor = c_uint64(), c_void_p()
        self._answers = c_void_p(addressof(self._size)), c_void_p(addressof(self._executor))
        self._slots: list[list[int]] = []
        self._staged: dict[int, Arguments] = {}
        self._used: deque[Arguments] = deque()  # the last of these belong to the planned launches
        self._planned: deque[tuple[c_uint64, c_void_p]] = deque()
        self._miss_us: float | None = None

    @property
    def figures(self) -> Mapping[str, Any]:
        return {
            "api": self._entry.api,
            "workspace_bytes": self.workspace_bytes,
            "query_miss_us": self._miss_us,
        }

    def result_shapes(self) -> Mapping[int, Shape]:
        call = self.call
        return {
            number: self._acl.shape_of(self._used[-1].tensors[position])
            for number, position in enumerate(call.output_positions)
            if call.tensors[position].shrinks
        }

    def bind(self, buffers: Sequence[Tensor]) -> None:
        self._slots.append([buffer.data_ptr() for buffer in buffers])

    def stage(self, slot: int) -> None:
        while len(self._used) > len(self._planned):
            self._used.popleft().close()
        if slot not in self._staged:
            self._staged[slot] = Arguments(self._acl, self.call, self._entry.parameters, self._slots[slot])

    def begin(self) -> int:
        """A key misses CANN's executor cache until its first launch, so cases with one key share a figure.

        The median leaves out an operator's very first query, which loads its kernels' metadata.
        """
        call = self.call
        key = hash((self._entry.api, call.tensors, repr((call.scalars, call.values))))
        if key in self._misses:
            self.query(0)
        else:
            self._misses[key] = statistics.median(self.query(0) for _ in range(_MISSES))
        self._miss_us = self._misses[key]
        return len(self._planned)

    def query(self, slot: int, at_once: bool = False) -> float:
        if not at_once:  # that one follows a call of ours. Any other may follow an error that a function hid
            self._acl.leave_torch_modes()
        if slot not in self._staged:
            self.stage(slot)
        code, host_us = self._query(self._staged[slot].values + self._answers, corrected=not at_once)
        if not self.call.op.calling.keeps_descriptors:
            self._used.append(self._staged.pop(slot))
        if code:
            raise self._refusal(code)
        self._accepted = True
        self.workspace_bytes = max(self.workspace_bytes or 0, self._size.value)
        self._planned.append((c_uint64(self._size.value), c_void_p(self._executor.value)))
        return host_us

    def _refusal(self, code: int) -> Exception:
        call, family, function = self.call, self._family, f"{self._entry.api}GetWorkspaceSize"
        if self._accepted:  # what was accepted once is supported
            return self._acl.failure(function, code)
        # An internal error may mean a broken install, which `unsupported` would let pass with exit code 0.
        failed = is_documented(call, family) or (is_internal(code) and is_expected(call, family))
        return self._acl.failure(function, code, "error" if failed else "unsupported", hint(call, family))

    def launch(self, workspace: int | None, at_once: bool = False) -> float:
        size, executor = self._planned.popleft()
        arguments = c_void_p(workspace), size, executor, self._stream
        code, host_us = self._launch(arguments, corrected=not at_once)
        if code:
            raise self._acl.failure(self._entry.api, code)
        return host_us

    def follow(self, stream: Any) -> None:
        self._stream = c_void_p(int(stream.npu_stream))

    def abandon(self, workspace: int | None) -> None:
        """Launching is the documented way to free an executor; destroying it serves where that cannot be."""
        while self._planned:
            size, executor = self._planned.popleft()
            if size.value and workspace is None:
                self._acl.destroy_executor(executor)
            elif self._launch((workspace, size, executor, self._stream), corrected=False)[0]:
                self._acl.error_text()  # or it would be taken for the next case's

    def close(self) -> None:
        for arguments in (*self._staged.values(), *self._used):
            arguments.close()
