import math

from aclbench.measure.data import torch_dtype
from operators import case_of


def _dynamic(torch, call, t):
    dtype = torch_dtype(call.output.dtype)
    largest = (torch.finfo if dtype.is_floating_point else torch.iinfo)(dtype).max
    x = t.x if t.smooth_scales is None else t.x * t.smooth_scales
    y = torch.nn.functional.normalize(x, math.inf, -1) * largest
    return {"y": y, "scale": torch.linalg.vector_norm(x, math.inf, -1) / largest}


def _mx(torch, call, t):
    """Each scale by search: the least that keeps its block within the dtype, or within its top exponent."""
    largest = torch.finfo(torch_dtype(call.output.dtype)).max
    beyond = 2.0 ** math.frexp(largest)[1]
    values, scales = [], []
    for row in t.x.reshape(-1, t.x.shape[-1]).tolist():
        for start in range(0, -(-len(row) // 64) * 64, 32):
            block, scale = row[start : start + 32], 2.0**-127
            peak = max(map(abs, block), default=0)
            while peak > largest * scale if call.scalars["scale_alg"] else peak >= beyond * scale:
                scale *= 2
            values += [max(-largest, min(largest, value / scale)) for value in block]
            scales.append(scale)
    y, scale = (torch.tensor(found, dtype=torch.float64) for found in (values, scales))
    return {"y": y.view(t.x.shape), "scale": scale.view(*t.x.shape[:-1], -1, 2)}


INDEPENDENT = {"DynamicQuant": _dynamic, "DynamicMxQuant": _mx}
LACKING = {"A2 on 8.0": ["aclnnDynamicQuantV2"]}
UNREACHED = dict.fromkeys(
    ("aclnnDynamicMxQuantV2", "aclnnDynamicMxQuant"),
    "only a 950 without the later versions takes it, and the one 950 among the installs has them all",
)
CASES = [
    case_of("DynamicQuant", "bfloat16", "3x5x7", "smooth=true"),
    case_of("DynamicQuant", "float16", "5x96", "out=float8_e4m3fn"),
    case_of("DynamicQuant", "bfloat16", "5x96", "out=float8_e5m2,smooth=true"),
    case_of("DynamicMxQuant", "bfloat16", "64x256", "scale_alg=1"),
    case_of("DynamicMxQuant", "float16", "2x3x70", "out=float8_e5m2"),
    case_of("DynamicMxQuant", "bfloat16", "97", "out=float8_e5m2,scale_alg=1"),
]
REFUSED = [
    (case_of("DynamicQuant", extent="64"), "two axes or more"),
    (case_of("DynamicQuant", attrs="out=int16"), "give one of int8"),
    (case_of("DynamicMxQuant", attrs="out=int8"), "give one of float8_e4m3fn"),
    (case_of("DynamicMxQuant", attrs="scale_alg=2"), "0 or 1"),
    (case_of("DynamicMxQuant", extent="scalar"), "from 1 to 7 axes"),
]
COUNTS = [
    (case_of("DynamicQuant", "float16", "3x5", "smooth=true"), 2 * 15 + 2 * 5 + 15 + 4 * 3, None),
    (case_of("DynamicMxQuant", "float16", "3x70"), 2 * 210 + 210 + 3 * 4, None),
]
