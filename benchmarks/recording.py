"""The targets of `aclbench.record`: python benchmarks/recording.py [PART...]

The models come from transformers and timm, with random weights. Every time here is a CPU's.
"""

import os
import statistics
import sys
import time
from collections import Counter
from functools import partial

os.environ.setdefault("TORCH_DEVICE_BACKEND_AUTOLOAD", "0")

import torch

import aclbench
import harness
from harness import report, run

sys.modules["torch_npu"] = None  # transformers would import it, which fails without CANN
try:
    import timm
    import transformers
except ImportError as error:
    sys.exit(f"this needs transformers and timm, which aclbench does not depend on ({error})")

TOKENS, TURNS = (1, 128), 3


def _language(kind, config, attention):
    model = kind.from_config(config, attn_implementation=attention)
    tokens = torch.randint(1000, TOKENS)

    def forward(loss=False):
        return model(tokens, labels=tokens).loss if loss else model(tokens)

    return model, forward


def gpt2(attention):
    config = transformers.GPT2Config(n_layer=6, use_cache=False)  # as distilgpt2
    return _language(transformers.AutoModelForCausalLM, config, attention)


def llama(attention):
    sizes = {
        "hidden_size": 576,
        "intermediate_size": 1536,
        "num_attention_heads": 9,
        "num_key_value_heads": 3,
    }
    config = transformers.LlamaConfig(num_hidden_layers=8, use_cache=False, **sizes)
    return _language(transformers.AutoModelForCausalLM, config, attention)


def bert(attention):
    return _language(
        transformers.AutoModelForMaskedLM, transformers.BertConfig(num_hidden_layers=6), attention
    )


def _vision(name, attention):
    model, images, labels = timm.create_model(name), torch.randn(2, 3, 224, 224), torch.randint(1000, (2,))

    def forward(loss=False):
        return torch.nn.functional.cross_entropy(model(images), labels) if loss else model(images)

    return model, forward


MODELS = {"GPT-2": gpt2, "Llama": llama, "BERT": bert}
MODELS |= {f"ResNet-{depth}": partial(_vision, f"resnet{depth}") for depth in (18, 50)}


def _step(model, forward, training):
    model.train(training).zero_grad()
    with torch.set_grad_enabled(training):
        result = forward(loss=training)
    if training:
        result.backward()


def _recorded(model, forward, training):
    sweep = harness.scratch() / "model.yaml"
    with aclbench.record(sweep) as recording:
        _step(model, forward, training)
    return sweep, recording


def _forward_ms(model, forward):
    times = []
    for _ in range(7):
        began = time.perf_counter()
        _step(model, forward, False)
        times.append(1000 * (time.perf_counter() - began))
    return statistics.median(times[2:])


def total():
    """the warm sweep's total over the model's own forward time, on one thread, three times in turn"""
    torch.set_num_threads(1)
    for name, build in MODELS.items():
        model, forward = build("sdpa")
        sweep, _ = _recorded(model, forward, False)
        turns, by_op = [], Counter()
        for _ in range(TURNS):
            before = _forward_ms(model, forward)
            rows = run(sweep, "--device", "cpu", "--cache", "warm").rows
            own = (before + _forward_ms(model, forward)) / 2
            turns.append((sum(row["total_us"] for row in rows) / 1000, own))
            for row in rows:
                by_op[row["op"]] += row["total_us"] / 1000 / TURNS
        ratio = statistics.median(swept / own for swept, own in turns)
        report(name, f"{ratio:.2f}", "0.75 to 1.25", abs(ratio - 1) <= 0.25)
        print("  ms of the sweep / of the model:", ", ".join(f"{a:.0f} / {b:.0f}" for a, b in turns))
        print("  ms in the sweep:", ", ".join(f"{op} {ms:.1f}" for op, ms in by_op.most_common(4)))
        with torch.profiler.profile() as profile:
            _step(model, forward, False)
        heaviest = sorted(profile.key_averages(), key=lambda event: -event.self_cpu_time_total)[:4]
        print(
            "  ms in the model:", ", ".join(f"{e.key} {e.self_cpu_time_total / 1000:.1f}" for e in heaviest)
        )


if __name__ == "__main__":
    harness.main({part.__name__: part for part in (total,)})
