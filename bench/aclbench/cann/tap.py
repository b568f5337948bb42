"""The tap: a small library between torch_npu and CANN, which times the two C calls as torch_npu makes them.

torch_npu asks the custom packages of ASCEND_CUSTOM_OPP_PATH for each symbol first, and reads that variable
once, as it is imported. So the tap is on the path only for that long, and CANN's own loader never meets it.
"""

from __future__ import annotations

import ctypes
import hashlib
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import c_char_p, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import NamedTuple

from aclbench.cann.install import CUSTOM_LIBRARY, Install
from aclbench.cann.libraries import Libraries
from aclbench.errors import first_line

_VARIABLE = "ASCEND_CUSTOM_OPP_PATH"
_SOURCE = Path(__file__).with_suffix(".c")
_KEPT = 256  # as in the source


class NoTap(Exception):
    """Says why the library cannot be had."""


class _Tally(ctypes.Structure):
    _fields_ = (
        *((name, c_uint64) for name in ("query_ns", "launch_ns", "workspace_bytes", "launches", "uncached")),
        ("can_use_cache", c_void_p),
        ("launched", c_uint32 * _KEPT),
    )


class Tapped(NamedTuple):
    """The sums over the aclnn calls that one call of torch made."""

    apis: list[str]
    query_us: float
    launch_us: float
    workspace_bytes: int


def source(apis: Sequence[str]) -> str:
    """Only those that exist are exported, since torch_npu chooses a version by the symbols that it finds."""
    return "\n".join(
        [
            _SOURCE.read_text(),
            f"struct entry aclbench_entries[{len(apis) + 1}];",
            f'const char* aclbench_apis = "{" ".join(apis)}";',
            *(f"ENTRY({number}, {api})" for number, api in enumerate(apis)),
        ]
    )


def _cache() -> Path:
    """Whoever can write there chooses the code that a worker runs."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "aclbench")
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if (status := folder.stat()).st_uid != os.geteuid() or status.st_mode & 0o022:
        raise NoTap(f"others can write to {folder}; make it yours alone, or set XDG_CACHE_HOME")
    if ":" in str(folder):
        raise NoTap(f"{folder} has a colon, which parts a path of folders; set XDG_CACHE_HOME")
    return folder.resolve()


def _compile(text: str, target: Path) -> None:
    compiler = shlex.split(os.environ.get("CC") or "cc")
    target.parent.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:  # several cards' workers may build at once
        made = Path(folder, "tap.so")
        command = [*compiler, "-shared", "-fPIC", "-O0", "-x", "c", "-", "-o", str(made)]
        try:
            done = subprocess.run(command, input=text, capture_output=True, text=True, errors="replace")
        except OSError:
            raise NoTap(f"there is no C compiler {compiler[0]}; install gcc, or set CC") from None
        if done.returncode:
            raise NoTap(f"{compiler[0]} fails ({done.stderr.strip()[:300]}); repair it, or set CC")
        made.chmod(0o500)
        made.replace(target)


def _package(install: Install) -> Path:
    """Built once for each state of the install's libraries."""
    files = install.library_files(os.environ)
    state = [(file, (status := file.stat()).st_size, status.st_ctime_ns, status.st_ino) for file in files]
    key = hashlib.sha256(repr((state, os.uname().machine)).encode() + _SOURCE.read_bytes()).hexdigest()[:16]
    if not ((package := _cache() / f"tap-{key}") / CUSTOM_LIBRARY).exists():
        from aclbench.cann.symbols import entry_points

        apis = (api for file in files for api in entry_points(file) if re.fullmatch(r"\w+", api, re.ASCII))
        _compile(source(sorted(set(apis))), package / CUSTOM_LIBRARY)
    return package


class Tap:
    def __init__(self, install: Install) -> None:
        try:
            self._install, self._package = install, _package(install)
            self._library = ctypes.CDLL(str(self._package / CUSTOM_LIBRARY))
        except (OSError, RuntimeError) as error:
            raise NoTap(f"it cannot be built or loaded ({first_line(error)}); set XDG_CACHE_HOME") from None
        self._tally = _Tally.in_dll(self._library, "aclbench_tally")
        self._apis = (c_char_p.in_dll(self._library, "aclbench_apis").value or b"").decode().split()

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Import torch_npu inside. Each entry point then leads to the library that it would have taken."""
        before = os.environ.get(_VARIABLE)
        os.environ[_VARIABLE] = ":".join(filter(None, (str(self._package), before)))
        try:
            yield
        finally:
            os.environ.pop(_VARIABLE)
            os.environ.update({} if before is None else {_VARIABLE: before})
        libraries, order = Libraries(), self._install.operator_libraries()
        entries = ((c_void_p * 2) * len(self._apis)).in_dll(self._library, "aclbench_entries")
        for entry, api in zip(entries, self._apis, strict=True):
            entry[:] = libraries.find([f"{api}GetWorkspaceSize", api], order) or (None, None)
        (self._tally.can_use_cache,) = libraries.find(["CanUsePTACache"], order) or [0]

    def begin(self, uncached: bool) -> None:
        """With `uncached`, torch_npu makes every query, which its own cache would spare it."""
        tally = self._tally
        tally.query_ns = tally.launch_ns = tally.workspace_bytes = tally.launches = 0
        tally.uncached = uncached

    def end(self) -> Tapped:
        tally, self._tally.uncached = self._tally, False
        apis = dict.fromkeys(self._apis[number] for number in tally.launched[: min(tally.launches, _KEPT)])
        return Tapped(list(apis), tally.query_ns / 1000, tally.launch_ns / 1000, tally.workspace_bytes)
