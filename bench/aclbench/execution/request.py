"""The arguments of the commands that measure, parsed, and the cases that they stand for.

pandas and pyarrow are imported only where they are needed, so that they load while the worker loads torch.
"""

from __future__ import annotations

import importlib
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from aclbench.errors import at
from aclbench.interpreter import Interpreter
from aclbench.model import THROUGH_TORCH, Case, default_impl
from aclbench.ops.catalogue import Catalogue
from aclbench.options import (
    DEFINING_FLAGS,
    FLAGS,
    SWEEP_FLAGS,
    Device,
    Options,
    parse_device,
    parse_labels,
    parse_options,
    taking_flags,
)
from aclbench.own.benchmarks import Benchmark
from aclbench.own.build import catalogue_of
from aclbench.runner.plan import why_absent, why_unsupported
from aclbench.runner.standby import Standby
from aclbench.socs import parse_soc
from aclbench.store.sweeps import StoredSweep
from aclbench.sweep.arguments import Named, build_sweep
from aclbench.sweep.expand import expand, planned_steps
from aclbench.sweep.shards import Shard, parse_shard
from aclbench.sweep.spec import Sweep

if TYPE_CHECKING:
    from aclbench.store.reader import PathLike


@dataclass(frozen=True)
class Plan:
    """The cases of a run, and how its manifest describes where they came from."""

    cases: Sequence[Case]
    sweep: StoredSweep
    shard: dict[str, Any] | None = None

    @cached_property
    def catalogue(self) -> Catalogue:
        return catalogue_of(self.sweep.operators, self.sweep.code)

    def on(self, backend: str | None) -> Plan:
        """With the backend's default implementation unnamed, as ids have it."""
        default = default_impl(backend)
        cases = (c.work if c.impl == default and not self.catalogue[c.op].impls else c for c in self.cases)
        return replace(self, cases=list(dict.fromkeys(cases)))

    def why_unsupported(self, case: Case, backend: str | None, family: str | None) -> str | None:
        return why_absent(case, backend, family, self.catalogue) or why_unsupported(
            case, family, self.sweep.tries_undocumented, self.catalogue
        )

    def own_libraries(self, libraries: Mapping[str, str | None]) -> dict[str, str | None]:
        """The library behind each entry point of these cases' operators, out of the whole catalogue's."""
        operators = (self.catalogue[name] for name in {case.op for case in self.cases})
        used = {
            entry.api
            for op in operators
            if not (op.impls or op.calling.through_torch)
            for entry in op.entry_points
        }
        return {api: library for api, library in libraries.items() if api in used or api == THROUGH_TORCH}

    @property
    def is_a_turn(self) -> bool:
        """One case of a user's function, as its author runs it after each edit."""
        return bool(self.sweep.code) and len({case.work for case in self.cases}) == 1

    def only(self, ids: Collection[str]) -> Plan | None:
        cases = [case for case in self.cases if case.id in ids]
        return replace(self, cases=cases, shard=None) if cases else None


@dataclass(frozen=True)
class Request:
    """`options` holds only what was given."""

    targets: Sequence[Named] = ()
    flags: Mapping[str, Any] = field(default_factory=dict)
    shard: Shard | None = None
    device: Device | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    results: PathLike | None = None
    plots: PathLike | None = None
    progress: bool = False
    resume: PathLike | bool | None = None
    cluster: str | None = None
    soc: str | None = None
    standby: Standby | None = None

    @property
    def names_cases(self) -> bool:
        """Beyond a shard and operator files, which with --resume only pick a run and allow its code."""
        return bool(self.targets) or any(
            v is not None for k, v in self.flags.items() if k not in DEFINING_FLAGS
        )

    @property
    def socs(self) -> list[str]:
        with at("--soc"):
            return [] if self.soc is None else [parse_soc(name)[0] for name in self.soc.split(",")]

    def options_for(self, plan: Plan) -> Options:
        tapped = any(case.impl or plan.catalogue[case.op].calling.through_torch for case in plan.cases)
        return replace(Options(**self.options), tapped=tapped)

    @cached_property
    def sweep(self) -> Sweep:
        """Built once, since that reads files, tries the user's Python, and may warn."""
        return build_sweep(self.targets, self.flags, self.standby.interpreter if self.standby else None)

    def plan(self, interpreter: Interpreter | None = None) -> Plan:
        """`interpreter` is where the user's Python is tried, if not in our own."""
        sweep = build_sweep(self.targets, self.flags, interpreter) if interpreter else self.sweep
        cases, steps = expand(sweep), planned_steps(sweep)
        described = StoredSweep(**asdict(sweep), tries_undocumented=sweep.tries_undocumented, steps=steps)
        if self.shard is None:
            return Plan(cases, described)
        return Plan(list(filter(self.shard.holds, cases)), described, self.shard.describe(cases))


def make_request(
    targets: Iterable[Named | Sequence[Named]], flags: Mapping[str, Any], **rest: Any
) -> Request:
    """`flags` are those of `options.FLAGS`, as text or as Python values. `rest` are further fields."""
    if unknown := flags.keys() - FLAGS.keys():
        raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")
    shard, device = flags.get("shard"), flags.get("device")
    return Request(
        targets=[
            t
            for given in targets
            for t in ([given] if isinstance(given, str | os.PathLike | Benchmark | Mapping) else given)
        ],
        flags={flag.name: flags.get(flag.name) for flag in SWEEP_FLAGS},
        shard=None if shard is None else parse_shard(shard),
        device=None if device is None else parse_device(device),
        options=parse_options(flags),
        labels=parse_labels(flags.get("label")),
        **rest,
    )


def prepare_folders(request: Request) -> None:
    from aclbench.store.reader import results_folder
    from aclbench.store.writer import require_writable

    require_writable(results_folder(request.results), "--results")
    if request.plots is not None:
        require_writable(results_folder(request.plots), "--plots")
    importlib.import_module("pandas")  # now, rather than beside a measurement


# Spells out `**flags` for `help` and for editors.
with_flags = taking_flags(lambda flag: Any, FLAGS.values())
