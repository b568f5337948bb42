"""The manifest of a new run, and whether a resumed one still meets the same device and software."""

from __future__ import annotations

import os
import platform
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from aclbench.errors import InputError, legible
from aclbench.messages import Ready
from aclbench.model import METHOD_VERSION
from aclbench.options import EVERY_DTYPE, Device, Options, parse_device
from aclbench.socs import SOCS, derived_tflops
from aclbench.store.differences import obstacles
from aclbench.store.manifest import ComputeRoof, Manifest, compute_roofs, new_run_id, now

# Listed by name, so that no secret in the environment ends up in a run that is passed around.
TIMING_VARIABLES = (
    "ACLNN_CACHE_LIMIT",
    "ASCEND_CUSTOM_OPP_PATH",
    "ASCEND_DUMP_PATH",
    "ASCEND_DUMP_SCENE",
    "ASCEND_GLOBAL_EVENT_ENABLE",
    "ASCEND_GLOBAL_LOG_LEVEL",
    "ASCEND_HOME_PATH",
    "ASCEND_LAUNCH_BLOCKING",
    "ASCEND_OPP_PATH",
    "ASCEND_RT_VISIBLE_DEVICES",
    "ASCEND_SLOG_PRINT_TO_STDOUT",
    "ATEN_CPU_CAPABILITY",
    "CPU_AFFINITY_CONF",
    "CUDA_LAUNCH_BLOCKING",
    "CUDA_VISIBLE_DEVICES",
    "DISABLE_L2_CACHE",
    "INF_NAN_MODE_ENABLE",
    "LD_PRELOAD",
    "MKL_NUM_THREADS",
    "NPU_COLLECT_PATH",
    "OMP_NUM_THREADS",
    "PROFILING_MODE",
    "PYTORCH_CUDA_ALLOC_CONF",
    "PYTORCH_NPU_ALLOC_CONF",
    "TASK_QUEUE_ENABLE",
)


def _roof(ready: Ready, options: Options) -> tuple[float | None, str | None]:
    listed = SOCS[ready.info.soc].peak_gbps if ready.info.soc in SOCS else None
    for gbps, source in ((options.peak_gbps, "user"), (ready.copy_gbps, "measured"), (listed, "table")):
        if gbps:
            return gbps, source
    return None, None


def _compute_roofs(ready: Ready, options: Options) -> dict[str, ComputeRoof]:
    given = compute_roofs(options.given_tflops, "user")
    if EVERY_DTYPE in given:
        return given
    derived = compute_roofs(derived_tflops(ready.info.soc), "derived")
    return derived | compute_roofs(ready.product_tflops, "measured") | given


def this_host() -> dict[str, Any]:
    return {
        "name": platform.node(),
        "platform": platform.platform(),
        "cores": os.cpu_count(),
        "load": os.getloadavg()[0],
    }


def timing_environment(environment: Mapping[str, str] = os.environ) -> dict[str, str]:
    given = (name for name in TIMING_VARIABLES if name in environment)
    return {name: legible(environment[name]) for name in given}


def describe(ready: Ready, options: Options, environment: Mapping[str, str], **fields: Any) -> Manifest:
    """`fields` are the manifest's fields that do not come from the device."""
    info, time = ready.info, now()
    peak_gbps, peak_source = _roof(ready, options)
    return Manifest(
        run_id=new_run_id(time, info.soc if info.backend == "npu" else info.backend),
        time=time,
        options=asdict(options),
        backend=info.backend,
        soc=info.soc,
        family=info.family,
        device=info.index,
        l2_bytes=info.l2_bytes,
        memory_bytes=info.memory_bytes,
        peak_gbps=peak_gbps,
        peak_source=peak_source,
        measured_peak_gbps=ready.copy_gbps,
        compute_roofs=_compute_roofs(ready, options),
        method=info.method,
        method_version=METHOD_VERSION,
        settings=info.settings,
        libraries=info.libraries,
        library_digests=info.library_digests,
        code_digests=info.code_digests,
        environment=timing_environment(environment),
        health={"start": asdict(ready.health)},
        **{"host": this_host(), **info.versions, **fields},
    )


def require_same(stored: Manifest, current: Manifest) -> None:
    """Refuse to finish a run on anything but what it began on."""
    if changes := "; ".join(change.sentence for change in obstacles(stored, current)[:3]):
        raise InputError(
            f"--resume: run {stored.run_id} cannot go on here: {changes}. "
            "Resume it where it began, or start a new run"
        )


def device_of(manifest: Manifest) -> Device:
    """The device or devices that a run was measured on."""
    if manifest.devices:
        return parse_device(manifest.devices)
    return Device(manifest.backend or "auto", manifest.device or 0)
