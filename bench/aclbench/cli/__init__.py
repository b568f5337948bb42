"""The command line. Each command imports what it needs when it runs, which keeps `--help` quick."""

from __future__ import annotations

import atexit
import gc
import logging
import os
import signal
import sys
import traceback
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from aclbench.cli.run import RunCommand
from aclbench.cli.streams import guarded
from aclbench.errors import FINE, INTERRUPTED, NOTHING, AclbenchError, printable
from aclbench.version import __version__

log = logging.getLogger("aclbench")


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except (EOFError, BrokenPipeError) as error:  # typer would exit with 1
            raise RuntimeError("a file or a channel ended early") from error


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit codes: 0 fine, 1 a finding, 2 bad input, 3 nothing measured or judged, 130 interrupted.",
)
_COMMANDS = (
    *("run", "ops", "doctor", "runs", "show", "plot", "compare", "fit", "report", "check", "history"),
    *("accept", "prune", "import_runs", "cases", "ab", "profile", "merge", "replay"),
)
for _name in _COMMANDS:  # each is the function of that name in the module of that name
    _function = getattr(import_module(f"aclbench.cli.{_name}"), _name)
    app.command(_name.removesuffix("_runs"), cls=RunCommand if _name == "run" else None)(_function)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"aclbench {__version__}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Time aclnn operators: the workspace query, the launch and the device apart."""


class _ToStandardError(logging.Handler):
    """Looks the stream up each time, since the progress bar replaces it while it is drawn."""

    def emit(self, record: logging.LogRecord) -> None:
        level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        print(printable(level + record.getMessage()), file=sys.stderr)


def _exit_code() -> int:
    """1 is for findings alone, so no failure of ours may end in Python's own exit code."""
    try:
        app(prog_name="aclbench")
    except SystemExit as stop:
        return int(stop.code or FINE)
    except AclbenchError as error:
        log.error("%s", error)
        return error.exit_code
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception:
        log.info("%s", traceback.format_exc().rstrip())
        log.error("aclbench itself has failed; please report the lines above")
    return NOTHING


def main() -> None:
    # Arrow's own allocator keeps what it frees, which for a large run is tens of MiB.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Rows make few cycles. The collector would go through them again and again, and once more at exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    log.handlers, log.propagate = [_ToStandardError()], False
    log.setLevel(logging.INFO)
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:  # `nohup` stays in force
            signal.signal(number, signal.default_int_handler)
    with guarded() as output:
        code = _exit_code()
        if lost := output.lost:
            log.error("the output is incomplete (%s); make room, and print it again", lost.strerror)
            code = code or NOTHING
    sys.exit(code)
