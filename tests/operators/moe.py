from operators import case_of


def _gated(torch, call, t):
    attrs = {"group_count": 1, "k_group": 1, "group_select_mode": 0, "norm_type": 0, **call.scalars}
    (count, k), size = call.output.shape, t.x.shape[1] // attrs["group_count"]
    shares = t.x.sigmoid() if attrs["norm_type"] else t.x.softmax(1)
    chosen = []
    for scores in (shares + t.biasOptional if attrs.get("bias") else shares).tolist():
        ranked = sorted(range(len(scores)), key=scores.__getitem__, reverse=True)
        groups = [[scores[e] for e in ranked if e // size == g] for g in range(attrs["group_count"])]
        merits = [sum(group[: 1 + attrs["group_select_mode"]]) for group in groups]
        least = sorted(merits)[-attrs["k_group"]]
        chosen.append([e for e in ranked if merits[e // size] >= least][:k])
    weights = shares.gather(1, torch.tensor(chosen))
    found = {
        "y": attrs.get("routed_scaling_factor", 1)
        * (
            torch.nn.functional.normalize(weights, 1)
            if attrs["norm_type"] or attrs.get("renorm")
            else weights
        ),
        "expertIdx": torch.tensor(chosen),
        "rowIdx": torch.arange(count * k).view(k, count).T,
    }
    return {name: found[name] for name in found.keys() & call.places}


def _dispatched(torch, call, t):
    chosen, k = t.expertIdx.view(-1).tolist(), t.expertIdx.shape[1]
    experts = range(call.scalars.get("local_experts") or dict(call.case.sizes)["E"])
    order = [place for expert in experts for place, own in enumerate(chosen) if own == expert]
    rows = torch.stack([t.x[place // k] for place in order])
    found = {
        "expandedX": rows,
        "expandedRowIdx": torch.tensor([order.index(at) if at in order else -1 for at in range(len(chosen))]),
        "counts": torch.tensor([chosen.count(expert) for expert in experts]),
    }
    if call.scalars.get("quant_mode") == 1:
        largest = rows.norm(torch.inf, 1)
        found |= {"expandedX": rows * 127 / largest[:, None], "expandedScale": largest / 127}
    elif call.scalars.get("quant_mode") == 3:  # rounded up, as the vendor's later source does
        scales = (rows.view(len(rows), -1, 32).norm(torch.inf, 2) / 448).log2().ceil().exp2()
        found |= {"expandedX": rows / scales.repeat_interleave(32, 1), "expandedScale": scales}
    elif call.scalars.get("with_scale"):
        found["expandedScale"] = torch.stack([t.scale[place // k] for place in order])
    return {name: found[name] for name in found.keys() & call.places}


def _combined(torch, call, t):
    count, k = t.weights.shape
    mixing = torch.zeros(count, count * k, dtype=torch.float64)
    for token in range(count):
        for choice in range(k):
            place = token + choice * count if call.scalars.get("drop_pad_mode") == 0 else token * k + choice
            mixing[token, t.expandedRowIdx[place]] += t.weights[token, choice]
    return {"out": mixing @ t.expandedX + (t.x1 if call.scalars.get("skip") else 0)}


INDEPENDENT = {
    "MoeGatingTopK": _gated,
    "MoeGatingTopKSoftmax": _gated,
    "MoeInitRouting": _dispatched,
    "MoeTokenPermute": _dispatched,
    "MoeTokenUnpermute": _combined,
    "MoeFinalizeRouting": _combined,
}
_DEEPSEEK = "group_count=8,k_group=4,group_select_mode=1,norm_type=1,bias=true"
CASES = [
    case_of("MoeGatingTopK", "bfloat16", "T=256,E=256,K=8", _DEEPSEEK),
    case_of("MoeGatingTopK", "float16", "T=64,E=160,K=6", "group_count=8,k_group=3"),
    case_of("MoeGatingTopK", "float32", "E=6,K=6", "bias=true"),
    case_of("MoeGatingTopKSoftmax", "bfloat16", "T=3,E=2048,K=64"),
    case_of("MoeInitRouting", "bfloat16", "T=5,H=96,E=32,K=3", "quant_mode=1"),
    case_of("MoeGatingTopK", "bfloat16", "E=32", "renorm=1,routed_scaling_factor=2.5"),
    case_of("MoeInitRouting", "bfloat16", "T=5,H=96,E=32,K=3", "quant_mode=1,local_experts=8"),
    case_of("MoeInitRouting", "float16", "T=7,E=6,K=5", "local_experts=4"),
    case_of("MoeInitRouting", "int8", "T=5,K=3", "with_scale=true"),
    case_of("MoeInitRouting", "float16", "T=5,K=3", "quant_mode=3"),
    case_of("MoeTokenUnpermute", "bfloat16", "T=5,H=24,K=4", "filled=0.25"),
    case_of("MoeTokenPermute", "float16", "T=5,H=24,E=3,K=3"),
    case_of("MoeTokenUnpermute", "float16", "T=5,H=24,K=64"),
    case_of("MoeFinalizeRouting", "bfloat16", "T=5,K=3", "drop_pad_mode=0,skip=true"),
    case_of("MoeFinalizeRouting", "float16", "K=8", "skip=true"),
]
REFUSED = [
    (case_of("MoeGatingTopK", attrs="group_count=3"), "must divide E"),
    (case_of("MoeGatingTopK", attrs="group_count=0"), "from 1 to group_count"),
    (case_of("MoeGatingTopK", attrs="group_count=8"), "experts in k_group groups"),
    (case_of("MoeGatingTopK", attrs="group_count=16,k_group=4,group_select_mode=1"), "two experts"),
    (case_of("MoeGatingTopK", None, "E=1024", "group_count=128"), "multiple of 32"),
    (case_of("MoeGatingTopK", attrs="norm_type=2"), "0 for softmax"),
    (case_of("MoeGatingTopKSoftmax", None, "E=2048,K=1025"), "at most 1024"),
    (case_of("MoeInitRouting", None, "E=3"), "K may not be above E"),
    (case_of("MoeInitRouting", None, "E=10241"), "at most 10240"),
    (case_of("MoeInitRouting", attrs="quant_mode=0"), "-1 for none"),
    (case_of("MoeInitRouting", "int8", attrs="quant_mode=1"), "floating dtype"),
    (case_of("MoeInitRouting", attrs="local_experts=17"), "at most E"),
    (case_of("MoeInitRouting", "float32", attrs="quant_mode=3"), "float16 or bfloat16"),
    (case_of("MoeTokenPermute", None, "T=4194304"), "below 2^24"),
    (case_of("MoeTokenUnpermute", None, "K=513"), "at most 512"),
    (case_of("MoeFinalizeRouting", attrs="drop_pad_mode=1"), "by row"),
]
COUNTS = [
    (case_of("MoeGatingTopK", "float16", "T=5,E=8,K=3", "bias=true"), 2 * 40 + 2 * 8 + (2 + 4) * 15, None),
    (case_of("MoeGatingTopKSoftmax", "float16", "T=5,E=8,K=3"), 2 * 40 + (2 + 4 + 4) * 15, None),
    (case_of("MoeTokenPermute", "float16", "T=5,H=7,K=3"), 2 * 35 + 2 * 105 + (4 + 4) * 15, None),
    (case_of("MoeInitRouting", "float16", "T=5,H=7,E=8,K=3"), 2 * 35 + 2 * 105 + 8 * 15 + 8 * 8, None),
    (case_of("MoeInitRouting", "float16", "T=5,H=7,E=8,K=3", "quant_mode=1"), 70 + 105 + 12 * 15 + 64, None),
    (
        case_of("MoeInitRouting", "float16", "T=8,H=7,E=8,K=2", "local_experts=2"),
        2 * 56 + 8 * 16 + 8 * 2,
        None,
    ),
    (case_of("MoeTokenUnpermute", "float16", "T=5,H=7,K=3"), 2 * 105 + (4 + 2) * 15 + 2 * 35, 210),
    (case_of("MoeFinalizeRouting", "float16", "T=5,H=7,K=3", "skip=true"), 210 + 6 * 15 + 2 * 2 * 35, 210),
]
LACKING = {"A2 on 8.3": ("aclnnMoeFinalizeRoutingV4",), "A2 on 8.0": ("aclnnMoeFinalizeRoutingV4",)}
