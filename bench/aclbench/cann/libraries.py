"""Finding C functions in CANN's libraries."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Sequence
from ctypes import c_char_p, c_int, c_void_p
from typing import Any


class _SymbolInfo(ctypes.Structure):
    _fields_ = (("file", c_char_p), ("base", c_void_p), ("name", c_char_p), ("address", c_void_p))


def declare(address: int, result: Any, *parameters: Any) -> Any:
    """A callable with full prototypes; ctypes' default would cut pointers to 32 bits."""
    return ctypes.CFUNCTYPE(result, *parameters)(address)


def _loader() -> ctypes.CDLL:
    loader = ctypes.CDLL("libdl.so.2")
    for name, result, parameters in (
        ("dlopen", c_void_p, (c_char_p, c_int)),
        ("dlsym", c_void_p, (c_void_p, c_char_p)),
        ("dladdr", c_int, (c_void_p, ctypes.POINTER(_SymbolInfo))),
        ("dlerror", c_char_p, ()),
    ):
        function = getattr(loader, name)
        function.restype, function.argtypes = result, parameters
    return loader


class Libraries:
    """Loads each library when it is first searched, binding lazily as torch_npu does (ctypes would not)."""

    def __init__(self) -> None:
        self._loader = _loader()
        self._handles: dict[str, int | None] = {}
        self.unloadable: dict[str, str] = {}

    def _handle(self, library: str) -> int | None:
        if library not in self._handles:
            self._handles[library] = self._loader.dlopen(os.fsencode(library), os.RTLD_LAZY)
            if not self._handles[library]:
                problem = os.fsdecode(self._loader.dlerror() or b"")
                if not problem.startswith(f"{library}: cannot open shared object file"):
                    self.unloadable[library] = problem
        return self._handles[library]

    def find(self, symbols: Sequence[str], libraries: Sequence[str]) -> list[int] | None:
        """The addresses from the first library that has all the symbols."""
        for library in libraries:
            if handle := self._handle(library):
                addresses = [self._loader.dlsym(handle, symbol.encode()) for symbol in symbols]
                if all(addresses):
                    return addresses
        return None

    def file_of(self, address: int) -> str:
        """The file that defines a symbol, which may be a dependency of the one that was searched."""
        info = _SymbolInfo()
        self._loader.dladdr(address, ctypes.byref(info))
        return os.path.realpath(os.fsdecode(info.file or b"?"))
