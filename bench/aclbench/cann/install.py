"""A CANN install as its files and variables describe it. Nothing here loads a library."""

from __future__ import annotations

import hashlib
import os
import platform
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

_DEFAULT_ROOTS = ("/usr/local/Ascend/cann", "/usr/local/Ascend/ascend-toolkit/latest")
_DRIVER_INFO = Path("/usr/local/Ascend/driver/version.info")
CUSTOM_LIBRARY = "op_api/lib/libcust_opapi.so"
_SUBSETS = ("ops_infer", "ops_train", "math", "sparse", "fft", "rand")
# What the compiler of CANN 8.1 declares, beside NumPy. The extra `cann8` installs the same.
COMPILER_PACKAGES = ("attrs", "cloudpickle", "decorator", "ml-dtypes", "psutil", "scipy", "tornado")


def _setting(path: Path, key: str) -> str | None:
    try:
        text = path.read_text(errors="replace")
    except OSError:
        return None
    match = re.search(rf"^\s*{key}\s*=\s*(\S.*?)\s*$", text, re.MULTILINE)
    return match[1].strip('"') if match else None


def _is_trusted(path: Path) -> bool:
    """torch_npu passes over a custom library that belongs to another user who is not root."""
    return os.path.isfile(path) and path.stat().st_uid in (0, os.getuid())


@dataclass(frozen=True)
class Install:
    root: Path
    opp: Path
    custom_packages: tuple[Path, ...]

    @property
    def version(self) -> str | None:
        # `Version=` in opp/version.info is a component's number, such as 7.7.0.1.238 in CANN 8.1.RC1.
        name = "ascend_toolkit_install.info"
        for path in (self.root / f"{platform.machine()}-linux" / name, self.root / name):
            if version := _setting(path, "version"):
                return version
        return _setting(self.opp / "version.info", "version_dir")

    def operator_libraries(self) -> list[str]:
        """Where torch_npu looks for an operator, in its order, so that we time what a model would call."""
        vendors = (_setting(self.opp / "vendors/config.ini", "load_priority") or "").split(",")
        packages = [*self.custom_packages, *(self.opp / "vendors" / v.strip() for v in vendors if v.strip())]
        custom = [path for package in packages if _is_trusted(path := package / CUSTOM_LIBRARY)]
        split = (self.root / "lib64").glob("libopapi_*.so")
        whole = ["libopapi.so", *(f"libaclnn_{subset}.so" for subset in _SUBSETS)]
        return [*map(str, (*custom, *split)), *whole]

    def header_folders(self, library: str) -> list[Path]:
        """Where the declarations of a library's operators may be, the most telling place first."""
        built_in = [
            self.root / "include/aclnnop",
            self.opp / "built-in/op_impl/ai_core/tbe/op_api/include/aclnnop",
        ]
        path = Path(library)
        return [path.parent.parent / "include", *built_in] if is_custom(library) else built_in

    def library_files(self, environment: Mapping[str, str]) -> list[Path]:
        """The operator libraries that exist, in the order of the search."""
        folders = [*filter(None, environment.get("LD_LIBRARY_PATH", "").split(":")), str(self.root / "lib64")]
        found = (
            next((path for folder in folders if os.path.isfile(path := Path(folder, name))), None)
            for name in self.operator_libraries()
        )
        return [path.resolve() for path in found if path]


def is_custom(library: str) -> bool:
    return "libcust_opapi" in os.path.basename(library)


def build_digest(library: str) -> str:
    """Of every binary in a custom library's package, since a rebuilt kernel leaves the library as it was."""
    folder, digest = Path(library).parent, hashlib.sha256()
    package = folder.parent.parent if library.endswith(CUSTOM_LIBRARY) else None
    for path in sorted(package.rglob("*")) if package else [Path(library)]:
        if path.suffix in (".so", ".o"):
            with suppress(OSError):  # what we cannot read, the runtime cannot load
                digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


def find_install(environment: Mapping[str, str]) -> Install | None:
    """The install that `set_env.sh` has selected."""
    root = environment.get("ASCEND_HOME_PATH")
    if not root or not os.path.isdir(root):
        return None
    custom = environment.get("ASCEND_CUSTOM_OPP_PATH", "").split(":")
    opp = environment.get("ASCEND_OPP_PATH") or Path(root, "opp")
    return Install(Path(root), Path(opp), tuple(Path(entry) for entry in custom if entry))


def why_no_install(environment: Mapping[str, str]) -> str:
    if root := environment.get("ASCEND_HOME_PATH"):
        return f'ASCEND_HOME_PATH is "{root}", which is no folder; source the set_env.sh of a CANN install'
    for root in _DEFAULT_ROOTS:
        if os.path.isdir(root):
            return f"CANN is in {root} but ASCEND_HOME_PATH is not set; source its set_env.sh"
    return "no CANN was found (ASCEND_HOME_PATH is not set); install CANN and source its set_env.sh"


def driver_version() -> str | None:
    return _setting(_DRIVER_INFO, "Version")


def visible_devices(environment: Mapping[str, str]) -> list[int] | None:
    """The ids that the runtime takes from ASCEND_RT_VISIBLE_DEVICES, which stops silently at a bad one."""
    text = environment.get("ASCEND_RT_VISIBLE_DEVICES")
    if text is None:
        return None
    ids: list[int] = []
    for item in text.split(","):
        if not (item.isascii() and item.isdigit()) or (ids and int(item) <= ids[-1]):
            break
        ids.append(int(item))
    return ids


def card_id(index: int, environment: Mapping[str, str]) -> int:
    """The host's id for the device that a process calls `index`."""
    visible = visible_devices(environment)
    return visible[index] if visible and index < len(visible) else index


def is_switched_on(environment: Mapping[str, str], name: str) -> bool:
    return environment.get(name, "").strip() not in ("", "0")


def package_version(package: str) -> str | None:
    """The version of a Python package, without importing it."""
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def release(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


def compiler_remedy() -> str:
    """For error 500001, which torch_npu gets when CANN's Python compiler fails as a card is opened."""
    missing = [package for package in COMPILER_PACKAGES if not package_version(package)]
    return (
        f"CANN's Python compiler needs NumPy below 2 on CANN 8 (this is {package_version('numpy')}) and the "
        f"packages {', '.join(COMPILER_PACKAGES)} (missing: {', '.join(missing) or 'none'}). Source CANN's "
        "set_env.sh, and run `pip install '.[cann8]'` in aclbench's folder"
    )


def log_files(environment: Mapping[str, str], pid: int) -> str:
    """A glob for a process's log, by the rule of plog_file_mgr.c in hicann/runtime."""
    work = environment.get("ASCEND_WORK_PATH")
    folder = environment.get("ASCEND_PROCESS_LOG_PATH") or (f"{work}/log" if work else "~/ascend/log")
    return f"{folder.rstrip('/')}/*/plog/plog-{pid}_*.log"
