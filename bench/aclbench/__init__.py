"""Microbenchmarks for Huawei Ascend's aclnn operators.

The functions load on first use, so that `aclbench --help` and the worker do not pay for pandas.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from aclbench.errors import AclbenchError, DeviceError, InputError, NothingToDo, RunStopped
from aclbench.version import __version__

if TYPE_CHECKING:
    from aclbench.api.browsing import load, load_samples, plot, runs
    from aclbench.api.catalogue import operators
    from aclbench.api.comparing import compare, fit
    from aclbench.api.examining import doctor
    from aclbench.api.importing import cases, hotspots, import_runs
    from aclbench.api.measuring import run
    from aclbench.api.merging import merge
    from aclbench.api.pairing import ab
    from aclbench.api.profiling import profile
    from aclbench.api.reporting import write_report
    from aclbench.api.tracking import accept, check, history, prune

_HOMES = {
    "ab": "pairing",
    "accept": "tracking",
    "cases": "importing",
    "check": "tracking",
    "compare": "comparing",
    "doctor": "examining",
    "fit": "comparing",
    "history": "tracking",
    "hotspots": "importing",
    "import_runs": "importing",
    "load": "browsing",
    "load_samples": "browsing",
    "merge": "merging",
    "operators": "catalogue",
    "plot": "browsing",
    "profile": "profiling",
    "prune": "tracking",
    "run": "measuring",
    "runs": "browsing",
    "write_report": "reporting",
}

__all__ = [
    "AclbenchError",
    "DeviceError",
    "InputError",
    "NothingToDo",
    "RunStopped",
    "__version__",
    "ab",
    "accept",
    "cases",
    "check",
    "compare",
    "doctor",
    "fit",
    "history",
    "hotspots",
    "import_runs",
    "load",
    "load_samples",
    "merge",
    "operators",
    "plot",
    "profile",
    "prune",
    "run",
    "runs",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'aclbench' has no attribute {name!r}")
    return getattr(import_module(f"aclbench.api.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
