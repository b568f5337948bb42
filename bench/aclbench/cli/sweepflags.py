"""The flags of the commands that measure a sweep, as typer takes them."""

from typing import Annotated, Any

from typer import Argument, Option

from aclbench.options import FLAGS, Flag, dashed, taking_flags


def _option(flag: Flag) -> Any:
    return Option(dashed(flag), metavar=flag.metavar, help=flag.help)


def _annotation(flag: Flag) -> Any:
    return Annotated[list[str] | None if flag.repeatable else str | None, _option(flag)]


with_flags_of_run = taking_flags(_annotation, FLAGS.values())
with_sweep_flags = taking_flags(_annotation, [flag for flag in FLAGS.values() if not flag.only_run])
Targets = Annotated[
    list[str] | None,
    Argument(
        metavar="SWEEP|OP",
        help="A sweep file, a benchmark file, operators, case ids, or a preset: quick (the default), "
        "dtypes, bandwidth, all, torch, nightly, llm-decode, llm-prefill or llm-train. "
        "An operator may be one of torch.ops, such as aten.tril.",
    ),
]
OpsFile = Annotated[list[str] | None, _option(FLAGS["ops_file"])]
Imports = Annotated[list[str] | None, _option(FLAGS["imports"])]
DeviceName = Annotated[str | None, _option(FLAGS["device"])]
