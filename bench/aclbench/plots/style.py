"""What every plot shares: colours, fonts, log axes in readable units, and saving."""

from __future__ import annotations

import colorsys
import io
import math
import unicodedata
import warnings
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backend_bases import RendererBase
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator, FuncFormatter, NullLocator

from aclbench.errors import InputError, unknown
from aclbench.plots import fonts
from aclbench.store.writer import replacing, require_writable

Limits = tuple[float, float]

FORMATS = ("png", "svg", "pdf")
INK, MUTED, GRID, PAPER = "#1a1a1a", "#595959", "#e6e6e6", "#ffffff"
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "<", ">", "*", "p", "d")
DASHED = (0, (3.5, 2))
DPI = 110

# From Okabe and Ito's palette and Paul Tol's. No twelve colours suit every eye, so the dtypes that are
# most often drawn together have those that lie furthest apart.
_COLOURS = {
    "float16": "#0072b2",
    "bfloat16": "#e69f00",
    "float32": "#009e73",
    "float64": "#d55e00",
    "int8": "#cc79a7",
    "uint8": "#56b4e9",
    "int16": "#999933",
    "int32": "#332288",
    "int64": "#882255",
    "bool": "#888888",
    "complex64": "#000000",
    "complex128": "#664400",
    "float32+float16": "#aa3bcc",
    "float32+bfloat16": "#ee3355",
    "float16+bfloat16": "#225522",
}


@cache
def dtype_colour(dtype: str) -> str:
    """A colour that depends on the name alone, so that it is the same in every plot."""
    if dtype in _COLOURS:
        return _COLOURS[dtype]
    seed = zlib.crc32(dtype.encode(errors="replace"))
    while True:
        rgb = colorsys.hls_to_rgb(seed % 360 / 360, 0.25 + seed // 360 % 20 / 100, 0.7)
        if all(math.dist(rgb, to_rgb(taken)) > 0.22 for taken in _COLOURS.values()):
            return to_hex(rgb)
        seed += 397


def dtype_order(dtype: str) -> tuple[int, str]:
    return list(_COLOURS).index(dtype) if dtype in _COLOURS else len(_COLOURS), dtype


def font(size: float, colour: str = INK, weight: str = "normal") -> dict[str, Any]:
    """Properties for any text. Names come from users, so `$` must start neither mathtext nor TeX."""
    plain = {"parse_math": False, "usetex": False}
    return {"fontfamily": fonts.FAMILY, "fontsize": size, "fontweight": weight, "color": colour, **plain}


def text_width(text: str, size: float) -> float:
    """A generous guess in inches. Measuring needs a renderer, and would double the time to draw."""
    ems = sum(
        1.15 if unicodedata.east_asian_width(c) in "WF" or c in "MWmw@" else 0.72 if c.isupper() else 0.58
        for c in text
    )
    return ems * size / 72


def fit(text: str, inches: float, size: float) -> str:
    """`text` on one line, cut in the middle if it is too wide: long names often differ only at the end."""
    text = "".join(c if c.isprintable() else " " for c in text)
    shown, keep = text, min(len(text) // 2, 150)
    while keep > 1 and text_width(shown, size) > inches:
        shown, keep = f"{text[:keep]}…{text[-keep:]}", keep - 1
    return shown


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.10f}".rstrip("0").rstrip(".")


def time_label(us: float) -> str:
    scale, unit = (1e6, "s") if us >= 1e6 else (1e3, "ms") if us >= 1e3 else (1, "us")
    return f"{_number(us / scale)} {unit}"


def rate_label(gbps: float) -> str:
    return f"{_number(gbps)} GB/s"


def binary_ticks(low: float, high: float, most: int) -> list[float]:
    """At most `most` powers of two, evenly spaced, and on 1Ki and 1Mi where the step allows."""
    powers = range(max(0, math.ceil(math.log2(low))), math.floor(math.log2(high)) + 1)
    for step in (1, 2, 4, 5, 10, 20):
        ticks = [2.0**power for power in powers if power % step == 0]
        if len(ticks) <= most:
            break
    return ticks


def decimal_ticks(low: float, high: float, most: int = 8) -> list[float]:
    """At most `most` round values: the powers of ten, with steps between them on a short axis."""
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for steps in ((1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8), (1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
        values = (float(f"{step}e{power}") for power in powers for step in steps)
        ticks = [value for value in values if low <= value <= high]
        if len(ticks) <= most:
            return ticks
    return ticks[:: math.ceil(len(ticks) / most)]


def padded(values: Sequence[float], share: float = 0.06, least: float = 1.5) -> Limits:
    """Limits for a log axis that leave room around positive `values`, even around a single one."""
    low, high = min(values), max(values)
    room = max(least, (high / low) ** share)
    return low / room, high * room


def log_axis(
    axis: Axis, limits: Limits, label: Callable[[float], str], ticks: Sequence[float] | None = None
) -> None:
    axes = axis.axes
    if axis is axes.xaxis:
        axes.set(xscale="log", xlim=limits)
    else:
        axes.set(yscale="log", ylim=limits)
    axis.set_major_locator(FixedLocator(decimal_ticks(*limits) if ticks is None else ticks))
    axis.set_major_formatter(FuncFormatter(lambda value, _: label(value)))
    axis.set_minor_locator(NullLocator())  # minor ticks would take most of the time to draw


def dress(axes: Axes) -> None:
    axes.set_facecolor(PAPER)
    axes.set_axisbelow(True)
    axes.grid(True, color=GRID, linewidth=0.7)
    axes.tick_params(length=0, pad=4, labelsize=8.5, labelcolor=MUTED)
    for side, spine in axes.spines.items():
        spine.set(visible=side in ("left", "bottom"), color="#aaaaaa", linewidth=0.8)


@contextmanager
def _quiet_glyphs() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing from|Matplotlib currently does not support")
        yield


class Picture(Figure):
    """A figure that finds fonts for its text, with no warning for each character, wherever it is drawn."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.marked: dict[Axes, list[tuple[Any, Limits, Limits]]] = {}  # see `targets`

    def draw(self, renderer: RendererBase) -> None:
        fonts.choose(self.findobj(Text))
        with _quiet_glyphs():
            super().draw(renderer)

    def get_tightbbox(self, *args: Any, **options: Any) -> Any:
        fonts.choose(self.findobj(Text))
        with _quiet_glyphs():
            return super().get_tightbbox(*args, **options)

    def _repr_png_(self) -> bytes:
        """A notebook shows a plain Figure only after pyplot has been used."""
        return to_png(self)


def to_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=DPI, facecolor=PAPER)
    return buffer.getvalue()


def free_stem(stem: str, taken: Collection[str]) -> str:
    """Some file systems ignore case."""
    while stem.lower() in map(str.lower, taken):
        stem += "_"
    return stem


def save(figures: Mapping[str, Figure], folder: Path, format: str = "png") -> list[Path]:
    """Write each figure as `folder/<key>.<format>`, whole or not at all."""
    if format not in FORMATS:
        raise unknown("picture format", format, FORMATS)
    if figures:
        require_writable(folder, "--plots")
    paths = []
    for stem, figure in figures.items():
        path = folder / f"{stem}.{format}"
        try:
            with replacing(path) as draft, _quiet_glyphs():
                figure.savefig(draft, format=format, dpi=DPI, facecolor=PAPER)
        except OSError as error:
            raise InputError(
                f'--plots: cannot write "{path}" ({error.strerror}); give another folder'
            ) from None
        paths.append(path)
    return paths
