"""Recorded calls as cases. A case is accepted only if the catalogue works out the output that torch gave."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache

from aclbench.errors import first_line
from aclbench.importers.cases.candidates import Candidate
from aclbench.ops.accept import accept
from aclbench.ops.catalogue import BUILT_IN
from aclbench.ops.foreign.proposal import Inexpressible, Proposal, only_if
from aclbench.ops.foreign.torchcalls import TorchCall
from aclbench.ops.operator import Operator
from aclbench.recording.lines import OTHER_ARGUMENTS, by_line
from aclbench.store.grouped import grouped


@cache
def _readers() -> dict[str, list[tuple[str, Operator]]]:
    """By torch's name, without its underscores."""
    named = ((name, op) for op in BUILT_IN.values() for name in op.aliases.recorded)
    return grouped(named, lambda one: one[0].replace("_", ""))


def _proposals(call: TorchCall) -> list[Proposal]:
    """One for each case that the call makes on an NPU, by the kernels in Ascend/op-plugin."""
    only_if(not call.unreadable, str(call.unreadable))
    only_if("c10d" not in call.name, "communication")
    if (readers := _readers().get(call.stem.replace("_", ""))) is None:
        return [by_line(call)]
    found = next(filter(None, (list(op.aliases.recorded[name](op, call)) for name, op in readers)), [])
    only_if(found, OTHER_ARGUMENTS)
    return [by_line(one) if isinstance(one, TorchCall) else one for one in found]


def _candidates(call: TorchCall, count: int, device: str | None) -> list[Candidate]:
    try:
        if call.outputs and call.output.device == "cpu" != device:
            raise Inexpressible(f"on the host, beside a model on {device}")
        fitted = (accept([proposal], BUILT_IN, OTHER_ARGUMENTS) for proposal in _proposals(call))
        return [Candidate(call.name, one.call.case, one.remark, count) for one in fitted]
    except Inexpressible as reason:
        why = str(reason)
    except Exception as error:  # torch's schemas change, and one odd call must not cost the recording
        why = f"aclbench could not read it ({type(error).__name__}: {first_line(error)})"
    return [Candidate(call.name, None, why, count)]


def recorded_candidates(calls: Mapping[TorchCall, int]) -> Iterator[Candidate]:
    """The model's device is the one on which most is written. A call may make several cases."""
    written: Counter[str] = Counter()
    for call, count in calls.items():
        for output in call.outputs:
            written[output.device] += count * output.numel
    device = max(written, key=written.__getitem__, default=None)
    for call, count in calls.items():
        yield from _candidates(call, count, device)
