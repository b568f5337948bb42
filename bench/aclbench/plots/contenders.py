"""The SoCs or runs that share a plot, each with a look of its own, and the lines that name them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, cycle, repeat
from typing import Any

from matplotlib.lines import Line2D

from aclbench.analysis.sides import roof_text
from aclbench.plots import style
from aclbench.plots.series import Sheet
from aclbench.store.schema import Row

# Okabe and Ito's palette without its yellow, which is faint on white. Markers tell them apart in grey too.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")


@dataclass(frozen=True)
class Contender:
    name: str
    sheet: Sheet
    colour: str
    marker: str
    size: float

    @cached_property
    def timed(self) -> dict[str, Row]:
        rows = (row for row in self.sheet.rows if row["status"] == "ok" and (row["device_us"] or 0) > 0)
        return {row["case_id"]: row for row in rows}

    @cached_property
    def roof(self) -> tuple[float, str] | None:
        """In GB/s, and in words."""
        row = next((row for row in reversed(self.sheet.rows) if (row["peak_gbps"] or 0) > 0), None)
        return (row["peak_gbps"], roof_text(row["peak_gbps"], row["peak_source"])) if row else None

    def look(self, **others: Any) -> dict[str, Any]:
        size = self.size * (1 if self.marker in "osD" else 1.2)
        return {"color": self.colour, "marker": self.marker, "markersize": size, "linewidth": 1.4, **others}

    def key(self, with_roof: bool) -> Line2D:
        roof = f": roof {self.roof[1]}" if self.roof else ": no roof known"
        return Line2D([], [], label=style.fit(self.name, 2.2, 9) + roof * with_roof, **self.look())


def contenders_of(sheets: Mapping[str, Sheet]) -> list[Contender]:
    """Those with a time to show, in the order given."""
    # The first lies lowest, and is larger so that it shows from under one that is just as fast.
    looks = zip(cycle(_COLOURS), cycle(style.MARKERS), chain([6.2], repeat(4.4)), strict=False)
    everyone = (Contender(name, sheets[name], *look) for name, look in zip(sheets, looks, strict=False))
    return [one for one in everyone if one.timed]


def origins(contenders: Sequence[Contender]) -> str:
    """So that no imported figure passes for a measured one, or a CPU's for an NPU's."""
    by_origin: dict[str, list[str]] = {}
    for one in contenders:
        origin = f"Measured on {(one.sheet.backend or 'an unknown device').upper()}"
        if one.sheet.source != "measured":
            origin = f"Imported from a {one.sheet.source}" if one.sheet.source else "Source unknown"
        by_origin.setdefault(origin, []).append(one.name)
    return " ".join(f"{origin}: {', '.join(names)}." for origin, names in by_origin.items())


def page_title(title: str, number: int, pages: int) -> str:
    return title + (f", page {number} of {pages}" if pages > 1 else "")
