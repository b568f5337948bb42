"""A user's reference, or another function that is named as `module:function`.

It will import torch, so only the worker loads it. Beforehand, this module tries it in a process of its own.
"""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import json
import os
import subprocess
import sys
import zlib
from collections.abc import Callable, Sequence
from functools import cache, reduce
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from aclbench.errors import InputError, quote

_IMPORT_S = 300  # as for the worker: torch from a cold network drive can take minutes


class NamedFunction(NamedTuple):
    reference: str
    folder: str
    arguments: Sequence[str]
    place: str
    noun: str = "reference"


@cache
def _module(name: str, folder: str) -> ModuleType:
    """A file beside the YAML comes first, under a name of its own, since two folders may each have one."""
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
    found: Any = reduce(getattr, function.split("."), _module(module, folder))
    return found  # type: ignore[no-any-return]


def _problem(wanted: NamedFunction) -> str | None:
    try:
        function = load(wanted.reference, wanted.folder)
    except (Exception, SystemExit) as error:
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if missing == "torch":  # a dry run needs none, and a real one will say so itself
            return None
        own = missing and f"{wanted.reference.partition(':')[0]}.".startswith(f"{missing}.")
        remedy = (
            "put the module beside this file, or on PYTHONPATH" if own else "correct the name or the module"
        )
        return f"cannot be loaded ({type(error).__name__}: {error}); {remedy}"
    if not callable(function):
        return "is not a function; name one"
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):  # torch's own functions do not tell
        return None
    try:
        signature.bind(*wanted.arguments)
    except TypeError:
        return f"takes ({', '.join(signature.parameters)}); make it take ({', '.join(wanted.arguments)})"
    return None


def require_loadable(references: Sequence[NamedFunction]) -> None:
    """Refuse the first reference that does not import, or that takes other arguments."""
    if not references:
        return
    environment = {**os.environ, "TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}
    # The same path as ours, less the working folder, which `-c` would put before the standard library.
    path = [entry for entry in sys.path if entry]
    program = f"import sys; sys.path[:] = {path!r}; import {__name__} as m; m.answer()"
    try:
        asked = json.dumps(references).encode()
        out = subprocess.run(
            [sys.executable, "-c", program],
            input=asked,
            capture_output=True,
            env=environment,
            timeout=_IMPORT_S,
        ).stdout
    except subprocess.TimeoutExpired as late:
        out = late.stdout or b""
    answers = [json.loads(line) for line in out.splitlines()]
    answers.append("crashes or hangs Python when it is imported; correct its module")
    for wanted, problem in zip(references, answers, strict=False):
        if problem:
            raise InputError(f"{wanted.place}: the {wanted.noun} {quote(wanted.reference)} {problem}")


def answer() -> None:
    """The other process: a line for each reference. What a module prints goes to standard error."""
    with os.fdopen(os.dup(1), "w") as answers:
        os.dup2(2, 1)
        for wanted in json.load(sys.stdin):
            print(json.dumps(_problem(NamedFunction(*wanted))), file=answers, flush=True)
