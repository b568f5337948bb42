from operators import case_of


def _at(call, t):
    return (*[slice(None)] * (call.scalars["dim"] % t.self.dim()), t.index[-1])


def _scatter(torch, call, t):
    given = (call.scalars["dim"], t.index, t.src)
    if call.case.inplace:
        return {"self": t.self.scatter_(*given)}
    return {"out": torch.scatter(t.self, *given, out=torch.empty_like(t.self))}


def _table_gradient(torch, call, t):
    table = torch.zeros(call.output.shape, dtype=torch.float64, requires_grad=True)
    return {"out": torch.autograd.grad(torch.nn.functional.embedding(t.indices, table), table, t.grad)[0]}


INDEPENDENT = {
    "Embedding": lambda torch, call, t: {"out": torch.nn.functional.embedding(t.index, t.self)},
    "IndexSelect": lambda torch, call, t: {"out": t.self.index_select(call.scalars["dim"], t.index)},
    "Index": lambda torch, call, t: {"out": t.self[_at(call, t)]},
    "Gather": lambda torch, call, t: {"out": t.self.gather(call.scalars["dim"], t.index)},
    "EmbeddingDenseBackward": _table_gradient,
    "IndexPutImpl": lambda torch, call, t: {
        "self": t.self.index_put_(t.indices, t.values, call.scalars["accumulate"])
    },
    "Scatter": _scatter,
    "ScatterAdd": lambda torch, call, t: {"self": t.self.scatter_add(call.scalars["dim"], t.index, t.src)},
}
CASES = [
    case_of("Embedding", "bfloat16", "11x6+2x9"),
    case_of("IndexSelect", "float32", "3x5x7+9", "dim=1"),
    case_of("IndexSelect", "int64", "9+4", "dim=-1"),
    case_of("Index", "float16", "3x5x7+2x4", "dim=1"),
    case_of("Index", "float32", "3x5x7+9", "dim=-1"),
    case_of("Gather", "float16", "3x5x7+3x9x7", "dim=1"),
    case_of("Gather", "float32", "9+4"),
    case_of("EmbeddingDenseBackward", "bfloat16", "V=3,H=8,T=900"),
    case_of("IndexPutImpl", "bfloat16", "5x3x2+4x6", "accumulate=true"),
    case_of("IndexPutImpl", "float32", "9+4"),
    case_of("Scatter", "float16", "3x5x7+3x2x7", "dim=1"),
    case_of("Scatter", "float32", "5x7+5x7", "dim=0", inplace=True),
    case_of("ScatterAdd", "bfloat16", "3x7+900x7", "dim=0"),
]
REFUSED = [
    (case_of("Embedding", "float16", "3x5x7+4"), "two axes"),
    (case_of("Embedding", "float16", "0x5+4"), "an axis and an element"),
    (case_of("IndexSelect", "float16", "3x5+2x2"), "one axis"),
    (case_of("Index", "float16", "3x5+2", "dim=2"), "no axis 2"),
    (case_of("Gather", "float16", "3x5+4x5"), "only along dim"),
    (case_of("Gather", "float16", "3x5+3"), "only along dim"),
    (case_of("IndexPutImpl", "float16", "3x5+4"), "no more indices than rows"),
    (case_of("Scatter", "float16", "3x5+3x6"), "no more indices than places"),
]
# 100 uniform draws reach 100 (1 - 0.99^100) = 63 of 100 places. 8 draws reach 8 of a million.
COUNTS = [
    (case_of("Embedding", "float16", "1000000x4+8"), 2 * 8 * 4 + 8 * 8 + 2 * 8 * 4, None),
    (case_of("Embedding", "float16", "100x4+100"), 2 * 63 * 4 + 8 * 100 + 2 * 100 * 4, None),
    (case_of("IndexSelect", "float32", "4x100+100", "dim=1"), 4 * 63 * 4 + 8 * 100 + 4 * 100 * 4, None),
    (case_of("Index", "float32", "4x1+100", "dim=1"), 4 * 4 + 8 * 100 + 4 * 100 * 4, None),
    (case_of("Gather", "float16", "3x100+3x100"), 2 * 3 * 63 + 8 * 300 + 2 * 300, None),
    (case_of("EmbeddingDenseBackward", "float16", "V=100,H=4,T=8"), 2 * 32 + 8 * 8 + 2 * 400, None),
    (case_of("IndexPutImpl", "float16", "100x4+8"), 8 * 8 + 2 * 32 + 2 * 32, None),
    (case_of("IndexPutImpl", "float16", "100x4+100", "accumulate=true"), 800 + 800 + 2 * 2 * 63 * 4, None),
    (case_of("Scatter", "float16", "3x100+3x8"), 2 * 3 * 92 + (8 + 2) * 24 + 2 * 300, None),
    (case_of("Scatter", "float16", "3x100+3x8", inplace=True), (8 + 2) * 24 + 2 * 24, None),
    (case_of("ScatterAdd", "float16", "3x100+3x100"), (8 + 2) * 300 + 2 * 2 * 3 * 63, None),
]
