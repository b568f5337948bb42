"""The values of each axis, from text. Flags, sweep files and imported tables share these spellings."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable
from fractions import Fraction
from itertools import product

from aclbench.dtypes import parse_dtype
from aclbench.errors import InputError, quote, unknown
from aclbench.model import (
    CACHES,
    CHANNELS_LAST,
    LAYOUTS,
    MAX_CASES,
    MODES,
    STRIDES,
    AttrValue,
    Shape,
    Sizes,
    format_shape,
)
from aclbench.ops.catalogue import BUILT_IN, Catalogue
from aclbench.ops.signature import ARRAYS, TORCH_VALUE, misfit, spell_value
from aclbench.ops.sizes import NAME, Template
from aclbench.parsing.commas import refuse_padded

ALL, USUAL, FIRST = ("all",), ("usual",), ("first",)  # of an operator's own dtypes

# With 16-byte elements, strides of two and three tensors, every byte count still fits in an int64.
_MAX_NUMEL = 2**56
_MAX_AXES = 64
_EXAMPLES = {"aclIntArray": "-1, 0+2 or all", "bool": "true or false", "string": "one word"}
_OF_TORCH = re.compile(rf"{CHANNELS_LAST}|{STRIDES}(:\d{{1,17}})+", re.ASCII)
_YES, _NO = ("yes", "true", "y", "on", "1"), ("no", "false", "n", "off", "0")


def _plain(text: str) -> str:
    """Full-width digits and punctuation, as a Chinese keyboard types them, become ASCII."""
    superscripts_kept = re.sub("[\u2070\u00b9\u00b2\u00b3\u2074-\u2079]+", r"^\g<0>", text)
    plain = unicodedata.normalize("NFKC", superscripts_kept)
    return plain.replace("\u00d7", "x").replace("\u2212", "-").strip().lower()


def split_list(text: str) -> list[str]:
    items = [item.strip() for item in re.split("[,\uff0c\u3001]", text) if item.strip()]
    if not items:
        raise InputError(f"{quote(text)} holds no value; give at least one")
    return items


def split_impls(text: str) -> list[str]:
    """The commas of `tiled[A=1,B=2]` part nothing."""
    kept = re.sub(r"\[[^][]*\]", lambda found: found[0].replace(",", "\0"), text)
    return [item.replace("\0", ",") for item in split_list(kept)]


def parse_size(text: str) -> int:
    """A count written as `4096`, `1_000_000`, `2^20` or `1e6`."""
    plain = _plain(text).replace("**", "^")
    if re.fullmatch(r"-\s*[\d_^]+", plain):
        raise InputError(f"the size {quote(text)} is negative; sizes are 0 or more")
    power = re.fullmatch(r"(\d+(?:_\d+)*)(?:\.0|\s*\^\s*(\d+))?", plain, re.ASCII)
    size: float | Fraction
    if not (power or re.fullmatch(r"\d+(\.\d*)?e[+-]?\d{1,3}", plain, re.ASCII)):
        raise InputError(f"{quote(text)} is not a size; write a whole number such as 4096, 2^20 or 1e6")
    if len(plain) > 40:
        size = math.inf
    elif power:
        size = int(power[1]) ** min(int(power[2] or 1), 64)
    elif (size := Fraction(plain)) % 1:
        raise InputError(f"the size {quote(text)} is not whole; write one such as 4096, 2^20 or 1e6")
    if size > _MAX_NUMEL:
        raise InputError(f"the size {quote(text)} is too large; the limit is 2^56")
    return int(size)


def _parse_shape(text: str) -> Shape:
    inner = re.sub(r"^[(\[]\s*|\s*,?\s*[)\]]$", "", text.strip())
    if inner == "scalar" or (text.strip() and not inner):
        return ()
    sizes = re.split(r"[x,]|(?<!\*)\*(?!\*)", inner)
    if not all(size.strip() for size in sizes) or len(sizes) > _MAX_AXES:
        raise InputError("it is not a list of sizes; write it like 1024x1024, 8x1x16+4x16 or scalar")
    refuse_padded(re.sub(r",\s+0", ",0", inner), "x")
    shape = tuple(parse_size(size) for size in sizes)
    if 0 < inner.count(",") < len(sizes) - 1:
        raise InputError(
            f"it has both x and commas; write {quote(format_shape(shape))} for one shape, give several "
            "shapes one at a time, and write a size without commas"
        )
    if math.prod(size or 1 for size in shape) > _MAX_NUMEL:
        raise InputError("it has too many elements; the limit is 2^56")
    return shape


def parse_shapes(text: str) -> tuple[Shape, ...]:
    """One shape, or one for each input joined by `+`."""
    try:
        shapes = tuple(_parse_shape(part) for part in re.split(r"(?<![\d.]e)\+", _plain(text)))
        longest = max(map(len, shapes))
        padded = [(1,) * (longest - len(shape)) + shape for shape in shapes]
        if math.prod(max(*axis, 1) for axis in zip(*padded, strict=True)) > _MAX_NUMEL:
            raise InputError("it broadcasts to too many elements; the limit is 2^56")
    except InputError as error:
        raise InputError(f"shape {quote(text)}: {error}") from None
    return shapes


def parse_template(text: str) -> tuple[Shape, ...] | Template:
    """As `parse_shapes`, where a name such as M may stand for a size."""
    plain = unicodedata.normalize("NFKC", text).replace("\u00d7", "x")
    found = re.finditer(rf"(?<![A-Za-wyz0-9_.^])(?<!\*\*){NAME}(?![A-Za-wyz0-9_.^]|\*\*)", plain)
    # An X between digits is an x, and Scalar is a word.
    if not (names := [name for name in found if not re.fullmatch(r"X[\dX]*|(?i:scalar)", name[0])]):
        return parse_shapes(text)

    def read(size: int) -> tuple[Shape, ...]:
        """With a number for each name, so that one parser reads every spelling of a shape."""
        numbered = plain
        for name in reversed(names):
            numbered = f"{numbered[: name.start()]}{size}{numbered[name.end() :]}"
        try:
            return parse_shapes(numbered)
        except InputError:
            raise InputError(
                f"shape {quote(text)}: it is not a list of sizes; write it like Mx5120+5120xN"
            ) from None

    left = iter(name[0] for name in names)
    pairs = zip(read(1), read(2), strict=True)
    return Template(
        tuple(tuple(a if a == b else next(left) for a, b in zip(*pair, strict=True)) for pair in pairs)
    )


def parse_counts(text: str) -> list[int]:
    """From `4096,65536`, `2^10..2^26` (each power of two between) or `16..128:16` (by a step)."""
    sizes: list[int] = []
    for item in split_list(text):
        first, dots, rest = item.partition("..")
        last, colon, step = rest.replace("\uff1a", ":").partition(":")
        if not dots:
            if re.fullmatch(r"0\d+", item):
                raise InputError(f"{quote(text)}: commas part sizes; write one size without them, as 1000000")
            sizes.append(parse_size(item))
            continue
        low, high = parse_size(first), parse_size(last)
        if colon:
            stepped = range(low, high + 1, parse_size(step)) if parse_size(step) else range(0)
            if not 0 < len(stepped) <= MAX_CASES - len(sizes):
                raise InputError(
                    f"the range {quote(item)} must hold 1 to {MAX_CASES:,} sizes; write it like 16..128:16"
                )
            sizes += stepped
        elif powers := [2**power for power in range(57) if low <= 2**power <= high]:
            sizes += powers
        else:
            raise InputError(f"the range {quote(item)} holds no power of two; write it like 2^10..2^26")
    return sizes


def parse_numels(text: str) -> list[tuple[Shape, ...]]:
    """One-dimensional shapes."""
    return [((size,),) for size in parse_counts(text)]


def parse_size_name(text: str) -> str:
    if not re.fullmatch(NAME, name := unicodedata.normalize("NFKC", text).strip()):
        raise InputError(
            f"{quote(text)} is not a size's name; begin it with a capital and use no x, as in Skv"
        )
    return name


def parse_size_values(text: str) -> list[int | str]:
    """Numbers, or the name of the size to follow."""
    return [text.strip()] if re.fullmatch(NAME, text.strip()) else list(parse_counts(text))


def parse_sizes(
    text: str, read: Callable[[str], list[int | str]] = parse_size_values
) -> dict[str, list[int | str]]:
    """`M=1..256`, `N=5120,27648` or `M=8,N=5120`."""
    sizes: dict[str, list[int | str]] = {}
    before, *parts = re.split(r"(?:^|[,\uff0c])([^,\uff0c=\uff1d<>!]*)[=\uff1d](?!=)", text)
    if before or not parts:
        raise InputError(f"{quote(text)} is not NAME=VALUES; write it like M=1..256 or N=5120,27648")
    for name, listed in zip(parts[::2], parts[1::2], strict=True):
        sizes.setdefault(parse_size_name(name), []).extend(read(listed))
    return sizes


def parse_stored_sizes(text: str) -> Sizes:
    """The column `sizes`, or `shape` where it has them."""
    found = parse_sizes(text)
    if any(len(values) > 1 or isinstance(values[0], str) for values in found.values()):
        raise InputError(f"{quote(text)} is not one number for each size; write it like B=1,S=128")
    return tuple((name, int(values[0])) for name, values in found.items())


def parse_dtypes(text: str) -> list[tuple[str, ...]]:
    """Each item is one dtype, one for each input joined by `+`, or ALL, USUAL or FIRST."""
    return [
        (item.lower(),)
        if (item.lower(),) in (ALL, USUAL, FIRST)
        else tuple(parse_dtype(part) for part in item.split("+"))
        for item in split_list(text)
    ]


def parse_inplace(text: str) -> list[bool]:
    forms = []
    for item in split_list(_plain(text)):
        if item not in (*_YES, *_NO, "both"):
            raise unknown("in-place form", item, ("no", "yes", "both"))
        forms += [False, True] if item == "both" else [item in _YES]
    return forms


def _choices(kind: str, text: str, choices: tuple[str, ...], every: str) -> list[str]:
    chosen: list[str] = []
    for item in split_list(_plain(text)):
        if item not in (*choices, every):
            raise unknown(kind, item, (*choices, every))
        chosen += choices if item == every else [item]
    return chosen


def parse_layouts(text: str) -> list[str]:
    """Each item is one layout, one for each input joined by `+`, or `all`."""
    layouts: list[str] = []
    for item in split_list(text):
        each = [
            [_plain(part)] if _OF_TORCH.fullmatch(_plain(part)) else _choices("layout", part, LAYOUTS, "all")
            for part in item.split("+")
        ]
        if len(layouts) + math.prod(map(len, each)) > MAX_CASES:
            raise InputError(
                f"{quote(text)} stands for more layouts than the limit of {MAX_CASES:,} cases; "
                "name the layout of some inputs in place of `all`"
            )
        for parts in product(*each):
            layouts.append("+".join(parts if len(set(parts)) > 1 else parts[:1]))
    return layouts


def parse_caches(text: str) -> list[str]:
    return _choices("cache state", text, CACHES, "both")


def parse_modes(text: str) -> list[str]:
    return _choices("mode", text, MODES, "both")


def parse_attr_value(name: str, text: str, catalogue: Catalogue = BUILT_IN) -> AttrValue:
    """A dtype for `out`; otherwise a number, which keeps its type: `1` is an integer and `1.0` is not.

    Where some operator has an array, a truth value or a string under this name, it may be that too.
    """
    if name == "out":
        return parse_dtype(text)
    plain = _plain(text).replace(".inf", "inf")
    kinds = {op.attributes[name].kind for op in catalogue.values() if name in op.scalars}
    if TORCH_VALUE in kinds and not re.fullmatch(r"[+-]?\d*\.?\d+(e[+-]?\d+)?", plain):  # its schema reads it
        word = unicodedata.normalize("NFKC", text).replace(" ", "")
        return plain if plain in ("none", "nan") else spell_value(word)
    if "bool" in kinds and plain in (*_YES, *_NO):
        return int(plain in _YES)
    if any(not misfit(kind, plain.replace(" ", "")) for kind in kinds & ARRAYS.keys()):
        return spell_value(plain.replace(" ", ""))
    if "string" in kinds and not misfit("string", text.strip()):
        return text.strip()
    try:
        value = int(plain) if re.fullmatch(r"[+-]?\d+", plain) else float(plain)
    except ValueError:
        value = math.nan
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise InputError(f"{name}: {quote(text)} does not fit in 64 bits; write it as a float, such as 1e19")
    if math.isinf(value) and "inf" not in plain:
        raise InputError(f"{name}: {quote(text)} is too large for a double; write inf if that is meant")
    if math.isnan(value):
        example = next((_EXAMPLES[kind] for kind in _EXAMPLES if kind in kinds), "1, -0.5 or inf")
        raise InputError(f"{name}: {quote(text)} is not a number; write it like {example}")
    return value


def parse_attrs(text: str, catalogue: Catalogue = BUILT_IN) -> dict[str, list[AttrValue]]:
    """`alpha=1,1.2` or `min=0,max=6`."""
    attrs: dict[str, list[AttrValue]] = {}
    name = ""
    for item in split_list(text):
        before, equals, value = item.rpartition("=")
        name = before.strip().lower() if equals else name
        if not name:
            raise InputError(f"{quote(text)} is not NAME=VALUE; write it like alpha=1,1.2")
        attrs.setdefault(name, []).append(parse_attr_value(name, value, catalogue))
    return attrs
