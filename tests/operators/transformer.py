from aclbench.ops.families.norms.gradients import EPSILON
from operators import case_of


def _sliced(call, whole):
    for axis, size in enumerate(call.case.shapes[1]):
        if size < whole.shape[axis]:
            whole = whole.narrow(axis, call.scalars["start"], size)
    return whole


def _permuted(call, whole):
    dims = call.scalars["dims"]
    return whole.movedim(dims, tuple(range(len(dims))))


def _gradients(torch, forward, dy, **leaves):
    given = [leaf.requires_grad_() for leaf in leaves.values()]
    return dict(zip(leaves, torch.autograd.grad(forward(*given), given, dy), strict=True))


def _rms_norm_gradients(torch, call, t):
    def forward(x, weight):
        return torch.nn.functional.rms_norm(x, weight.shape, weight, EPSILON)

    return _gradients(torch, forward, t.dy, dx=t.x, dweight=t.weight)


def _layer_norm_gradients(torch, call, t):
    def forward(x, weight, bias):
        return torch.nn.functional.layer_norm(x, weight.shape, weight, bias, EPSILON)

    return _gradients(torch, forward, t.dy, dx=t.x, dweight=t.weight, dbias=t.bias)


def _swiglu(torch, call, x):
    gate, value = x.chunk(2, call.scalars["dim"])
    return torch.nn.functional.silu(gate) * value


def _rotary(torch, call, t, x):
    """With a matrix that turns each pair."""
    size = x.shape[-1]
    pair, many = torch.tensor([[0.0, 1.0], [-1.0, 0.0]]), torch.eye(size // 2)
    matrix = torch.kron(pair, many) if call.scalars["mode"] == "half" else torch.kron(many, pair)
    return x * t.cos + x @ matrix.double() * t.sin


def _from_storage(view):
    """Widening loses a view's place in its storage, so this makes the storage again."""

    def compute(torch, call, t):
        from aclbench.measure.data import make_storages, torch_dtype

        spec = call.specs.src
        whole = make_storages(call, 0)[call.places["src"]].view(torch_dtype(spec.dtype))
        return {"self": view(call, whole[: spec.storage_numel].view(call.case.shapes[0]))}

    return compute


INDEPENDENT = {
    "RmsNormGrad": _rms_norm_gradients,
    "LayerNormBackward": _layer_norm_gradients,
    "SwiGlu": lambda torch, call, t: {"out": _swiglu(torch, call, t.x)},
    "SwiGluGrad": lambda torch, call, t: _gradients(torch, lambda x: _swiglu(torch, call, x), t.dy, dx=t.x),
    "RotaryPositionEmbedding": lambda torch, call, t: {"out": _rotary(torch, call, t, t.x)},
    "RotaryPositionEmbeddingGrad": lambda torch, call, t: _gradients(
        torch, lambda x: _rotary(torch, call, t, x), t.dy, dx=torch.ones_like(t.dy)
    ),
    "ApplyRotaryPosEmb": lambda torch, call, t: {
        name: _rotary(torch, call, t, getattr(t, name)) for name in ("query", "key")
    },
    "CopySlice": _from_storage(_sliced),
    "CopyPermute": _from_storage(_permuted),
}
_ROTARY = ("RotaryPositionEmbedding", "RotaryPositionEmbeddingGrad")
# Those of more than 2^16 elements are checked in several parts.
CASES = [
    *(
        case_of(op, dtype, shapes)
        for op in ("RmsNormGrad", "LayerNormBackward")
        for dtype, shapes in (("bfloat16", "3x200x1x128+128"), ("float32", "5x3x16+3x16"))
    ),
    *(
        case_of(op, "float16", shape, attrs)
        for op in ("SwiGlu", "SwiGluGrad")
        for shape, attrs in (("3x4x5", "dim=1"), ("2x70000", ""))
    ),
    *(case_of(op, "float16", "6x3x32", "mode=interleave") for op in _ROTARY),
    *(case_of(op, "bfloat16", "300x1x4x64+300x1x1x64") for op in _ROTARY),
    *(case_of(op, "float32", "2x3x5x16+2x1x5x16") for op in _ROTARY),
    case_of("ApplyRotaryPosEmb", "bfloat16", "6x4x128+6x1x128"),
    case_of("ApplyRotaryPosEmb", "float16", "2x3x4x16+2x3x2x16", "mode=interleave"),
    case_of("CopySlice", "float16", "5x4x9+3x4x2", "start=2"),
    case_of("CopyPermute", "float32", "2x3x4x5", "dims=2+0+3+1"),
]
REFUSED = [
    (case_of("RmsNormGrad", "float16", "4x8+4"), "the last axes of x"),
    (case_of("LayerNormBackward", "float16", "0x8"), "must not be empty"),
    (case_of("SwiGlu", "float16", "4x7"), "must be even"),
    (case_of("SwiGluGrad", "float16", "4x8", "dim=2"), "no axis 2"),
    (case_of("RotaryPositionEmbedding", attrs="mode=quarter"), "half or interleave"),
    (case_of("RotaryPositionEmbedding", "float16", "4x2x7"), "must be even"),
    (case_of("RotaryPositionEmbeddingGrad", "float16", "4x2x8+3x1x8"), "cos must have the shape of x"),
    (case_of("ApplyRotaryPosEmb", "float16", "4x2x64+3x2x64"), "only in the number of heads"),
    (case_of("CopySlice", "float16", "4x8+4x6", "start=3"), "within the whole"),
    (case_of("CopyPermute", "float16", "4x8", "dims=1+1"), "in a new order"),
]
COUNTS = [
    (case_of("RmsNormGrad", "float16", "4x8"), 3 * 2 * 32 + 4 * 4 + (2 + 4) * 8, None),
    (case_of("LayerNormBackward", "float16", "4x8"), 3 * 2 * 32 + 2 * 4 * 4 + (2 + 4 + 4) * 8, None),
    (case_of("SwiGlu", "float16", "4x8"), 2 * (32 + 16), None),
    (case_of("SwiGluGrad", "float16", "4x8"), 2 * (16 + 32 + 32), None),
    *((case_of(op, "float16", "4x2x8"), 2 * (2 * 64 + 2 * 32), 3 * 64) for op in _ROTARY),
    (case_of("ApplyRotaryPosEmb", "float16", "4x2x8+4x1x8"), 2 * (2 * 96 + 2 * 32), 3 * 96),
    (case_of("CopySlice", "float32", "4x8+4x2"), 2 * 4 * 8, None),
    (case_of("CopyPermute", "float32", "4x8"), 2 * 4 * 32, None),
]
LACKING = {"A2 on 8.0": ["aclnnRotaryPositionEmbeddingV2", "aclnnApplyRotaryPosEmbV2"]}
