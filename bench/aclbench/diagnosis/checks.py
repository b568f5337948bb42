"""The doctor's checks of the install, the environment and the opened device."""

from __future__ import annotations

import os
import platform
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

from aclbench.cann.install import (
    find_install,
    is_custom,
    package_version,
    release,
    visible_devices,
    why_no_install,
)
from aclbench.messages import Ready
from aclbench.model import Diagnosis
from aclbench.ops.catalogue import BUILT_IN
from aclbench.units import format_bytes, plural
from aclbench.version import __version__

_MOST_NAMES = 4
_REFUSES_CUDA_FROM = (2, 5, 1)

# Variables that spoil timings while they are set: what they do, and for which values.
_SWITCHES = {
    "ASCEND_LAUNCH_BLOCKING": (r"(?!0$).+", "problem", "the host waits for each launch"),
    "CUDA_LAUNCH_BLOCKING": (
        r"1",
        "warning",
        "the host waits for each CUDA launch, so rows will be host_bound",
    ),
    "DISABLE_L2_CACHE": (r".*", "warning", "CANN's executor cache is off, so query_us is the cost of a miss"),
    "ACLNN_CACHE_LIMIT": (r"\d{1,2}", "warning", "the executor cache cannot hold a block's cases"),
    "ASCEND_DUMP_SCENE": (
        r".+",
        "warning",
        "dumping adds to each launch and may turn the executor cache off",
    ),
    "ASCEND_DUMP_PATH": (r".+", "warning", "dumping adds to each launch and may turn the executor cache off"),
    "NPU_COLLECT_PATH": (r".+", "warning", "dumping adds to each launch and may turn the executor cache off"),
    "PROFILING_MODE": (r"true|dynamic", "warning", "profiling adds to each launch"),
    "ASCEND_GLOBAL_LOG_LEVEL": (r"[01]", "warning", "debug and info logs add to every host time"),
}


def _is_cuda_build() -> bool:
    """PyPI's CUDA build has no mark in its version, so look for its library."""
    spec = find_spec("torch")
    return bool(
        spec and spec.origin and Path(spec.origin).with_name("lib").joinpath("libtorch_cuda.so").exists()
    )


def check_software(environment: Mapping[str, str], wants_npu: bool) -> Iterator[Diagnosis]:
    """What can be told without loading torch."""
    host = f"{platform.system()} {platform.machine()}, {plural(os.cpu_count() or 1, 'core')}"
    yield Diagnosis("aclbench", "info", f"{__version__}, Python {platform.python_version()}, {host}")
    install = find_install(environment)
    absent = "problem" if wants_npu or install else "info"
    if install is None:
        detail, _, remedy = why_no_install(environment).partition("; ")
        yield Diagnosis("CANN", absent, detail, f"to measure on an NPU, {remedy}")
    elif install.version is None:
        yield Diagnosis(
            "CANN", "warning", f"{install.root} does not give its version", "check that the install is whole"
        )
    else:
        yield Diagnosis("CANN", "ok", f"{install.version} in {install.root}")
        yield from check_numpy(install.version, package_version("numpy") or "")
    yield check_pairing(package_version("torch"), package_version("torch_npu"), _is_cuda_build(), absent)


def check_numpy(cann_version: str, numpy: str) -> Iterator[Diagnosis]:
    """From CANN 8.3 on, torch_npu starts the compiler only for an operator that needs it."""
    if release(cann_version) < (8, 3) and release(numpy) >= (2,):
        detail = f"torch_npu cannot open a card on CANN {cann_version} beside NumPy {numpy}"
        yield Diagnosis("NumPy", "warning", detail, "run `pip install '.[cann8]'`, which keeps NumPy below 2")


def check_pairing(
    torch: str | None, torch_npu: str | None, cuda_build: bool, level_if_unfit: str
) -> Diagnosis:
    detail = f"torch {torch or 'is not installed'}, torch_npu {torch_npu or 'is not installed'}"
    if torch is None:
        return Diagnosis("torch", "problem", detail, "install torch")
    wanted = ".".join(map(str, release(torch)))
    if torch_npu is None:
        return Diagnosis("torch", level_if_unfit, detail, f"to measure on an NPU, install torch-npu {wanted}")
    if release(torch) != release(torch_npu):
        return Diagnosis(
            "torch", level_if_unfit, detail, "install the same release of both, one that fits your CANN"
        )
    if cuda_build and release(torch_npu) >= _REFUSES_CUDA_FROM:
        return Diagnosis(
            "torch", level_if_unfit, detail, "torch_npu refuses a CUDA build of torch; install the CPU build"
        )
    return Diagnosis("torch", "ok", detail)


