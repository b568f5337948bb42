"""The targets for the operators of `torch.ops`: python benchmarks/torch_operators.py [PART...]

`database` needs expecttest, which torch's own test database imports, and `models` needs transformers and
diffusers. aclbench depends on none of them.
"""

import os
import re
import sys
import warnings
from collections import Counter
from importlib import metadata
from pathlib import Path
from unittest import mock

os.environ.setdefault("TORCH_DEVICE_BACKEND_AUTOLOAD", "0")

import torch
from torch.utils.flop_counter import FlopCounterMode

import aclbench
import harness
from aclbench.execution.request import make_request
from aclbench.measure.data import torch_dtype
from aclbench.ops.calls import resolve
from aclbench.ops.define.schema import bind
from harness import report
from test_signatures import stubs_of

warnings.simplefilter("ignore")


def _sample(op):
    """The one with the most elements among the first few, so that it is neither empty nor a scalar."""
    samples = [one for one, _ in zip(op.sample_inputs("cpu", torch.float32), range(8), strict=False)]

    def size(one):
        first = one.input[0] if isinstance(one.input, list | tuple) and one.input else one.input
        return first.numel() if isinstance(first, torch.Tensor) else 0

    return max(samples, key=size, default=None)


def database():
    """A sample of each float32 operator in torch's own test database. Those for CUDA alone are left out."""
    from torch.testing._internal.common_methods_invocations import op_db

    torch.manual_seed(0)
    whole, lacking, ids = 0, {}, {}
    for op in (op for op in op_db if torch.float32 in op.dtypes and "jiterator" not in op.name):
        if (sample := _sample(op)) is None:
            continue
        with aclbench.record() as recording:
            op(sample.input, *sample.args, **sample.kwargs)
        rows = recording.cases
        ids |= dict.fromkeys(rows["case_id"].dropna())
        if reasons := list(rows["reason"][rows["case_id"].isna()]):
            lacking[op.full_name] = reasons[0]
        whole += not reasons
    count = whole + len(lacking)
    report(
        f"of {count} operators, recorded whole",
        f"{whole} ({whole / count:.1%})",
        ">= 95%",
        whole >= 0.95 * count,
    )
    for reason, many in Counter(lacking.values()).most_common():
        print(f"  {many}: {reason} ({', '.join(name for name, why in lacking.items() if why == reason)})")
    own = "torch.nn.modules.linear_cross_entropy"  # registers an operator outside aten
    rows = aclbench.run(*ids, imports=own, device="cpu", results=harness.scratch(), progress=False)
    ok = rows["status"] == "ok"
    report(f"of their {len(rows)} cases, ok on the CPU", f"{ok.mean():.1%}", ">= 98%", ok.mean() >= 0.98)
    report("  of those, unchecked", str(rows["flags"][ok].str.contains("unchecked").sum()))
    for row in rows[~ok].itertuples():
        print(f"  {row.status}: {row.case_id}: {row.reason[:150]}")


def _experts():
    import transformers

    config = transformers.Qwen3MoeConfig(num_hidden_layers=2, num_experts=128, dtype=torch.bfloat16)
    model = transformers.AutoModelForCausalLM.from_config(config, experts_implementation="grouped_mm")
    return lambda: model(torch.zeros(2, 64, dtype=torch.long))


def _unet():
    import diffusers

    model = diffusers.UNet2DConditionModel(cross_attention_dim=768).to(memory_format=torch.channels_last)
    return lambda: model(torch.zeros(2, 4, 64, 64), 10, torch.zeros(2, 77, 768))


def _whisper():
    import transformers

    model = transformers.WhisperForConditionalGeneration(transformers.WhisperConfig())
    return lambda: model(torch.zeros(1, 80, 3000), decoder_input_ids=torch.zeros(1, 32, dtype=torch.long))


def _flops_of_sweep(path):
    """torch's count of each case, rebuilt on the meta device from the file alone."""
    plan, total = make_request([path], {}).plan(), 0
    for case in plan.cases:
        call = resolve(case, plan.catalogue)
        if call.op.torch.schemas:
            call.values["device"] = "meta"
            given = [
                torch.empty_strided(one.shape, one.strides, dtype=torch_dtype(one.dtype), device="meta")
                for one in call.inputs
            ]
            with FlopCounterMode(display=False) as counter:
                bind(torch, call, call.named(given))()
            total += case.calls * counter.get_total_flops()
        elif case.op == "FlashAttentionScore":  # torch counts the half that a causal mask hides too
            size = dict(case.sizes)
            total += case.calls * 4 * size["B"] * size["N"] * size["S"] * size["Skv"] * size["D"]
        elif call.op.cost.product and case.op != "GroupedMatmul":  # for which torch has no formula
            total += case.calls * call.flops
    return total


def models():
    """Recorded on the meta device."""
    sys.modules["torch_npu"] = None  # transformers would import it, which fails without CANN
    sweep = harness.scratch() / "model.yaml"
    for name, build in {"Qwen3 MoE": _experts, "UNet": _unet, "Whisper": _whisper}.items():
        with torch.device("meta"), torch.no_grad():
            step = build()
            with FlopCounterMode(display=False) as counter:
                step()
            with aclbench.record(sweep) as recording:
                step()
        counted, kept = counter.get_total_flops(), _flops_of_sweep(sweep)
        report(f"{name}: of {counted / 1e9:,.1f} GFLOP", f"{kept / counted:.2%}", "100%", kept == counted)
        print("  " + recording.summary.replace("\n", "\n  "))
    del sys.modules["torch_npu"]


def _reached(soc, stubs):
    """By the preset. A stub computes nothing, so most rows are `wrong`."""
    card, reached = harness.card(soc), {}
    card.add_stubs(stubs)
    for preset, shape in (("all", "small"), ("torch", None)):
        with mock.patch.dict(os.environ, card.env()):
            aclbench.run(preset, shape=shape, results=harness.scratch(), progress=False)
        reached[preset] = {call.api for call in card.recorded()}
    return reached


def reach():
    """The entry points that `all` and `torch` reach, on stand-ins with a stub for each signature."""
    stubs = stubs_of(Path(__file__).resolve().parents[2] / "shared")
    library = Path(metadata.distribution("torch_npu").locate_file("torch_npu/lib/libtorch_npu.so"))
    named = {name.decode() for name in re.findall(rb"\0(aclnn\w+)GetWorkspaceSize\0", library.read_bytes())}
    everywhere = set()
    for soc in ("Ascend950PR_9589", "Ascend910B3"):
        reached = _reached(soc, stubs)
        everywhere |= reached["torch"]
        report(f"{soc}: by the catalogue", str(len(reached["all"])))
        report("  with the preset", str(count := len(reached["torch"])), ">= 600", count >= 600)
        report(f"  of the {len(named)} that torch_npu names", str(len(named & reached["torch"])))
    report("on either, of those", str(count := len(named & everywhere)), ">= 600", count >= 600)
    print("not reached:", " ".join(sorted(api.removeprefix("aclnn") for api in named - everywhere)))


if __name__ == "__main__":
    harness.main({part.__name__: part for part in (database, models, reach)})
