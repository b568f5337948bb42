"""What is known about each Ascend SoC without asking a device.

Cache and memory sizes are from the platform files of hicann/runtime. Peaks are from Ascend/msopprof (A2), the
ops-math migration guide (950PR_9589), TensorCast in Ascend/msmodeling (one die of an A3) and press reports
(other 950 parts). A name does not fix the memory type, so a peak from here is the last resort, after the
user's figure and a measured one.

The vendor lists no arithmetic rates. They are derived by the formula of Ascend/msprof-analyze
(chip_peak_flops.py) from the cores, clocks and tiles in the platform files.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from aclbench.errors import unknown

FAMILIES = ("310P", "910", "310B", "A2", "A3", "950")
BFLOAT16_FAMILIES = ("A2", "A3", "950")
GRAPH_FAMILIES = ("310P", "A2", "A3", "950")
# What a MIX kernel's outer task adds: the median, least and most of 13 in a public profile of an A2.
MIX_US, MIX_RANGE_US = 2.2, (1.7, 3.1)

_FAMILY_PATTERNS = {
    "310P": r"310P\d*",
    "910": r"910(Pro|Premium)?[AB]",  # Ascend910B with no digit is first generation, not A2
    "310B": r"310B\d*",
    "A2": r"910B\d.*",
    "A3": r"910_93.*",
    "950": r"950((PR|DT).*)?",
}


@dataclass(frozen=True)
class Soc:
    name: str
    l2_bytes: int | None
    peak_gbps: float | None


def _group(prefix: str, suffixes: str, l2_mib: int | None, peak_gbps: float | None = None) -> list[Soc]:
    l2_bytes = l2_mib and l2_mib * 2**20
    return [Soc(f"Ascend{prefix}{suffix}", l2_bytes, peak_gbps) for suffix in suffixes.split()]


SOCS = {
    soc.name: soc
    for soc in (
        *_group("310P", "1 3 5 7", 16),
        *_group("310P", "2 4", None),
        *_group("910", "A B PremiumA ProA ProB", 32),
        *_group("310B", "1 2 3 4", 4),
        *_group("910B", "1", 192, 1800),
        *_group("910B", "2 3", 192, 1750),
        *_group("910B", "2C", 192),
        *_group("910B", "4", 96, 800),
        *_group("910B", "4-1", 168, 800),
        *_group("910_93", "62 63", 168),
        *_group("910_93", "72", 192),
        *_group("910_93", "81 82 91 92", 192, 1760),
        *_group("950DT_95", "0x 0y", 32),
        *_group("950DT_95", "73 74 77 78 83 84 87 88", 112),
        *_group("950DT_95", "72 75 76 82 82x 85 86 92 95 96 A2", 128),
        *_group("950DT_95", "71 81 81x 91 A1", 128, 4000),
        *_group("950PR_95", "0z", 16),
        *_group("950PR_95", "7d", 96),
        *_group("950PR_95", "7b 7bx 7c 8b", 112),
        *_group("950PR_95", "79 89 99", 128, 1600),
    )
}

MEMORY_GIB = {
    f"Ascend{name}": gib
    for gib, names in {
        16: "950DT_950y",
        22.35: "310P1 310P3 310P5 310P7",
        24: "950DT_950x 950PR_950z",
        32: "310B1 910B4 910B4-1 910_9363",
        56: "950DT_9578 950DT_9588",
        64: "910B1 910B2 910B3 910_9362 910_9372 910_9381 910_9382 910_9391 910_9392 950DT_9576 950DT_9586 "
        "950DT_9596",
        84: "950DT_9574 950DT_9577 950DT_9584 950DT_9587 950PR_957c",
        96: "950DT_9572 950DT_9575 950DT_9582 950DT_9582x 950DT_9585 950DT_9592 950DT_9595 950DT_95A2 "
        "950PR_957d",
        112: "950PR_957b 950PR_957bx 950PR_958b",
        126: "950DT_9573 950DT_9583",
        128: "950PR_9579 950PR_9589 950PR_9599",
        144: "950DT_9571 950DT_9581 950DT_9581x 950DT_9591 950DT_95A1",
    }.items()
    for name in names.split()
}
_CUBE_CORES_AND_MHZ = {
    f"Ascend{name}": cubes
    for names, cubes in {
        "310P3": (8, 1060),
        "910B1 910_9391 910_9392": (24, 1850),
        "910B2 910B2C 910_9381 910_9382": (24, 1800),
        "910B3 910_9372": (20, 1800),
        "910B4 910_9362 910_9363": (20, 1500),
        "950PR_9579": (28, 1650),
        "950PR_9589": (32, 1650),
    }.items()
    for name in names.split()
}
_FLOAT16_FLOPS_A_CYCLE = 2 * 16**3
_TIMES_FLOAT16 = {
    "310P": {"float16": 1, "int8": 2},
    **{family: {"float16": 1, "bfloat16": 1, "int8": 2, "int4": 4} for family in ("A2", "A3")},
    "950": {"float16": 1, "bfloat16": 1, "int8": 2, "float8_e4m3fn": 2, "float8_e5m2": 2, "float4_e2m1": 4},
}


def derived_tflops(soc: str) -> dict[str, float]:
    """The cube units' peak rate by dtype. There is none for float32."""
    if soc not in _CUBE_CORES_AND_MHZ:
        return {}
    cores, mhz = _CUBE_CORES_AND_MHZ[soc]
    rate = cores * mhz * _FLOAT16_FLOPS_A_CYCLE / 1e6
    return {dtype: times * rate for dtype, times in _TIMES_FLOAT16[family_of(soc) or ""].items()}


def _key(name: str) -> str:
    return re.sub(r"^ascend[\s_-]*", "", name.strip().lower())


_BY_KEY = {_key(name): name for name in (*SOCS, "Ascend950PR", "Ascend950DT")}


def family_of(soc: str) -> str | None:
    """The family that a SoC's name puts it in, or None."""
    for family, pattern in _FAMILY_PATTERNS.items():
        if re.fullmatch(pattern, _key(soc), re.IGNORECASE):
            return family
    return None


def canonical_soc(name: str) -> str:
    """The vendor's spelling of a known name (`910b3` is `Ascend910B3`); any other name as it is."""
    return _BY_KEY.get(_key(name), name.strip())


def parse_soc(text: str) -> tuple[str, str | None]:
    """The name and family for `--soc`, which takes a family too. Any `Ascend...` name is accepted."""
    if (given := text.strip().upper()) in FAMILIES:
        return given, given
    name = canonical_soc(text)
    family = family_of(name)
    if family is None and not name.lower().startswith("ascend"):
        raise unknown("SoC", text, SOCS, f"give a name such as Ascend910B3, or one of {', '.join(FAMILIES)}")
    return name, family


def is_one_of(soc: str, names: Sequence[str]) -> bool:
    """Whether `--soc`, with names of SoCs or families, takes this one. With none, it takes all."""
    own = {canonical_soc(soc).lower(), (family_of(soc) or "").lower()}
    return not names or any(name.lower() in own for name in names)


def is_mix(core: str | None) -> bool:
    """Whether a kernel on this kind of core lies inside an outer task, which holds the stream for longer.

    Events see the outer task, and the profiler's duration is that of the kernel.
    """
    return (core or "").startswith("MIX")
