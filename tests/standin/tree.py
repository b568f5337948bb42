"""Lays out the files of a CANN install."""

import platform
import re
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from . import build
from .catalogue import OPERATORS, symbols_of

if TYPE_CHECKING:
    from .card import Settings

CUSTOM_VENDOR = "customize"
MSPROF = "tools/profiler/bin/msprof"

# The library writes the table of kernels itself, so an export only puts it where torch_npu looks.
_EXPORT = """#!/bin/sh
for argument; do case $argument in --output=*) folder=${argument#--output=} ;; esac; done
[ "$1" = --export=on ] || exit 0
cd "$folder" && mkdir mindstudio_profiler_output && cd mindstudio_profiler_output || exit 1
echo '[{"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "Ascend Hardware"}}]' >msprof_1.json
cp ../device_0/data/kernels op_summary_1.csv
# torch_npu gives up unless its watcher has seen that table by the time that the export ends.
for try in $(seq 200); do grep -qs 'CANNTimelineParser finish' ../../logs/* && break; sleep 0.05; done
sleep 0.05
"""

_RESULTS = "uint64_t* workspaceSize, aclOpExecutor** executor"
_LAUNCH = "void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream"


def lay_out(root: Path, settings: "Settings") -> None:
    for name in ("lib64", "runtime", "compiler", "opp/vendors", "include/aclnnop", "reports", "state"):
        (root / name).mkdir(parents=True, exist_ok=True)
    _install_libraries(root, settings)
    _write_versions(root, settings.cann_version)
    _write_headers(root / "include" / "aclnnop", set(settings.missing))
    if settings.msprof:
        _install_msprof(root)


def _install_msprof(root: Path) -> None:
    """torch_npu also wants to see msprof's own script."""
    for path in (root / MSPROF, root / "tools/profiler/profiler_tool/analysis/msprof/msprof.py"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o750)
    (root / MSPROF).write_text(_EXPORT)


def custom_package(root: Path, how: str) -> Path:
    return root / ("opp/vendors" if how == "config" else "custom") / CUSTOM_VENDOR


def _release(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d+", version)[:2])


def _install_libraries(root: Path, settings: "Settings") -> None:
    missing = set(settings.missing)
    if _release(settings.cann_version) < (8, 5):
        missing.add("aclsysGetVersionStr")
    if _release(settings.cann_version) < (8, 1):
        missing |= build.exports("api_capture")

    def install(name, objects=(), symbols=None, needs=()) -> Path:
        symbols = build.exports(*objects) if symbols is None else symbols
        linked = build.library(name, objects, set(symbols) - missing, needs)
        shutil.copy(linked, root / "lib64")
        return linked

    # A copy, not a link: the library finds its card by its own path.
    shutil.copy(build.built() / "libstandin.so", root / "lib64")
    runtime = install("libascendcl.so", build.RUNTIME)
    meta = install("libnnopbase.so", ["api_meta", "api_torch"], needs=[runtime])
    install("libacl_op_compiler.so", ["api_options"], ["aclSetCompileopt"], [runtime])
    install("libhccl.so", ["api_options"], ["HcclSetConfig"])
    for name in ("ge_runner", "graph", "acl_tdt_channel", "msprofiler", "ascend_hal"):
        install(f"lib{name}.so", symbols=[])
    if settings.dcmi:
        install("libdcmi.so", ["api_dcmi"])

    if settings.layout == "single":
        install("libopapi.so", ["api_operators"], needs=[meta])
    else:
        nn = {symbol for op, info in OPERATORS.items() if info.library == "nn" for symbol in symbols_of(op)}
        install("libopapi_nn.so", ["api_operators"], nn, [meta])
        install("libopapi_math.so", ["api_operators"], build.exports("api_operators") - nn, [meta])

    if settings.custom:
        folder = custom_package(root, settings.custom) / "op_api" / "lib"
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(build.library("libcust_opapi.so", ["api_custom"], symbols_of("Tanh"), [meta]), folder)
    if settings.custom == "config":
        (root / "opp/vendors/config.ini").write_text(f"load_priority={CUSTOM_VENDOR}\n")


def _write_versions(root: Path, version: str) -> None:
    arch = platform.machine()
    (root / f"{arch}-linux").mkdir(exist_ok=True)
    (root / f"{arch}-linux" / "ascend_toolkit_install.info").write_text(
        f"package_name=Ascend-cann-toolkit\nversion={version}\narch={arch}\nos=linux\npath={root}\n"
    )
    # As in CANN 8.1, `Version` is an internal number and the release is in `version_dir`.
    (root / "opp" / "version.info").write_text(f"Version=7.7.0.1.238\nversion_dir={version}\n")


def _write_headers(folder: Path, missing: set[str]) -> None:
    for op, signature in OPERATORS.items():
        parameters = (
            f"const aclTensor* self{signature.between}, aclTensor* out, {_RESULTS}",
            _LAUNCH,
            f"aclTensor* selfRef{signature.between}, {_RESULTS}",
            _LAUNCH,
        )
        lines = [
            f"ACLNN_API aclnnStatus {symbol}({listed});\n"
            for symbol, listed in zip(symbols_of(op), parameters, strict=True)
            if symbol not in missing
        ]
        if lines:
            (folder / f"aclnn_{signature.header}.h").write_text("".join(lines))
