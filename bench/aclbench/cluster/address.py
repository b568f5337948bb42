"""Joining the one cluster that the user names. Ray is imported only once that has been seen to work."""

from __future__ import annotations

import importlib.util
import logging
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from aclbench.errors import InputError, quote

_ADDRESS = re.compile(r"(?:([\w.-]{1,253})|\[([0-9A-Fa-f:.]+)\]):(\d{1,5})", re.ASCII)
_CONNECT_S, _TRIAL_S = 5, 20
_TRIAL = """
import sys
sys.path[:] = [entry for entry in sys.path if entry]
import ray
try:
    ray.init(sys.argv[1], log_to_driver=False)
except Exception as error:
    print(error.__cause__ or error)
    sys.exit(1)
"""
_NO_LOCAL_NODE = "No node info found"


def parse_address(text: str) -> tuple[str, int]:
    """Only HOST:PORT. Given `local`, Ray would start a cluster, and given `auto`, it would look for one."""
    match = _ADDRESS.fullmatch(text.strip())
    if match is None or not 0 < int(match[3]) < 2**16:
        client = "; Ray Client cannot stream rows" if text.strip().startswith("ray://") else ""
        raise InputError(
            f"--cluster: {quote(text)} is not HOST:PORT{client}; "
            "give the address that `ray start --head` prints, such as head:6379"
        )
    return match[1] or match[2], int(match[3])


def _why_unjoinable(address: str) -> str | None:
    """Tried in a process of its own, since `ray.init` retries for minutes and cannot be given up."""
    check = "check the address, and that `ray start --head` runs there"
    try:
        socket.create_connection(parse_address(address), _CONNECT_S).close()
    except (OSError, UnicodeError) as error:
        return f"{getattr(error, 'strerror', None) or error}; {check}"
    environment = {**os.environ, "RAY_gcs_server_request_timeout_seconds": str(_CONNECT_S)}
    try:
        trial = subprocess.run(
            [sys.executable, "-c", _TRIAL, address],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TRIAL_S,
        )
    except subprocess.TimeoutExpired:
        return f"no Ray head answered within {_TRIAL_S} s; {check}"
    if trial.returncode == 0:
        return None
    if _NO_LOCAL_NODE in trial.stdout:
        return f"this host is not one of its nodes; first run `ray start --address {address}` here"
    return " ".join((trial.stdout or trial.stderr).split())[-500:] or f"Ray failed to start; {check}"


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """Ray makes SIGTERM a plain exit, which would leave unsaid how to resume."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


@contextmanager
def joined(address: str) -> Iterator[None]:
    """Within the block, this process is a driver of the cluster. Leaving it ends every task of ours."""
    if importlib.util.find_spec("ray") is None:
        raise InputError("--cluster: Ray is not installed; run `pip install 'aclbench[ray]'`")
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        raise InputError("--cluster: this process has joined Ray already; call `ray.shutdown()` first")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if why := _why_unjoinable(address):
        raise InputError(f"--cluster: cannot join {quote(address)}: {why}")
    import ray

    with redirect_stdout(sys.stderr):  # Ray prints its notices, such as a node's death, among our data
        try:
            with _keeping_sigterm():
                ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
            yield
        finally:
            ray.shutdown()
