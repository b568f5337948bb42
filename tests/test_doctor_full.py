"""`aclbench doctor --full`: its answers, its parts that fail alone, and its archive."""

import getpass
import io
import os
import platform
import re
import time
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import aclbench
from aclbench.analysis.kernels import kernel_rows
from aclbench.api import doctor_full
from aclbench.diagnosis import answers
from aclbench.diagnosis.ladder import ladder
from aclbench.diagnosis.profiled import against_profiler, beside
from aclbench.execution.parts import Part, PartResult, run_part
from aclbench.execution.request import Plan
from aclbench.importers.profile.launches import Ran, read_capture
from aclbench.messages import Ready
from aclbench.model import DeviceInfo, Health
from aclbench.ops.calls import resolve
from aclbench.options import Device
from aclbench.privacy import Mask
from aclbench.store import archive
from aclbench.store.schema import records
from aclbench.store.sweeps import StoredSweep
from profiles import npu_capture
from standin import Fault
from stores import case, store_run, timed

# A slow card has small cases. No peak is listed for this SoC.
SMALL = {"soc": "Ascend910_9372", "hbm_gbps": 20, "l2_gbps": 200, "l2_bytes": 2**22, "dcmi": True}
PROFILED = [f"profiler: {way}" for way in ("cold", "fill filler", "warm", "graph")]


def contents(path):
    with zipfile.ZipFile(path) as file:
        return {name: file.read(name) for name in file.namelist()}


def table(files, name):
    return pd.read_csv(io.BytesIO(files[name]))


def troubles(files):
    findings = table(files, "findings.csv").query("level in ('warning', 'problem')")
    assert findings["remedy"].notna().all()
    return {(row.check, row.level): row.detail for row in findings.itertuples()}


@pytest.fixture(autouse=True)
def _modelled_calls_of_torch(monkeypatch):
    """For the rest of that preset, torch_npu would take a route that the stand-in lacks."""
    monkeypatch.setattr(doctor_full, "_TORCH", "aten.sum/float32/4096")


def _thinned(ready):
    """Every third case, and the last of each operator."""
    cases = ladder(ready)
    ends = {one.op: one for one in cases}
    return [one for place, one in enumerate(cases) if place % 3 == 0 or one in ends.values()]


@pytest.fixture
def few_cases(monkeypatch):
    monkeypatch.setattr(doctor_full, "ladder", lambda ready: ladder(ready)[1:9:4])


@pytest.mark.usefixtures("few_rounds")
def test_a_sound_card_agrees_with_its_profiler_and_the_archive_is_imported(make_card, cli, monkeypatch):
    monkeypatch.setattr(doctor_full, "ladder", _thinned)
    card = make_card(msprof=True, mix_us=2.2, **SMALL)
    result = cli("doctor", "--full")
    files = contents("aclbench-doctor-Ascend910_9372.zip")
    assert (result.code, set(troubles(files))) == (0, {("compute roof", "warning")})  # it has no Matmul
    agrees, _, rest = result.text.partition("Agrees: ")[2].partition(". Does not agree: nothing. ")
    asked = {"catalogue", "results", "processes", "fillers", "warm in place", "graphs", "executor cache"}
    assert set(agrees.split("; ")) >= {*asked, *PROFILED}
    assert rest.startswith("Not established: compute roof.")
    assert card.violations() == []
    assert re.search(r"\b1\d of the \d+ installed entry points were reached", files["report.md"].decode())

    times = table(files, "times.csv")
    assert (times["device_us"].min() < 2.1, times["device_us"].max() > 2000) == (True, True)
    ways = times.groupby("way").size()
    assert (list(ways.index), ways.nunique(), ways.min() > 10) == (
        ["cold", "fill filler", "graph", "warm"],
        1,
        True,
    )
    outer_us = 2.2 * times["case_id"].str.startswith("ReduceSum")
    assert list(times["device_us"]) == pytest.approx(list(times["profiler_us"] + outer_us), rel=0.02)
    assert (
        b"aiv_vec_ratio" not in files["parts/profile/profiler-1.csv"]
    )  # counters would lengthen the kernels

    imported = cli("import", "aclbench-doctor-Ascend910_9372.zip", "--format", "json").rows
    assert [row["stored"] for row in imported] == [True] * 9
    catalogue = aclbench.load("label:part=catalogue")
    assert list(catalogue["case_id"]) == list(aclbench.run("all", dry_run=True, soc="A3")["case_id"])
    assert not aclbench.load_samples("label:part=graph").empty
    assert not aclbench.import_runs("aclbench-doctor-Ascend910_9372.zip")["stored"].any()


