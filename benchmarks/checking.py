"""What it costs the host to make the inputs of a model's cases and to check their results.

python benchmarks/checking.py [llm]
"""

import os
import re
import time
from pathlib import Path

os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"

import torch

import aclbench
from aclbench.execution.request import make_request
from aclbench.measure.data import POISON_BYTE, as_results, make_storages, padded_bytes, view
from aclbench.measure.verify import WrongResult, judge
from aclbench.ops.calls import resolve
from aclbench.subjects import eager
from harness import main, report, scratch

PROFILE = Path(__file__).resolve().parents[2] / "shared/data/profiles/910b_cann8.3_llm_ascend_pt"
GIB = 2**30


def memory(key):
    return 1024 * int(re.search(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def cost_of(step):
    """Its result, its seconds of one core, and the most memory that it took beyond what it keeps."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    began = time.process_time()
    result = step()
    return result, time.process_time() - began, memory("VmHWM") - memory("VmRSS")


def measured(case):
    call = resolve(case).plain()
    storages, making_s, making_bytes = cost_of(lambda: make_storages(call, 0))
    fresh = [torch.full((padded_bytes(spec),), POISON_BYTE, dtype=torch.uint8) for spec in call.results]
    copies = [storage.clone() if at in call.updated else storage for at, storage in enumerate(storages)]
    tensors = list(map(view, [*copies, *fresh], call.tensors))
    eager.bind(call, tensors)()
    inputs, outputs = list(map(view, storages, call.inputs)), [tensors[at] for at in call.output_positions]

    def check():
        try:
            return f"{judge(call, inputs, as_results(outputs)).checked_share:.0%} checked"
        except WrongResult as wrong:  # torch's own sums of very many float32 terms can be
            report(f"torch is wrong on {case.id}", f"by {wrong.max_error:.1%}")
            return "wrong"

    outcome, checking_s, checking_bytes = cost_of(check)
    return making_s + checking_s, max(making_bytes, checking_bytes), outcome, case.id


def llm():
    """every case of the sweep from the vendor's LLM profile, on one thread, with torch's results"""
    torch.set_num_threads(1)
    sweep = scratch() / "llm.yaml"
    aclbench.cases(PROFILE, output=sweep)
    costs = [measured(case) for case in make_request([sweep], {}).plan().cases]
    for seconds, _, outcome, case_id in sorted(costs, reverse=True)[:5]:
        report(f"{case_id[:40]}, {outcome}", f"{seconds:.1f} s", "< 5 s", seconds < 5)
    most = max(cost[1] for cost in costs)
    report(
        f"most memory beyond the tensors, of {len(costs)} cases",
        f"{most / GIB:.2f} GiB",
        "< 2 GiB",
        most < 2 * GIB,
    )


if __name__ == "__main__":
    main({"llm": llm})
