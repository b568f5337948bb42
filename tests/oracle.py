"""Calls every entry point through torch_npu and through aclbench. test_oracle.py compares what arrives.

`main` runs on a stand-in card with stubs, and prints what it did as JSON.
"""

import json
import os
from functools import partial
from pathlib import Path

import standin
from aclbench.cann.headers import spell
from aclbench.ops.calls import make_case, resolve
from aclbench.ops.catalogue import BUILT_IN
from aclbench.ops.rules import broken_rule
from aclbench.ops.signature import in_c
from aclbench.options import Options
from standin import stubs

# None is a default, and no two of one operator are equal, so that a swap shows.
_ATTRS = {
    "alpha": 3, "approximate": 1, "base": 3, "beta": 5, "dim": 0, "eps": 0.125, "exponent": 3,
    "input_scale": 7, "is_result": 1, "keepdim": 1, "lambd": 0.75, "max": 9, "min": 4,
    "negative_slope": 0.375, "ord": 3, "other": 6, "scale": 2, "threshold": 11, "value": 13, "weight": 0.625,
}  # fmt: skip


# The others state their own arguments, and test_stated.py compares those.
DENSE = [op for op in BUILT_IN.values() if op.aliases.line]


def catalogue_stubs():
    entries = (entry for op in DENSE for entry in op.entry_points)
    return [standin.Stub(entry.api, spell(in_c(entry.parameters)[:-2])[1:-1]) for entry in entries]


def cases(ops=None):
    """Each entry point as `all` runs it, with other attributes, and in each further dtype."""
    for op in ops or DENSE:
        attrs = {name: _ATTRS[name] for name in op.scalars if name in _ATTRS}
        shapes = op.geometry.small if op.geometry.outputs else ((6, 10),)
        for inplace in op.forms:
            case = partial(make_case, op.name, shapes=shapes, inplace=inplace)
            variants = [
                *(case([dtype]) for dtype in op.support.dtypes),
                case(op.support.dtypes[:1], attrs=attrs),
            ]
            yield from (one for one in dict.fromkeys(variants) if not broken_rule(one, "A2"))


def _by_role(recorded, tensors):
    """The calls, each tensor named by its place among `tensors` and not by its address."""
    roles = {tensor.data_ptr(): place for place, tensor in reversed(list(enumerate(tensors)))}
    for argument in (a for call in recorded for a in call.arguments if "address" in a):
        argument["role"] = roles.get(argument.pop("address"))
        del argument["storage"]  # torch's views are of our padded buffers
    return {call.api: call.arguments for call in recorded}


def main():
    import torch

    from aclbench.backends.npu import NpuBackend
    from aclbench.measure.data import padded_bytes, view
    from aclbench.measure.protocol import CaseFailure
    from aclbench.subjects import intorch

    backend = NpuBackend(0, Options(), BUILT_IN)
    with Path(os.environ["ASCEND_HOME_PATH"], stubs.LOG).open() as log:
        for case in cases():
            call = resolve(case)
            buffers = [torch.empty(padded_bytes(s), dtype=torch.uint8, device="npu") for s in call.tensors]
            inputs, results, refusal = list(map(view, buffers, call.inputs)), (), None
            log.read()
            try:
                results = intorch.bind(call, inputs)()
            except (RuntimeError, CaseFailure) as error:
                refusal = str(error).splitlines()[0]
            results = results if isinstance(results, tuple) else (results,)
            theirs = _by_role(stubs.parse_recorded(log.readlines()), [*inputs, *results])

            kernel = backend.subject(call)
            kernel.bind(buffers)
            kernel.query(0)
            kernel.abandon(None)
            kernel.close()
            ours = _by_role(stubs.parse_recorded(log.readlines()), buffers)
            line = {
                "case": case.id,
                "api": call.op.api(case.inplace),
                "torch": theirs,
                "ours": ours[call.op.api(case.inplace)],
                "refusal": refusal,
            }
            print(json.dumps(line))
