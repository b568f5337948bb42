"""The flags of the commands that measure a sweep."""

from __future__ import annotations

from typing import Annotated, Any

from typer import Argument, Option


def _axis(name: str, metavar: str, text: str) -> Any:
    return Option(name, metavar=metavar, help=text)


Texts = list[str] | None
Targets = Annotated[
    Texts,
    Argument(
        metavar="SWEEP|OP",
        help="A sweep file or a preset (quick, the default; dtypes, bandwidth, all, nightly), or operators.",
    ),
]
Dtype = Annotated[Texts, _axis("--dtype", "LIST", "float16,bfloat16 or all. Per input: float32+bfloat16.")]
Shape = Annotated[
    Texts, _axis("--shape", "SHAPE", "1024x1024 or scalar. Per input: 8x1x16+4x16. Repeatable.")
]
Numel = Annotated[Texts, _axis("--numel", "LIST", "1-D sizes: 4096,65536 or 2^10..2^26.")]
Inplace = Annotated[str | None, _axis("--inplace", "no|yes|both", "Which form.  [default: both]")]
Layout = Annotated[
    Texts,
    _axis(
        "--layout",
        "LIST",
        "Of the inputs: contiguous (default), transposed, strided. Per input: contiguous+transposed.",
    ),
]
Cache = Annotated[
    str | None, _axis("--cache", "cold|warm|both", "Whether data starts in L2.  [default: cold]")
]
Attr = Annotated[Texts, _axis("--attr", "NAME=LIST", "alpha=1,1.2 or min=0 or out=float16. Repeatable.")]
DeviceName = Annotated[
    str | None,
    Option(
        "--device",
        metavar="DEVICE",
        help="auto (NPU, else CUDA, else CPU), npu, npu:N, npu:0,2, npu:all, cuda, cpu.",
    ),
]
Label = Annotated[Texts, Option("--label", metavar="KEY=VALUE", help="Stored with the run. Repeatable.")]
Timeout = Annotated[str | None, Option("--timeout", metavar="SECONDS", help="For one case.  [default: 120]")]
Seed = Annotated[int | None, Option("--seed", metavar="N", help="For the inputs and the order of visits.")]
FillerKind = Annotated[
    str | None,
    Option("--filler", metavar="fill|read", help="How an NPU's or GPU's L2 is evicted.  [default: fill]"),
]
