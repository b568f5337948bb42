"""A simulated card: its settings, its CANN tree, and what processes did on it."""

import ctypes
import functools
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from . import build, stubs, tree
from .catalogue import CHIPS, OPERATORS, SUPPORT_OPERATORS, dtype_code, family_of
from .fault import Fault
from .report import Report, Violation, read_report

_INPUTS = {op: signature.inputs for op, signature in OPERATORS.items()} | SUPPORT_OPERATORS
_CHOICES = {
    "layout": ("single", "split"),
    "undocumented": ("refuse", "accept"),
    "custom": (None, "env", "config"),
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Card takes the fields without a default from the SoC."""

    soc: str  # an unknown name behaves as an A2
    ai_cores: int
    vector_cores: int
    memory_bytes: int
    l2_bytes: int
    busy_mhz: float
    max_events: int
    max_pending: int
    tick_ns: float  # the events' resolution
    devices: int = 1  # filtered by ASCEND_RT_VISIBLE_DEVICES

    fixed_us: float = 2.0  # of an AI Core kernel
    hbm_gbps: float = 1200.0
    l2_gbps: float = 4000.0
    aicpu_us: float = 40.0
    aicpu_gbps: float = 20.0
    event_us: float = 0.5  # of a record, and so the reading of an empty pair
    replay_us: float = 6.0  # a replay's device time beside that of its kernels
    mix_us: float = 0.0  # ReduceSum's outer task, which the stream has and the profiler lacks
    jitter: float = 0.0  # the relative standard deviation of a kernel's time
    seed: int = 0
    idle_mhz: float = 800.0  # until it has been busy for ramp_ms, and again after cooldown_ms of idleness
    ramp_ms: float = 0.0
    cooldown_ms: float = 500.0
    slowdown: Mapping[str, float] = field(default_factory=dict)  # by operator, or as `card2`

    query_us: float = 5.0  # these are host times; this query hits the executor cache
    query_miss_us: float = 40.0
    first_query_us: float = 3000.0  # of each operator
    launch_us: float = 8.0
    replay_launch_us: float = 12.0
    stall_ms: float = 0.0
    stall_share: float = 0.0  # of the launches and replays, which stall the host for stall_ms

    cann_version: str = "8.5.0"  # below 8.5 it has no aclsysGetVersionStr, and below 8.1 no graphs
    driver_version: str = "25.2.0"
    layout: str = "single"  # libopapi.so, or libopapi_math.so and libopapi_nn.so
    missing: Sequence[str] = ()  # symbols
    custom: str | None = None  # how a package that shadows Tanh is named; its calls are `custom:aclnnTanh`
    undocumented: str = "refuse"  # an operator that the vendor does not document on the family
    torch_cache: bool = True  # whether torch_npu may use its cache
    msprof: bool = False
    dcmi: bool = False  # adds libdcmi.so, with the readings below and the modelled clock
    temperature_c: int = 45
    other_processes: int = 0
    faults: Sequence[Fault] = ()

    def __post_init__(self):
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} is {getattr(self, name)!r}: choose from {choices}")
        if unknown := set(self.slowdown) - {*_INPUTS, *(f"card{n}" for n in range(self.devices))}:
            raise ValueError(f"slowdown names {sorted(unknown)}: choose from {', '.join(_INPUTS)}")

    def text(self) -> str:
        """The settings as src/settings.cpp reads them."""
        lines = [f"family {family_of(self.soc).name}"]
        lines += [
            f"{name} {value}" for name, value in vars(self).items() if isinstance(value, str | int | float)
        ]
        lines += [f"slowdown {op} {factor}" for op, factor in self.slowdown.items()]
        lines += [fault.line() for fault in self.faults]
        return "\n".join(lines) + "\n"


class Launch(NamedTuple):
    device_us: float
    workspace_bytes: int
    kernels: list[str]  # such as ["Cast", "Sinh(CPU)"]


class Card:
    """A CANN install in `folder`, for child processes that are started with `env()`."""

    def __init__(self, folder: str | os.PathLike, soc: str = "Ascend910B3", **settings):
        family = family_of(soc)
        chip = CHIPS.get(soc, family.chip)
        of_soc = {
            "ai_cores": chip.ai_cores,
            "vector_cores": chip.vector_cores,
            "memory_bytes": int(chip.memory_gib * 1024) << 20,
            "l2_bytes": chip.l2_mib << 20,
            "busy_mhz": chip.mhz,
            "max_events": family.max_events,
            "max_pending": family.max_pending,
            "tick_ns": family.tick_ns,
        }
        self.folder = Path(folder).resolve()
        self.family = family.name
        self.settings = Settings(soc=soc, **of_soc | settings)
        self._check_symbols()
        tree.lay_out(self.folder, self.settings)
        (self.folder / "settings.txt").write_text(self.settings.text())

    def env(self) -> dict[str, str]:
        """What CANN's set_env.sh would add to the environment."""
        libraries = [str(self.folder / "lib64"), os.environ.get("LD_LIBRARY_PATH")]
        env = {
            "ASCEND_HOME_PATH": str(self.folder),
            "ASCEND_TOOLKIT_HOME": str(self.folder),
            "ASCEND_OPP_PATH": str(self.folder / "opp"),
            "LD_LIBRARY_PATH": os.pathsep.join(filter(None, libraries)),
        }
        if self.settings.msprof:
            env["PATH"] = os.pathsep.join([str((self.folder / tree.MSPROF).parent), os.environ["PATH"]])
        if self.settings.custom == "env":
            env["ASCEND_CUSTOM_OPP_PATH"] = str(tree.custom_package(self.folder, "env"))
        return env

    def add_stubs(self, added: Sequence[stubs.Stub]) -> None:
        """More entry points, in a library that is searched before libopapi.so."""
        stubs.install(added, self.folder / "lib64/libopapi_stubs.so", self.folder / "include/aclnnop")

    def add_package(self, name: str, added: Sequence[stubs.Stub]) -> Path:
        """A custom package with these entry points. Returns its folder, for ASCEND_CUSTOM_OPP_PATH."""
        package = self.folder / "custom" / name
        stubs.install(added, package / "op_api/lib/libcust_opapi.so", package / "op_api/include")
        return package

    def recorded(self) -> list[stubs.Recorded]:
        """The first phases that reached a stub, in order."""
        log = self.folder / stubs.LOG
        return stubs.parse_recorded(log.read_text().splitlines() if log.exists() else ())

    def reports(self) -> list[Report]:
        """One for each process that called the card's libraries, in the order of their first calls."""
        paths = sorted((self.folder / "reports").glob("*.counters"), key=lambda path: int(path.stem))
        return [read_report(path) for path in paths]

    def violations(self) -> list[Violation]:
        """Every breach of the contract, leaks included."""
        return [violation for report in self.reports() for violation in report.violations]

    def leaks(self) -> dict[str, int]:
        """Executors, descriptors and models left by processes that exited; empty if there are none."""
        return dict(sum((Counter(report.leaks) for report in self.reports()), Counter()))

    def true_device_us(self, op, dtypes, numel, cache, inplace=False, alpha=1) -> float:
        """The model's device time for one launch; see `true_launch`."""
        return self.true_launch(op, dtypes, numel, cache, inplace, alpha).device_us

    def true_launch(self, op, dtypes, numel, cache="cold", inplace=False, alpha=1) -> Launch:
        """One launch on contiguous tensors of `numel` elements, at full clock and without jitter.

        `dtypes` is one type for all inputs, or a type for each, or those and then the output's. The
        output defaults to the promoted type, and to float32 where an operator turns integers to floats.
        "cold" starts with an empty L2, and "warm" follows the same launch on the same buffers.
        Raises ValueError if the operator refuses the case.
        """
        if cache not in ("cold", "warm"):
            raise ValueError(f"cache is {cache!r}: choose 'cold' or 'warm'")
        names = {name.lower(): name for name in _INPUTS}
        op = names[op.lower().replace("_", "")]
        codes = [dtype_code(dtype) for dtype in (dtypes if isinstance(dtypes, list | tuple) else [dtypes])]
        codes += codes[-1:] * (_INPUTS[op] - len(codes))
        if len(codes) == _INPUTS[op]:
            codes.append(codes[0] if inplace else -1)
        time, workspace, text = ctypes.c_double(), ctypes.c_uint64(), ctypes.create_string_buffer(512)
        status = _truth().standin_truth(
            os.fsencode(self.folder),
            op.encode(),
            (ctypes.c_int * len(codes))(*codes),
            len(codes),
            ctypes.c_int64(numel),
            cache == "warm",
            bool(inplace),
            ctypes.c_double(alpha),
            ctypes.byref(time),
            ctypes.byref(workspace),
            text,
            ctypes.c_size_t(len(text)),
        )
        if status:
            raise ValueError(f"{status}: {text.value.decode()}")
        return Launch(time.value, workspace.value, text.value.decode().split())

    def _check_symbols(self) -> None:
        """A misspelt fault would never fire, and its test would pass for the wrong reason."""
        named = {*self.settings.missing, *(fault.symbol for fault in self.settings.faults)}
        known = build.exports(
            *build.RUNTIME, "api_meta", "api_torch", "api_operators", "api_options", "api_dcmi"
        )
        if unknown := named - known:
            raise ValueError(f"the stand-in has no symbol {', '.join(sorted(unknown))}")


@functools.cache
def _truth() -> ctypes.CDLL:
    return ctypes.CDLL(str(build.built() / "libtruth.so"))
