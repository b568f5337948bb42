"""One run from its shards."""

from __future__ import annotations

import hashlib
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from aclbench.errors import InputError
from aclbench.options import EVERY_DTYPE
from aclbench.store import drafts
from aclbench.store.differences import obstacles
from aclbench.store.manifest import Damaged, Manifest, new_run_id
from aclbench.store.reader import StoredRun, join, open_run
from aclbench.store.roofs import under_roofs
from aclbench.store.schema import to_table
from aclbench.store.writer import write_tables

_LEAST_TRUSTED_FIRST = (None, "table", "derived", "measured", "user")
_ROWS_AT_ONCE = 1000

log = logging.getLogger(__name__)


def _shard(run: StoredRun) -> dict[str, Any]:
    if run.manifest.shard is None:
        raise InputError(f"run {run.id} is not a shard; merge takes runs made with --shard")
    return run.manifest.shard


def _require_siblings(shards: Sequence[StoredRun]) -> None:
    first, seen = shards[0], dict[int, str]()
    for run in shards:
        own, theirs = _shard(run), _shard(first)
        unlike = [difference.sentence for difference in obstacles(first.manifest, run.manifest)]
        if (own["count"], own["sweep"]) != (theirs["count"], theirs["sweep"]):
            unlike.insert(0, "they are not parts of one split of one sweep")
        if unlike:
            raise InputError(f"runs {first.id} and {run.id} do not belong together: {'; '.join(unlike[:3])}")
        if (other := seen.setdefault(own["index"], run.id)) != run.id:
            raise InputError(
                f"runs {other} and {run.id} are both shard {own['index']}/{own['count']}; give one"
            )


def lacking(shards: Sequence[StoredRun]) -> list[str]:
    """What keeps the shards from being a whole run."""
    count, given = _shard(shards[0])["count"], {_shard(run)["index"]: run for run in shards}
    absent = [f"{index}/{count}" for index in range(1, count + 1) if index not in given]
    unfinished = [
        f"shard {i}/{count} ({run.id}) is incomplete" for i, run in given.items() if not run.manifest.complete
    ]
    verb = f"shard {absent[0]} is" if len(absent) == 1 else f"shards {', '.join(absent)} are"
    return [f"{verb} missing"] * bool(absent) + unfinished


def _slow_cards(shards: Sequence[StoredRun]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Shards may have had different cards under one index; the slowest stands, so that none is blamed."""
    cards = [item for run in shards for item in run.manifest.cards.items()]
    return iter(sorted(cards, key=lambda item: item[1].get("slowdown") or 0))


def _roofs(manifests: Sequence[Manifest]) -> dict[str, Any]:
    """Each shard took its own. Of each roof, the latest from the best source stands for all."""
    in_turn, trust = sorted(manifests, key=lambda manifest: manifest.time), _LEAST_TRUSTED_FIRST.index
    memory = max(reversed(in_turn), key=lambda manifest: trust(manifest.peak_source))
    found = sorted(
        (item for m in in_turn for item in m.compute_roofs.items()), key=lambda i: trust(i[1].source)
    )
    compute = dict(found)
    return {
        **memory.model_dump(include={"peak_gbps", "peak_source", "measured_peak_gbps"}),
        "compute_roofs": {EVERY_DTYPE: compute[EVERY_DTYPE]} if EVERY_DTYPE in compute else compute,
    }


def _as_one_run(rows: pa.Table, manifest: Manifest) -> pa.Table:
    own = {"run_id": manifest.run_id, "time": manifest.time}
    return join(
        to_table(under_roofs(row | own, manifest) for row in batch.to_pylist())
        for batch in rows.to_batches(_ROWS_AT_ONCE)
    )


def _describe(shards: Sequence[StoredRun], rows: pa.Table, earlier: Sequence[Manifest]) -> Manifest:
    manifests, ids = [run.manifest for run in shards], sorted(run.id for run in shards)
    time = max(manifest.time for manifest in manifests)
    suffix = hashlib.sha256(repr((ids, len(rows))).encode()).hexdigest()[:6]
    last, missing = max(manifests, key=lambda manifest: manifest.time), lacking(shards)
    run_id = new_run_id(time, last.soc if last.backend == "npu" else last.backend or last.soc, suffix)
    partial = [
        m.run_id for m in earlier if set(m.merged) & set(ids) and not m.complete and m.run_id != run_id
    ]
    return last.model_copy(
        update={
            "run_id": run_id,
            "shard": None,
            "origin": None,
            "merged": ids + partial,
            "complete": not missing,
            "stopped": "; ".join(missing) or None,
            "cases": _shard(shards[0])["cases"],
            "statuses": dict(Counter(rows["status"].to_pylist())),
            "device": last.device if len({m.device for m in manifests}) == 1 else None,
            "labels": {k: v for k, v in last.labels.items() if all(m.labels.get(k) == v for m in manifests)},
            "libraries": {api: library for m in manifests for api, library in m.libraries.items()},
            "library_digests": {name: d for m in manifests for name, d in m.library_digests.items()},
            "cards": dict(_slow_cards(shards)),
            **_roofs(manifests),
        }
    )


def _is_sound(folder: Path) -> bool:
    try:
        run = open_run(folder)
    except Damaged:
        return False
    return not (run.manifest.altered or run.damage())


def merge_shards(shards: Sequence[StoredRun], results: Path, earlier: Sequence[Manifest]) -> StoredRun:
    """The merged run, which is stored once however often it is asked for. `earlier` are the store's runs."""
    _require_siblings(shards)
    shards = sorted(shards, key=lambda run: _shard(run)["index"])
    rows = pa.concat_tables(run.rows() for run in shards)
    manifest = _describe(shards, rows, earlier)
    folder = results / manifest.run_id
    with drafts.taking_turns(results):
        if not _is_sound(folder):
            rows = _as_one_run(rows, manifest)
            with drafts.staging(results) as hidden:
                (draft := hidden / folder.name).mkdir()
                write_tables(draft, manifest, rows, pa.concat_tables(run.samples() for run in shards))
                if aside := drafts.publish(draft, folder):
                    log.info("Repaired run %s; the damaged folder is kept as %s", manifest.run_id, aside)
    return open_run(folder)
