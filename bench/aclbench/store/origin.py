"""Whether a run was started in this store, which lets `--resume` import the Python that it names.

Anything in a folder can be copied or forged, except a file's inode and the time of its last change of status,
which the system sets. So the manifest's `origin` is a digest of those for a small file in the run's folder,
of the folder's path, and of the functions that it names.
"""

from __future__ import annotations

import hashlib
import json
import os
import secrets
from pathlib import Path

from aclbench.errors import legible
from aclbench.own.definition import functions_of
from aclbench.store.manifest import Manifest

_ANCHOR = ".started"


def _references(manifest: Manifest) -> list[list[str]]:
    operators = manifest.sweep.operators
    named = [(given["folder"], name) for given in operators for name in functions_of(given).values()]
    named += [(given["folder"], given["function"]) for given in manifest.sweep.code]
    return [[legible(folder), legible(name)] for folder, name in named]


def _origin(anchor: Path, home: Path, manifest: Manifest) -> str:
    status = anchor.lstat()
    facts = [anchor.read_bytes().hex(), status.st_ino, status.st_ctime_ns, str(home), _references(manifest)]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


def mark(draft: Path, results: Path, manifest: Manifest) -> None:
    """`draft` is about to become the run's folder. A run that names no Python needs no mark."""
    if _references(manifest):
        (draft / _ANCHOR).write_text(secrets.token_hex(16))
        manifest.origin = _origin(draft / _ANCHOR, results.resolve() / manifest.run_id, manifest)


def started_in(results: Path, folder: Path, manifest: Manifest) -> bool:
    """By this user, too: whoever can write to a shared store can start a run there."""
    anchor, home = folder / _ANCHOR, folder.resolve()
    try:
        ours = home.parent == results.resolve() and anchor.lstat().st_uid == os.geteuid()
        return ours and anchor.is_file() and manifest.origin == _origin(anchor, home, manifest)
    except OSError:
        return False
