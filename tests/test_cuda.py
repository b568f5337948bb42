"""The CUDA backend, where there is a GPU; its eager kernels also run on the CPU."""

import pytest
import torch

import aclbench
import contract_sweep
from aclbench.measure.data import make_storages, padded_bytes, view
from aclbench.measure.verify import mismatch
from aclbench.ops.calls import make_case, resolve
from aclbench.subjects.eager import EagerSubject
from functions import TWO_KERNELS, write

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


@pytest.mark.parametrize("inplace", [False, True])
def test_an_eager_kernel_writes_into_the_slot_that_was_planned(inplace):
    call = resolve(make_case("AddRelu", ["float16"], [(5, 7), (7,)], inplace, "transposed", {"alpha": 2}))
    storages = make_storages(call, 0)
    storages += [torch.zeros(padded_bytes(spec), dtype=torch.uint8) for spec in call.tensors[2:]]
    slots = [[storage.clone().view(torch.int32) for storage in storages] for _ in range(2)]
    kernel = EagerSubject(call)
    for slot in slots:
        kernel.bind(slot)
    assert kernel.query(1) is None
    assert kernel.launch(None) > 0
    inputs = list(map(view, storages, call.inputs))
    outputs = [view(slot[0 if inplace else 2].view(torch.uint8), call.output) for slot in slots]
    assert [mismatch(call, inputs, output) is None for output in outputs] == [False, True]


@needs_gpu
def test_every_case_that_the_rules_accept_is_right_on_a_gpu():
    rows = aclbench.run(contract_sweep.write(), device="cuda")
    assert set(rows["status"]) == {"ok", "unsupported"}
    measured = rows[rows["status"] == "ok"]
    assert measured[["api", "query_us", "query_miss_us", "query_event_us"]].isna().all(axis=None)
    assert measured[["launch_us", "launch_event_us", "device_us"]].notna().all(axis=None)


@needs_gpu
def test_the_method_holds_on_a_gpu(cli):
    findings = cli("doctor", "--device", "cuda", "--format", "json").rows
    assert "filler" in {row["check"] for row in findings}
    assert [row for row in findings if row["level"] == "problem"] == []


@needs_gpu
def test_functions_and_graphs_run_on_a_gpu():
    rows = aclbench.run(write("bench.py", TWO_KERNELS), cache="both", mode="both", device="cuda")
    assert set(rows["status"]) == {"ok"}
    assert not rows["flags"].str.contains("host_bound|no_kernel|unchecked").any()
