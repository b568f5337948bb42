"""The flags of the commands that measure, each declared once, and the record of how a run is made."""

from __future__ import annotations

import inspect
import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, TypeVar

from aclbench.dtypes import parse_dtype
from aclbench.errors import InputError, at, legible, quote, unknown
from aclbench.model import FILLERS
from aclbench.units import comma_remedy, number_or_nan, parse_duration

Labels = Mapping[str, object] | Iterable[str] | str | None
Function = TypeVar("Function", bound=Callable[..., Any])

EVERY_DTYPE = "all"


@dataclass(frozen=True)
class Device:
    backend: str = "auto"
    index: int = 0
    others: tuple[int, ...] = ()
    every: bool = False

    @property
    def several(self) -> bool:
        return self.every or bool(self.others)

    def alone(self, command: str) -> Device:
        if self.several:
            raise InputError(f"--device: {command} takes one card, not {self}; name one, as with npu:0")
        return self

    def __str__(self) -> str:
        cards = "all" if self.every else ",".join(map(str, (self.index, *self.others)))
        return self.backend if self.backend in ("auto", "cpu") else f"{self.backend}:{cards}"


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


def _parse_peak(value: str | float, remedy: str = "give GB/s, such as 1600") -> float:
    peak = number_or_nan(value)
    if not 0 < peak < math.inf:
        raise InputError(f"{quote(value)} is not a positive number; {comma_remedy(str(value), remedy)}")
    return peak


def _parse_peak_tflops(value: str | float | Mapping[str, float]) -> float | dict[str, float]:
    remedy = "give TFLOP/s, such as 350 or float16=350,int8=700"
    if isinstance(value, Mapping):
        value = ",".join(f"{dtype}={peak}" for dtype, peak in value.items())
    if not isinstance(value, str) or "=" not in value:
        return _parse_peak(value, remedy)
    pairs = (item.partition("=") for item in re.split(r",(?=[^,]*=)", value))
    return {parse_dtype(dtype): _parse_peak(peak.strip(), remedy) for dtype, _, peak in pairs}


def _parse_seed(value: str | int) -> int:
    try:
        return int(str(value).removesuffix(".0"))
    except ValueError:
        remedy = comma_remedy(str(value), "give one such as 7")
        raise InputError(f"{quote(value)} is not a whole number; {remedy}") from None


def _parse_filler(value: str) -> str:
    if value not in FILLERS:
        raise unknown("filler", value, FILLERS)
    return value


class Flag(NamedTuple):
    """A keyword in Python, and with dashes a flag of the command line."""

    name: str
    metavar: str
    help: str
    repeatable: bool = False
    only_run: bool = False


def _option(default: Any, flag: Flag, parse: Callable[[Any], Any], fixed: bool = True) -> Any:
    """A run that is resumed cannot change an option that is `fixed`."""
    return field(default=default, metadata={"flag": flag, "parse": parse, "fixed": fixed})


@dataclass(frozen=True)
class Options:
    """Travels whole to the worker, and into the manifest."""

    timeout_s: float = _option(
        120, Flag("timeout", "SECONDS", "For one case.  [default: 120]"), parse_duration, fixed=False
    )
    budget_s: float | None = _option(
        None,
        Flag("budget", "DURATION", "For the whole run, such as 10m.", only_run=True),
        parse_duration,
        fixed=False,
    )
    peak_gbps: float | None = _option(
        None,
        Flag("peak_gbps", "GBPS", "The memory roof, in place of a measured copy.", only_run=True),
        _parse_peak,
    )
    peak_tflops: float | Mapping[str, float] | None = _option(
        None,
        Flag(
            "peak_tflops",
            "TFLOPS",
            "The compute roof, in place of a measured product: 350, or float16=350,int8=700.",
            only_run=True,
        ),
        _parse_peak_tflops,
    )
    seed: int = _option(0, Flag("seed", "N", "For the inputs and the order of visits."), _parse_seed)
    filler: str | None = _option(
        None,
        Flag(
            "filler",
            "read|fill",
            "How an NPU's or GPU's L2 is evicted.  [default: read, if torch can sum there]",
        ),
        _parse_filler,
    )
    tapped: bool = False
    """Whether some case needs the calls that torch_npu makes to be watched. No flag sets it."""

    @property
    def given_tflops(self) -> Mapping[str, float]:
        """By dtype, or for EVERY_DTYPE."""
        given = self.peak_tflops or {}
        return given if isinstance(given, Mapping) else {EVERY_DTYPE: given}


