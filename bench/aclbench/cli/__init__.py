"""The command line. Each command imports what it needs when it runs, which keeps `--help` quick."""

from __future__ import annotations

import io
import logging
import os
import signal
import sys
from contextlib import suppress
from typing import Annotated

import typer

from aclbench.cli import browsing, catalogue, comparing, importing, measuring, pairing, profiling, tracking
from aclbench.errors import INTERRUPTED, AclbenchError
from aclbench.version import __version__

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit codes: 0 fine, 1 a finding, 2 bad input, 3 nothing measured or judged, 130 interrupted.",
)
app.command(cls=measuring.RunCommand)(measuring.run)
app.command()(catalogue.ops)
app.command()(measuring.doctor)
app.command()(browsing.runs)
app.command()(browsing.show)
app.command()(browsing.plot)
for _name, _command in {**comparing.COMMANDS, **tracking.COMMANDS, **importing.COMMANDS}.items():
    app.command(_name)(_command)
app.command()(pairing.ab)
app.command()(profiling.profile)
app.command()(measuring.merge)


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
        _tell("warning: " * (record.levelno >= logging.WARNING) + record.getMessage())


def _tell(message: str) -> None:
    with suppress(OSError):  # a lost terminal or a full log must not cost the run
        print("".join(c if c.isprintable() or c == "\n" else " " for c in message), file=sys.stderr)


def main() -> None:
    # Arrow's own allocator keeps what it frees, which for a large run is tens of MiB.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    log = logging.getLogger("aclbench")
    log.handlers, log.propagate = [_ToStandardError()], False
    log.setLevel(logging.INFO)
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:  # `nohup` stays in force
            signal.signal(number, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="aclbench")
    except AclbenchError as error:
        _tell(f"error: {error}")
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
