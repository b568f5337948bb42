from operators import case_of


def _named(results):
    return dict(zip(("values", "indices"), results, strict=True))


INDEPENDENT = {
    "Topk": lambda torch, call, t: _named(t.self.topk(**call.scalars)),
    "Sort": lambda torch, call, t: _named(t.self.sort(stable=True, **call.scalars)),
    "Cumsum": lambda torch, call, t: {"out": t.self.cumsum(call.scalars["dim"])},
}
# The long axes have more elements than a half type has values.
CASES = [
    case_of("Topk", "float32", "3x9x7", "k=4,dim=1,largest=false"),
    case_of("Topk", "bfloat16", "70000", "k=16128"),
    case_of("Topk", "float16", "70000", "k=14336"),
    case_of("Topk", "float32", "20000", "k=20000"),
    case_of("Topk", "int8", "2x300", "k=124,largest=false"),
    case_of("Sort", "float32", "3x9x7", "dim=1,descending=true"),
    case_of("Sort", "bfloat16", "70000", "descending=true"),
    case_of("Cumsum", "float32", "3x9x7", "dim=1"),
    case_of("Cumsum", "bfloat16", "70000"),
]
REFUSED = [
    (case_of("Topk", "float16", "3x5", "k=6"), "from 1 to 5"),
    (case_of("Topk", "float16", "20000", "k=14337"), "ties cannot be avoided"),
    (case_of("Sort", "bfloat16", "3x1"), "axis of size 1"),
    (case_of("Cumsum", "float16", "3x5", "dim=2"), "no axis 2"),
]
COUNTS = [
    (case_of("Topk", "float16", "3x100", "k=4"), 2 * 300 + (2 + 8) * 12, None),
    (case_of("Sort", "float32", "3x100"), (4 + 4 + 8) * 300, None),
    (case_of("Cumsum", "int32", "3x100"), (4 + 8) * 300, None),
]
# Only a 950 has it, by its API page.
LACKING = dict.fromkeys(("A2", "A2 on 8.3", "A2 on 8.0"), ("aclnnTopkV2",))
# From the vendor's API page, aclnnTopkV2.md, of September 2026.
SIGNATURES = {
    "aclnnTopkV2": "const aclTensor* self;int64_t k;int64_t dim;bool largest;bool sorted;int64_t sortPolicy;"
    "aclTensor* valuesOut;aclTensor* indicesOut"
}
