from aclbench.measure.data import torch_dtype
from operators import case_of

_NZ = 29
_TRANSPOSED = {"layout": "contiguous+transposed"}


def _weight(torch, given, spec):
    """A weight in NZ comes as bytes. Only its description is compared, so an empty one serves."""
    import torch_npu

    if spec.is_plain:
        return given
    torch.npu.config.allow_internal_format = True
    *outer, k, n = spec.shape
    stored = (*outer, n, k) if spec.is_transposed else spec.shape
    tiled = torch_npu.empty_with_format(stored, dtype=torch_dtype(spec.dtype), device="npu", acl_format=_NZ)
    torch.npu.config.allow_internal_format = False
    return tiled.mT if spec.is_transposed else tiled


def _nz_on_npu(torch, call, t):
    mat2 = _weight(torch, t.mat2, call.specs.mat2)
    return {"mat2": mat2, "out": torch.matmul(t.self, mat2)}


def _grouped_on_npu(torch, call, t):
    weight = [_weight(torch, t.weight[0], call.specs.weight[0])]
    out = torch.ops.npu.npu_grouped_matmul(
        t.x,
        weight,
        scale=t.scale,
        per_token_scale=t.per_token_scale,
        group_list=t.group_list,
        split_item=2,
        group_type=0,
        output_dtype=torch_dtype(call.output.dtype),
    )
    return {"weight": weight, "out": out}


def _quant_on_npu(torch, call, t):
    x2, dtype = _weight(torch, t.x2, call.specs.x2), torch_dtype(call.output.dtype)
    out = torch.ops.npu.npu_quant_matmul(t.x1, x2, t.x2_scale, pertoken_scale=t.x1_scale, output_dtype=dtype)
    return {"x2": x2, "out": out}


def _weight_quant_on_npu(torch, call, t):
    weight = t.weight
    if call.specs.weight.is_transposed:  # torch_npu sees that only in a view of a matrix
        weight = torch.empty(weight.shape[::-1], dtype=weight.dtype, device="npu").T
    out = torch.ops.npu.npu_weight_quant_batchmatmul(
        t.x, weight, t.antiquant_scale, t.antiquant_offset, antiquant_group_size=call.scalars["group_size"]
    )
    return {"weight": weight, "out": out}


def _grouped(torch, call, t):
    expert = torch.searchsorted(t.group_list, torch.arange(len(t.x[0])), right=True)
    out = torch.einsum("mk,mkn->mn", t.x[0].double(), t.weight[0].double()[expert])
    return {"out": [out * t.scale[0][expert] * t.per_token_scale[0][:, None] if t.scale else out]}


def _quant(torch, call, t):
    return {"out": torch.diag(t.x1_scale) @ t.x1.double() @ t.x2.double() @ torch.diag(t.x2_scale)}


