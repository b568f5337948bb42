"""Fixed facts: chips, data types and operator signatures."""

import re
from typing import NamedTuple


class Chip(NamedTuple):
    ai_cores: int
    vector_cores: int
    mhz: int
    l2_mib: int
    memory_gib: float


class Family(NamedTuple):
    name: str
    pattern: str
    max_events: int
    max_pending: int
    tick_ns: float
    chip: Chip  # for every name that CHIPS lacks


# The vendor gives no memory size for the first-generation 910, so its 32 GiB is a choice.
FAMILIES = (
    Family("310P", r"Ascend310P", 1023, 1024, 1, Chip(8, 7, 1060, 16, 22.35)),
    Family("310B", r"Ascend310B", 65536, 2010, 1000 / 48, Chip(1, 1, 1224, 4, 32)),
    Family("950", r"Ascend950", 65536, 2014, 1, Chip(32, 64, 1650, 128, 128)),
    Family("A3", r"Ascend910_93", 65536, 2013, 20, Chip(24, 48, 1850, 192, 64)),
    Family("910", r"Ascend910(Pro|Premium)?[AB]$", 65535, 2042, 1, Chip(32, 0, 1000, 32, 32)),
    Family("A2", r"", 65536, 2013, 20, Chip(20, 40, 1800, 192, 64)),
)

CHIPS = {
    "Ascend910B1": Chip(24, 48, 1850, 192, 64),
    "Ascend910B2": Chip(24, 48, 1800, 192, 64),
    "Ascend910B4": Chip(20, 40, 1500, 96, 32),
}


def family_of(soc: str) -> Family:
    """The family of a SoC name. An unknown name behaves as an A2."""
    return next(family for family in FAMILIES if re.match(family.pattern, soc))


_DTYPES = {
    0: ("float32", "f32", "fp32", "float"),
    1: ("float16", "f16", "fp16", "half"),
    2: ("int8", "i8"),
    3: ("int32", "i32"),
    4: ("uint8", "u8"),
    6: ("int16", "i16"),
    9: ("int64", "i64"),
    11: ("float64", "f64", "fp64", "double"),
    12: ("bool",),
    16: ("complex64", "c64"),
    17: ("complex128", "c128"),
    27: ("bfloat16", "bf16"),
}


def dtype_code(dtype: object) -> int:
    """The aclDataType of a name such as "float16" or "f16", or of a torch dtype."""
    name = str(dtype).removeprefix("torch.").lower()
    for code, names in _DTYPES.items():
        if name in names:
            return code
    raise ValueError(f"unknown dtype {dtype!r}")


class Signature(NamedTuple):
    header: str
    library: str  # in the split layout
    inputs: int
    between: str = ""  # the parameters between `self` and `out`


OPERATORS = {
    "Hardtanh": Signature(
        "hardtanh", "math", 1, ", const aclScalar* clipValueMin, const aclScalar* clipValueMax"
    ),
    "Tanh": Signature("tanh", "math", 1),
    "Sinh": Signature("sinh", "math", 1),
    "Sigmoid": Signature("sigmoid", "nn", 1),
    "AddRelu": Signature("add_relu", "nn", 2, ", const aclTensor* other, aclScalar* alpha"),
}

# What torch's copy_, fill_ and sum run, with the number of inputs of each.
SUPPORT_OPERATORS = {"Copy": 1, "Fill": 0, "ReduceSum": 1}


def symbols_of(op: str) -> list[str]:
    return [f"aclnn{form}{op}{phase}" for form in ("", "Inplace") for phase in ("GetWorkspaceSize", "")]
