"""Every signature of the vendor's table can be written in an operator file, and arrives in C as written."""

import csv
import ctypes
import json
import os
import re
import subprocess
import sys
from contextlib import nullcontext, suppress
from pathlib import Path
from types import SimpleNamespace

from aclbench.cann.headers import declared_in
from aclbench.ops.installed import disagreement
from aclbench.own.build import catalogue_of
from aclbench.own.draft import draft
from aclbench.own.opsfile import read_operators
from forkserver import WITH_TORCH
from standin import Stub, build

DTYPE_CODES = {"float32": 0, "int8": 2, "int32": 3, "uint8": 4, "int64": 9, "bfloat16": 27}
# Each needs all the bits of its type, and its sign.
BASES = {
    "int8_t": -100,
    "int": -(2**30),
    "int32_t": -(2**30),
    "uint32_t": 2**31,
    "int64_t": -(2**40),
    "uint64_t": 2**40,
    "float": 0.25,
    "double": 0.1,
}


def stubs_of(shared):
    with (shared / "ascend/signatures.csv").open() as table:
        rows = list(csv.DictReader(table))
    return [
        Stub(row["name"].removesuffix("GetWorkspaceSize"), ", ".join(row["params"].split(";")[:-2]))
        for row in rows
    ]


def argument(kind, name, place, role):
    """How a file says it, its entry under `tensors`, and what must arrive. All values come from `place`."""
    if kind == "aclTensor*":
        return f"{role} {name}", f"{name}: {place}", [place]
    if kind == "aclTensorList*":
        shapes = [[place, 1], [place, 2]]
        return f"{role}[] {name}", f"{name}: {{shape: [{place}, i + 1], count: 2}}", shapes
    if kind == "aclDataType":
        return f"{kind} {name}", None, list(DTYPE_CODES.values())[place % len(DTYPE_CODES)]
    if kind in BASES:
        value = BASES[kind] + place
    else:
        value = {
            "bool": 0,
            "char*": f"word{place}",
            "aclScalar*": place + 0.1,
            "aclIntArray*": [place, -(2**40)],
            "aclFloatArray*": [place + 0.25, -1.5],
            "aclScalarList*": [place + 0.1, 7],
            "aclBoolArray*": [place >> bit & 1 for bit in range(6)],
        }[kind]
    return f"{kind} {name} = {'+'.join(map(str, value)) if isinstance(value, list) else value}", None, value


def written(stub):
    """The stub's operator as YAML, and the arguments that must arrive."""
    inplace = stub.api.startswith("aclnnInplace")
    tensors = [name for kind, name in stub.typed_names if kind.startswith("aclTensor")]
    roles = {name: ("inout", "input", "output")[place % 3] for place, name in enumerate(tensors)}
    each = list(enumerate(stub.typed_names, 1))
    texts, shapes, values = zip(*(argument(*pair, n, roles.get(pair[1])) for n, pair in each), strict=True)
    dtypes = {
        name: list(DTYPE_CODES)[n % len(DTYPE_CODES)] for n, (kind, name) in each if kind == "aclDataType"
    }
    # A name of its own, since an in-place form and its twin are two operators here.
    keys = [
        f"name: Of{stub.api}, versions: {{{stub.api}: all}}, inplace: {inplace}, sizes: {{Unused: 1}}",
        f"arguments: {json.dumps(texts)}",
        f"tensors: {{{', '.join(filter(None, shapes))}}}",
        f"values: {json.dumps(dtypes)}",
    ]
    return f"- {{{', '.join(keys)}}}\n", list(values)


def arrived(argument):
    if "members" in argument:
        return list(map(arrived, argument["members"]))
    return argument["shape"] if "shape" in argument else argument["value"]


def make_calls(path):
    """On the card: each operator's query with every bool false, and then with each in turn true."""
    from aclbench.cann.install import find_install
    from aclbench.measure.protocol import CaseFailure
    from aclbench.ops.calls import make_case, resolve
    from aclbench.subjects.aclnn.operators import AclnnOperators

    runtime, memory = ctypes.CDLL("libascendcl.so"), ctypes.c_void_p()
    assert runtime.aclInit(None) == runtime.aclrtSetDevice(0) == 0
    assert runtime.aclrtMalloc(ctypes.byref(memory), ctypes.c_size_t(2**20), 0) == 0
    buffers = [SimpleNamespace(data_ptr=lambda n=n: memory.value + 512 * n) for n in range(128)]
    definitions = read_operators(Path(path))
    catalogue, operators = catalogue_of(definitions), AclnnOperators(find_install(os.environ), "A2")
    for op in (catalogue[definition["name"]] for definition in definitions):
        for attrs in [{}, *({p.name: 1} for p in op.parameters if p.kind == "bool")]:
            case = make_case(op.name, ["float16"], (), op.forms[0], attrs=attrs, catalogue=catalogue)
            call = resolve(case, catalogue)
            subject = operators.subject(call, 0)
            subject.bind(buffers[: len(call.tensors)])
            # A modelled operator, once it has recorded its arguments, refuses these shapes.
            is_modelled = op.entry_points[0].api in build.exports("api_operators")
            with suppress(CaseFailure) if is_modelled else nullcontext():
                subject.query(0, at_once=True)
                subject.launch(None, at_once=True)
            subject.close()


def test_every_signature_can_be_written_and_each_argument_arrives_in_its_place(shared, make_card):
    card, stubs, wanted = make_card(), stubs_of(shared), []
    card.add_stubs(stubs)
    with Path("ops.yaml").open("w") as file:
        for stub in stubs:
            text, values = written(stub)
            file.write(text)
            bools = [place for place, (kind, _) in enumerate(stub.typed_names) if kind == "bool"]
            wanted += [(stub.api, values), *((stub.api, [*values[:n], 1, *values[n + 1 :]]) for n in bools)]

    program = f"{WITH_TORCH}import test_signatures as t; t.make_calls({os.path.abspath('ops.yaml')!r})"
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=Path(__file__).parent, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stderr
    recorded = card.recorded()
    assert len(stubs) >= 1129
    assert [(call.api, list(map(arrived, call.arguments))) for call in recorded] == wanted
    for call in recorded:
        tensors = [one for given in call.arguments for one in given.get("members", [given]) if "shape" in one]
        assert len({tensor["address"] for tensor in tensors}) == len(tensors), call.api
    assert card.violations() == []
    assert [report.live for report in card.reports()] == [{}]


def test_drafts_once_filled_in_agree_with_their_headers(shared):
    fillings = {
        r"(Array|List) (\w+) = \?\?\?": r"\1 \2 = 1+0",
        r"(string \w+) = \?\?\?": r"\1 = word",
        r"dtypes: \?\?\?": "dtypes: float16",
        r"sizes: \?\?\?": "sizes: {N: 1}",
        r"\?\?\?": "1",
    }
    for stub in stubs_of(shared)[::8]:
        ((api, declared),) = declared_in(f"int {stub.declarations[0]};", Path("a.h"))
        text = draft(api, declared)
        for left, filling in fillings.items():
            text = re.sub(left, filling, text)
        Path("ops.yaml").write_text(text)

        (definition,) = read_operators(Path("ops.yaml"))

        (entry,) = catalogue_of([definition])[definition["name"]].entry_points
        assert (entry.api, disagreement(entry, [declared])) == (api, None)
