"""The records that every layer shares: a case, what became of it, and the device it ran on."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeVar

T = TypeVar("T")
Shape = tuple[int, ...]
Number = int | float
Sizes = tuple[tuple[str, int], ...]
AttrValue = int | float | str
Caution = Literal[
    "noisy", "host_bound", "no_kernel", "unchecked", "imprecise", "above_roof", "ai_cpu", "in_model"
]
Cautions = dict[Caution, str]  # what each means here, and what to try

# Stands among a run's `libraries` for whichever entry points torch_npu calls. It has every custom library.
THROUGH_TORCH = "through torch"

LAYOUTS = ("contiguous", "transposed", "strided")
CHANNELS_LAST, STRIDES = "channels_last", "strides"  # further layouts, for operators of `torch.ops`
TRANSPOSED_WEIGHT = "contiguous+transposed"
CACHES = ("cold", "warm")
MODES = ("eager", "graph")
OWN_IMPLS = ("aclnn", "torch")
STATUSES = ("ok", "unsupported", "skipped", "wrong", "error", "oom", "crashed", "timeout")
FAILURES = ("wrong", "error", "oom", "crashed", "timeout")
OUT_OF_TIME = "the time of --budget was spent"  # begins the reason of a case that is skipped for that
FILLERS = ("fill", "read")
MAX_CASES = 200_000

# Raised whenever a change to the way of measuring moves the figures; runs of two versions are not pooled.
METHOD_VERSION = 1


def collapsed(values: Sequence[T]) -> tuple[T, ...]:
    """One value for all, where they agree."""
    return tuple(values[:1] if len(set(values)) == 1 else values)


def format_shape(shape: Shape) -> str:
    return "x".join(map(str, shape)) or "scalar"


def is_users(impl: str) -> bool:
    """Of an implementation as a case or an id has it, where the default is empty."""
    return impl not in ("", *OWN_IMPLS)


def default_impl(backend: str | None) -> str:
    """The implementation that ids leave out. A plan that knows no device is for an NPU."""
    return "torch" if backend in ("cpu", "cuda") else "aclnn"


@dataclass(frozen=True, slots=True)
class Case:
    """One thing to measure. `dtypes` and `shapes` have one entry where the inputs agree."""

    op: str
    dtypes: tuple[str, ...]
    shapes: tuple[Shape, ...]
    inplace: bool = False
    layout: str = "contiguous"
    attrs: tuple[tuple[str, AttrValue], ...] = ()  # sorted, without defaults
    cache: str = "cold"
    sizes: Sizes = ()
    """The named sizes. Where shapes do not settle a case, it has none, and these stand in their place."""
    mode: str = "eager"
    impl: str = ""
    """Empty for the device's default."""
    calls: int | None = field(default=None, compare=False)
    """How often a model's step runs it."""

    @property
    def work(self) -> Case:
        """What all its implementations have in common."""
        return replace(self, impl="") if self.impl else self

    @property
    def dtype_text(self) -> str:
        return "+".join(self.dtypes)

    @property
    def shape_text(self) -> str:
        return "+".join(map(format_shape, self.shapes)) or self.sizes_text

    @property
    def sizes_text(self) -> str:
        return ",".join(f"{name}={value}" for name, value in self.sizes)

    @property
    def attrs_text(self) -> str:
        return ",".join(f"{name}={value}" for name, value in self.attrs)

    @property
    def id(self) -> str:
        parts = (
            f"{self.op}_" if self.inplace else self.op,
            self.dtype_text,
            self.shape_text,
            "" if self.layout == "contiguous" else self.layout,
            self.attrs_text,
            "warm" if self.cache == "warm" else "",
            "graph" if self.mode == "graph" else "",
            self.impl and f"impl={self.impl}",
        )
        return "/".join(filter(None, parts))


@dataclass(frozen=True)
class StepCoverage:
    """What the cases of a sweep leave out of the model's step that they were made from."""

    share: float | None = None
    of: str = "time"
    """`time` is a profile's compute time. `flops` and `calls` are those of a recording."""
    communication_us: float | None = None
    bytes_share: float | None = None  # of a recording's tensors
    lacks: tuple[str, ...] = ()  # the calls that a recording left out


@dataclass(frozen=True)
class Collective:
    name: str
    calls: int
    bytes: int  # of the whole tensor of one call


@dataclass(frozen=True)
class PlannedStep:
    """One step of a model: a combination of a sweep's sizes, and how often it runs each case, by id."""

    sizes: str
    dtype: str | None  # where the sweep has several
    calls: dict[str, int]
    entries_of_several: int = 0  # entries that still stand for several cases, each with all their calls
    unlisted: int = 0  # cases that it is known to have, but not by name
    tokens: int | None = None
    weight_bytes: int | None = None  # these two are what one card holds
    cache_bytes: int | None = None
    collectives: tuple[Collective, ...] = ()
    notes: tuple[str, ...] = ()  # what its cases assume or leave out


class Sample(NamedTuple):
    """One timed batch of launches. Times are per launch."""

    round: int
    device_us: float
    query_us: float | None = None
    launch_us: float | None = None
    host_bound: bool = False


@dataclass(frozen=True)
class Outcome:
    """What became of a case. `figures` holds the measured columns of its row."""

    case: Case
    status: str
    reason: str | None = None
    figures: dict[str, Any] = field(default_factory=dict)
    cautions: Cautions = field(default_factory=dict)
    samples: tuple[Sample, ...] = ()
    rounds: dict[str, tuple[float | None, ...]] = field(default_factory=dict)  # by column; None if spoilt
    evidence: bytes | None = field(default=None, repr=False)  # the tensors of a wrong case, as a file


@dataclass(frozen=True)
class Health:
    """A device's state at one moment; None where it cannot be read."""

    clock_mhz: float | None = None
    rated_mhz: float | None = None
    temperature_c: float | None = None
    other_processes: tuple[int, ...] | None = None


@dataclass(frozen=True)
class DeviceInfo:
    """An opened device and the software that drives it."""

    backend: str
    soc: str
    family: str | None
    index: int | None
    count: int
    l2_bytes: int  # the last-level cache, on a CPU
    memory_bytes: int
    versions: dict[str, str | None]
    method: str
    settings: dict[str, Any]
    libraries: dict[str, str | None] = field(default_factory=dict)  # entry point: the file that has it
    library_digests: dict[str, str] = field(default_factory=dict)  # of the custom ones
    code_digests: dict[str, str] = field(default_factory=dict)  # of the user's functions and benchmarks
    near_cores: tuple[int, ...] = ()  # the host's cores next to the card, where the driver says

    @property
    def software(self) -> tuple[object, ...]:
        """What must stay the same for as long as a run lasts."""
        return self.soc, self.versions, self.libraries, self.library_digests, self.code_digests


@dataclass(frozen=True)
class Diagnosis:
    """One line of `doctor`. `level` is ok, info, warning or problem."""

    check: str
    level: str
    detail: str
    remedy: str | None = None
    answered: bool = True

    @classmethod
    def unanswered(cls, check: str, why: str, remedy: str, level: str = "warning") -> Diagnosis:
        return cls(check, level, f"could not run: {why}", remedy, answered=False)


Names = str | Iterable[str] | None


class Filters(NamedTuple):
    """`--op`, `--dtype` and `--case`, which choose among stored rows."""

    op: Names = None
    dtype: Names = None
    case: Names = None


NO_FILTERS = Filters()