FLAGGED = [option for option in fields(Options) if option.metadata]
SWEEP_FLAGS = (
    Flag("dtype", "LIST", "float16,bfloat16 or all. Per input: float32+bfloat16.", repeatable=True),
    Flag("shape", "SHAPE", "1024x1024 or scalar. Per input: 8x1x16+4x16. Repeatable.", repeatable=True),
    Flag("numel", "LIST", "1-D sizes: 4096,65536 or 2^10..2^26.", repeatable=True),
    Flag(
        "size",
        "NAME=LIST",
        "A named size: M=1..256, N=5120,27648, B=16..128:16 or K=4*N. Repeatable.",
        repeatable=True,
    ),
    Flag("inplace", "no|yes|both", "Which form.  [default: both]"),
    Flag(
        "layout",
        "LIST",
        "Of the inputs: contiguous (default), transposed, strided. Per input: contiguous+transposed.",
        repeatable=True,
    ),
    Flag("cache", "cold|warm|both", "Whether data starts in L2.  [default: cold]"),
    Flag("mode", "eager|graph|both", "graph times the replay of a captured graph.  [default: eager]"),
    Flag(
        "impl",
        "LIST",
        "Implementations, side by side: aclnn, torch, or a function of your own as module:function.",
        repeatable=True,
    ),
    Flag(
        "param",
        "NAME=LIST",
        "Tunes a function: BLOCK=64,128,256 or BLOCK=16..256. Repeatable.",
        repeatable=True,
    ),
    Flag("attr", "NAME=LIST", "alpha=1,1.2 or min=0 or out=float16. Repeatable.", repeatable=True),
    Flag("model", "CONFIG", "A model's config.json or its folder, which gives the sizes of an llm- preset."),
    Flag("quant", "none|w8a8|w8a8-static", "How that preset's weights are quantised.  [default: none]"),
    Flag("ops_file", "FILE.yaml", "Defines operators of your own. Repeatable.", repeatable=True),
    Flag("imports", "MODULE", "Registers an operator of your own in torch.ops. Repeatable.", repeatable=True),
)
DEFINING_FLAGS = ("ops_file", "imports")  # they name no case
FLAGS = {
    flag.name: flag
    for flag in (
        *SWEEP_FLAGS,
        Flag("shard", "I/N", "Only part I of N, from 1.", only_run=True),
        Flag("device", "DEVICE", "auto (NPU, else CUDA, else CPU), npu, npu:N, npu:0,2, npu:all, cuda, cpu."),
        Flag("label", "KEY=VALUE", "Stored with the run. Repeatable.", repeatable=True),
        *(option.metadata["flag"] for option in FLAGGED),
    )
}


def dashed(flag: Flag) -> str:
    """`import` is no name for a keyword in Python."""
    return "--import" if flag.name == "imports" else f"--{flag.name.replace('_', '-')}"


def parse_options(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of Options that were given."""
    given = {}
    for option in FLAGGED:
        flag = option.metadata["flag"]
        if flags.get(flag.name) is not None:
            with at(dashed(flag)):
                given[option.name] = option.metadata["parse"](flags[flag.name])
    return given


def taking_flags(declare: Callable[[Flag], Any], flags: Iterable[Flag]) -> Callable[[Function], Function]:
    """Spell out a function's `**flags` in its signature, each with the annotation that `declare` gives.

    typer before 0.30 takes that signature as it is, so a command's module must not postpone its annotations.
    """

    def decorate(function: Function) -> Function:
        hints = function.__annotations__
        *own, _ = inspect.signature(function).parameters.values()
        more = [
            inspect.Parameter(
                flag.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=declare(flag)
            )
            for flag in flags
        ]
        first = [one for one in own if one.kind != one.KEYWORD_ONLY]
        hints.update({one.name: one.annotation for one in more})
        vars(function)["__signature__"] = inspect.Signature([*first, *more, *own[len(first) :]])
        return function

    return decorate
