"""Running the command line, in this process or in its own."""

import json
import logging
import signal
import subprocess
import sys
from dataclasses import dataclass

import pytest

from aclbench import interpreter
from aclbench.cli import main
from forkserver import WITH_TORCH

_IN_A_FORK = """
import aclbench.cli, aclbench.interpreter, forkserver
forkserver.serve_own_children()
aclbench.interpreter._BOOT = {boot!r}
{first}
aclbench.cli.main()
"""


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def rows(self):
        """What `--format json` printed."""
        assert self.out.startswith("["), self.err
        return json.loads(self.out)

    @property
    def by_case(self):
        return {row["case_id"]: row for row in self.rows}

    @property
    def text(self):
        """Both streams with line wrapping undone."""
        return " ".join(f"{self.out} {self.err}".split())


def call_main(arguments, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["aclbench", *map(str, arguments)])
    log = logging.getLogger("aclbench")
    before = log.handlers, log.propagate, log.level
    handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)}
    capsys.readouterr()
    try:
        with pytest.raises(SystemExit) as stop:
            main()
    finally:
        log.handlers, log.propagate = before[:2]
        log.setLevel(before[2])
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return Result(stop.value.code or 0, *capsys.readouterr())


def _start(how, arguments, options):
    command = [sys.executable, *how, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def start_afresh(*arguments, **options):
    """`aclbench ARGS...` as a user starts it."""
    return _start(["-m", "aclbench"], arguments, options)


def start(*arguments, first="", **options):
    """`aclbench ARGS...` as a process of its own, which like its workers is a fork. `first` is its set-up."""
    program = WITH_TORCH + _IN_A_FORK.format(first=first, boot=interpreter._BOOT)
    return _start(["-c", program], arguments, options)


def finish(process, timeout=180):
    try:
        out, err = process.communicate(timeout=timeout)
    finally:
        process.kill()
    return Result(process.returncode, out, err)
