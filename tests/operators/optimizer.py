from operators import case_of


def _optimizer_step(torch, call, t):
    amsgrad = call.scalars["amsgrad"]
    settings = {name: call.value(name) for name in ("lr", "weight_decay", "eps")}
    betas = call.value("beta1"), call.value("beta2")
    optimizer = torch.optim.AdamW([t.weight], betas=betas, amsgrad=amsgrad, foreach=False, **settings)
    t.weight.grad = t.grad
    optimizer.state[t.weight] = {
        "step": t.step[0].float(),
        "exp_avg": t.m,
        "exp_avg_sq": t.v,
        "max_exp_avg_sq": t.largest_v,
    }
    optimizer.step()
    return {name: getattr(t, name) for name in ("weight", "m", "v", "largest_v") if name in call.places}


INDEPENDENT = {"ApplyAdamWV2": _optimizer_step}
BESIDE = {"ApplyAdamWV2": ["aclnnSubs"]}  # on the count of steps
CASES = [case_of("ApplyAdamWV2", dtype, "7x33", "amsgrad=true") for dtype in ("float32", "bfloat16")]
REFUSED = [(case_of("ApplyAdamWV2", "float32", "scalar"), "must have an axis")]
COUNTS = [
    (case_of("ApplyAdamWV2", "float32", "10"), (4 + 3) * 40 + 8, None),
    (case_of("ApplyAdamWV2", "float16", "10", "amsgrad=true"), (5 + 4) * 20 + 8, None),
]
