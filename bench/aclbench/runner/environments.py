"""The two sides of `ab`: a script to source, or a Python."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from aclbench.errors import InputError, quote
from aclbench.interpreter import Interpreter

_SOURCE_S = 60
# The script is an argument, never part of the command. Its last status says little, since a sound script may
# end in a test that is false. So it has failed if bash complains, or if it ends badly having set nothing.
_SOURCE = """
script=$1; shift; bash -n "$script" || exit
before=$(export -p)
source "$script" >&2 || [[ $(export -p) != "$before" ]] || { echo "it fails and sets nothing" >&2; exit 1; }
/usr/bin/env -0
"""
_COMPLAINT = re.compile(r"^.+: line \d+: .+", re.MULTILINE)


def _is_python(path: Path) -> bool:
    return os.access(path, os.X_OK) and path.name.lower().startswith("python") and path.suffix != ".sh"


def _sourced(script: Path) -> dict[str, str]:
    text = script.read_bytes()
    if b"\0" in text:
        raise InputError(
            f"{quote(script)} is neither a shell script nor a Python; give a set_env.sh or a python"
        )
    if b"\r\n" in text:
        raise InputError(f"{quote(script)} has Windows line ends, which bash misreads; save it with LF")
    command = ["bash", "-c", _SOURCE, "bash", str(script.absolute())]
    in_english = {**os.environ, "LANGUAGE": "C"}
    try:
        done = subprocess.run(
            command, capture_output=True, stdin=subprocess.DEVNULL, timeout=_SOURCE_S, env=in_english
        )
    except subprocess.TimeoutExpired:
        raise InputError(
            f"{quote(script)} has not ended after {_SOURCE_S} s; it should only set variables"
        ) from None
    told = done.stderr.decode(errors="replace")
    if (complaint := _COMPLAINT.search(told)) or done.returncode or not done.stdout:
        said = " ".join((complaint[0] if complaint else told).split())[-300:] or "it calls exit"
        raise InputError(f"{quote(script)} cannot be sourced ({said}); try `source` on it in bash")
    pairs = (os.fsdecode(entry).partition("=") for entry in done.stdout.split(b"\0") if entry)
    return {name: value for name, _, value in pairs}


def read_environment(given: str | os.PathLike[str]) -> Interpreter:
    """A script that puts another Python first on PATH, as an environment's `activate` does, gets that one."""
    path = Path(given).expanduser()
    if not path.is_file():
        path = Path(shutil.which(path) or path)
    if not path.is_file() or not os.access(path, os.R_OK):
        raise InputError(f"{quote(given)} is no readable file; give a set_env.sh or the path of a python")
    if _is_python(path):
        return Interpreter(str(path.absolute()))
    environment = _sourced(path)
    before, after = shutil.which("python3"), shutil.which("python3", path=environment.get("PATH", ""))
    return Interpreter(after if after and after != before else sys.executable, environment)
