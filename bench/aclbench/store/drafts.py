"""Hidden folders in which runs are written, and clearing those that a killed process left."""

from __future__ import annotations

import os
import re
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
from filelock import FileLock

_NAME = re.compile(r"\..+\.(\d{1,9})\.part")
_OWNER, _TURN = ".owner", ".lock"
_QUIET_S = 3600


def is_draft(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def _clear_if_stale(draft: Path, pid: int) -> None:
    inside = list(draft.iterdir()) if draft.is_dir() else []
    if draft / _OWNER in inside and len(inside) > 1:  # its owner locks before it writes
        with FileLock(draft / _OWNER, timeout=0):
            pass
    # With no lock to ask, the pid may be another host's, so the draft must have lain still as well.
    elif psutil.pid_exists(pid) or any(time.time() - p.stat().st_mtime < _QUIET_S for p in (draft, *inside)):
        return
    shutil.rmtree(draft) if draft.is_dir() else draft.unlink()


def clear_stale(folder: Path) -> None:
    for draft in list(folder.glob(".*.part")):
        if named := _NAME.fullmatch(draft.name):
            with suppress(OSError):  # it is locked, has just gone, or is another user's
                _clear_if_stale(draft, int(named[1]))


@contextmanager
def staging(results: Path) -> Iterator[Path]:
    """A hidden folder in the store. Its lock, which ends with the process, shows that it is in use."""
    clear_stale(results)
    draft = results / f".{secrets.token_hex(4)}.{os.getpid()}.part"
    draft.mkdir(parents=True)
    try:
        with FileLock(draft / _OWNER):
            yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def taking_turns(results: Path) -> Iterator[None]:
    """For commands that look whether a run is stored, and store it if not."""
    with ExitStack() as held:
        with suppress(OSError):  # a store that cannot be written says so when there is something to write
            held.enter_context(FileLock(results / _TURN, mode=0o666))
        yield


def publish(draft: Path, folder: Path) -> Path | None:
    """Make `draft` appear as `folder`. What was there is kept under a hidden name, which is returned."""
    if not os.path.lexists(folder):
        draft.rename(folder)
        return None
    aside = folder.rename(folder.with_name(f".{folder.name}.damaged-{secrets.token_hex(3)}"))
    try:
        draft.rename(folder)
    except BaseException:
        aside.rename(folder)
        raise
    return aside
