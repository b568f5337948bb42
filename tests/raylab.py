"""A real Ray cluster in namespaces of its own: no network but loopback, and no process that outlives it."""

import functools
import importlib.util
import json
import os
import secrets
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from test_faults import wait_until

ADDRESS = "127.0.0.10:6379"
_OWN_PROCESSES = ("--pid", "--fork", "--kill-child", "--mount-proc")
_ISOLATE = ("unshare", "--map-root-user", "--net", *_OWN_PROCESSES)
_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",  # as the docs advise; one of our own, so that the user's is never read
    "RAY_AUTH_TOKEN": secrets.token_hex(16),
    "RAY_memory_monitor_refresh_ms": "0",
    "RAY_enable_worker_prestart": "0",
    # A death is noticed in seconds, where Ray's defaults take a quarter of a minute.
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "500",
}


@functools.cache
def unavailable():
    """Why no cluster can be started here, or None."""
    if importlib.util.find_spec("ray") is None:
        return "Ray is not installed"
    if absent := [
        tool for tool in ("unshare", "nsenter", "ip", "mount", "hostname") if not shutil.which(tool)
    ]:
        return f"Ray runs only in a network namespace, and {absent[0]} is not installed"
    trial = subprocess.run([*_ISOLATE, "ip", "link", "set", "lo", "up"], capture_output=True, text=True)
    if trial.returncode:
        return f"Ray runs only in a network namespace, and none can be made: {trial.stderr.strip()}"
    return None


def inner(process):
    """The command that `nsenter` or `unshare` forked."""
    (child,) = psutil.Process(process.pid).children()
    return child


class Lab:
    """Use it in a `with` block. Nodes cannot see into `private`, the caller's folder."""

    def __init__(self, private):
        self.private, self._nodes, self._clients = private, {}, []
        self._logs = Path(tempfile.mkdtemp(prefix="ray", dir="/tmp"))  # short, since it holds sockets

    def __enter__(self):
        # When this shell ends, as it does with our end of its input, Linux ends all else in its namespace.
        script = "ip link set lo up && ip -o link | cut -d: -f2 | xargs && read line"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._first = subprocess.Popen([*_ISOLATE, "sh", "-c", script], **pipes)
        assert "lo" in self._first.stdout.readline().split()
        self._enter = ["nsenter", f"--target={inner(self._first).pid}", "--preserve-credentials", "-U", "-n"]
        self._enter += ["-p", "-m"]
        return self

    def __exit__(self, *exception):
        self._first.communicate()
        for process in (*self._nodes.values(), *self._clients):
            process.kill()
            process.communicate()
        shutil.rmtree(self._logs, ignore_errors=True)

    def _start_ray(self, name, environment, *flags):
        number = len(self._nodes)
        ray = [
            sys.executable,
            "-m",
            "ray.scripts.scripts",
            "start",
            "--block",
            "--disable-usage-stats",
            *flags,
        ]
        ray += [f"--node-ip-address=127.0.0.{10 + number}", "--num-cpus=2", "--object-store-memory=80000000"]
        ray += [f"--min-worker-port={20000 + 500 * number}", f"--max-worker-port={20499 + 500 * number}"]
        ray += [f"--temp-dir={self._logs}/{number}"]  # in one, nodes that start at once take the same sockets
        ray += ["--include-log-monitor=false"]
        hide = f"mount -t tmpfs none {shlex.quote(str(self.private))}"
        script = f"hostname {name} && {hide} && {shlex.join(ray)}"
        with (self._logs / name).open("w") as log:
            self._nodes[name] = subprocess.Popen(
                [*self._enter, "unshare", "--uts", *_OWN_PROCESSES, "sh", "-c", script],
                env={**os.environ, **_SETTINGS, "PYTHONUNBUFFERED": "1", **environment},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def add_head(self):
        self._start_ray("head", {}, "--head", "--include-dashboard=false")
        self.wait()

    def add_node(self, name, card, declared=False, **environment):
        """`declared` gives it the resource that Ray adds where CANN's `acl` module tells it the SoC."""
        resources = {"NPU": card.settings.devices} | (
            {f"accelerator_type:{card.settings.soc}": 1} if declared else {}
        )
        environment |= card.env() | {"ACLBENCH_LOCKS": str(self._logs / f"{name}.locks")}
        self._start_ray(name, environment, f"--address={ADDRESS}", f"--resources={json.dumps(resources)}")

    def wait(self):
        wait_until(self._is_up)

    def _is_up(self):
        logs = {name: (self._logs / name).read_text() for name in self._nodes}
        for name, text in logs.items():
            assert "Ray runtime started" in text or self._nodes[name].poll() is None, text
        return all("Ray runtime started" in text for text in logs.values())

    def kill(self, name):
        """As a loss of power would: the node's `unshare` takes its namespace with it."""
        inner(self._nodes[name]).kill()

    def has_workers(self):
        for node in self._nodes.values():
            with suppress(psutil.NoSuchProcess):
                words = (
                    word for p in psutil.Process(node.pid).children(recursive=True) for word in p.cmdline()
                )
                if any("aclbench.worker" in word for word in words):
                    return True
        return False

    def python(self, *arguments, **environment):
        """Start Python on the head's host, in the caller's folder."""
        command = [*self._enter, "env", f"--chdir={self.private}", sys.executable, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self._clients.append(subprocess.Popen(command, env=os.environ | _SETTINGS | environment, **pipes))
        return self._clients[-1]

    def aclbench(self, *arguments, **environment):
        return self.python("-m", "aclbench", *arguments, **environment)
