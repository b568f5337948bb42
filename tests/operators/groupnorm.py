from operators import case_of


def _forward(torch, call, t):
    rows, eps = t.x.reshape(len(t.x), call.scalars["group"], -1), call.scalars["eps"]
    out = torch.nn.functional.group_norm(t.x, call.scalars["group"], t.gamma, t.beta, eps)
    return {"out": out, "mean": rows.mean(2), "rstd": (rows.var(2, correction=0) + eps) ** -0.5}


def _backward(torch, call, t):
    leaves = [one.clone().requires_grad_() for one in (t.x, t.gamma, t.gamma)]
    out = torch.nn.functional.group_norm(leaves[0], call.scalars["group"], *leaves[1:], 0.25)
    return dict(zip(("dx", "dgamma", "dbeta"), torch.autograd.grad(out, leaves, t.dy), strict=True))


INDEPENDENT = {"GroupNorm": _forward, "GroupNormBackward": _backward}
CASES = [
    *(case_of(op, "float32", "3x12x5x7", "group=4") for op in INDEPENDENT),
    *(case_of(op, "float16", "2x6x40", "group=1") for op in INDEPENDENT),
    case_of("GroupNorm", "bfloat16", "5x64", "group=2,eps=0.5"),
]
REFUSED = [
    (case_of("GroupNorm", "float16", "2x48x4x4"), "must divide the 48 channels"),
    (case_of("GroupNorm", "float16", "64"), "needs a batch and channels"),
    (case_of("GroupNorm", "float16", "2x64", "eps=0"), "eps must be above 0"),
]
COUNTS = [
    (case_of("GroupNorm", "float16", "2x64x8x8"), 2 * (2 * 8192 + 2 * 64 + 2 * 64), None),
    (case_of("GroupNormBackward", "float16", "2x64x8x8"), 2 * (3 * 8192 + 3 * 64 + 2 * 64), None),
]
KERNELS = [
    # From the A2 on, aclnnGroupNorm launches GroupNormSilu with its activation off.
    ("aclnnGroupNorm_GroupNormSilu_GroupNormSilu", "x gamma beta > out mean rstd", CASES[0]),
    ("GroupNorm", "x gamma beta > out mean rstd", CASES[0]),
    ("GroupNormGrad", "dy mean rstd x gamma > dx dgamma dbeta", CASES[1]),
]
