"""Recorded calls as cases. A case is accepted only if the catalogue works out the output that torch gave."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping

from aclbench.dtypes import DTYPES
from aclbench.errors import first_line
from aclbench.importers.cases.candidates import Candidate, Inexpressible
from aclbench.model import Case
from aclbench.ops.calls import make_case, resolve
from aclbench.ops.catalogue import BUILT_IN
from aclbench.ops.rules import broken_rule
from aclbench.recording.readers import readings
from aclbench.recording.torchcalls import Reading, TorchCall


def _accept(reading: Reading) -> tuple[Case, str | None]:
    """The case, and how it differs from the call."""
    op, output, assumed = BUILT_IN[reading.op], reading.output, list(reading.assumed)
    if foreign := [dtype for dtype in (*reading.dtypes, output.dtype) if dtype not in DTYPES]:
        raise Inexpressible(f"aclbench has no dtype {foreign[0]}")
    inplace = reading.inplace if reading.inplace in op.forms else op.forms[0]
    if reading.inplace not in (None, inplace):
        assumed.append(f"the catalogue has it only {'in' if inplace else 'out of'} place")
    layout, sizes = "+".join(reading.layouts), tuple(reading.sizes.items())
    case = make_case(
        op.name, reading.dtypes, reading.shapes, bool(inplace), layout, reading.attrs, sizes=sizes
    )
    if rule := broken_rule(case, None):
        raise Inexpressible(rule)
    worked_out = resolve(case).output
    if worked_out.shape != output.shape:
        raise Inexpressible(f"its shapes do not fit {op.name}")
    if worked_out.dtype != output.dtype:
        raise Inexpressible(f"it writes {output.dtype}, and {op.name} writes {worked_out.dtype}")
    return case, "; ".join(dict.fromkeys(filter(None, assumed))) or None


def _candidates(call: TorchCall, count: int, device: str | None) -> list[Candidate]:
    try:
        if call.outputs and call.output.device == "cpu" != device:
            raise Inexpressible(f"on the host, beside a model on {device}")
        return [Candidate(call.name, *_accept(reading), count) for reading in readings(call)]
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
