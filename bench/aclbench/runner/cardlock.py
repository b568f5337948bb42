"""One run on a card at a time, across users and results folders."""

from __future__ import annotations

import fcntl
import getpass
import logging
import os
import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from aclbench.cann.install import card_id
from aclbench.errors import InputError

log = logging.getLogger(__name__)


def _card_name(backend: str, index: int, environment: Mapping[str, str]) -> str:
    """The same for every process on the host, however each has renumbered its devices."""
    if backend == "npu":
        return f"npu{card_id(index, environment)}"
    visible = environment.get("CUDA_VISIBLE_DEVICES", "").split(",")
    named = visible[index].strip() if index < len(visible) else ""
    return f"cuda{named.replace('/', '-') or index}"


def _whoami() -> str:
    user = str(os.getuid())
    with suppress(KeyError, OSError):
        user = getpass.getuser()
    return f"process {os.getpid()} of {user}: {shlex.join([Path(sys.argv[0]).name, *sys.argv[1:]])}"[:300]


def _open_shared(path: Path) -> int:
    """In a sticky folder, Linux refuses O_CREAT on another user's file, so only create what is not there."""
    flags = os.O_RDWR | os.O_NOFOLLOW
    try:
        descriptor = os.open(path, flags | os.O_CREAT | os.O_EXCL)
    except FileExistsError:
        return os.open(path, flags)
    os.fchmod(descriptor, 0o666)
    return descriptor


@contextmanager
def hold_card(backend: str, index: int, environment: Mapping[str, str]) -> Iterator[None]:
    """Wait for the card, saying for whom. The kernel drops the lock however its holder ends."""
    # Not TMPDIR, which batch systems set for each job.
    folder = Path(os.environ.get("ACLBENCH_LOCKS") or "/tmp")
    path = folder / f"aclbench-{_card_name(backend, index, environment)}.lock"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = _open_shared(path)
    except OSError as error:
        raise InputError(
            f'cannot lock the card with "{path}" ({error.strerror}); set ACLBENCH_LOCKS to a shared folder'
        ) from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            holder = "".join(filter(str.isprintable, os.pread(descriptor, 1200, 0).decode(errors="replace")))
            log.warning("waiting for %s:%d, which is held by %s", backend, index, holder or "another run")
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        with suppress(OSError):  # on a full disk the lock still holds, only unsigned
            os.ftruncate(descriptor, 0)
            os.pwrite(descriptor, _whoami().encode(errors="replace"), 0)
        yield
    finally:
        os.close(descriptor)
