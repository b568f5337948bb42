import re

from aclbench.ops.catalogue import BUILT_IN
from operators import case_of

_OPERATORS = [op for op in BUILT_IN.values() if "foreach" in op.groups]


def _by_name(torch, call, t):
    """The `_foreach_` function that the operator's name stands for."""
    name = call.op.name.removeprefix("Foreach")
    function = call.scalars.get("mode") or re.sub("Scalar|List|Inplace", "", name).lower()
    operands = [getattr(t, list_name) for list_name in "xyz" if hasattr(t, list_name)]
    keywords = {"alpha": call.scalars["alpha"]} if "alpha" in call.scalars else {}
    if name.startswith("Addc") and name.endswith("List"):
        operands.append(torch.tensor(call.value("scalars"), dtype=t.x[0].dtype))
    elif name.endswith("ScalarList"):
        operands.append(call.value("scalars"))
    operands += [
        call.scalars[key] for key in ("scalar", "exponent", "weight", "value", "p") if key in call.scalars
    ]
    if not call.case.inplace:
        return {"out": getattr(torch, f"_foreach_{function}")(*operands, **keywords)}
    getattr(torch, f"_foreach_{function}_")(*operands, **keywords)
    return {"x": t.x}


def _copy(torch, call, t):
    out = [torch.empty_like(x) for x in t.x]
    torch._foreach_copy_(out, t.x)
    return {"out": out}


def _unscale(torch, call, t):
    flag, factor = (one.float() for one in (t.found_inf, t.inv_scale))
    torch._amp_foreach_non_finite_check_and_unscale_(t.x, flag, factor)
    return {"x": t.x, "found_inf": flag}


INDEPENDENT = {op.name: _by_name for op in _OPERATORS} | {
    "ForeachPowScalarAndTensor": lambda torch, call, t: {
        "out": torch._foreach_pow(call.scalars["base"], t.x)
    },
    "ForeachCopy": _copy,
    "ForeachNonFiniteCheckAndUnscale": _unscale,
}

# No half type holds these exactly.
_VALUES = {"alpha": -0.3, "scalar": 1.1, "exponent": -2.7, "weight": 0.9, "value": -1.7, "base": 0.7}
_VALUES |= {"count": 2, "p": 1, "mode": "floor"}
CASES = [
    *(
        case_of(
            op.name, "float16", "2x3x5+scalar", ",".join(f"{name}={_VALUES[name]}" for name in op.scalars)
        )
        for op in _OPERATORS
    ),
    *(case_of("ForeachRoundOffNumber", attrs=f"mode={mode}") for mode in ("ceil", "trunc", "frac")),
    case_of("ForeachNorm", attrs="p=inf"),
    # These are checked in several parts.
    case_of("ForeachNorm", "bfloat16", "3x50000"),
    case_of("ForeachAddScalarList", "bfloat16", "7+3x50000"),
]
REFUSED = [
    (case_of("ForeachAbs", "float32", "4+4", "count=26"), "from 1 to 50 tensors"),
    (case_of("ForeachAbs", "float32", "4", "count=0"), "from 1 to 50 tensors"),
    (case_of("ForeachAddList", "float32", "4+0"), "may be empty"),
    (case_of("ForeachMulScalar", "float16", "4", "scalar=1e5"), "range of float16"),
    (case_of("ForeachPowScalarAndTensor", attrs="base=-2"), "above 0"),
    (case_of("ForeachRoundOffNumber", attrs="mode=up"), "mode is one of"),
    (case_of("ForeachNorm", attrs="p=3"), "p is 1, 2"),
]
COUNTS = [
    (case_of("ForeachAddList", "float32", "2x3+4", "count=2"), 3 * 4 * 20, None),
    (case_of("ForeachAddcmulScalarList", "float16", "2x3+4", inplace=True), 4 * 2 * 10, None),
    (case_of("ForeachNorm", "float32", "2x3+4"), 4 * (10 + 2), None),
    (case_of("ForeachZeroInplace", "float32", "2x3+4"), 4 * 10, None),
    (case_of("ForeachNonFiniteCheckAndUnscale", "float16", "2x3+4"), 2 * 2 * 10 + 4, None),
]
LACKING = {
    "A2 on 8.0": [e.api for op in _OPERATORS for e in op.entry_points if e.api.endswith("V2")],
    # A 950 has this one, but torch_npu does not call it there.
    "950": ["aclnnForeachMinimumScalarV2", "aclnnForeachMinimumScalar"],
}
UNREACHED = {
    entry.api: "torch_npu's library does not name it"
    for op in _OPERATORS
    for entry in op.entry_points
    if op.support.families == ("950",) or op.name in ("ForeachAddcmulList", "ForeachAddcdivList")
}
