from operators import case_of

_CODES = {"none": 0, "mean": 1, "sum": 2}


def _likelihood(torch, call, t):
    code = _CODES[call.scalars["reduction"]]
    out, total = torch.ops.aten.nll_loss_forward(t.self, t.target, t.weight, code, -100)
    return {"out": out, "totalWeightOut": total}


def _entropy(torch, call, t):
    loss = torch.nn.functional.cross_entropy(t.input, t.target, reduction=call.scalars["reduction"])
    return {"lossOut": loss.view(-1), "logProbOut": t.input.log_softmax(1)}


def _entropy_grad(torch, call, t):
    logits = t.logProb.requires_grad_()
    loss = torch.nn.functional.cross_entropy(logits, t.target, reduction=call.scalars["reduction"])
    return {"out": torch.autograd.grad(loss, logits, t.gradLoss)[0]}


def _likelihood_backward(torch, call, t):
    x = t.self.requires_grad_()
    loss = torch.nn.functional.nll_loss(x, t.target, t.weight, reduction=call.scalars["reduction"])
    return {"out": torch.autograd.grad(loss, x, t.gradOutput)[0]}


INDEPENDENT = {
    "CrossEntropyLoss": _entropy,
    "CrossEntropyLossGrad": _entropy_grad,
    "NLLLoss": _likelihood,
    "NLLLossBackward": _likelihood_backward,
}
CASES = [
    case_of(op, dtype, shape, attrs)
    for op in INDEPENDENT
    for dtype, shape, attrs in (
        ("float32", "7x33", "reduction=none"),
        ("bfloat16", "300x10", "reduction=sum"),
    )
]
REFUSED = [
    (case_of("CrossEntropyLoss", extent="2x4x8"), "must be TxV"),
    (case_of("NLLLoss", attrs="reduction=max"), "one of none, mean, sum"),
]
COUNTS = [
    (case_of("CrossEntropyLoss", "float16", "4x10"), 2 * 40 + 8 * 4 + 2 + 2 * 40, None),
    (case_of("CrossEntropyLossGrad", "float32", "4x10", "reduction=none"), 4 * 4 + 8 * 4 + 2 * 4 * 40, None),
    (case_of("NLLLoss", "float32", "4x10"), 4 * (4 + 8 + 4) + 4 + 4, None),
    (case_of("NLLLossBackward", "float32", "4x10"), 4 + 4 * (8 + 4) + 4 + 4 * 40, None),
]
KERNELS = [
    ("NLLLossGrad", "self gradOutput target weight totalWeight > out", case_of("NLLLossBackward", "float16"))
]
