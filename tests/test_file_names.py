"""File names in GBK, which Python holds as surrogate escapes."""

import json
import os
from pathlib import Path
from xml.etree import ElementTree

import pytest

import aclbench
from aclbench.errors import legible
from aclbench.model import Outcome
from stores import case, store_run, timed

NAME, SHOWN = os.fsdecode("测试".encode("gbk")), r"\xb2\xe2\xca\xd4"
PROFILE = (
    "Name,Type,Start Time(us),Duration(us),Input Shapes,Input Data Types,Output Shapes,Output Data Types\n"
    'aclnnTanh_Tanh_Tanh,Tanh,1,2.5,"""64""",FLOAT16,"""64""",FLOAT16\n'
)


@pytest.fixture(autouse=True)
def _in_such_a_folder(tmp_path, monkeypatch):
    (tmp_path / NAME).mkdir()
    monkeypatch.chdir(tmp_path / NAME)
    monkeypatch.setenv("ACLBENCH_RESULTS", str(tmp_path / NAME / NAME))


def fine(result):
    assert result.code == 0, result.err
    (result.out + result.err).encode()
    return result


def test_only_what_is_not_unicode_is_spelled_out():
    assert legible(f"测试/{NAME}\ud800") == f"测试/{SHOWN}\\ud800"


def test_a_run_from_such_files_into_such_folders(cli):
    Path("mine.py").write_text("def same(x):\n    return x + 0\n")
    Path(f"{NAME}-ops.yaml").write_text(
        "{name: Mine, arguments: [input x, output y], output: x, reference: 'mine:same'}"
    )
    Path(f"{NAME}.yaml").write_text("ops: [Mine]\ndtypes: [float32]\nnumel: [64, 128]\n")
    flags = (
        "--ops-file",
        f"{NAME}-ops.yaml",
        "--device",
        "cpu",
        "--plots",
        f"{NAME}-plots",
        "--label",
        f"a={NAME}",
    )
    result = fine(cli("run", f"{NAME}.yaml", *flags))
    assert f"Drew {SHOWN}-plots/" in result.err
    (path,) = Path(NAME).glob("*/manifest.json")
    stored = json.loads(path.read_text())
    assert SHOWN in stored["sweep"]["name"]
    assert stored["sweep"]["operators"][0]["folder"].endswith(SHOWN)
    assert stored["labels"] == {"a": SHOWN}
    assert list(aclbench.load()["status"]) == ["ok", "ok"]


def test_such_tables_and_profiles_are_imported_and_reported(cli):
    Path(f"{NAME}.csv").write_text("op,dtype,shape,device_us,soc\nTanh,float16,64,2.5,Ascend910B3\n")
    Path(f"{NAME}-profile").mkdir()
    Path(f"{NAME}-profile/kernel_details.csv").write_text(PROFILE)
    rows = fine(cli("import", f"{NAME}.csv", f"{NAME}-profile", "--soc", "910B3", "--format", "json")).rows
    assert all(row["path"].startswith(SHOWN) for row in rows)
    ids = [row["run_id"] for row in rows]
    assert json.loads(Path(NAME, ids[0], "manifest.json").read_text())["imported"]["from"] == f"{SHOWN}.csv"
    fine(cli("import", NAME, "--results", f"{NAME}-copy"))
    fine(cli("cases", f"{NAME}-profile", "-o", f"{NAME}.yaml"))
    assert SHOWN in Path(f"{NAME}.yaml").read_text()
    fine(cli("run", f"{NAME}.yaml", "--dry-run"))
    assert SHOWN in fine(cli("plot", ids[0], "--plots", f"{NAME}-plots")).out
    fine(cli("report", f"{NAME}-copy/{ids[0]}", "-o", f"{NAME}.html", "--title", NAME))
    assert SHOWN in Path(f"{NAME}.html").read_text()


def test_the_gate_in_such_a_store(cli):
    for night in range(8):
        store_run(NAME, [timed(case(), 2.0), Outcome(case("Sinh"), "unsupported", f"no {NAME}.so")], night)
    assert aclbench.load("latest")["reason"][1] == f"no {SHOWN}.so"
    fine(cli("check", "--junit", f"{NAME}.xml"))
    assert ElementTree.parse(f"{NAME}.xml").getroot().get("failures") == "0"
    fine(cli("history", "--plots", f"{NAME}-plots"))
    fine(cli("prune"))
    assert f"{SHOWN}.yaml" in cli("run", f"{NAME}.yaml").err
