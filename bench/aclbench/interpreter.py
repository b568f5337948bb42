"""The Python in which a worker runs, and in which the user's code is tried first."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

# Loads this very package, whatever the interpreter has installed, and keeps the working folder off its path.
_BOOT = """
import sys
sys.path[:] = [entry for entry in sys.path if entry]
from importlib import import_module, util
spec = util.spec_from_file_location("aclbench", sys.argv[1])
sys.modules["aclbench"] = util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["aclbench"])
""".lstrip().replace("\n", "; ")


@dataclass(frozen=True)
class Interpreter:
    python: str = sys.executable
    environment: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))
    tries: Callable[[str], bytes | None] | None = None
    """Answers for `own.trial` in a process that has loaded torch already, while there is one."""

    def command(self, module: str, *numbers: int) -> list[str]:
        """The command that calls `main` in one of our modules."""
        package = Path(__file__).resolve().with_name("__init__.py")
        program = f"{_BOOT}import_module({module!r}).main(*map(int, sys.argv[2:]))"
        return [self.python, "-u", "-c", program, str(package), *map(str, numbers)]
