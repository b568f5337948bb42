"""The arguments of the commands that measure, parsed, and the start of a stored run.

pandas and pyarrow are imported only where they are needed, so that they load while the worker loads torch.
"""

from __future__ import annotations

import importlib
import inspect
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

from aclbench.errors import InputError
from aclbench.messages import Ready
from aclbench.model import Case
from aclbench.runner.options import Device, Labels, Options, parse_device, parse_labels, parse_options
from aclbench.runner.plan import libraries_of
from aclbench.sweep.arguments import Target, build_sweep
from aclbench.sweep.expand import expand
from aclbench.sweep.shards import Shard, parse_shard

if TYPE_CHECKING:
    from aclbench.store.reader import PathLike
    from aclbench.store.writer import RunWriter


@dataclass(frozen=True)
class Work:
    """The cases of a run, and how its manifest describes where they came from."""

    cases: Sequence[Case]
    sweep: dict[str, Any]
    shard: dict[str, Any] | None = None

    @property
    def operators(self) -> Sequence[Any]:
        """The definitions of the user's own."""
        return tuple(self.sweep.get("operators", ()))

    def only(self, ids: Collection[str]) -> Work | None:
        cases = [case for case in self.cases if case.id in ids]
        return replace(self, cases=cases, shard=None) if cases else None


@dataclass(frozen=True)
class Request:
    """`options` holds only what was given."""

    targets: Sequence[Target] = ()
    flags: Mapping[str, Any] = field(default_factory=dict)
    shard: Shard | None = None
    device: Device | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    results: PathLike | None = None
    plots: PathLike | None = None
    progress: bool = False

    @property
    def names_cases(self) -> bool:
        """Beyond a shard and operator files, which with --resume only pick a run and allow its code."""
        return bool(self.targets) or any(v is not None for k, v in self.flags.items() if k != "ops_file")

    def work(self) -> Work:
        sweep = build_sweep(self.targets, self.flags)
        cases, described = expand(sweep), {**asdict(sweep), "tries_undocumented": sweep.tries_undocumented}
        if self.shard is None:
            return Work(cases, described)
        return Work(list(filter(self.shard.holds, cases)), described, self.shard.describe(cases))


def make_request(
    targets: Sequence[Target | Sequence[Target]] | None,
    *,
    dtype: Any = None,
    shape: Any = None,
    numel: Any = None,
    inplace: Any = None,
    layout: Any = None,
    cache: Any = None,
    attr: Any = None,
    ops_file: Target | Sequence[Target] | None = None,
    shard: str | Sequence[int] | None = None,
    device: str | None = None,
    label: Labels = None,
    timeout: str | float | None = None,
    budget: str | float | None = None,
    peak_gbps: float | None = None,
    seed: int | None = None,
    filler: str | None = None,
    results: PathLike | None = None,
    plots: PathLike | None = None,
    progress: bool = False,
) -> Request:
    axes = {"dtype": dtype, "shape": shape, "numel": numel, "inplace": inplace, "layout": layout}
    return Request(
        targets=[
            t for given in targets or () for t in ([given] if isinstance(given, str | os.PathLike) else given)
        ],
        flags={**axes, "cache": cache, "attr": attr, "ops_file": ops_file},
        shard=None if shard is None else parse_shard(shard),
        device=None if device is None else parse_device(device),
        options=parse_options(timeout, budget, peak_gbps, seed, filler),
        labels=parse_labels(label),
        results=results,
        plots=plots,
        progress=progress,
    )


def request_of(arguments: Mapping[str, Any], **instead: Any) -> Request:
    """From a command's own arguments, of which it takes those that `make_request` has by name."""
    names = inspect.signature(make_request).parameters
    return make_request(**{name: value for name, value in {**arguments, **instead}.items() if name in names})


def prepare_folders(request: Request) -> None:
    from aclbench.store.reader import results_folder
    from aclbench.store.writer import require_writable

    require_writable(results_folder(request.results), "--results")
    if request.plots is not None:
        require_writable(results_folder(request.plots), "--plots")
    importlib.import_module("pandas")  # now, rather than beside a measurement


def start_run(
    request: Request,
    work: Work,
    ready: Ready,
    environment: Mapping[str, str],
    labels: Mapping[str, str],
    **fields: Any,
) -> RunWriter:
    """Store a new run. `labels` add to the request's, and `fields` to the manifest."""
    from aclbench.runner.provenance import describe
    from aclbench.store.reader import results_folder
    from aclbench.store.writer import RunWriter

    fields |= {"labels": {**request.labels, **labels}, "sweep": work.sweep, "shard": work.shard}
    manifest = describe(ready, Options(**request.options), environment, cases=len(work.cases), **fields)
    manifest.libraries = libraries_of(work.cases, manifest.libraries)
    if request.device and request.device.several:
        manifest.device, manifest.devices = None, str(request.device)
    folder = results_folder(request.results)
    try:
        return RunWriter.create(folder, manifest, work.cases)
    except OSError as error:
        raise InputError(
            f'--results: cannot write to "{folder}" ({error.strerror}); make room there'
        ) from None
