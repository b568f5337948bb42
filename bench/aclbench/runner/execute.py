"""Carrying out a run: every pending case gets its row in the journal, and then the run is sealed."""

from __future__ import annotations

import logging
import math
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any, Protocol

from aclbench.errors import RunStopped
from aclbench.model import Case, Outcome
from aclbench.ops.calls import effort
from aclbench.runner.plan import batches, why_unsupported
from aclbench.runner.progress import Progress
from aclbench.runner.supervisor import DeviceGone
from aclbench.store.rows import make_row
from aclbench.store.writer import RunWriter

# Of the budget, what is left to store the run and draw it.
_CLOSING_SHARE = 0.05

log = logging.getLogger(__name__)


class Witness(Protocol):
    def facts(self) -> dict[str, Any]:
        """`cards` for the manifest, and the device's health at the `end`."""


class Source(Witness, Protocol):
    """Whatever measures a run's cases."""

    def deliver(self, cases: Sequence[Case], deadline: float) -> Generator[Sequence[Outcome], None, None]:
        """One outcome for each case, in groups, or DeviceGone. `deadline` is on the monotonic clock."""


def deadline_of(budget_s: float | None, began: float) -> float:
    return math.inf if budget_s is None else began + budget_s * (1 - _CLOSING_SHARE)


class Execution:
    """The writing side of a run."""

    def __init__(self, writer: RunWriter) -> None:
        self.writer = writer
        self._done = writer.statuses()

    def record(self, outcomes: Iterable[Outcome]) -> None:
        if entries := [(make_row(self.writer.manifest, outcome), outcome.samples) for outcome in outcomes]:
            self.writer.append(entries)
        self._done.update((row["case_id"], row["status"]) for row, _ in entries)

    @property
    def has_every_row(self) -> bool:
        return len(self._done) >= self.writer.manifest.cases

    def pending(self, cases: Sequence[Case]) -> list[Case]:
        """The cases that the device must measure. Those that it cannot take get their rows now."""
        manifest, supported = self.writer.manifest, []
        tries = manifest.sweep["tries_undocumented"]
        for batch in batches([case for case in cases if case.id not in self._done]):
            whys = {case: why_unsupported(case, manifest.family, tries) for case in batch}
            supported += [case for case, why in whys.items() if why is None]
            self.record(Outcome(case, "unsupported", why) for case, why in whys.items() if why)
        return supported

    def take_facts(self, source: Witness) -> None:
        manifest, facts = self.writer.manifest, source.facts()
        manifest.health["end"] = facts["end"]
        for name, card in facts["cards"].items():
            # Rows from before a resume were measured on the card as it was then.
            slow_before = manifest.cards.get(name, {}).get("slow") and not card.get("slow")
            manifest.cards[name] = manifest.cards[name] if slow_before else card

    def _note_stop(self, reason: str) -> str:
        """Record why the run is incomplete, if the disk allows. Returns how to go on."""
        manifest = self.writer.manifest
        manifest.stopped = reason
        with suppress(OSError):
            self.writer.save_manifest()
        where = f" --cluster {manifest.cluster['address']}" if manifest.cluster else ""
        return f"Finished blocks are stored; `aclbench run{where} --resume {manifest.run_id}` does the rest"

    @contextmanager
    def sealing(self) -> Iterator[None]:
        """Seal the run after the block, or say why it stays incomplete."""
        try:
            yield
            self.writer.finish()
        except KeyboardInterrupt:
            if not self.writer.manifest.complete:
                log.warning("interrupted. %s", self._note_stop("interrupted"))
            raise
        except (DeviceGone, OSError) as error:
            reason = str(error)
            if isinstance(error, OSError):
                reason = (
                    f'cannot write to "{self.writer.folder}" ({error.strerror or error}); make room there'
                )
            message = f"stopped early: {reason}\n{self._note_stop(reason)}"
            raise RunStopped(message, self.writer.manifest.run_id, "ok" in self._done.values()) from None

    def run(self, cases: Sequence[Case], source: Source, began: float, show_progress: bool) -> None:
        deadline = deadline_of(self.writer.manifest.options["budget_s"], began)
        with self.sealing():
            pending = self.pending(cases)
            progress = Progress(len(pending), sum(map(effort, pending)), deadline, show_progress)
            try:
                with progress, closing(source.deliver(pending, deadline)) as groups:
                    for outcomes in groups:
                        self.record(outcomes)
                        progress.advance(len(outcomes), sum(effort(outcome.case) for outcome in outcomes))
            finally:
                self.take_facts(source)
        self.name_slow_cards()

    def name_slow_cards(self) -> None:
        for name, card in self.writer.manifest.cards.items():
            if card.get("slow"):
                slower = f"{card['slowdown'] - 1:.0%} slower than the others"
                log.warning("card %s is %s on the probes; `check` allows for that in its rows", name, slower)
