"""Microbenchmarks for Huawei Ascend's aclnn operators.

The functions load on first use, so that `aclbench --help` and the worker do not pay for pandas.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from aclbench.errors import AclbenchError, DeviceError, InputError, NothingToDo, RunStopped
from aclbench.version import __version__

if TYPE_CHECKING:
    from aclbench.api.ab import ab
    from aclbench.api.accept import accept
    from aclbench.api.benchmark import benchmark, setup
    from aclbench.api.cases import cases
    from aclbench.api.check import check
    from aclbench.api.compare import compare
    from aclbench.api.doctor import doctor
    from aclbench.api.fit import fit
    from aclbench.api.history import history
    from aclbench.api.hotspots import hotspots
    from aclbench.api.import_runs import import_runs
    from aclbench.api.load import load, load_samples
    from aclbench.api.merge import merge
    from aclbench.api.ops import operators
    from aclbench.api.plot import plot
    from aclbench.api.profile import profile
    from aclbench.api.prune import prune
    from aclbench.api.record import record
    from aclbench.api.replay import replay
    from aclbench.api.report import write_report
    from aclbench.api.run import run
    from aclbench.api.runs import runs
    from aclbench.api.steps import steps

# Each other function is in the module of `api` that has its name.
_HOMES = {"load_samples": "load", "operators": "ops", "setup": "benchmark", "write_report": "report"}

__all__ = [
    "AclbenchError",
    "DeviceError",
    "InputError",
    "NothingToDo",
    "RunStopped",
    "__version__",
    "ab",
    "accept",
    "benchmark",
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
    "record",
    "replay",
    "run",
    "runs",
    "setup",
    "steps",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'aclbench' has no attribute {name!r}")
    return getattr(import_module(f"aclbench.api.{_HOMES.get(name, name)}"), name)


def __dir__() -> list[str]:
    return __all__
