"""The yardstick: what one would write with torch's own timer. Prints microseconds by case id as JSON."""

import json

import torch
from torch.utils.benchmark import Timer

STATEMENTS = {
    "Tanh": "torch.tanh(x, out=out)",
    "Sinh": "torch.sinh(x, out=out)",
    "Hardtanh": "torch.clamp(x, -1, 1, out=out)",
    "AddRelu": "torch.relu_(torch.add(x, y, alpha=1, out=out))",
}
REACH = {"Tanh": 3, "Sinh": 4, "Hardtanh": 2, "AddRelu": 2}

times = {}
for op, statement in STATEMENTS.items():
    for dtype in ("float16", "bfloat16", "float32"):
        for numel in (2**10, 2**12, 2**14, 2**17, 2**20):
            x, y = (((2 * torch.rand(numel) - 1) * REACH[op]).to(getattr(torch, dtype)) for _ in range(2))
            names = {"torch": torch, "x": x, "y": y, "out": torch.empty_like(x)}
            times[f"{op}/{dtype}/{numel}/warm"] = (
                Timer(statement, globals=names).blocked_autorange().median * 1e6
            )
print(json.dumps(times))