@pytest.mark.usefixtures("few_rounds", "few_cases")
def test_a_wrong_kernel_a_crash_and_no_profiler_each_cost_their_own_answer(
    make_card, cli, monkeypatch, tmp_path
):
    """The card, its logs and so the crash's reason all lie in the home folder."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("LOGNAME", "xiaoming")
    monkeypatch.setattr(platform, "node", lambda: "atlas-07.example.org")
    monkeypatch.setenv("ASCEND_PROCESS_LOG_PATH", str(tmp_path / "plog-of-xiaoming-on-atlas-07"))
    make_card(faults=[Fault("aclnnSinh", "wrong"), Fault("aclnnInplaceSigmoid", "crash")], **SMALL)
    result = cli("doctor", "--full", "-o", "sent/card.zip", "--format", "json")
    files = contents("sent/card.zip")
    found = troubles(files)
    assert "Sinh/float16/4096: 1 of 4,096 elements differ" in found.pop(("results", "problem"))
    assert "Sigmoid_/float16/4096: the worker died of SIGSEGV" in found.pop(("catalogue", "problem"))
    assert "msprof is not on PATH" in found.pop(("profiler", "warning"))
    assert set(found) == {("compute roof", "warning"), ("warm in place", "warning")}
    assert (result.code, result.rows[-1]["detail"]) == (1, "sent/card.zip")
    assert "Does not agree: catalogue; results." in files["report.md"].decode()
    assert b"planted crash" in files["parts/catalogue/worker-1.log"]

    aclbench.import_runs("sent/card.zip")
    rows = aclbench.load().set_index("case_id")
    assert "~/plog-of-USER-on-HOST/" in rows["reason"]["Sigmoid_/float16/4096"]
    everything = b"".join(files.values()) + rows.to_csv().encode()
    assert [name for name in ("xiaoming", "atlas-07", str(tmp_path)) if name.encode() in everything] == []


@pytest.mark.usefixtures("few_rounds", "few_cases")
def test_a_cpu_has_a_profiler_too(cli, monkeypatch):
    monkeypatch.setattr(doctor_full, "_CATALOGUE", "Abs/float32/64")
    findings = aclbench.doctor("cpu", full=True, output="cpu.zip").set_index("check")
    assert findings["answered"].all()
    assert not any("roof" in check for check in findings.index)
    assert list(findings["level"][["catalogue", "results"]]) == [
        "ok",
        "ok",
    ]
    assert set(table(contents("cpu.zip"), "times.csv").query("profiler_us > 0")["way"]) == {"cold", "warm"}


@pytest.mark.usefixtures("few_rounds")
def test_a_part_that_hangs_between_cases_ends_on_time_and_leaves_its_logs(make_card, tmp_path, monkeypatch):
    make_card(msprof=True, faults=[Fault("aclprofStop", "hang")], **SMALL)
    monkeypatch.setenv("ASCEND_PROCESS_LOG_PATH", "logs")
    monkeypatch.setattr("aclbench.execution.parts.log_files", lambda environment, pid: "logs/*.log")
    Path("logs").mkdir()
    for name, time_s in (("earlier", 0), ("own", time.time() + 60)):
        Path(f"logs/{name}.log").write_text("".join(f"{name} {line}\n" for line in range(20_000)))
        os.utime(f"logs/{name}.log", (time_s, time_s))
    result = PartResult(Part("profile", 1, Plan([case("Tanh")], StoredSweep()), profiled=True))
    run_part(result, Device("npu"), 6, tmp_path / "part", progress=False)
    assert "all the time that was left" in result.failure
    assert [row["status"] for row in result.rows] in (["skipped"], [])  # on a slow host it may never start
    (cann,) = (text for name, text in result.texts.items() if "cann" in name)
    assert (cann[:4], cann[-10:], len(cann) <= 2**16) == ("own ", "own 19999\n", True)


def test_a_device_that_cannot_be_opened_still_gives_an_archive(cli):
    assert cli("doctor", "--full", "--device", "npu").code == 3
    assert ("device", "problem") in troubles(contents("aclbench-doctor-unknown.zip"))
    assert "holds no run" in cli("import", "aclbench-doctor-unknown.zip").err


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        (["-o", "a.zip"], "add --full"),
        (["--full", "-o", "notes.txt"], "not the name of a zip file"),
        (["--full", "-o", "notes.txt/a.zip"], "cannot write"),
    ],
)
def test_a_bad_output_is_refused_before_anything_runs(cli, flags, told):
    Path("notes.txt").write_text("mine")
    result = cli("doctor", *flags)
    assert (result.code, told in result.err, Path("notes.txt").read_text()) == (2, True, "mine")


def judged(times_us, launches, backend="npu"):
    """The finding on cases of these times, whose launches the profiler has seen so."""
    cases = [case("Tanh", numel=number + 1) for number in range(len(times_us))]
    if backend == "npu" and isinstance(launches, Path):
        launches = [kernels for _, kernels in read_capture(launches, "npu")[0]]
    stored = store_run("results", list(map(timed, cases, times_us)))
    seen = [(one.id, kernels) for one, kernels in zip(cases, launches, strict=False)]
    rows = list(records(kernel_rows(aclbench.load(stored.id), seen)))
    own = (
        (one.id, us, [row for row in rows if row["case_id"] == one.id])
        for one, us in zip(cases, times_us, strict=True)
    )
    return against_profiler(
        "profiler", [beside(i, "cold", us, kernels, backend) for i, us, kernels in own], backend
    )


@pytest.mark.parametrize(
    ("core", "kernels_us", "counters", "device_us", "remedy"),
    [
        ("AI_VECTOR_CORE", [2], False, 2.15, None),
        ("AI_VECTOR_CORE", [2], False, 2.3, "holds more"),
        ("AI_VECTOR_CORE", [2], False, 1.7, "holds less"),
        ("AI_VECTOR_CORE", [2], True, 1.7, None),
        ("AI_VECTOR_CORE", [2] * 5, False, 10.9, None),
        ("AI_VECTOR_CORE", [2000], False, 2090, None),
        ("AI_VECTOR_CORE", [2000], False, 2110, "holds more"),
        ("AI_VECTOR_CORE", [4.8], False, 6.9, "holds more"),
        ("MIX_AIV", [4.8], False, 6.9, None),
        ("MIX_AIV", [4.8], False, 4.8, "holds less"),
        ("MIX_AIC", [4.8], False, 9, "holds more"),
        ("AI_VECTOR_CORE", [], False, 2, "has no kernel for these calls"),
    ],
)
def test_a_trace_agrees_where_its_kernels_explain_our_time(core, kernels_us, counters, device_us, remedy):
    trace = npu_capture([[("Any", us) for us in kernels_us]], ["a"], core, counters)
    finding = judged([device_us], trace)
    assert finding.level == ("problem" if remedy else "ok")
    assert (remedy or "") in (finding.remedy or "")


@pytest.mark.parametrize(
    ("backend", "times_us", "level", "detail"),
    [
        ("npu", [5] * 9 + [9], "warning", "9 of 10 cases agree"),
        ("npu", [5] * 8 + [7, 9], "problem", "Tanh/float16/10, at 9.00 us against 5.00"),
        ("npu", [5] * 12, "ok", "2 more were not profiled"),
        ("cuda", [7] * 10, "ok", "ours is 1.40 of theirs"),
        ("cuda", [8] * 10, "problem", "0 of 10"),
        ("cpu", [50] * 10, "warning", "0 of 10"),
    ],
)
def test_the_finding_counts_what_agrees_and_names_the_worst(backend, times_us, level, detail):
    finding = judged(times_us, [[Ran("Any", None, 5)]] * 10, backend)
    assert (finding.level, detail in finding.detail) == (level, True), finding.detail


def test_no_profiled_case_is_no_agreement():
    assert not judged([5], []).answered


def ready_of(soc, gbps, tflops=None, backend="npu"):
    info = DeviceInfo(backend, soc, None, 0, 1, 2**25, 2**36, {}, "", {})
    return Ready(info, gbps, Health(), dict.fromkeys(("float16", "float32"), tflops) if tflops else {})


@pytest.mark.parametrize(
    ("backend", "gbps", "tflops"), [("npu", 1300, 280), ("cuda", 3000, 700), ("cpu", 10, 0.04)]
)
def test_forty_cases_reach_two_milliseconds_on_any_device(backend, gbps, tflops):
    calls = list(map(resolve, ladder(ready_of("any", gbps, tflops, backend))))
    assert len({call.case.id for call in calls}) == 40
    assert max(call.flops or 0 for call in calls) / tflops / 1e6 == pytest.approx(2000, rel=0.1)


@pytest.mark.parametrize(
    ("gbps", "tflops", "levels"),
    [(1300, 280, ["ok", "ok"]), (800, 330, ["warning", "warning"]), (1900, 100, ["warning", "warning"])],
)
def test_a_measured_roof_is_set_beside_the_listed_one(gbps, tflops, levels):
    memory, compute = answers.roofs(ready_of("Ascend910B3", gbps, tflops))
    assert [memory.level, compute.level] == levels
    assert (memory.detail.endswith("listed 1,750"), compute.detail.endswith("listed 295")) == (True, True)


def test_each_answer_can_be_no():
    apart = answers.same_times("x", [{"a": 10, "b": 2, "c": 1}, {"a": 11, "b": 2.09}], "twice", "look")
    assert (apart.level, apart.detail[:12], apart.detail[-22:]) == (
        "warning",
        "1 of 2 cases",
        "a, at 10.0 and 11.0 us",
    )
    cold = {"Op/8": 10}
    assert answers.restored_inputs(cold, {"Op/8": 4, "Op_/8": 4.1}).level == "ok"
    assert answers.restored_inputs(cold, {"Op/8": 4, "Op_/8": 7}).detail.endswith("but not Op_/8")
    assert not answers.restored_inputs(cold, {"Op/8": 9, "Op_/8": 9}).answered
    assert answers.executor_cache([{"query_us": 40, "query_miss_us": 41}]).level == "warning"
    row = {"case_id": "a", "status": "ok", "flags": "imprecise,host_bound", "reason": "imprecise: why"}
    assert (answers.results([row]).level, answers.clean_samples([row]).level) == ("warning", "problem")
    assert not answers.results([row | {"flags": "unchecked"}]).answered
    skipped = list(answers.statuses("catalogue", [row, row | {"status": "skipped"}]))
    assert [finding.answered for finding in skipped] == [True, False]


@given(st.lists(st.sampled_from(["/", " ", "_", "-", ".", "@", "\n", "é"]), min_size=2, max_size=2))
def test_a_name_is_hidden_wherever_it_stands_as_a_word(marks):
    for name in (platform.node(), getpass.getuser(), str(Path.home())):
        assert name not in Mask()(f"q{marks[0]}{name}{marks[1]}q")


def test_other_words_and_the_keys_of_plain_data_stay(monkeypatch):
    monkeypatch.setenv("HOME", "/home/name")
    monkeypatch.setenv("LOGNAME", "name")
    given = {"name": ["rename names", "/home/name/a", "/data/home/name", 3], "/home/name/b.so": None}
    assert Mask()(given) == {"name": ["rename names", "~/a", "/data~", 3], "~/b.so": None}


def zipped(files, name="a.zip"):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as file:
        for member, content in files.items():
            file.writestr(member, content)
    return Path(name)


def test_only_the_runs_of_an_archive_are_unpacked(cli, tmp_path):
    files = archive.packed(store_run("elsewhere", [timed(case("Tanh"), 2)]), Mask())
    zipped(
        files | {"runs/../../manifest.json": b"{}", "/runs/a/manifest.json": b"{}", "notes.csv": b"x"},
        "A.ZIP",
    )
    (row,) = cli("import", "A.ZIP", "--label", "from=them", "--format", "json").rows
    assert (row["path"], list(aclbench.load("label:from=them")["device_us"])) == ("A.ZIP", [2])


@pytest.mark.parametrize(
    ("spoil", "told"),
    [
        (
            lambda files: zipped(files).write_bytes(Path("a.zip").read_bytes()[:900]),
            "cannot be read as a zip file",
        ),
        (lambda files: zipped({name: content[:-9] for name, content in files.items()}), "a.zip/runs/"),
        (lambda files: zipped(dict.fromkeys(files, bytes(2**20))), "the limit is 1 MiB"),
        (lambda files: None, "a.zip: cannot be read (No such file"),
    ],
)
def test_a_bad_archive_is_refused_by_its_own_name(cli, monkeypatch, spoil, told):
    monkeypatch.setattr(archive, "_MOST_BYTES", 2**20)
    spoil(archive.packed(store_run("elsewhere", [timed(case("Tanh"), 2)]), Mask()))
    result = cli("import", "a.zip")
    assert (result.code, told in result.err, aclbench.runs().empty) == (2, True, True), result.err