def check_switches(environment: Mapping[str, str]) -> list[Diagnosis]:
    findings = [
        Diagnosis("variables", level, f"{name}={environment[name]}: {effect}", f"unset {name}")
        for name, (pattern, level, effect) in _SWITCHES.items()
        if name in environment and re.fullmatch(pattern, environment[name].strip(), re.IGNORECASE)
    ]
    return findings or [Diagnosis("variables", "ok", "no blocking, dump, log or cache switch is set")]


def check_visible_devices(environment: Mapping[str, str], found: int) -> Iterator[Diagnosis]:
    if (ids := visible_devices(environment)) is None:
        return
    text = environment["ASCEND_RT_VISIBLE_DEVICES"]
    detail = f"ASCEND_RT_VISIBLE_DEVICES={text}, and the runtime finds {plural(found, 'NPU')}"
    if found == len(ids) == len(text.split(",")):
        yield Diagnosis("visible cards", "ok", detail)
    else:
        remedy = (
            "list existing ids in ascending order with no spaces; the runtime stops silently at a bad one"
        )
        yield Diagnosis("visible cards", "warning", detail, remedy)


def _some(apis: Sequence[str]) -> str:
    more = len(apis) - _MOST_NAMES
    return ", ".join(apis[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")


def _check_libraries(ready: Ready) -> Iterator[Diagnosis]:
    by_library: dict[str | None, list[str]] = defaultdict(list)
    for api, library in ready.info.libraries.items():
        by_library[library].append(api)
    absent = by_library.pop(None, [])
    for library, apis in by_library.items():
        if is_custom(str(library)):
            remedy = "a custom package shadows the built-in operator; remove it if that is not meant"
            yield Diagnosis("symbols", "warning", f"{library}: {_some(apis)}", remedy)
        else:
            yield Diagnosis("symbols", "ok", f"{library}: {_some(apis)}")
    # Every release has the established operators. Of the others, an older one lacks some.
    if core := [api for api in absent if BUILT_IN.find(api)[0].established]:
        remedy = "install the kernels package for this SoC and CANN; until then these are `unsupported`"
        yield Diagnosis("symbols", "warning", f"no library has {_some(core)}", remedy)
    if others := [api for api in absent if api not in core]:
        detail = f"this CANN lacks {len(others)} of the catalogue's {len(ready.info.libraries)} entry points"
        yield Diagnosis(
            "symbols", "info", f"{detail}: {_some(others)}", "`aclbench ops --installed` lists them"
        )
    for problem in ready.info.settings.get("unloadable", {}).values():
        yield Diagnosis(
            "symbols", "warning", f"a library does not load: {problem}", "repair or remove its package"
        )


def _check_health(ready: Ready) -> Iterator[Diagnosis]:
    health = ready.health
    if health.clock_mhz is None:
        yield Diagnosis("clock", "info", "cannot be read, so warm-up goes by timings alone")
    else:
        detail = f"{health.clock_mhz:.0f} MHz after warm-up"
        detail += f", rated {health.rated_mhz:.0f}" if health.rated_mhz else ""
        detail += f", {health.temperature_c:.0f} C" if health.temperature_c is not None else ""
        slow = ready.info.backend == "npu" and health.clock_mhz < 0.95 * (health.rated_mhz or 0)
        yield Diagnosis(
            "clock", "warning" if slow else "ok", detail, "check cooling and power limits" if slow else None
        )
    if health.other_processes:
        detail = f"the card also serves process {', '.join(map(str, health.other_processes))}"
        remedy = (
            "stop them or take another card; in a container, one of these is this process under its host id"
        )
        yield Diagnosis("other work", "warning", detail, remedy)
    elif health.other_processes is not None:
        yield Diagnosis("other work", "ok", "no other process is on the card")
    elif ready.info.backend == "npu":
        yield Diagnosis("other work", "info", "the card's processes cannot be read; look at `npu-smi info`")


def check_device(ready: Ready) -> Iterator[Diagnosis]:
    info = ready.info
    name = info.backend if info.index is None else f"{info.backend}:{info.index} of {info.count}"
    family = f" (family {info.family or 'unknown'})" if info.backend == "npu" else ""
    sizes = f"{format_bytes(info.memory_bytes)} of memory, {format_bytes(info.l2_bytes)} of last-level cache"
    yield Diagnosis("device", "ok", f"{name}: {info.soc}{family}, {sizes}")
    if info.backend == "npu":
        versions = info.versions
        together = (
            f"torch_npu {versions['torch_npu']} opened the card on CANN {versions['cann'] or 'unknown'}"
        )
        yield Diagnosis("driver", "ok", f"{versions['driver'] or 'version unknown'}; {together}")
        yield from _check_libraries(ready)
    yield from _check_health(ready)
