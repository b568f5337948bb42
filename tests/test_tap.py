"""The library between torch_npu and CANN."""

import csv
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import aclbench
from aclbench.cann import tap
from aclbench.store.differences import likely_causes, obstacles
from aclbench.store.reader import Store

pytestmark = pytest.mark.usefixtures("few_rounds")
NUMEL = 2**20
TIMES = ["query_us", "launch_us", "workspace_bytes"]


def _value(kind, place):
    """Each needs all the bits of its type."""
    if "*" in kind:
        return "void*", f"(void*)0x7a5b00000000{place:04x}"
    kind = kind.replace("aclDataType", "int")
    if kind in ("float", "double"):
        return kind, f"({kind})-{place}.1"
    return kind, "1" if kind == "bool" else f"({kind})(0xf1e2d3c4b5a69780 + {place})"


def program(signatures):
    """For each signature: a function that checks its arguments, and a caller that goes through the tap."""
    lines = ["#include <stdbool.h>", "#include <stdint.h>", "#include <stdio.h>"]
    lines += ["extern struct { void *query, *launch; } aclbench_entries[];", "static int arrived;"]
    calls = []
    for number, (api, parameters) in enumerate(signatures.items()):
        kinds = (one.replace("const ", "").strip().rsplit(" ", 1)[0] for one in parameters)
        each = [_value(kind, place) for place, kind in enumerate(kinds)]
        declared = ", ".join(f"{kind} p{place}" for place, (kind, _) in enumerate(each))
        same = " && ".join(f"p{place} == {value}" for place, (_, value) in enumerate(each))
        lines.append(f"static int real{number}({declared}) {{ return {same} ? -{number} - 1 : 0; }}")
        lines.append(f"int {api}GetWorkspaceSize({declared});")
        calls.append(f"aclbench_entries[{number}].query = real{number};")
        calls.append(f"arrived += {api}GetWorkspaceSize({', '.join(v for _, v in each)}) == -{number} - 1;")
    return "\n".join([*lines, "int main(void) {", *calls, 'printf("%d", arrived); }'])


def arrivals(signatures, compiler, runner):
    if not all(map(shutil.which, [compiler, *runner])):
        pytest.skip(f"this needs {' and '.join([compiler, *runner])}")
    Path("tap.c").write_text(tap.source(list(signatures)))
    Path("main.c").write_text(program(signatures))
    subprocess.run([compiler, "-static", "-O0", "tap.c", "main.c", "-o", "main"], check=True)
    return int(subprocess.run([*runner, "./main"], check=True, capture_output=True).stdout)


on_both = pytest.mark.parametrize(
    ("compiler", "runner"), [("cc", []), ("aarch64-linux-gnu-gcc", ["qemu-aarch64"])]
)


@on_both
def test_arguments_pass_beyond_every_register(compiler, runner):
    kinds = ["void* p", "double d", "int8_t b", "float f", "int64_t n", "bool t"]
    signatures = {f"aclnnOf{count}": (kinds * 12)[:count] for count in (1, 7, 20, 66)}
    assert arrivals(signatures, compiler, runner) == len(signatures)


@on_both
def test_the_arguments_of_every_signature_of_the_vendor_pass(shared, compiler, runner):
    with (shared / "ascend/signatures.csv").open() as table:
        rows = list(csv.DictReader(table))
    signatures = {f"aclnnOf{number}": row["params"].split(";") for number, row in enumerate(rows)}
    assert arrivals(signatures, compiler, runner) == len(rows) > 1000


@pytest.mark.parametrize("settings", [{}, {"stall_ms": 2, "stall_share": 0.03}, {"custom": "env"}])
def test_a_torch_operator_has_the_figures_of_the_direct_call(make_card, settings):
    card = make_card(query_us=300, launch_us=100, **settings)
    ops = ["aten.tanh", "aten._add_relu.Tensor", "Tanh", "AddRelu"]
    rows = aclbench.run(*ops, numel=NUMEL, dtype="fp16", inplace="no").set_index("op")
    through, direct = rows.loc[ops[:2]], rows.loc[ops[2:]]
    assert set(rows["status"]) == {"ok"}
    assert list(through["api"]) == list(direct["api"]) == ["aclnnTanh", "aclnnAddRelu"]
    assert list(through["workspace_bytes"]) == list(direct["workspace_bytes"])
    true_us = [card.true_device_us(op, "float16", NUMEL, "cold") for op in ops[2:]]
    assert list(through["device_us"]) == pytest.approx(true_us, rel=0.02)
    assert (through["query_us"] >= 300).all()  # the stand-in spins for at least these
    assert (through["launch_us"] >= 100).all()
    assert through["launch_event_us"].isna().all()
    assert card.violations() == []
    calls = card.reports()[0].calls
    assert ("custom:aclnnTanh" in calls, "aclnnTanh" in calls) == (
        "custom" in settings,
        "custom" not in settings,
    )


def test_a_custom_package_counts_among_the_libraries_of_a_torch_operator(make_card, monkeypatch):
    package = Path(make_card(custom="env").env()["ASCEND_CUSTOM_OPP_PATH"])

    def measured():
        aclbench.run("aten.tanh", numel=64, dtype="fp16", inplace="no")
        return Store().find().manifest

    first = measured()
    (package / "kernel.o").write_text("rebuilt")
    rebuilt = measured()
    monkeypatch.delenv("ASCEND_CUSTOM_OPP_PATH")
    assert [one.name.split()[0] for one in obstacles(first, rebuilt)] == ["build"]
    assert likely_causes(first, rebuilt, "aten.tanh").startswith(f"build of {package.resolve()}")
    assert [(one.name, one.new) for one in obstacles(rebuilt, measured())] == [("library", None)]


def test_a_function_stores_the_entry_points_that_it_calls_and_keeps_torchs_cache(make_card):
    card = make_card()
    Path("mine.py").write_text("def twice(x):\n    x.sinh()\n    return x.tanh()\n")
    rows = aclbench.run("Tanh", numel=4096, dtype="fp16", inplace="no", impl="torch,mine:twice")
    assert list(rows["api"]) == ["aclnnTanh", "aclnnSinh+aclnnTanh"]
    assert rows["query_us"].isna().all()
    calls = card.reports()[0].calls
    assert calls["aclnnTanhGetWorkspaceSize"] < calls["aclnnTanh"] / 2


def test_a_run_that_needs_no_tap_builds_none(make_card):
    make_card()
    aclbench.run("Tanh/float16/64")
    assert not Path(os.environ["XDG_CACHE_HOME"], "aclbench").exists()


@pytest.mark.parametrize("cause", ["no C compiler", "others can write"])
def test_without_the_tap_the_device_time_stays_and_the_run_says_why(make_card, monkeypatch, caplog, cause):
    make_card()
    if cause == "no C compiler":
        monkeypatch.setenv("CC", "no-such-compiler")
    else:
        (cache := Path(os.environ["XDG_CACHE_HOME"], "aclbench")).mkdir(parents=True)
        cache.chmod(0o777)
    rows = aclbench.run("aten.tanh/float16/4096")
    assert list(rows["status"]) == ["ok"]
    assert rows["device_us"][0] > 0
    assert rows[["api", *TIMES]].isna().all(axis=None)
    assert cause in caplog.text
