"""`run --cluster`: the sweep once for each SoC of a Ray cluster, stored here.

Modules that import Ray are imported only after the cluster has been joined.
"""

from __future__ import annotations

import logging
import secrets
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from aclbench.api.browsing import rows_of, save_plots
from aclbench.api.comparing import load_sides, save_comparison
from aclbench.api.request import Request, Work, prepare_folders, start_run
from aclbench.api.resuming import cases_to_resume, operators_to_resume, options_to_resume, run_to_resume
from aclbench.cluster.joining import joined, parse_address
from aclbench.cluster.parcel import Parcel
from aclbench.cluster.socs import is_one_of
from aclbench.errors import FINDING, InputError, RunStopped, at, quote
from aclbench.model import Case
from aclbench.ops.calls import effort
from aclbench.ops.custom import using
from aclbench.runner.execute import Execution, deadline_of
from aclbench.runner.options import Device, Options
from aclbench.runner.plan import libraries_of
from aclbench.runner.progress import Progress
from aclbench.runner.provenance import describe
from aclbench.runner.supervisor import DeviceGone
from aclbench.socs import parse_soc
from aclbench.store.differences import differences
from aclbench.store.manifest import Manifest, now
from aclbench.store.reader import PathLike, Store, StoredRun
from aclbench.store.writer import RunWriter
from aclbench.units import plural

if TYPE_CHECKING:
    from aclbench.cluster.tasks import Node

_EVERY_CARD = Device("npu", every=True)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Harvest:
    """The command's complete runs, the first being the base of their comparison, and why others are not."""

    runs: Sequence[StoredRun]
    stopped: RunStopped | None = None

    def draw(self, folder: PathLike) -> list[Path]:
        if len(self.runs) > 1:
            return save_comparison(load_sides([run.folder for run in self.runs], None), folder, "png")
        return save_plots(self.runs, rows_of(self.runs), folder) if self.runs else []

    def rows(self, plots: PathLike | None) -> pd.DataFrame:
        if self.stopped:
            raise self.stopped
        if plots is not None:
            self.draw(plots)
        return rows_of(self.runs)


@dataclass(frozen=True)
class _Part:
    """One run, and the nodes that may measure for it."""

    execution: Execution
    cases: Sequence[Case]
    nodes: Sequence[Node]

    @property
    def manifest(self) -> Manifest:
        return self.execution.writer.manifest


def _as_manifest(node: Node, options: Options) -> Manifest:
    return describe(node.ready, options, node.environment, host=node.host)


def _like_nodes(nodes: Iterable[Node], options: Options, work: Work) -> list[list[Node]]:
    """Nodes whose rows may be rows of one run, by the rule that shards and resumed runs follow."""
    groups: list[tuple[Manifest, list[Node]]] = []
    for node in nodes:
        own = _as_manifest(node, options)
        own.libraries = libraries_of(work.cases, own.libraries)
        if like := next((group for first, group in groups if not differences(first, own)), None):
            like.append(node)
            continue
        if kin := next((first for first, _ in groups if first.soc == own.soc), None):
            why = differences(kin, own)[0].replace(" was ", " is ").replace(" and is now ", " there and ")
            log.warning("%s is not in one run with %s: %s here", own.host["name"], kin.host["name"], why)
        groups.append((own, [node]))
    return [group for _, group in groups]


def _enlist(part: _Part, address: str) -> None:
    """Say, and put in the manifest, which nodes measure."""
    cluster, names = part.manifest.cluster or {}, [node.host["name"] for node in part.nodes]
    hosts = {**cluster.get("hosts", {}), **{node.host["name"]: node.host for node in part.nodes}}
    part.manifest.cluster = {**cluster, "address": address, "hosts": hosts}
    part.execution.writer.save_manifest()
    if names:
        cards = plural(sum(len(node.cards) for node in part.nodes), "card")
        log.info(
            "Measuring on %s (CANN %s): %s of %s",
            part.manifest.soc,
            part.manifest.cann,
            cards,
            ", ".join(names),
        )
    for node in part.nodes:
        if (node.host["cores"] or 0) < len(node.cards):
            log.warning(
                "%s has fewer cores than cards, which disturbs query and launch times", node.host["name"]
            )


def _seal(parts: Sequence[_Part], causes: Sequence[BaseException]) -> RunStopped | None:
    """Seal each run that has all its rows. Each of the others is told its cause."""
    stops: list[RunStopped] = []
    for part, cause in zip(parts, causes, strict=True):
        try:
            with part.execution.sealing():
                if not part.execution.has_every_row:
                    raise cause
        except KeyboardInterrupt as interrupt:
            if interrupt is not cause:
                raise
        except RunStopped as stop:
            stops.append(stop)
        else:
            part.execution.name_slow_cards()
    if interrupts := [cause for cause in causes if isinstance(cause, KeyboardInterrupt)]:
        raise interrupts[0]
    if not stops:
        return None
    measured = len(stops) < len(parts) or any(stop.exit_code == FINDING for stop in stops)
    return RunStopped("\n".join(map(str, stops)), stops[0].run_id, measured)


