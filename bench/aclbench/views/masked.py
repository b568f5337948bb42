"""Runs and their pasts without the names of hosts and users, or home folders, for a page that is sent on.

Only what comes from a machine or a person is masked. The page's own sentences and figures never are, since
a user may be called `work` and a host `10`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import pandas as pd

from aclbench.analysis.sides import Side
from aclbench.privacy import Mask
from aclbench.store.manifest import Manifest
from aclbench.views.past import Past

S = TypeVar("S", bound=Side)

_FIELDS = ("labels", "host", "environment", "libraries", "library_digests", "code_digests", "stopped")
_COLUMNS = ("reason", "host", "note", "differences", "slow_card")


def _hosts(run: Manifest) -> Iterator[str]:
    yield str(run.host.get("name") or "")
    yield from (run.cluster or {}).get("hosts", ())
    yield from (card.rpartition(":")[0] for card in run.cards)


def _texts(frame: pd.DataFrame, column: str) -> list[str]:
    return [text for text in frame[column].unique() if isinstance(text, str)] if column in frame else []


def mask_of(sides: Sequence[Side], pasts: Sequence[Past]) -> Mask:
    """The runs may have been measured on other hosts, and by other users."""
    runs = [*(side.manifest for side in sides), *(run.manifest for p in pasts for run in p.timeline.runs)]
    runs.sort(key=lambda run: run.time)
    hosts = [host for run in runs for host in _hosts(run)]
    hosts += (host for side in sides for host in _texts(side.whole.rows, "host"))
    seen = [repr((run.environment, run.libraries, run.labels, run.options, run.stopped)) for run in runs]
    seen += (repr((side.manifest.sweep.name, side.manifest.sweep.operators)) for side in sides)
    seen += (one.reason for past in pasts for one in past.acceptances)
    seen += (reason for side in sides for reason in _texts(side.whole.rows, "reason"))
    return Mask(hosts, seen)


def _frame(frame: pd.DataFrame, mask: Mask) -> pd.DataFrame:
    changed = {
        column: {text: masked for text in _texts(frame, column) if (masked := mask(text)) != text}
        for column in _COLUMNS
    }
    return frame.assign(
        **{column: frame[column].replace(texts) for column, texts in changed.items() if texts}
    )


def _manifest(run: Manifest, mask: Mask) -> Manifest:
    sweep = {"name": mask(run.sweep.name), "operators": mask.in_paths(run.sweep.operators)}
    fields = {name: mask(getattr(run, name)) for name in _FIELDS}
    fields["labels"] = {mask(key): value for key, value in fields["labels"].items()}
    return run.model_copy(update=fields | {"sweep": run.sweep.model_copy(update=sweep)})


def masked_side(side: S, mask: Mask) -> S:
    """Its name is its chip's, with what tells it from another in brackets, which may be its labels."""
    soc = side.manifest.soc
    before, found, rest = side.name.partition(soc)
    return replace(
        side,
        name=before + found + mask(rest),
        manifest=_manifest(side.manifest, mask),
        rows=_frame(side.rows, mask),
        unfiltered=side.unfiltered and masked_side(side.unfiltered, mask),
    )


def masked_past(past: Past, mask: Mask) -> Past:
    key, checked = past.timeline.key._replace(series=mask(past.timeline.key.series)), past.checked
    checked = replace(
        checked,
        timeline=replace(checked.timeline, key=key),
        rows=_frame(checked.rows, mask),
        chosen=masked_side(checked.chosen, mask),
    )
    accepted = [one.model_copy(update={"reason": mask(one.reason)}) for one in past.acceptances]
    return Past(checked, replace(past.timeline, key=key), _frame(past.changes, mask), accepted)