def _weight_quant(torch, call, t):
    weight, depth = t.weight, t.x.shape[1]
    if call.scalars["weight_dtype"] == "int4":
        along_k = len(weight) != depth
        digits = [
            [(word // 16**place + 8) % 16 - 8 for word in row for place in range(8)]
            for row in (weight.T if along_k else weight).tolist()
        ]
        weight = torch.tensor(digits).T if along_k else torch.tensor(digits)
    group, scales = call.scalars["group_size"] or depth, torch.atleast_2d(t.antiquant_scale)
    offsets = torch.zeros_like(scales) if t.antiquant_offset is None else torch.atleast_2d(t.antiquant_offset)
    parts = zip(t.x.split(group, 1), weight.split(group), scales, offsets, strict=True)
    return {"out": sum(x @ (part + offset) * scale for x, part, scale, offset in parts)}


ON_NPU = {
    "MatmulWeightNz": _nz_on_npu,
    **dict.fromkeys(("GroupedMatmul", "GroupedMatmulWeightNz"), _grouped_on_npu),
    **dict.fromkeys(("QuantMatmul", "QuantMatmulWeightNz"), _quant_on_npu),
    "WeightQuantBatchMatmul": _weight_quant_on_npu,
}
INDEPENDENT = {
    "MatmulWeightNz": lambda torch, call, t: {"out": t.self @ t.mat2},
    **dict.fromkeys(("GroupedMatmul", "GroupedMatmulWeightNz"), _grouped),
    **dict.fromkeys(("QuantMatmul", "QuantMatmulWeightNz"), _quant),
    "WeightQuantBatchMatmul": _weight_quant,
}
LACKING = {"A2 on 8.0": ["aclnnGroupedMatmulV5"]}
CASES = [
    case_of("MatmulWeightNz", "float16", "3x37+37x21"),
    case_of("MatmulWeightNz", "bfloat16", "3x37+37x21", **_TRANSPOSED),
    case_of("GroupedMatmul", "float32", "50x7+5x7x9", "spread=skewed", **_TRANSPOSED),
    case_of("GroupedMatmul", "float16", "3x16+8x16x16"),
    case_of("GroupedMatmul", "int8", "50x24+5x24x40", "spread=skewed,out=bfloat16"),
    case_of("GroupedMatmulWeightNz", "bfloat16", "9x48+6x48x16", "spread=skewed", **_TRANSPOSED),
    case_of("GroupedMatmulWeightNz", "int8", "9x32+3x32x48", "out=bfloat16", **_TRANSPOSED),
    case_of("QuantMatmul", "int8", "1x37+37x21", "out=bfloat16", **_TRANSPOSED),
    case_of("QuantMatmul", "int8", "520x9+9x530"),
    case_of("QuantMatmulWeightNz", "int8", "5x37+37x41", "out=bfloat16"),
    case_of("QuantMatmulWeightNz", "int8", "5x37+37x41", **_TRANSPOSED),
    case_of("WeightQuantBatchMatmul", "float16", "3x37+37x21", "offset=true", **_TRANSPOSED),
    case_of("WeightQuantBatchMatmul", "bfloat16", "3x100+100x21", "group_size=32"),
    case_of("WeightQuantBatchMatmul", "float16", "3x37+37x520", "weight_dtype=int4"),
    case_of(
        "WeightQuantBatchMatmul",
        "bfloat16",
        "3x2104+2104x5",
        "weight_dtype=int4,group_size=96,offset=true",
        **_TRANSPOSED,
    ),
]
REFUSED = [
    (case_of("MatmulWeightNz", extent="4x8+8x1"), "K and N of 2 or more"),
    (case_of("MatmulWeightNz", extent="4x8+4x8"), "cannot be multiplied"),
    (case_of("MatmulWeightNz", layout="transposed"), "contiguous+transposed"),
    (case_of("GroupedMatmul", extent="4x8+8x8"), "16x64+4x64x32"),
    (case_of("GroupedMatmul", extent="4x8+1025x8x8"), "at most 1024"),
    (case_of("GroupedMatmul", attrs="spread=zipf"), "even or skewed"),
    (case_of("GroupedMatmul", attrs="out=float32"), "writes float16"),
    (case_of("GroupedMatmulWeightNz", extent="4x16+2x16x24"), "multiples of 16"),
    (case_of("GroupedMatmulWeightNz", "int8", "4x32+2x32x16"), "multiple of 32"),
    (case_of("QuantMatmul", attrs="out=int8"), "float16 or bfloat16"),
    (case_of("QuantMatmul", extent="0x8+8x8"), "1 or more"),
    (case_of("QuantMatmulWeightNz", "float16"), "takes int8"),
    (case_of("WeightQuantBatchMatmul", attrs="group_size=64"), "below K"),
    (case_of("WeightQuantBatchMatmul", attrs="group_size=48"), "multiple of 32"),
    (case_of("WeightQuantBatchMatmul", attrs="weight_dtype=int2"), "int8 or int4"),
    (
        case_of("WeightQuantBatchMatmul", extent="4x8+8x12", attrs="weight_dtype=int4"),
        "N to be a multiple of 8",
    ),
    (
        case_of("WeightQuantBatchMatmul", "float16", "4x12+12x8", "weight_dtype=int4", **_TRANSPOSED),
        "K to be",
    ),
]
COUNTS = [
    (case_of("MatmulWeightNz", "float16", "3x5+5x7"), 2 * (15 + 35 + 21), 2 * 3 * 5 * 7),
    # Three rows reach only three of the eight weights.
    (case_of("GroupedMatmul", "float16", "3x5+8x5x7"), 2 * (15 + 3 * 35 + 21) + 8 * 8, 2 * 3 * 5 * 7),
    (case_of("GroupedMatmul", "int8", "3x5+8x5x7"), 15 + 3 * 35 + 4 * (3 * 7 + 3) + 8 * 8 + 2 * 21, 210),
    (case_of("QuantMatmul", "int8", "3x5+5x7"), 15 + 35 + 4 * (3 + 7) + 2 * 21, 210),
    (case_of("WeightQuantBatchMatmul", "float16", "3x5+5x7", "offset=true"), 35 + 2 * (15 + 14 + 21), 210),
    (
        case_of("WeightQuantBatchMatmul", "float16", "3x64+64x8", "weight_dtype=int4,group_size=32"),
        64 * 8 // 2 + 2 * (3 * 64 + 2 * 8 + 3 * 8),
        2 * 3 * 64 * 8,
    ),
]
