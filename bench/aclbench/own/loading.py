"""Loading a user's function that is named as `module:function`. It will import torch."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
import zlib
from collections.abc import Callable
from functools import cache, reduce
from pathlib import Path
from types import ModuleType
from typing import Any


@cache
def load_module(name: str, folder: str) -> ModuleType:
    """A file in `folder` comes first, under a name of its own, since two folders may each have one."""
    if folder not in sys.path:
        sys.path.append(folder)
    path = Path(folder, f"{name}.py")
    spec = importlib.util.spec_from_file_location(f"{name}_{zlib.crc32(os.fsencode(folder)):x}", path)
    if not (path.is_file() and spec and spec.loader):
        return importlib.import_module(name)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def load(reference: str, folder: str) -> Callable[..., Any]:
    module, _, function = reference.partition(":")
    found: Any = reduce(getattr, filter(None, function.split(".")), load_module(module, folder))
    return found  # type: ignore[no-any-return]
