"""`run --cluster`: the sweep once for each SoC of a Ray cluster, stored here.

Modules that import Ray are imported only after the cluster has been joined.
"""

from __future__ import annotations

import logging
import secrets
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from aclbench.cluster.address import joined, parse_address
from aclbench.cluster.userfiles import UserFiles
from aclbench.errors import InputError
from aclbench.execution.loop import Finished, execute
from aclbench.execution.recorder import start_run
from aclbench.execution.request import Plan, Request, prepare_folders
from aclbench.options import Device, Options
from aclbench.runner.provenance import describe
from aclbench.store.differences import obstacles
from aclbench.store.manifest import Manifest
from aclbench.store.roofs import product_dtypes
from aclbench.store.writer import RunWriter
from aclbench.units import plural

if TYPE_CHECKING:
    from aclbench.cluster.tasks import Node

_EVERY_CARD = Device("npu", every=True)

log = logging.getLogger(__name__)


def _as_manifest(node: Node, options: Options) -> Manifest:
    return describe(node.ready, options, node.environment, host=node.host)


def _like_nodes(nodes: Iterable[Node], options: Options, plan: Plan) -> list[list[Node]]:
    """Nodes whose rows may be rows of one run, by the rule that shards and resumed runs follow."""
    groups: list[tuple[Manifest, list[Node]]] = []
    for node in nodes:
        own = _as_manifest(node, options)
        own.libraries = plan.own_libraries(own.libraries)
        if like := next((group for first, group in groups if not obstacles(first, own)), None):
            like.append(node)
            continue
        if kin := next((first for first, _ in groups if first.soc == own.soc), None):
            name, there, here = obstacles(kin, own)[0]
            why = f"{name} is {there} there and {here} here"
            log.warning("%s is not in one run with %s: %s", own.host["name"], kin.host["name"], why)
        groups.append((own, [node]))
    return [group for _, group in groups]


def _enlist(writer: RunWriter, nodes: Sequence[Node], address: str) -> None:
    """Say, and put in the manifest, which nodes measure."""
    manifest, hosts = writer.manifest, {node.host["name"]: node.host for node in nodes}
    cluster = manifest.cluster or {}
    manifest.cluster = {**cluster, "address": address, "hosts": {**cluster.get("hosts", {}), **hosts}}
    with suppress(OSError):  # the first row meets a full disk too, and the loop says so
        writer.save_manifest()
    if nodes:
        cards = plural(sum(len(node.cards) for node in nodes), "card")
        log.info("Measuring on %s (CANN %s): %s of %s", manifest.soc, manifest.cann, cards, ", ".join(hosts))
    for node in nodes:
        if (node.host["cores"] or 0) < len(node.cards):
            log.warning(
                "%s has fewer cores than cards, which disturbs query and launch times", node.host["name"]
            )


def require_fit_for_cluster(request: Request) -> None:
    parse_address(request.cluster or "")
    if request.device not in (None, _EVERY_CARD):
        raise InputError(
            f"--device: {request.device} is this host's, but Ray picks a cluster's cards; drop it"
        )


def on_cluster(request: Request, plan: Plan, resumed: Sequence[RunWriter] = ()) -> Finished:
    """Start a run for each group of like nodes, or finish the runs in `resumed`."""
    began, options, address = time.monotonic(), request.options_for(plan), str(request.cluster).strip()
    prepare_folders(request)
    plan, request = plan.on(_EVERY_CARD.backend), replace(request, device=_EVERY_CARD)
    files = UserFiles.pack(plan.catalogue.definitions, plan.catalogue.code)
    with joined(address), ExitStack() as stack:
        from aclbench.cluster.nodes import Cluster, NodeGroup
        from aclbench.cluster.survey import survey

        writers = list(resumed)
        socs = [one.manifest.soc for one in resumed] or request.socs
        products = [] if resumed else product_dtypes(plan.cases, plan.catalogue)
        found = survey(options, files, products, socs, not resumed)
        if resumed:
            alike = [
                [n for n in found if not obstacles(w.manifest, _as_manifest(n, options))] for w in resumed
            ]
        else:
            alike, cluster = (
                _like_nodes(found, options, plan),
                {"command": secrets.token_hex(6), "address": address},
            )
            for first, *_ in alike:
                writer = start_run(
                    request, plan, first.ready, first.environment, host=first.host, cluster=cluster
                )
                writers.append(stack.enter_context(writer))
        groups = []
        for writer, nodes in zip(writers, alike, strict=True):
            _enlist(writer, nodes, address)
            soc, cann = writer.manifest.soc, writer.manifest.cann
            groups.append(NodeGroup(soc, nodes, options, files))
            if not nodes:
                groups[
                    -1
                ].gone = f"no usable node has {soc} with CANN {cann} and the rest of the run's software"
        return execute(plan, writers, Cluster(groups), began, request.progress)
