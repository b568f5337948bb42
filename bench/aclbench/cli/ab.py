"""`ab`."""

import logging
from typing import Annotated, Any

from typer import Exit, Option

from aclbench.cli.shared import Format, Gate, OutputFormat, Results, Threshold, emit
from aclbench.cli.sweepflags import Targets, with_sweep_flags
from aclbench.errors import InputError, quote

log = logging.getLogger(__name__)


def _only(flag: str, given: list[str]) -> str:
    """A flag that is repeated counts the last time, which here would leave an install unjudged."""
    if len(given) > 1:
        named = " and ".join(map(quote, given))
        raise InputError(f"{flag}: is given as {named}, but ab compares two installs; run it once for each")
    return given[0]


@with_sweep_flags
def ab(
    a: Annotated[list[str], Option("--a", metavar="ENV", help="The baseline: a set_env.sh, or a python.")],
    b: Annotated[list[str], Option("--b", metavar="ENV", help="The candidate.")],
    targets: Targets = None,
    *,
    threshold: Threshold = "5",
    gate: Gate = "device",
    results: Results = None,
    output: OutputFormat = Format.table,
    **flags: Any,
) -> None:
    """Measure two installs in turn on one card. Exits 1 if B is slower."""
    from aclbench.api.ab import measure_pair
    from aclbench.execution.request import make_request
    from aclbench.views.ab import ab_conclusion, ab_steps, ab_view

    request = make_request(targets or (), flags, results=results, progress=True)
    found = measure_pair(request, _only("--a", a), _only("--b", b), threshold, gate)
    conclusion = ab_conclusion(found.rows, found.threshold, found.coverage)
    view = ab_view(found.rows, found.manifests, conclusion)
    emit(found.rows, output, view, lead=ab_steps(found.rows, found.manifests[0]))
    if output is not Format.table:
        log.info("%s", conclusion)
    raise Exit(found.exit_code)
