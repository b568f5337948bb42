"""What the benchmark scripts share: running the command, a stand-in card, and a line for each target."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

import standin

_missed = []
_scratch = tempfile.TemporaryDirectory(prefix="aclbench-benchmark-")


def scratch():
    return Path(tempfile.mkdtemp(dir=_scratch.name))


def card(soc="Ascend910B3", **settings):
    return standin.Card(scratch(), soc, **settings)


@dataclass
class Timed:
    out: str
    seconds: float
    parent_bytes: int
    total_bytes: int

    @property
    def rows(self):
        return json.loads(self.out)


def _peak_bytes(pid):
    """The kernel's high-water mark, which no short peak escapes. A process that has just ended has none."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 if found else 0


def timed(command, environment=None, watch_memory=False):
    """Run a command to its end. Watching its memory takes a little of the host, so it is optional."""
    environment = {**os.environ, "TORCH_DEVICE_BACKEND_AUTOLOAD": "0", **(environment or {})}
    parent_bytes = total_bytes = 0
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        began = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), stdout=out, stderr=err, env=environment, cwd=scratch()
        )
        while watch_memory and process.poll() is None:
            try:
                parent = psutil.Process(process.pid)
                own = _peak_bytes(process.pid)
                children = sum(child.memory_info().rss for child in parent.children(recursive=True))
            except (psutil.Error, OSError):
                continue
            parent_bytes, total_bytes = max(parent_bytes, own), max(total_bytes, own + children)
            time.sleep(0.02)
        code = process.wait()
        seconds = time.perf_counter() - began
        out.seek(0)
        err.seek(0)
        if code:
            sys.exit(f"{' '.join(map(str, command))} exited with {code}:\n{err.read()}{out.read()[:2000]}")
        return Timed(out.read(), seconds, parent_bytes, total_bytes)


def aclbench(*arguments, on=None, watch_memory=False):
    environment = {**on.env(), "ACLBENCH_LOCKS": str(on.folder)} if on else None
    return timed([sys.executable, "-m", "aclbench", *arguments], environment, watch_memory)


def run(*arguments, **options):
    return aclbench("run", *arguments, "--no-plots", "--format", "json", **options)


def report(what, figure, target="", met=True):
    verdict = "" if not target else "met" if met else "MISSED"
    print(f"{what:<52} {figure:>22}  {target:<16} {verdict}".rstrip(), flush=True)
    if not met:
        _missed.append(what)


def main(parts):
    """Run the parts named on the command line, or all. Exits 1 if a target was missed."""
    if unknown := set(sys.argv[1:]) - set(parts):
        sys.exit(f"unknown part {', '.join(unknown)}; the parts are {', '.join(parts)}")
    for name in sys.argv[1:] or parts:
        print(f"\n{name}: {parts[name].__doc__}", flush=True)
        parts[name]()
    sys.exit(bool(_missed))
