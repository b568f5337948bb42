"""Fonts for the characters that matplotlib's own lacks, such as those of a name in Chinese."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache

from matplotlib import font_manager
from matplotlib.font_manager import FontEntry, FontProperties, fontManager
from matplotlib.text import Text

log = logging.getLogger(__name__)

FAMILY = "DejaVu Sans"
# These go best with it. Any other font that has a character will do.
_PREFERRED = ("Noto Sans CJK", "Source Han Sans", "WenQuanYi", "Microsoft YaHei", "PingFang")


@cache
def _installed() -> list[FontEntry]:
    """Read from the system, since matplotlib's list never learns of a font that was installed after it."""
    found = []
    for path in sorted(font_manager.findSystemFonts()):
        with suppress(OSError, RuntimeError, ValueError):  # damaged, or of bitmaps
            found.append(font_manager.ttfFontProperty(font_manager.get_font(path)))
    # Last Resort claims every character, and draws a box for each.
    real = (entry for entry in found if not entry.name.replace(" ", "").lstrip(".").startswith("LastResort"))
    return sorted(real, key=lambda entry: not entry.name.startswith(_PREFERRED))


def _has(path: str, character: str) -> bool:
    return bool(font_manager.get_font(path).get_char_index(ord(character)))


@cache
def _register(family: str) -> None:
    known = {entry.fname for entry in fontManager.ttflist}
    for entry in _installed():
        if entry.name == family and entry.fname not in known:
            fontManager.addfont(entry.fname)
    # Many such fonts have one weight, and matplotlib complains of each other that is asked for.
    faces = [entry for entry in fontManager.ttflist if entry.name == family and entry.style == "normal"]
    weights = {int(font_manager.weight_dict.get(str(entry.weight), entry.weight)): entry for entry in faces}
    for wanted in {400, 700}.difference(weights) if weights else ():
        nearest = weights[min(weights, key=lambda weight: abs(weight - wanted))]
        fontManager.ttflist.append(replace(nearest, weight=wanted))


@cache
def _warn_once() -> None:
    log.warning(
        "No installed font has some characters of the plots' labels, so they are drawn as boxes. For "
        "Chinese, Japanese or Korean, install Noto Sans CJK (`apt install fonts-noto-cjk`) and draw again."
    )


@cache
def _family_of(character: str) -> str:
    if _has(font_manager.findfont(FontProperties(family=[FAMILY])), character):
        return FAMILY
    if entry := next((entry for entry in _installed() if _has(entry.fname, character)), None):
        _register(entry.name)
        return entry.name
    _warn_once()
    return FAMILY


def choose(texts: Iterable[Text]) -> None:
    """Give each text the fonts that its characters need."""
    for text in texts:
        if others := [character for character in text.get_text() if not character.isascii()]:
            text.set_fontfamily(list(dict.fromkeys([FAMILY, *map(_family_of, others)])))
