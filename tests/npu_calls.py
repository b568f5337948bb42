"""Makes each stated call through torch_npu and through aclbench. test_stated.py compares what arrives.

`main` runs on a stand-in card with stubs, for the operators that it is given, and prints JSON.
"""

import json
import os
from pathlib import Path

import operators
import standin
from aclbench.cann.headers import spell
from aclbench.ops.calls import resolve
from aclbench.ops.catalogue import BUILT_IN
from aclbench.ops.refusals import is_absent
from aclbench.ops.rules import broken_rule
from aclbench.ops.signature import in_c
from aclbench.options import Options
from standin import stubs

# torch_npu picks a version by the SoC, by CANN's release and by what is installed.
INSTALLS = {
    "A2": ("Ascend910B3", "9.0.0"),
    "950": ("Ascend950PR_9589", "9.0.0"),
    "A2 on 8.3": ("Ascend910B3", "8.3.RC1"),
    "A2 on 8.0": ("Ascend910B3", "8.0.0"),
}


def lacking(install):
    return {api for table in operators.each("LACKING") for api in table.get(install, ())}


def card_with_stubs(folder, install):
    soc, version = INSTALLS[install]
    absent = lacking(install)
    direct = (entry for op in BUILT_IN.values() if not op.calling.through_torch for entry in op.entry_points)
    entries = (entry for entry in (*operators.called().values(), *direct) if entry.api not in absent)
    own = [standin.Stub(entry.api, spell(in_c(entry.parameters)[:-2])[1:-1]) for entry in entries]
    # The stand-in's model of this product has dynamic scales only.
    own = [stub._replace(modelled=stub.api != "aclnnQuantMatmulWeightNz") for stub in own]
    card = standin.Card(folder, soc, cann_version=version)
    card.add_stubs(list({stub.api: stub for stub in (*operators.listed("STUBS"), *own)}.values()))
    return card


def _named(arguments, addresses):
    """Each tensor gets its name, if it is known, in place of its address."""
    for argument in arguments:
        _named(argument.get("members", ()), addresses)
        if "address" in argument:
            argument["name"] = addresses.get(argument.pop("address") if all(argument["shape"]) else None)
            argument.pop("address", None)
    return arguments


def _addresses(tensors):
    found = {}
    for name, given in tensors.items():
        members = enumerate(given) if isinstance(given, list | tuple) else [("", given)]
        for place, tensor in members:
            if tensor is not None:
                found.setdefault(tensor.untyped_storage().data_ptr(), f"{name}{place}")
    return found


def _results(call, returned):
    """What the torch form gave, by name."""
    if not call.results:
        return {}
    if isinstance(returned, dict):
        return returned
    results = returned if isinstance(returned, list | tuple) else [returned]
    assert len(results) == len(call.results), call.case.id
    return vars(call.named([*[None] * len(call.inputs), *results]))


def _through_torch(torch, call, log):
    """The entry points that the product's torch form reaches once it is bound, with their arguments."""
    from aclbench.measure.data import view
    from aclbench.subjects import intorch

    # Stubs read no contents. Each storage has exactly its size, as a model's has.
    specs = call.plain().inputs
    inputs = [view(torch.empty(spec.storage_bytes, dtype=torch.uint8, device="npu"), spec) for spec in specs]
    function = intorch.bind(call, inputs)
    torch.npu.manual_seed(1)
    log.read()
    addresses = _addresses(_results(call, function())) | _addresses(vars(call.named(inputs)))
    theirs = {}
    for one in stubs.parse_recorded(log.readlines()):
        theirs.setdefault(one.api, _named(one.arguments, addresses))
    return theirs


def _through_aclbench(torch, backend, call, log):
    from aclbench.measure.data import padded_bytes

    buffers = [torch.empty(padded_bytes(s), dtype=torch.uint8, device="npu") for s in call.tensors]
    log.read()
    subject = backend.subject(call)
    subject.bind(buffers)
    subject.query(0)
    subject.abandon(None)
    subject.close()
    (ours,) = stubs.parse_recorded(log.readlines())
    own = _addresses({name: getattr(call.named(buffers), name) for name in call.places})
    checked = [
        own[buffers[at].data_ptr()] for at in call.output_positions if call.tensors[at].check != "none"
    ]
    return {"api": ours.api, "ours": _named(ours.arguments, own), "checked": checked}


def main(names):
    import torch

    from aclbench.backends.npu import NpuBackend
    from aclbench.measure.protocol import CaseFailure

    backend = NpuBackend(0, Options(), BUILT_IN)
    family = backend.info.family
    # The cast is a compiled operator, which the stand-in lacks. This has the same description.
    torch.ops.npu.npu_format_cast = lambda x, code: torch.ops.npu.empty_with_format(
        x.shape, dtype=x.dtype, device=x.device, acl_format=code
    )
    with Path(os.environ["ASCEND_HOME_PATH"], stubs.LOG).open() as log:
        for case in (case for name in names for case in operators.cases_of(BUILT_IN[name])):
            if broken_rule(case, family) or is_absent(BUILT_IN[case.op], family):
                continue
            call = resolve(case)
            direct = not call.op.calling.through_torch
            if direct and not any(backend.info.libraries[entry.api] for entry in call.entry_points(family)):
                continue
            line = {"op": case.op, "case": case.id, "torch": {}, "refusal": None}
            try:
                line["torch"] = _through_torch(torch, call, log)
            except (RuntimeError, CaseFailure) as error:
                line["refusal"] = str(error)[:400]
            print(json.dumps(line | (_through_aclbench(torch, backend, call, log) if direct else {})))
