"""Tables for people, which fit 80 columns and never cut a value short."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.text import Text

from aclbench.errors import printable

_GAP = "  "
_LEAST_WIDTH = 10


def console() -> Console:
    return Console(file=sys.stdout, highlight=False, markup=False, emoji=False)


def say(text: str = "", style: str = "") -> None:
    """A paragraph, wrapped at word ends."""
    out = console()
    for line in Text(printable(text)).wrap(out, out.width):
        out.print(Text(line.plain.rstrip(), style=style), soft_wrap=True)


def _fold(text: str, width: int) -> list[str]:
    """Lines of at most `width`, broken after a separator where there is one."""
    lines: list[str] = []
    for line in text.split("\n"):
        start = 0
        while cell_len(rest := line[start : start + 4 * width]) > width:  # some characters take no room
            head = chop_cells(rest, width)[0]
            cut = max(head.rfind(separator) for separator in " ,/+") + 1 or len(head)
            lines.append(rest[:cut].rstrip())
            start += cut
        lines.append(line[start:])
    return lines


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], right: Sequence[int] = (), whole: Sequence[int] = ()
) -> None:
    """Columns in `right` hold numbers; they and those in `whole` are never folded. Empty ones are dropped.

    rich's own tables take seconds for the thousands of rows of a nightly run.
    """
    out = console()
    header = [printable(name) for name in header]
    cells = [[printable(cell) for cell in row] for row in rows]
    shown = [i for i in range(len(header)) if not cells or any(row[i] for row in cells)]
    widths = {
        i: max(cell_len(line) for row in (header, *cells) for line in row[i].split("\n")) for i in shown
    }
    widths = {i: width if i in (*right, *whole) else min(width, out.width) for i, width in widths.items()}
    while sum(widths.values()) + len(_GAP) * (len(shown) - 1) > out.width:
        widest = max((i for i in shown if i not in (*right, *whole)), key=widths.__getitem__)
        if widths[widest] <= _LEAST_WIDTH:
            break
        widths[widest] -= 1

    def render(row: Sequence[str]) -> str:
        folded = {i: _fold(row[i], widths[i]) for i in shown}
        lines = []
        for line in range(max(map(len, folded.values()))):
            parts = {i: "".join(folded[i][line : line + 1]) for i in shown}
            pads = {i: " " * (widths[i] - cell_len(parts[i])) for i in shown}
            lines.append(
                _GAP.join(pads[i] + parts[i] if i in right else parts[i] + pads[i] for i in shown).rstrip()
            )
        return "\n".join(lines)

    out.print(Text(render(header), style="bold"), soft_wrap=True)
    sys.stdout.write(_GAP.join("-" * widths[i] for i in shown) + "\n")
    sys.stdout.writelines(render(row) + "\n" for row in cells)
