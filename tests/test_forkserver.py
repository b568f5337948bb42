"""A forked program must pass for a fresh one, and be fresh where it could not."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import os, sys
print("torch" in sys.modules, os.getppid(), os.getcwd(), os.environ["OWN"], sys.argv[1], input())
sys.exit(7)
import torch
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a process adopt a fork")
@pytest.mark.parametrize(("variables", "forked"), [({}, True), ({"OMP_NUM_THREADS": "13"}, False)])
def test_a_program_is_our_child_with_what_it_was_given(tmp_path, variables, forked):
    command, environment = [sys.executable, "-c", PROGRAM, "word"], os.environ | {"OWN": "set"} | variables
    done = subprocess.run(command, env=environment, input="line", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (7, f"{forked} {os.getpid()} {tmp_path} set word line\n")
