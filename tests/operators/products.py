import struct

from operators import case_of

_TRANSPOSED = {"layout": "contiguous+transposed"}


def int4_values(torch, words):
    digits = [(words.long() // 16**place + 8) % 16 - 8 for place in range(8)]
    return torch.stack(digits, -1).flatten(-2).double()


def float_values(torch, scales):
    if scales.is_floating_point():
        return scales
    floats = [struct.unpack("<fi", struct.pack("<q", one))[0] for one in scales.flatten().tolist()]
    return torch.tensor(floats, dtype=torch.float64).view(scales.shape)


def experts_of(torch, ends, count):
    """Of each row. One past the last group is given that group's."""
    return torch.searchsorted(ends, torch.arange(count), right=True).clamp(max=len(ends) - 1)


def _mx(torch, x, by_x, weight, by_weight):
    along = torch.arange(x.shape[1])
    return x * by_x[:, along // 64, along // 32 % 2], weight * by_weight.mT[
        ..., along // 64, along // 32 % 2, :
    ]


def _grouped(torch, call, t):
    """The bias of int4 weights beside int8 rows only makes up for how the kernel multiplies."""
    ends = t.group_list.cumsum(0) if call.scalars["group_list_type"] else t.group_list
    x, weight, dtype = t.x[0].double(), t.weight[0].double(), call.case.dtypes[0]
    expert, bias = experts_of(torch, ends, len(x)), t.bias
    if dtype == "float8_e4m3fn":
        x, weight = _mx(torch, x, t.per_token_scale[0], weight, t.scale[0])
    elif t.antiquant_scale:
        weight = (int4_values(torch, t.weight[0]) + t.antiquant_offset[0][:, None]) * t.antiquant_scale[0][
            :, None
        ]
    elif call.scalars.get("int4"):
        weight = int4_values(torch, t.weight[0]) * float_values(torch, t.scale[0]).repeat_interleave(256, 1)
        x, bias = x * t.per_token_scale[0][:, None], None
    out = torch.einsum("mk,mkn->mn", x, weight[expert]) + (bias[0][expert] if bias else 0)
    if dtype == "int8" and t.scale and not call.scalars.get("int4"):
        out = out * t.scale[0][expert] * t.per_token_scale[0][:, None]
    return {"out": [out]}


def _quant(torch, call, t):
    if call.scalars.get("mx"):
        return {"out": torch.mm(*_mx(torch, t.x1, t.x1_scale, t.x2, t.x2_scale))}
    sums = t.x1.double() @ t.x2.double()
    sums = sums + t.bias if call.scalars["static"] else torch.diag(t.x1_scale) @ sums
    return {"out": sums @ torch.diag(float_values(torch, t.x2_scale))}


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


INDEPENDENT = {
    "MatmulWeightNz": lambda torch, call, t: {"out": t.self @ t.mat2},
    **dict.fromkeys(("GroupedMatmul", "GroupedMatmulWeightNz"), _grouped),
    **dict.fromkeys(("QuantMatmul", "QuantMatmulWeightNz"), _quant),
    "WeightQuantBatchMatmul": _weight_quant,
}
LACKING = {"A2 on 8.0": ["aclnnGroupedMatmulV5"]}
UNREACHED = {"aclnnQuantMatmulV4": "torch_npu calls it only in its releases for CANN 8"}
CASES = [
    case_of("MatmulWeightNz", "float16", "3x37+37x21"),
    case_of("MatmulWeightNz", "bfloat16", "3x37+37x21", **_TRANSPOSED),
    case_of("GroupedMatmul", "float32", "50x7+5x7x9", "spread=skewed", **_TRANSPOSED),
    case_of("GroupedMatmul", "float16", "3x16+8x16x16"),
    case_of("GroupedMatmul", "int8", "50x24+5x24x40", "spread=skewed,out=bfloat16"),
    case_of(
        "GroupedMatmul",
        "bfloat16",
        "40x24+9x24x8",
        "spread=random,filled=0.3,group_list_type=1,with_bias=true",
    ),
    case_of("GroupedMatmul", "int8", "9x24+3x24x8", "out=int32,with_bias=true"),
    case_of("GroupedMatmul", "int8", "9x24+3x24x8", "with_bias=true"),
    case_of("GroupedMatmul", "int8", "9x512+3x512x16", "int4=true,group_list_type=1,out=bfloat16"),
    case_of("GroupedMatmul", "float16", "9x24+3x24x16", "int4=true,with_bias=true"),
    case_of("GroupedMatmul", "float8_e4m3fn", "9x160+3x160x16", "out=bfloat16", **_TRANSPOSED),
    case_of("GroupedMatmulWeightNz", "int8", "9x32+3x32x32", "filled=0.5,group_list_type=1,with_bias=true"),
    case_of("QuantMatmul", "int8", "5x37+37x21", "static=true"),
    case_of("QuantMatmul", "int8", "5x37+37x21", "bfloat16_scale=true,out=bfloat16"),
    case_of("QuantMatmul", "float8_e4m3fn", "5x100+100x21", "mx=true,out=bfloat16"),
    case_of("QuantMatmul", "float8_e4m3fn", "5x160+160x21", "mx=true", **_TRANSPOSED),
    case_of("QuantMatmulWeightNz", "int8", "5x37+37x41", "static=true,out=bfloat16"),
    case_of("QuantMatmulWeightNz", "int8", "5x37+37x41", "bfloat16_scale=true,out=bfloat16"),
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
    (case_of("GroupedMatmul", attrs="spread=zipf"), "even, skewed, random"),
    (case_of("GroupedMatmul", attrs="filled=0"), "above 0 and up to 1"),
    (case_of("GroupedMatmul", attrs="group_list_type=2"), "1 for counts"),
    (case_of("GroupedMatmul", "int8", attrs="int4=true"), "need group_list_type=1"),
    (case_of("GroupedMatmul", "int8", attrs="int4=true,group_list_type=1"), "multiple of 256"),
    (case_of("GroupedMatmul", "float32", attrs="int4=true"), "int8, float16 or bfloat16"),
    (case_of("QuantMatmul", attrs="mx=true"), "8-bit floats"),
    (case_of("QuantMatmul", attrs="bfloat16_scale=true"), "out=bfloat16"),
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
    # Two of eight rows are in use.
    (
        case_of("GroupedMatmul", "float16", "8x5+8x5x7", "filled=0.25"),
        2 * (10 + 2 * 35 + 14) + 64,
        2 * 2 * 5 * 7,
    ),
    (
        case_of("GroupedMatmul", "int8", "1x256+2x256x8", "int4=true,group_list_type=1"),
        256 + 256 * 8 // 2 + (8 + 4) * 8 + 4 + 2 * 8 + 2 * 8,
        2 * 256 * 8,
    ),
    (case_of("QuantMatmul", "int8", "3x5+5x7", "static=true"), 15 + 35 + (8 + 4) * 7 + 2 * 21, 210),
    (case_of("QuantMatmul", "float8_e4m3fn", "3x70+70x7", "mx=true"), 10 * (70 + 4) + 2 * 21, 2 * 3 * 70 * 7),
    (case_of("QuantMatmul", "int8", "3x5+5x7"), 15 + 35 + 4 * (3 + 7) + 2 * 21, 210),
    (case_of("WeightQuantBatchMatmul", "float16", "3x5+5x7", "offset=true"), 35 + 2 * (15 + 14 + 21), 210),
    (
        case_of("WeightQuantBatchMatmul", "float16", "3x64+64x8", "weight_dtype=int4,group_size=32"),
        64 * 8 // 2 + 2 * (3 * 64 + 2 * 8 + 3 * 8),
        2 * 3 * 64 * 8,
    ),
]
