"""Generated entry points that record their arguments, with a header for each."""

import json
import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from . import build
from .catalogue import dtype_code

LOG = "reports/arguments.jsonl"

_RECORDER = Path(__file__).parent / "recorder"
_LAUNCH = "void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream"
_PRELUDE = """#include "recorder.h"
struct aclTensor; struct aclScalar; struct aclIntArray; struct aclOpExecutor;
struct aclTensorList; struct aclScalarList; struct aclFloatArray; struct aclBoolArray;
using aclDataType = int;
using aclrtStream = void*;
"""


class Stub(NamedTuple):
    api: str
    parameters: str  # in C, without the workspace's size and the executor
    runs: str | None = None
    """A modelled call to hand the work to, such as `aclnnTanh(x, y)`. Without one, nothing is computed."""
    refuses: Sequence[str] = ()  # dtypes
    header: bool = True
    edits: Sequence[tuple[str, int]] = ()
    """Tensors whose descriptor the call rewrites, each with its new first size."""
    modelled: bool = True
    """Whether an entry point that the stand-in has goes on to it."""

    @property
    def typed_names(self) -> list[tuple[str, str]]:
        return [
            tuple(part.replace("const ", "").strip().rsplit(" ", 1)) for part in self.parameters.split(",")
        ]

    @property
    def declarations(self) -> tuple[str, str]:
        answers = "uint64_t* workspaceSize, aclOpExecutor** executor"
        return f"{self.api}GetWorkspaceSize({self.parameters}, {answers})", f"{self.api}({_LAUNCH})"


class Recorded(NamedTuple):
    """One first phase. Each argument has its `type` in C, and what applies of `value`, `dtype` (an
    aclDataType), `format`, `shape`, `strides`, `offset`, `storage`, `address` and `members`."""

    api: str
    arguments: list[dict]


def _argument(kind: str, name: str) -> str:
    fields = (
        f"{name}, 0, 0"
        if "*" in kind
        else f"0, 0, {name}"
        if kind in ("float", "double")
        else f"0, int64_t({name}), 0"
    )
    return f'{{"{kind}", {fields}}}'


def _forward(symbol: str, names: Sequence[str]) -> str:
    kinds = ", ".join(f"decltype({name})" for name in names)
    found = f'static auto next = (int (*)({kinds}))recorder::modelled("{symbol}");'
    return f"{found} return next({', '.join(names)});"


def _source(stub: Stub) -> str:
    runs = stub.runs
    if stub.modelled and stub.api in build.exports(
        "api_operators"
    ):  # or torch's own copies and fills would do nothing
        runs = f"{stub.api}({', '.join(name for _, name in stub.typed_names)})"
    query = "*workspaceSize = 0; *executor = (aclOpExecutor*)recorder::plan(all); return 0;"
    launch = "return recorder::launch(executor);"
    if runs:
        api, *names = re.findall(r"\w+", runs)
        query = _forward(f"{api}GetWorkspaceSize", [*names, "workspaceSize", "executor"])
        launch = _forward(api, ["workspace", "workspaceSize", "executor", "stream"])
    arguments = ", ".join(_argument(*pair) for pair in stub.typed_names)
    refused = sum(1 << dtype_code(dtype) for dtype in stub.refuses)
    record = f"std::initializer_list<recorder::Argument> all = {{{arguments}}};"
    record += f'if (int status = recorder::record("{stub.api}", all, {refused})) return status;'
    record += "".join(f"recorder::edit({name}, {size});" for name, size in stub.edits)
    first, second = stub.declarations
    return f'extern "C" int {first} {{ {record} {query} }}\nextern "C" int {second} {{ {launch} }}\n'


def install(stubs: Sequence[Stub], library: Path, headers: Path) -> None:
    source = _PRELUDE + "".join(map(_source, stubs))
    for folder in (library.parent, headers):
        folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(build.generated(library.name, source, _RECORDER), library)
    for stub in stubs:
        if stub.header:
            text = "".join(f"ACLNN_API aclnnStatus {declaration};\n" for declaration in stub.declarations)
            (headers / f"{stub.api.lower()}.h").write_text(text)


def _with_value(fields: dict) -> dict:
    if "real" in fields:
        fields["value"] = float.fromhex(fields.pop("real"))
    return fields


def parse_recorded(lines: Iterable[str]) -> list[Recorded]:
    return [Recorded(**json.loads(line, object_hook=_with_value)) for line in lines]
