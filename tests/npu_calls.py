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


def card_with_stubs(folder, install):
    soc, version = INSTALLS[install]
    lacking = {api for table in operators.each("LACKING") for api in table.get(install, ())}
    entries = (entry for op in BUILT_IN.values() for entry in op.entry_points if entry.api not in lacking)
    own = [standin.Stub(entry.api, spell(in_c(entry.parameters)[:-2])[1:-1]) for entry in entries]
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


def main(names):
    import torch

    from aclbench.backends.npu import NpuBackend
    from aclbench.measure.data import make_storages, padded_bytes, torch_dtype

    def uploaded(storage, spec):
        """With a storage of exactly its size, as a model's tensor has. One in NZ or of 4 bits stays bytes."""
        if not spec.is_plain:
            return storage[: spec.storage_bytes].npu()
        whole = storage[: spec.storage_bytes].view(torch_dtype(spec.dtype)).npu()
        return whole.as_strided(spec.shape, spec.strides, spec.offset)

    backend, on_npu = NpuBackend(0, Options(), BUILT_IN), operators.merged("ON_NPU")
    family = backend.info.family
    with Path(os.environ["ASCEND_HOME_PATH"], stubs.LOG).open() as log:
        for case in (case for name in names for case in operators.cases_of(BUILT_IN[name])):
            if broken_rule(case, family) or is_absent(BUILT_IN[case.op], family):
                continue
            call = resolve(case)
            if not any(backend.info.libraries[entry.api] for entry in call.entry_points(family)):
                continue
            inputs, made, refusal = (
                call.named(list(map(uploaded, make_storages(call, 0), call.inputs))),
                {},
                None,
            )
            log.read()
            try:
                made = on_npu[case.op](torch, call, inputs) if case.op in on_npu else {}
            except RuntimeError as error:
                refusal = str(error)[:400]
            addresses = _addresses(vars(inputs)) | {
                address: name
                for address, name in _addresses(made).items()
                if address not in _addresses(vars(inputs))
            }
            theirs = {}
            for one in stubs.parse_recorded(log.readlines()):
                theirs.setdefault(one.api, _named(one.arguments, addresses))

            buffers = [torch.empty(padded_bytes(s), dtype=torch.uint8, device="npu") for s in call.tensors]
            subject = backend.subject(call)
            subject.bind(buffers)
            subject.query(0)
            subject.abandon(None)
            subject.close()
            (ours,) = stubs.parse_recorded(log.readlines())
            own = _addresses({name: getattr(call.named(buffers), name) for name in call.places})
            line = {"op": case.op, "case": case.id, "api": ours.api, "ours": _named(ours.arguments, own)}
            print(json.dumps({**line, "torch": theirs, "refusal": refusal}))
