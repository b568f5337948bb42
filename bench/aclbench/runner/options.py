"""How a run is made, as against what it measures."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from aclbench.errors import InputError, at, legible, quote, unknown
from aclbench.model import FILLERS
from aclbench.units import comma_remedy, parse_duration

Labels = Mapping[str, object] | Iterable[str] | str | None


@dataclass(frozen=True)
class Device:
    backend: str = "auto"
    index: int = 0
    others: tuple[int, ...] = ()
    every: bool = False

    @property
    def several(self) -> bool:
        return self.every or bool(self.others)

    def __str__(self) -> str:
        cards = "all" if self.every else ",".join(map(str, (self.index, *self.others)))
        return self.backend if self.backend in ("auto", "cpu") else f"{self.backend}:{cards}"


@dataclass(frozen=True)
class Options:
    timeout_s: float = 120
    budget_s: float | None = None
    peak_gbps: float | None = None
    seed: int = 0
    filler: str = "fill"


def parse_device(text: str) -> Device:
    plain = "".join(text.lower().split())
    match = re.fullmatch(r"(auto|cpu)|(npu|cuda)(?::(all|\d{1,4}(?:,\d{1,4})*))?", plain, re.ASCII)
    if match is None:
        with at("--device"):
            raise unknown("device", text, ("auto", "npu", "npu:0", "npu:0,1", "npu:all", "cuda", "cpu"))
    if match[3] == "all":
        return Device(match[2], every=True)
    first, *others = sorted(set(map(int, (match[3] or "0").split(","))))
    return Device(match[1] or match[2], first, tuple(others))


def parse_labels(labels: Labels) -> dict[str, str]:
    if isinstance(labels, Mapping):
        labels = [f"{key}={value}" for key, value in labels.items()]
    parsed = {}
    for text in [labels] if isinstance(labels, str) else labels or ():
        key, equals, value = legible(text).partition("=")
        if not (equals and key.strip()):
            raise InputError(f"--label: {quote(text)} is not KEY=VALUE; write it like series=nightly")
        parsed[key.strip()] = value
    return parsed


def _parse_peak(value: str | float) -> float:
    try:
        peak = float(value)
    except (TypeError, ValueError, OverflowError):
        peak = math.nan
    if not 0 < peak < math.inf:
        remedy = comma_remedy(str(value), "give GB/s, such as 1600")
        raise InputError(f"--peak-gbps: {quote(value)} is not a positive number; {remedy}")
    return peak


def _parse_seed(value: str | int) -> int:
    try:
        return int(str(value).removesuffix(".0"))
    except ValueError:
        remedy = comma_remedy(str(value), "give one such as 7")
        raise InputError(f"--seed: {quote(value)} is not a whole number; {remedy}") from None


def parse_options(
    timeout: str | float | None = None,
    budget: str | float | None = None,
    peak_gbps: str | float | None = None,
    seed: str | int | None = None,
    filler: str | None = None,
) -> dict[str, Any]:
    """The fields of Options that were given."""
    given: dict[str, Any] = {
        "peak_gbps": None if peak_gbps is None else _parse_peak(peak_gbps),
        "seed": None if seed is None else _parse_seed(seed),
        "filler": filler,
    }
    for flag, value in (("timeout", timeout), ("budget", budget)):
        with at(f"--{flag}"):
            given[f"{flag}_s"] = None if value is None else parse_duration(value)
    if filler is not None and filler not in FILLERS:
        with at("--filler"):
            raise unknown("filler", filler, FILLERS)
    return {name: value for name, value in given.items() if value is not None}
