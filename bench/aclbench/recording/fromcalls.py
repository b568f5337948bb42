"""Recorded calls as cases: of the catalogue where that is the same work, and otherwise of `torch.ops`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from aclbench.errors import InputError, first_line
from aclbench.importers.cases.candidates import Candidate
from aclbench.model import StepCoverage
from aclbench.ops.accept import accept
from aclbench.ops.catalogue import BUILT_IN
from aclbench.ops.foreign.proposal import OTHER_ARGUMENTS, Inexpressible, Proposal, only_if
from aclbench.ops.foreign.torchcalls import TorchCall, views_in
from aclbench.ops.foreign.views import OTHER_STRIDES, lies_as
from aclbench.ops.geometry import Malformed
from aclbench.ops.operator import Operator
from aclbench.recording.lines import OF_THE_RESULT, by_line
from aclbench.recording.torchcases import torch_case
from aclbench.store.grouped import grouped

# These decide only where the result goes, or a gradient that is a call of its own.
_IMMATERIAL = {"layout", "device", "pin_memory", "non_blocking", "memory_format"}
_IMMATERIAL |= {"padding_idx", "scale_grad_by_freq", "sparse", "sparse_grad"}


@cache
def _readers() -> dict[str, list[tuple[str, Operator]]]:
    """By torch's name, without its underscores."""
    named = ((name, op) for op in BUILT_IN.values() for name in op.aliases.recorded)
    return grouped(named, lambda one: one[0].replace("_", ""))


def _proposals(call: TorchCall) -> list[Proposal]:
    """One for each case that the call makes on an NPU, by the kernels in Ascend/op-plugin."""
    if (readers := _readers().get(call.stem.replace("_", ""))) is None:
        return [by_line(call)]
    found = next(filter(None, (list(op.aliases.recorded[name](op, call)) for name, op in readers)), [])
    only_if(found, OTHER_ARGUMENTS)
    if all(isinstance(one, Proposal) for one in found):
        unseen = {name for name, _ in call.arguments} - call.looked_at - call.at_default - call.required
        only_if(unseen <= {*OF_THE_RESULT, *_IMMATERIAL}, OTHER_ARGUMENTS)
    proposals = [by_line(one) if isinstance(one, TorchCall) else one for one in found]
    is_dense = all(map(lies_as, views_in(tuple(value for _, value in call.arguments))))
    only_if(is_dense or all(one.has_strides for one in proposals), OTHER_STRIDES)
    return proposals


def _require_on(device: str | None, call: TorchCall) -> None:
    only_if("c10d" not in call.name, "communication")
    only_if(not call.unreadable, str(call.unreadable))
    places = {view.device for view in views_in((*call.outputs, *(value for _, value in call.arguments)))}
    only_if(len(places) < 2 or "copy" not in call.stem, "a copy between devices")
    only_if(places != {"cpu"} or device == "cpu", f"on the host, beside a model on {device}")


def _candidates(call: TorchCall, count: int, device: str | None) -> list[Candidate]:
    try:
        _require_on(device, call)
        with suppress(Exception):  # torch's schemas change, and a call that a reader fails on stays as it was
            fitted = [accept([proposal], BUILT_IN, OTHER_ARGUMENTS) for proposal in _proposals(call)]
            return [Candidate(call.name, one.call.case, one.remark, count) for one in fitted]
        return [Candidate(call.name, torch_case(call), None, count)]
    except (Inexpressible, Malformed, InputError) as reason:
        why = str(reason)
    except Exception as error:  # one odd call must not cost the recording
        why = f"aclbench could not read it ({type(error).__name__}: {first_line(error)})"
    return [Candidate(call.name, None, why, count)]


class Recorded(NamedTuple):
    candidates: list[Candidate]
    """Not yet merged, so that a remark counts only its own calls. A call may make several."""
    coverage: StepCoverage
    flops: int
    bytes: int


def recorded(calls: Mapping[TorchCall, int]) -> Recorded:
    """The model's device is the one on which most is written."""
    written: Counter[str] = Counter()
    for call, count in calls.items():
        for output in call.outputs:
            written[output.device] += count * output.numel
    device = max(written, key=written.__getitem__, default="cpu")
    found = {call: _candidates(call, count, device) for call, count in calls.items()}
    kept = [call for call, own in found.items() if own[0].case]

    def total(what: str, some: Iterable[TorchCall] = calls) -> int:
        return sum(calls[call] * getattr(call, what) for call in some)

    def share(what: str) -> float | None:
        """Rounded down, so that 100% means all."""
        return 1000 * total(what, kept) // whole / 1000 if (whole := total(what)) else None

    lacks = tuple(dict.fromkeys(call.name for call, own in found.items() if not own[0].case))
    coverage = StepCoverage(share("flops"), "flops", None, share("bytes"), lacks)
    return Recorded([one for own in found.values() for one in own], coverage, total("flops"), total("bytes"))
