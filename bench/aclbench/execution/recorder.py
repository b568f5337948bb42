"""The writing side of one run: its start, a row for each outcome, and its end."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from aclbench.errors import RunStopped
from aclbench.execution.request import Plan, Request
from aclbench.messages import Ready
from aclbench.model import Case, Outcome
from aclbench.runner.plan import batches
from aclbench.runner.provenance import describe
from aclbench.runner.source import Ending
from aclbench.store.extras import keep_evidence
from aclbench.store.reader import results_folder
from aclbench.store.rows import make_row
from aclbench.store.writer import RunWriter, writing_to

log = logging.getLogger(__name__)


def start_run(
    request: Request, plan: Plan, ready: Ready, environment: Mapping[str, str], **fields: Any
) -> RunWriter:
    """Store a new run. `fields` add to its manifest."""
    fields = {"labels": dict(request.labels), "sweep": plan.sweep, "shard": plan.shard, **fields}
    manifest = describe(ready, request.options_for(plan), environment, cases=len(plan.cases), **fields)
    if why := manifest.settings.get("no_tap"):
        log.warning(
            "Calls through torch_npu will have no api, query_us, launch_us or workspace_bytes: %s", why
        )
    manifest.libraries = plan.own_libraries(manifest.libraries)
    if request.device and request.device.several:
        manifest.device, manifest.devices = None, str(request.device)
    folder = results_folder(request.results)
    with writing_to(folder, "--results"):
        return RunWriter.create(folder, manifest, plan.cases)


class Recorder:
    def __init__(self, writer: RunWriter, plan: Plan) -> None:
        self._writer, self._plan = writer, plan
        self._done = writer.statuses()

    def record(self, outcomes: Iterable[Outcome]) -> None:
        manifest, catalogue, outcomes = self._writer.manifest, self._plan.catalogue, list(outcomes)
        if entries := [(make_row(manifest, outcome, catalogue), outcome.samples) for outcome in outcomes]:
            self._writer.append(entries)
        self._done.update((row["case_id"], row["status"]) for row, _ in entries)
        for outcome in outcomes:
            if outcome.evidence:
                keep_evidence(self._writer.folder, outcome.case.id, outcome.evidence)

    def pending(self) -> list[Case]:
        """The cases that the device must measure. Those that it cannot take get their rows now."""
        plan, manifest, supported = self._plan, self._writer.manifest, []
        for batch in batches([case for case in plan.cases if case.id not in self._done]):
            whys = {case: plan.why_unsupported(case, manifest.backend, manifest.family) for case in batch}
            supported += [case for case, why in whys.items() if why is None]
            self.record(Outcome(case, "unsupported", why) for case, why in whys.items() if why)
        return supported

    def finish(self, ending: Ending, cause: BaseException | None) -> RunStopped | None:
        """Complete the run if it has every row. Else store why it stopped, and say how to go on."""
        manifest = self._writer.manifest
        manifest.health["end"] = ending.health
        for name, card in ending.cards.items():
            # Rows from before a resume were measured on the card as it was then.
            slow_before = manifest.cards.get(name, {}).get("slow") and not card.get("slow")
            manifest.cards[name] = manifest.cards[name] if slow_before else card
        if len(self._done) < manifest.cases:
            return self._stop(cause or ending.gone)
        try:
            self._writer.finish()
        except OSError as error:
            return self._stop(error)
        except KeyboardInterrupt as interrupt:
            if not self._writer.manifest.complete:
                self._stop(interrupt)
            raise
        for name, card in manifest.cards.items():
            if card.get("slow"):
                slower = f"{card['slowdown'] - 1:.0%} slower than the others"
                log.warning("card %s is %s on the probes; `check` allows for that in its rows", name, slower)
        return None

    def _stop(self, cause: object) -> RunStopped:
        manifest = self._writer.manifest
        manifest.stopped = "interrupted" if isinstance(cause, KeyboardInterrupt) else str(cause)
        if isinstance(cause, OSError):
            manifest.stopped = (
                f'cannot write to "{self._writer.folder}" ({cause.strerror or cause}); make room there'
            )
        with suppress(OSError):
            self._writer.save_manifest()
        where = f" --cluster {manifest.cluster['address']}" if manifest.cluster else ""
        remedy = f"Finished blocks are stored; `aclbench run{where} --resume {manifest.run_id}` does the rest"
        if isinstance(cause, KeyboardInterrupt):
            log.warning("interrupted. %s", remedy)
        message = f"stopped early: {manifest.stopped}\n{remedy}"
        return RunStopped(message, manifest.run_id, "ok" in self._done.values())
