"""Microbenchmarks for Huawei Ascend's aclnn operators.

The functions load on first use, so that `aclbench --help` and the worker do not pay for pandas.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from aclbench.errors import AclbenchError, DeviceError, InputError, NothingToDo, RunStopped
from aclbench.version import __version__

if TYPE_CHECKING:
    from aclbench.api.browsing import load, load_samples, plot, runs
    from aclbench.api.measuring import run

_HOMES = {
    "ab": "pairing",
    "accept": "tracking",
    "check": "tracking",
    "compare": "comparing",
    "doctor": "examining",
    "fit": "comparing",
    "history": "tracking",
    "import_runs": "importing",
    "prune": "tracking",
    "write_report": "reporting",
    "load": "browsing",
    "load_samples": "browsing",
    "merge": "merging",
    "plot": "browsing",
    "run": "measuring",
    "runs": "browsing",
}

__all__ = [
    "AclbenchError",
    "DeviceError",
    "InputError",
    "NothingToDo",
    "RunStopped",
    "__version__",
    "load",
    "load_samples",
    "plot",
    "run",
    "runs",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'aclbench' has no attribute {name!r}")
    return getattr(import_module(f"aclbench.api.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
