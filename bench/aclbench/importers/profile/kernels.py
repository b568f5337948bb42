"""A profile's kernels, one by one and in batches, and what their names tell."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from aclbench.importers.cells import is_blank
from aclbench.importers.profile.columns import tuples_of
from aclbench.importers.profile.hosttimes import HostCall
from aclbench.importers.profile.pipes import COUNTERS, Shares

TENSORS = (
    "input_shapes",
    "input_dtypes",
    "output_shapes",
    "output_dtypes",
    "input_formats",
    "output_formats",
)
# A `Kernel` up to its counters, with a column for each cell of its tensors.
FIELDS = pa.schema(
    {
        **dict.fromkeys(("name", "type", "core", "api"), pa.string()),
        "is_communication": pa.bool_(),
        "start": pa.string(),
        "duration_us": pa.float64(),
        **dict.fromkeys(("device", "step", *TENSORS), pa.string()),
    }
)
_OWN = len(FIELDS) - len(TENSORS)
_KERNELS_A_BATCH = 5000

# `msprof op` puts these in its column `Op Type`.
_CORES = {"vector": "AI_VECTOR_CORE", "cube": "AI_CORE", "mix": "MIX_AIC"}
# msprof's own analysis of overlap tells the kernels that drive a collective by these endings.
# The kernels that send tokens to other cards' experts and back spend their time waiting for those cards.
_COLLECTIVE = re.compile(r"^hcom(_|Aicpu)|(Aicpu|Aiv)Kernel$|^(aclnn)?MoeDistribute(Dispatch|Combine)")
# A super kernel's name has its first kernel and its last. Where they are one, it is that kernel.
_SUPER_OF_ONE = re.compile(r"_start_static_kernel_(([A-Za-z0-9]+)_\w+)_end_static_kernel_\1$")


class Kernel(NamedTuple):
    name: str
    type: str  # taken from the name where the file gives none, as at Level0
    core: str | None  # AI_VECTOR_CORE, AI_CPU, ...
    api: str | None  # the aclnn call that launched it, where its name says
    is_communication: bool
    start: str  # as the file has it; see `start_us`
    duration_us: float
    device: str
    step: str
    tensors: tuple[str, ...]  # the cells that `Signature.from_cells` reads
    counters: tuple[float, ...] = ()  # those of `COUNTERS`, if the file has any pipe; NaN for one unknown
    call: HostCall | None = None
    outer_us: float | None = None  # only a database has it; see `socs.is_mix`

    @property
    def start_us(self) -> Decimal | None:
        """Since 1970, which takes more digits than a float holds."""
        try:
            start = Decimal(re.sub(r"[.,](?=.*[.,])|[\s']", "", self.start).replace(",", "."))
        except InvalidOperation:
            return None
        return start if start.is_finite() else None

    @property
    def exact_start_ns(self) -> int | None:
        """None also where a spreadsheet has left only the first digits, as in 1.76425E+15."""
        start = None if "e" in self.start.lower() else self.start_us
        return int(start * 1000) if start is not None and 0 <= start < 2**63 // 1001 else None


@dataclass(frozen=True)
class Kernels:
    """Many a `Kernel`, by column."""

    fields: pa.RecordBatch  # of `FIELDS`
    counters: Shares | None = None
    calls: Sequence[HostCall | None] = ()  # only a database has them
    outer_us: Sequence[float | None] = ()  # likewise

    def __iter__(self) -> Iterator[Kernel]:
        counters = [()] * len(self.fields) if self.counters is None else self.counters.tolist()
        for row, own in zip(tuples_of(self.fields.columns), counters, strict=True):
            yield Kernel._make((*row[:_OWN], row[_OWN:], tuple(own), None, None))

    def only(self, places: npt.NDArray[np.intp]) -> Kernels:
        """Those at some places, which rise."""
        if len(places) == len(self.fields):
            return self
        return Kernels(
            self.fields.take(places),
            None if self.counters is None else self.counters[places],
            [self.calls[place] for place in places] if self.calls else (),
            [self.outer_us[place] for place in places] if self.outer_us else (),
        )


def in_batches(kernels: Iterable[Kernel]) -> Iterator[Kernels]:
    stream, unknown = iter(kernels), (np.nan,) * len(COUNTERS)
    while some := list(islice(stream, _KERNELS_A_BATCH)):
        columns = zip(*((*kernel[:_OWN], *kernel.tensors) for kernel in some), strict=True)
        yield Kernels(
            pa.record_batch(list(map(pa.array, columns, FIELDS.types)), schema=FIELDS),
            np.array([kernel.counters or unknown for kernel in some], float),
            [kernel.call for kernel in some],
            [kernel.outer_us for kernel in some],
        )


def type_from_name(name: str) -> str:
    """`aclnnMuls_MulAiCore_Mul` is a Mul, `trans_TransData_3` a TransData and `Conv2D4` a Conv2D."""
    name = re.sub(r"-op\d+$", "", name.rstrip("/").rpartition("/")[2])  # in a graph, scopes come first
    bare, hashed = re.subn(r"_[0-9a-f]{32}.*", "", name)
    if not hashed:  # from the end, since a search for what ends a text starts over at every `_`
        bare = re.sub(r"^(\d+_)+", "", name[::-1])[::-1]
    if bare.startswith("aclnn"):
        return bare.rpartition("_")[2] or bare
    bare = "MemSet" if bare.endswith("_MemSet") else bare.removeprefix("trans_")
    return re.sub(r"(?<=[A-UW-Za-z])\d+$", "", bare) or "unnamed"


def _core_from_name(name: str) -> str | None:
    """`aclnnCumsum_CumsumAiCpu_Cumsum` ran on the AI CPU. `AiCore` stands for cube and vector cores alike."""
    found = re.search(r"ai(cpu|core)(?![^_\d])", name.lower())
    return found and f"AI_{found[1].upper()}"


@lru_cache(maxsize=2**16)
def identify(name: str, kind: str, core: str) -> tuple[str, str, str | None, str | None, bool]:
    """The first fields of a `Kernel`."""
    name, kind = name.strip(), kind.strip()
    if kind.lower() in _CORES:
        kind, core = "", _CORES[kind.lower()]
    kind = type_from_name(name) if is_blank(kind) else kind
    if kind == "SuperKernel" and (only := _SUPER_OF_ONE.search(name[-1000:])):
        kind = only[2]
    core = core.strip().upper()
    api = name.partition("_")[0] if name.startswith("aclnn") else None
    is_communication = core in ("HCCL", "COMMUNICATION") or any(map(_COLLECTIVE.search, (name, kind)))
    return name, kind, _core_from_name(name) if is_blank(core) else core, api, is_communication
