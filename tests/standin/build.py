"""Compiles the stand-in on demand, into build/standin/<hash of the sources>/."""

import functools
import hashlib
import importlib.metadata
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCES = Path(__file__).parent / "src"
CACHE = Path(__file__).parents[2] / "build" / "standin"

_MODEL = ("arithmetic", "operators", "plan", "l2", "tensor", "settings")
_STATE = ("executor", "capture", "device", "memory", "call", "report", "profiler")
_RUNTIME_API = ("api_device", "api_memory", "api_streams", "api_capture", "api_profiler")
_API = ("api_operators", "api_meta", "api_torch", *_RUNTIME_API, "api_options", "api_dcmi")
RUNTIME = (*_RUNTIME_API, "unmodelled")


def unavailable() -> str | None:
    """Why the stand-in cannot be built on this machine, or None if it can."""
    if sys.platform != "linux":
        return "the stand-in CANN needs Linux"
    for tool in ("g++", "nm"):
        if not shutil.which(tool):
            return f"the stand-in CANN needs {tool}"
    for package in ("torch_npu", "filelock"):
        if not importlib.util.find_spec(package):
            return f"the stand-in CANN needs the Python package {package}"
    torch = importlib.util.find_spec("torch")
    if not torch or re.search(
        r"^cuda\b.*= ['\"]", Path(torch.origin).with_name("version.py").read_text(), re.M
    ):
        return "torch_npu needs a CPU build of torch"
    return None


@functools.cache
def built() -> Path:
    """The folder with the objects, libstandin.so (all shared state) and libtruth.so (the model alone)."""
    if reason := unavailable():
        raise RuntimeError(reason)
    sources = [path.read_bytes() for path in [Path(__file__), *sorted(SOURCES.iterdir())]]
    folder = CACHE / _digest(importlib.metadata.version("torch_npu"), sources)
    folder.mkdir(parents=True, exist_ok=True)
    with _lock(folder):
        if not (folder / "complete").exists():
            _build(folder)
            (folder / "complete").touch()
    return folder


@functools.cache
def exports(*objects: str) -> frozenset[str]:
    """The C functions that the objects define."""
    names = _symbols("--defined-only", "--extern-only", *(built() / f"{name}.o" for name in objects))
    return frozenset(name for name in names if re.match(r"acl|rt|dcmi|[A-Z][A-Za-z]+$", name))


def library(name: str, objects: Sequence[str], symbols: Iterable[str], needs: Sequence[Path] = ()) -> Path:
    """Links a library that exports only `symbols`."""
    listed = "".join(f"{symbol}; " for symbol in sorted(symbols))
    folder = built() / "libraries" / _digest(name, listed, objects, needs)
    with _lock(built()):
        if not (folder / name).exists():
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "exports").write_text(f"{{ {'global: ' if listed else ''}{listed}local: *; }};")
            inputs = [built() / f"{stem}.o" for stem in objects]
            script = f"-Wl,--version-script={folder / 'exports'}"
            _link(folder / name, script, *inputs, "-Wl,--no-as-needed", *needs, built() / "libstandin.so")
    return folder / name


def generated(name: str, source: str, helpers: Path) -> Path:
    """Links a library from C++ text and the sources in the folder `helpers`."""
    shared = built() / "generated" / _digest([path.read_bytes() for path in sorted(helpers.iterdir())])
    folder = shared / _digest(name, source)
    folder.mkdir(parents=True, exist_ok=True)
    with _lock(shared):
        if not (folder / name).exists():
            (folder / "generated.cpp").write_text(source)
            objects = {path: shared / f"{path.stem}.o" for path in helpers.glob("*.cpp")}
            objects[folder / "generated.cpp"] = folder / "generated.o"
            for path, target in objects.items():
                if not target.exists():
                    _run(*_compiler(), "-I", helpers, path, "-o", target)
            _link(folder / name, *objects.values(), built() / "libstandin.so")
    return folder / name


def _compiler() -> list[str | Path]:
    headers = _wheel() / "include" / "third_party" / "acl" / "inc"
    return ["g++", "-std=c++17", "-fPIC", "-Wall", "-isystem", headers, "-c"]


def _build(folder: Path) -> None:
    (folder / "unmodelled.cpp").write_text(_unmodelled_source())
    jobs = [(SOURCES / f"{name}.cpp", name, "-O2") for name in (*_MODEL, *_STATE)]
    jobs += [(SOURCES / f"{name}.cpp", name, "-O1") for name in (*_API, "truth")]
    jobs += [(SOURCES / "api_operators.cpp", "api_custom", '-DCALL_PREFIX="custom:"')]
    jobs += [(folder / "unmodelled.cpp", "unmodelled", "-O0")]

    def compile_one(source: Path, name: str, flag: str) -> None:
        _run(*_compiler(), flag, source, "-o", folder / f"{name}.o")

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for future in [pool.submit(compile_one, *job) for job in jobs]:
            future.result()
    _link(folder / "libstandin.so", *(folder / f"{name}.o" for name in (*_MODEL, *_STATE)))
    _link(folder / "libtruth.so", *(folder / f"{name}.o" for name in (*_MODEL, "truth")))


def _unmodelled_source() -> str:
    """A weak definition of each CANN symbol that the wheel binds at load time."""
    libraries = [_wheel() / "lib" / name for name in ("libtorch_npu.so", "libtensorpipe.so")]
    needed = _symbols("--dynamic", "--undefined-only", *filter(Path.exists, libraries))
    names = sorted(name for name in needed if re.fullmatch(r"(acl|rt[A-Z]|Msprof|Hccl)\w+", name))
    stubs = (
        f'__attribute__((weak)) int {name}() {{ return standin_unmodelled("{name}"); }}' for name in names
    )
    return "\n".join(['extern "C" {', "int standin_unmodelled(const char*);", *stubs, "}\n"])


def _link(target: Path, *arguments: str | Path) -> None:
    # Binding at load time keeps the dynamic linker out of the first timed call.
    flags = f"-Wl,-soname,{target.name},-rpath,$ORIGIN,-z,now,-z,defs,-Bsymbolic-functions"
    partial = target.with_suffix(".partial")
    _run("g++", "-shared", "-pthread", flags, *arguments, "-ldl", "-o", partial)
    partial.rename(target)


def _symbols(*arguments: str | Path) -> set[str]:
    return {line.split()[0] for line in _run("nm", "--portability", *arguments).splitlines() if line}


def _run(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return done.stdout


def _wheel() -> Path:
    return Path(importlib.util.find_spec("torch_npu").origin).parent


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _lock(folder: Path):
    from filelock import FileLock  # late, so that unavailable() can report its absence

    return FileLock(folder / "lock")
