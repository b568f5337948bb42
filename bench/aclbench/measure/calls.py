"""A case as its implementation makes the call, and where its inputs come from."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from torch import Tensor

from aclbench.ids import function_of
from aclbench.measure.check import Source
from aclbench.measure.data import changeable, make_storages
from aclbench.measure.draws import Draw
from aclbench.measure.learning import LearntCall
from aclbench.measure.protocol import CaseFailure
from aclbench.measure.settings import settings_of
from aclbench.measure.workload import Workload
from aclbench.model import Case
from aclbench.ops.call import Call
from aclbench.ops.calls import Malformed, resolve
from aclbench.ops.catalogue import Catalogue


class Calls:
    def __init__(self, catalogue: Catalogue, seed: int, backend: str) -> None:
        self._catalogue, self._seed, self._backend = catalogue, seed, backend
        self._workload: tuple[object, Workload] | None = None
        self._learnt: tuple[Case, LearntCall] | None = None
        self.own_references: set[Case] = set()

    def of(self, case: Case) -> tuple[Call, Source]:
        call = resolve(case, self._catalogue)
        # Or the import of the reference would change torch's settings for every case.
        if own := call.op.own:
            for function in own.python.values():
                settings_of(function, own.folder)
        if call.op.torch.schemas:
            if call.code and call.values.get("gradients of"):
                raise CaseFailure("unsupported", "`backward` is only for the operator itself")
            work = replace(case.work, cache="cold", mode="eager")
            if self._learnt is None or self._learnt[0] != work:
                self._learnt = None  # frees it first
                self._learnt = work, LearntCall(call, self._seed, self._backend)
            learnt = self._learnt[1]
            values = {**learnt.call.values, "figures": learnt.figures}
            return replace(learnt.call, case=case, code=call.code, values=values), learnt.storages
        if not call.op.workload:
            call = (
                call
                if self._backend == "npu" and not (case.impl or call.op.calling.through_torch)
                else call.plain()
            )
            return call, partial(self._storages, call)
        key = case.op, case.dtypes, case.sizes, case.attrs
        if self._workload and self._workload[0] != key:
            self._workload[1].forget()
            self._workload = None  # frees it first
        if self._workload is None:
            self._workload = key, Workload(call, self._seed, beside_a_card=self._backend != "cpu")
        workload = self._workload[1]
        if function_of(case.impl) == workload.own_reference:
            self.own_references.add(case)
        return replace(workload.call, case=case, code=call.code), workload.inputs.storages

    def _storages(self, call: Call, draw: Draw) -> list[Tensor] | None:
        if draw.change and not changeable(call):
            return None
        try:
            return make_storages(call, self._seed, draw)
        except Malformed as error:  # from a user's own function for the inputs
            if draw.change:
                return None
            raise CaseFailure("error", str(error)) from None