def _measure(parts: Sequence[_Part], address: str, parcel: Parcel, began: float, shown: bool) -> Harvest:
    from aclbench.cluster.fleet import Fleet, deliver

    options = Options(**parts[0].manifest.options)
    deadline = deadline_of(options.budget_s, began)
    fleets = [Fleet(part.nodes, options, parcel, deadline) if part.nodes else None for part in parts]
    executions = {fleet: part.execution for fleet, part in zip(fleets, parts, strict=True) if fleet}
    cause: BaseException | None = None
    try:
        asked: list[Case] = []
        for fleet, part in zip(fleets, parts, strict=True):
            _enlist(part, address)
            if fleet:
                fleet.start(pending := part.execution.pending(part.cases))
                asked += pending
        with Progress(len(asked), sum(map(effort, asked)), deadline, shown) as progress:
            for fleet, outcomes in deliver(list(executions)):
                executions[fleet].record(outcomes)
                progress.advance(len(outcomes), sum(effort(outcome.case) for outcome in outcomes))
    except (KeyboardInterrupt, OSError, DeviceGone) as error:
        cause = error
    for fleet, execution in executions.items():
        execution.take_facts(fleet)
    causes = [
        cause or DeviceGone(fleet.gone if fleet and fleet.gone else _lacks(part.manifest))
        for fleet, part in zip(fleets, parts, strict=True)
    ]
    stopped = _seal(parts, causes)
    return Harvest(
        [StoredRun(p.execution.writer.folder, p.manifest) for p in parts if p.manifest.complete], stopped
    )


def _lacks(manifest: Manifest) -> str:
    return f"no usable node has {manifest.soc} with CANN {manifest.cann} and the rest of the run's software"


def _start(address: str, request: Request, socs: Sequence[str]) -> Harvest:
    began, work, options = time.monotonic(), request.work(), Options(**request.options)
    prepare_folders(request)
    parcel, request = Parcel.pack(work.operators), replace(request, device=_EVERY_CARD)
    with using(work.operators), joined(address), ExitStack() as writers:
        from aclbench.cluster.survey import survey

        parts, command = [], secrets.token_hex(6)
        for nodes in _like_nodes(survey(options, parcel, socs), options, work):
            first = nodes[0]
            fields = {"host": first.host, "cluster": {"command": command, "address": address}}
            writer = start_run(request, work, first.ready, first.environment, {}, **fields)
            parts.append(_Part(Execution(writers.enter_context(writer)), work.cases, nodes))
        return _measure(parts, address, parcel, began, request.progress)


def _runs_of_command(reference: PathLike | bool, request: Request, socs: Sequence[str]) -> list[StoredRun]:
    named = run_to_resume(reference, request, on_cluster=True)
    if named.manifest.cluster is None:
        raise InputError(f"--resume: run {named.id} was not measured on a cluster; drop --cluster")
    if named.manifest.merged:
        return [named]
    command = named.manifest.cluster.get("command")
    runs = [
        run
        for run in Store(named.folder.parent).runs
        if (run.manifest.cluster or {}).get("command") == command and not run.manifest.merged
    ]
    if not (wanted := [run for run in runs if is_one_of(run.manifest.soc, socs)]):
        has = ", ".join(run.manifest.soc for run in runs)
        raise InputError(
            f"--soc: the runs to resume are of {has}, not {quote(','.join(socs))}; drop the flag"
        )
    return wanted


def _resume(address: str, request: Request, socs: Sequence[str], reference: PathLike | bool) -> Harvest:
    began, runs = time.monotonic(), _runs_of_command(reference, request, socs)
    unfinished = [run for run in runs if not run.manifest.complete]
    if not unfinished:
        log.info("Already complete: %s", ", ".join(run.id for run in runs))
        return Harvest(runs)
    options = options_to_resume(unfinished[0].manifest, request)
    operators = operators_to_resume(unfinished[0], request)
    prepare_folders(replace(request, results=unfinished[0].folder))
    with ExitStack() as stack:
        writers = [stack.enter_context(RunWriter(run.folder, run.manifest)) for run in unfinished]
        cases, parcel = cases_to_resume(writers[0], request), Parcel.pack(operators)
        with using(operators), joined(address):
            from aclbench.cluster.survey import survey

            found = survey(options, parcel, [run.manifest.soc for run in unfinished], each_needed=False)
            described, parts = [(node, _as_manifest(node, options)) for node in found], []
            for writer in writers:
                manifest = writer.manifest
                manifest.options = vars(options).copy()
                manifest.labels.update(request.labels)
                manifest.resumed.append(now())
                nodes = [node for node, own in described if not differences(manifest, own)]
                parts.append(_Part(Execution(writer), cases, nodes))
            harvest = _measure(parts, address, parcel, began, request.progress)
    current = {run.id: run for run in (*runs, *harvest.runs)}
    return replace(harvest, runs=[run for run in current.values() if run.manifest.complete])


def _parse_socs(soc: str | None) -> list[str]:
    with at("--soc"):
        return [] if soc is None else [parse_soc(name)[0] for name in soc.split(",")]


def runs_to_resume(reference: PathLike | bool, request: Request, soc: str | None) -> list[StoredRun]:
    """What `--cluster --resume` would take up. The cluster is not joined."""
    return _runs_of_command(reference, request, _parse_socs(soc))


def carry_out(
    address: str, request: Request, resume: PathLike | bool | None, soc: str | None, check: bool
) -> Harvest:
    """Start or resume the runs of one command. `soc` lists SoCs or families, and sets the runs' order."""
    parse_address(address)
    if request.device not in (None, _EVERY_CARD):
        raise InputError(
            f"--device: {request.device} is this host's, but Ray picks a cluster's cards; drop it"
        )
    if check:
        raise InputError("--check: judges one run; drop it, and run `aclbench check soc:NAME` for each SoC")
    address, socs = address.strip(), _parse_socs(soc)
    harvest = _resume(address, request, socs, resume) if resume else _start(address, request, socs)

    def place(run: StoredRun) -> int:
        return next((at for at, name in enumerate(socs) if is_one_of(run.manifest.soc, [name])), 0)

    return replace(harvest, runs=sorted(harvest.runs, key=place))
