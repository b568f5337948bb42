"""Every built-in entry point, by generic tests; and selection, byte counts, flops and the roofline."""

import csv
import fnmatch
import re
from importlib import import_module
from pathlib import Path

import pandas as pd
import pytest
import torch

import aclbench
import operators
import oracle
from aclbench.cann.headers import parse_parameter
from aclbench.errors import InputError
from aclbench.measure import verify
from aclbench.measure.data import POISON_BYTE, as_results, make_storages, padded_bytes, view
from aclbench.measure.protocol import CaseFailure
from aclbench.measure.reference import expectations
from aclbench.ops.calls import make_case, resolve
from aclbench.ops.catalogue import BUILT_IN, GROUPS
from aclbench.ops.families import order
from aclbench.ops.rules import accepted_dtypes, broken_rule
from aclbench.ops.signature import in_c
from aclbench.parsing.values import parse_attrs, parse_shapes
from aclbench.plots import roofline
from aclbench.subjects import eager
from standin import Stub

FORMS = [(op, inplace) for op in BUILT_IN.values() for inplace in op.forms]
ENTRY_POINTS = [(op, inplace) for op, inplace in FORMS if op.aliases.line]
VERSIONS = [
    (op, entry) for op in BUILT_IN.values() if not op.calling.through_torch for entry in op.entry_points
]
every_entry_point = pytest.mark.parametrize(
    ("op", "inplace"), ENTRY_POINTS, ids=[op.api(inplace) for op, inplace in ENTRY_POINTS]
)
# From docs/aclnnRmsNorm.md in hicann/ops-nn; it has no header there.
RMS_NORM = (
    "const aclTensor* x;const aclTensor* gamma;double epsilon;const aclTensor* yOut;const aclTensor* rstdOut;"
    "uint64_t* workspaceSize;aclOpExecutor** executor"
)


def case_of(op, dtype="float32", shape="small", attrs="", **axes):
    shapes = BUILT_IN[op].geometry.small if shape == "small" else parse_shapes(shape)
    given = {name: values[0] for name, values in parse_attrs(attrs).items()} if attrs else {}
    return make_case(op, dtype.split("+"), shapes, attrs=given, **axes)


def computed(case, run=True):
    """The call, its inputs, and the outputs that torch's kernel leaves."""
    call = resolve(case)
    storages = make_storages(call, seed=0)
    fresh = [torch.full((padded_bytes(spec),), POISON_BYTE, dtype=torch.uint8) for spec in call.tensors]
    tensors = list(map(view, [*(s.clone() for s in storages), *fresh[len(storages) :]], call.tensors))
    if run:
        eager.try_once(call, eager.bind(call, tensors))
    return call, list(map(view, storages, call.inputs)), [tensors[i] for i in call.output_positions]


def verdict(call, inputs, outputs):
    return verify.mismatch(call, inputs, as_results(outputs))


def cautions(case):
    call, inputs, outputs = computed(case)
    return verify.judge(call, inputs, as_results(outputs)).cautions


def status_of(case):
    try:
        call, inputs, outputs = computed(case)
        verify.judge(call, inputs, as_results(outputs))
    except CaseFailure as failure:
        return failure.status
    return "ok"


def planned(*targets, **flags):
    return aclbench.run(*targets, dry_run=True, **flags)


def test_there_are_at_least_380_entry_points_in_every_family():
    assert len({entry.api for _, entry in VERSIONS}) >= 380
    assert {group for op in BUILT_IN.values() for group in op.groups} == set(GROUPS) - {"custom"}


@pytest.fixture(scope="module")
def vendor_signatures(shared):
    with (shared / "ascend/signatures.csv").open() as file:
        rows = {row["name"]: row["params"] for row in csv.DictReader(file)}
    answers = "uint64_t* workspaceSize;aclOpExecutor** executor"
    for api, listed in operators.merged("SIGNATURES").items():
        own = listed if "aclOpExecutor" in listed else f"{listed};{answers}"
        rows.setdefault(f"{api}GetWorkspaceSize", own)
    return rows | {"aclnnRmsNormGetWorkspaceSize": RMS_NORM}


@pytest.mark.parametrize(("op", "entry"), VERSIONS, ids=[entry.api for _, entry in VERSIONS])
def test_the_signature_is_the_vendors(vendor_signatures, op, entry):
    theirs = list(map(parse_parameter, vendor_signatures[f"{entry.api}GetWorkspaceSize"].split(";")))
    written = r"out|y|result|gradInput|\w+Out(Optional)?"

    assert [kind for kind, _ in in_c(entry.parameters)] == [kind for kind, _ in theirs]
    # `const` does not tell outputs from inputs, but their names do. A backward's `result` is an input.
    for ours, (_, name) in zip(entry.parameters if op.aliases.line else (), theirs, strict=False):
        assert (ours.kind == "output") == bool(re.fullmatch(written, name)), name


@every_entry_point
def test_torchs_kernel_meets_the_reference_in_every_listed_dtype(op, inplace):
    dtypes = accepted_dtypes(op, inplace, None)

    assert op.support.dtypes[0] in dtypes
    for dtype in dtypes:
        case = case_of(op.name, dtype, inplace=inplace)
        assert broken_rule(case, None) is None
        assert cautions(case) == {}, case.id


def test_torchs_kernel_meets_the_reference_with_other_attributes():
    cases = [case for case in oracle.cases() if case.attrs]

    assert {case.op for case in cases} >= {"Elu", "Addmm", "Clamp", "LayerNorm", "Mean"}
    assert {case.id: why for case in cases if (why := cautions(case))} == {}


@every_entry_point
def test_mixed_dtypes_and_another_output_are_refused_or_right(op, inplace):
    for dtypes in (("float16", "float32"), ("float32", "bfloat16"), ("int32", "float32"), ("int32", "uint8")):
        given = [p.dtype or dtypes[min(i, 1)] for i, p in enumerate(op.input_parameters)]
        for attrs in ("", "out=float32", "out=float16"):
            case = case_of(op.name, "+".join(given), attrs=attrs, inplace=inplace)
            if broken_rule(case, None) is None:
                assert status_of(case) in ("ok", "unsupported"), case.id


@every_entry_point
def test_odd_shapes_and_layouts_are_refused_or_right(op, inplace):
    odd = (
        ("24x40", "transposed"),
        ("3x5x8", "strided"),
        *((s, "contiguous") for s in ("scalar", "7", "0x4", "4x0")),
    )
    cases = [
        case_of(op.name, op.support.dtypes[0], shape, inplace=inplace, layout=layout) for shape, layout in odd
    ]
    accepted = [case for case in cases if broken_rule(case, None) is None]

    assert accepted
    for case in accepted:
        assert cautions(case) == {}, case.id


@every_entry_point
def test_a_kernel_that_writes_nothing_zeros_or_one_wrong_element_is_caught(op, inplace):
    case = case_of(op.name, op.support.dtypes[0], inplace=inplace)
    assert verdict(*computed(case, run=False))

    for position in range(len(resolve(case).outputs)):
        call, inputs, outputs = computed(case)
        last = outputs[position].view(-1)[-1:]
        last.copy_(~last if last.dtype == torch.bool else last + 1 + last.abs() / 8)
        assert verdict(call, inputs, outputs).startswith("1 of")
        outputs[position].fill_(op.name == "Zero")
        assert verdict(call, inputs, outputs)


@pytest.mark.parametrize(
    "case",
    [
        case_of("Matmul", "float32", "2x700x40+40x1600"),
        case_of("Matmul", "float32", "40000x64+64"),
        case_of("Addmm", "bfloat16", "1500+1000x32+32x1500", "alpha=2,beta=0.5"),
        case_of("Softmax", "float16", "16x151936"),
        case_of("LogSoftmax", "bfloat16", "3000x700", "dim=0"),
        case_of("LayerNorm", "float32", "3x900x16x32+16x32+16x32"),
        case_of("AddRmsNorm", "bfloat16", "2100x1x1024"),
        case_of("ReduceSum", "float16", "5x3000x140", "dim=0+2"),
        case_of("Mean", "bfloat16", "5x3000x140", "dim=-1,keepdim=true"),
    ],
    ids=lambda case: case.id,
)
def test_a_large_result_is_checked_in_parts_to_its_last_element(case):
    call, inputs, outputs = computed(case)
    assert verify.judge(call, inputs, as_results(outputs)).cautions == {}

    outputs[0].view(-1)[-1] += 50
    where = [size - 1 for size in call.output.shape]
    assert re.match(
        rf"1 of {call.output.numel:,} elements.* at {re.escape(str(where))}", verdict(call, inputs, outputs)
    )


def test_of_a_vast_elementwise_result_a_stated_share_is_checked_to_its_last_element(monkeypatch):
    monkeypatch.setattr("aclbench.ops.define.pieces._MOST_NUMEL", 2**18)
    call, inputs, (out,) = computed(case_of("Neg", shape="2^20"))
    assert verify.judge(call, inputs, out).checked_share == 0.25
    out[[0, -1]] += 50
    assert verdict(call, inputs, [out]).startswith("2 of 262,144 elements")


def test_rms_norms_reference_is_torchs():
    call, (x, gamma), _ = computed(case_of("RmsNorm"))

    y, rstd = (
        piece.values.view(spec.shape)
        for piece, spec in zip(expectations(call, [x, gamma]), call.outputs, strict=True)
    )

    torch.testing.assert_close(y.to(x.dtype), torch.nn.functional.rms_norm(x, gamma.shape, gamma, 1e-6))
    torch.testing.assert_close(y, x * rstd * gamma)


@pytest.mark.parametrize(
    ("case", "moved", "flops"),
    [
        (case_of("Add", "float16", "8x16+16"), 2 * (128 + 16 + 128), None),
        (case_of("LtTensor", "float32", "100"), 900, None),
        (case_of("LtTensor", "float32", "100", inplace=True), 1200, None),
        (case_of("SWhere", "float16", "100"), 700, None),
        (case_of("Cast", "float32", "100", "out=int8"), 500, None),
        (case_of("Copy", "float16+float32", "100", inplace=True), 600, None),
        (case_of("Copy", "float32", "10x10+10", inplace=True), 440, None),
        (case_of("Zero", "float32", "100", inplace=True), 400, None),
        (case_of("Matmul", "float16", "3x4x5+5x6"), 2 * (60 + 30 + 72), 2 * 3 * 4 * 5 * 6),
        (case_of("Addmm", "float32", "6+4x5+5x6"), 4 * (6 + 20 + 30 + 24), 240),
        (case_of("Addmm", "float32", "6+4x5+5x6", "beta=0"), 4 * (20 + 30 + 24), 240),
        (case_of("LayerNorm", "float16", "4x8"), 2 * (32 + 8 + 8 + 32) + 4 * 8, 7 * 32),
        (case_of("ReduceSum", "int32", "4x8"), 4 * 32 + 8 * 4, 32),
    ],
    ids=lambda value: getattr(value, "id", ""),
)
def test_bytes_count_what_is_read_and_written_and_flops_the_formula(case, moved, flops):
    assert (resolve(case).bytes, resolve(case).flops) == (moved, flops)


@pytest.mark.parametrize(
    ("case", "case_id", "out"),
    [
        (case_of("LayerNorm", shape="4x8"), "LayerNorm/float32/4x8+8+8", "float32"),
        (case_of("LayerNorm", shape="4x8+4x8+4x8"), "LayerNorm/float32/4x8+4x8+4x8", "float32"),
        (case_of("Matmul", shape="8x8+8x8"), "Matmul/float32/8x8", "float32"),
        (case_of("Matmul", shape="4x8"), "Matmul/float32/4x8+8x8", "float32"),
        (case_of("SWhere", "bool+float16+float16"), "SWhere/float16/4096", "float16"),
        (case_of("Cast", "float16", attrs="out=float32"), "Cast/float16/4096", "float32"),
        (case_of("Cast", "float16", attrs="out=int8"), "Cast/float16/4096/out=int8", "int8"),
        (case_of("Muls", "int32", attrs="other=2.0"), "Muls/int32/4096/other=2.0", "float32"),
        (case_of("Muls", "float16", attrs="other=2.0"), "Muls/float16/4096", "float16"),
        (case_of("Elu", attrs="alpha=1"), "Elu/float32/4096", "float32"),
        (case_of("Mean", attrs="dim=all,keepdim=yes"), "Mean/float32/16x256/dim=all,keepdim=1", "float32"),
    ],
    ids=lambda value: getattr(value, "id", ""),
)
def test_a_case_has_one_spelling_which_spells_itself(case, case_id, out):
    assert (case.id, resolve(case).output.dtype) == (case_id, out)
    assert make_case(case.op, case.dtypes, case.shapes, attrs=dict(case.attrs)) == case


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (case_of("Gelu", inplace=True), "only the entry point aclnnGelu"),
        (case_of("Copy"), "only the entry point aclnnInplaceCopy"),
        (case_of("Matmul", shape="4x8+4x8"), "cannot be multiplied"),
        (case_of("Mm", shape="4096"), "rank 2"),
        (case_of("Addmm", shape="2x4x6+4x5+5x6"), "addend"),
        (case_of("RmsNorm", shape="4x8+4"), "last axes"),
        (case_of("Softmax", attrs="dim=2"), "no axis 2"),
        (case_of("Softmax", attrs="dim=0+1"), "whole number"),
        (case_of("Mean", attrs="dim=1+-1"), "twice"),
        (case_of("Amax", shape="4x0"), "no elements"),
        (case_of("Matmul", attrs="cube_math_type=300"), "from -128 to 127"),
        (case_of("SWhere", "int8+float32+float32"), "must be bool"),
        (case_of("Add", "int32", attrs="alpha=0.5"), "cannot be cast"),
        (case_of("FmodScalar", attrs="other=0"), "must not be 0"),
    ],
    ids=lambda value: getattr(value, "id", ""),
)
def test_a_case_that_cannot_be_made_says_why(case, reason):
    assert reason in broken_rule(case, None)


def test_a_dtype_that_is_not_listed_is_tried_and_torchs_refusal_is_unsupported():
    case = case_of("Gelu", "int32")
    assert broken_rule(case, "A2") is None

    with pytest.raises(CaseFailure, match="not implemented") as failure:
        computed(case)

    assert failure.value.status == "unsupported"


def test_a_result_in_a_dtype_that_is_not_listed_is_unchecked_and_not_wrong():
    call, inputs, outputs = computed(case_of("Gelu", "int32"), run=False)

    found = verify.judge(call, inputs, outputs[0])

    assert "does not know what Gelu gives for int32" in found.cautions["unchecked"]
    assert found.max_error is None


@pytest.mark.usefixtures("few_rounds")
def test_presets_try_what_is_not_established_and_record_canns_refusal(make_card, cli):
    card = make_card()
    card.add_stubs([Stub("aclnnAbs", "const aclTensor* self, aclTensor* out", refuses=["float16"])])

    rows = cli("run", "all", "--no-plots", "--format", "json").by_case

    assert rows["Abs/float16/4096"]["status"] == "unsupported"
    assert "returned 161002" in rows["Abs/float16/4096"]["reason"]
    assert rows["Gelu/float16/4096"]["status"] == "unsupported"
    assert (
        "CANN 8.5.0 has both aclnnGelu and aclnnGeluGetWorkspaceSize" in rows["Gelu/float16/4096"]["reason"]
    )
    modelled = ("Cast/float16/4096", "Copy_/float16/4096", "Zero_/float16/4096", "ReduceSum/float16/16x256")
    assert [rows[case]["status"] for case in modelled] == ["ok"] * 4
    assert {row["status"] for row in rows.values()} == {"ok", "unsupported"}
    assert card.violations() == []


@pytest.mark.usefixtures("few_rounds")
def test_all_runs_every_entry_point_once_on_the_cpu(cli):
    result = cli("run", "all", "--device", "cpu", "--no-plots", "--format", "json")

    plain = [(row["op"], row["inplace"]) for row in result.rows if row["layout"] == "contiguous"]
    assert sorted(plain) == sorted((op.name, inplace) for op, inplace in FORMS)
    assert {row["status"] for row in result.rows} == {"ok"}
    doubted = {row["op"] for row in result.rows if "unchecked" in row["flags"] or "imprecise" in row["flags"]}
    assert doubted == {op.name for op in BUILT_IN.values() if op.check.random}
    dense = [row for row in result.rows if BUILT_IN[row["op"]].aliases.line]
    assert all(0 <= row["max_error"] <= 2**-9 for row in dense)


@pytest.mark.parametrize("preset", ["all", "nightly"])
def test_a_preset_plans_every_entry_point(preset):
    rows = planned(preset, soc="Ascend910B3")

    elsewhere = {op.name for op in BUILT_IN.values() if "A2" not in op.support.families} | {"Square"}
    tried = rows[rows["status"] == "planned"]

    assert set(zip(tried["op"], tried["inplace"], strict=True)) == {
        (op.name, inplace) for op, inplace in FORMS if op.name not in elsewhere
    }
    assert set(rows[rows["status"] != "planned"]["op"]) - elsewhere <= {
        op.name for op in BUILT_IN.values() if op.established or not op.aliases.line
    }


def test_with_no_flags_each_operator_gets_its_own_dtypes_shapes_and_forms():
    rows = planned(*BUILT_IN)

    assert set(rows["status"]) == {"planned"}
    assert set(rows[rows["op"] == "BitwiseNot"]["dtype"]) == {"int32"}
    assert {"4096x4096", "16x4096+4096x4096"} <= set(rows[rows["op"] == "Matmul"]["shape"])


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Log[0-9]*", ["Log2", "Log10", "Log1p"]),
        ("aclnnis*inf", ["IsPosInf", "IsNegInf"]),
        ("*rms_norm", ["RmsNorm", "AddRmsNorm"]),
        ("MATRIX", ["Matmul", "Mm", "BatchMatMul", "Addmm", "Baddbmm"]),
        ("Hards*_", ["Hardsigmoid", "Hardswish"]),
        ("leaky_relu", ["LeakyRelu"]),
    ],
)
def test_globs_and_families_select_operators(text, names):
    assert [op.name for op, _ in BUILT_IN.select(text)] == names


def test_globs_and_families_work_as_arguments_and_in_sweep_files(tmp_path):
    (tmp_path / "s.yaml").write_text("ops: [activation, 'Log*']\nexclude: [{op: 'Logical*'}]\n")

    chosen = set(planned("activation", "Log*")["op"])

    assert {"Tanh", "Gelu", "AddRelu", "Log", "LogSoftmax", "LogicalOr"} <= chosen
    assert "Sinh" not in chosen
    assert set(planned("s.yaml")["op"]) == {op for op in chosen if not op.startswith("Logical")}


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("Zz*", "fits no operator"),
        ("activations", 'did you mean "activation"'),
        ("bmm", 'did you mean "BatchMatMul"'),
        ("eq", '"EqTensor" or "EqScalar"'),
        ("custom", "--ops-file"),
    ],
)
def test_a_name_that_selects_nothing_gets_a_remedy(text, told):
    with pytest.raises(InputError, match=told):
        planned(text)


def test_ops_lists_every_entry_point_within_80_columns(cli):
    table = cli("ops").out

    assert set(re.findall(r"aclnn\w+", table)) == {e.api for op in BUILT_IN.values() for e in op.entry_points}
    assert max(map(len, table.splitlines())) <= 80
    assert "aclIntArray* normalized_shape" in cli("ops", "layer_norm").text
    assert cli("ops", "gelu_").code == 2


@pytest.mark.usefixtures("few_rounds")
def test_heavy_operators_get_tflops_a_roofline_and_survive_export(cli, tmp_path):
    attrs = "--attr", "dim=0+1", "--attr", "keepdim=true"
    flags = "--dtype", "float32", "--shape", "small", "--inplace", "no", "--device", "cpu"

    rows = cli("run", "Matmul", "Mean", "Abs", *flags, *attrs, "--format", "json").rows

    by_op = {row["op"]: row for row in rows}
    assert by_op["Matmul"]["flops"] == 2 * 16 * 64 * 32
    assert by_op["Matmul"]["tflops"] == pytest.approx(65536 / by_op["Matmul"]["device_us"] / 1e6)
    assert (by_op["Abs"]["flops"], by_op["Abs"]["tflops"]) == (None, None)
    assert len(list((tmp_path / "plots").glob("*-roofline.png"))) == 1
    (tmp_path / "rows.csv").write_text(cli("show", "--format", "csv").out)
    assert cli("import", "rows.csv", "--results", "other").code == 0
    assert cli("show", "--results", "other", "--format", "json").rows == rows


def test_a_product_that_would_take_the_cpu_minutes_is_skipped(monkeypatch):
    from aclbench.backends import cpu

    monkeypatch.setattr(cpu, "time_us", lambda calls: 2 * 256**3 / 1000)  # 1 GFLOP/s
    call = resolve(case_of("Mm", shape="4096x4096"))

    with pytest.raises(CaseFailure, match="about 137 s") as failure:
        cpu.CpuBackend.open(None, call, [])

    assert failure.value.status == "skipped"


def test_the_roofline_puts_each_case_at_its_intensity_under_the_memory_roof():
    run = {"run_id": "r", "soc": "Chip", "source": "table", "peak_gbps": 1000.0, "peak_source": "user"}
    shared = {**run, "dtype": "float16", "cache": "cold", "status": "ok", "numel": 1}
    frame = pd.DataFrame(
        [
            {**shared, "case_id": "a", "op": "Mm", "flops": 800, "bytes": 100, "tflops": 4.0},
            {**shared, "case_id": "b", "op": "Mm", "flops": 6400, "bytes": 100, "tflops": 20.0},
            {**shared, "case_id": "c", "op": "Tanh", "bytes": 100},
        ]
    )

    figures = roofline.draw(frame)

    (axes,) = figures["Chip-roofline"].axes
    lines = {line.get_label(): line.get_xydata().tolist() for line in axes.lines}
    assert lines["float16"] == [[8, 4], [64, 20]]
    assert all(x == pytest.approx(y) for x, y in lines["_roof"])
    assert {y for _, y in lines["_best"]} == {20}
    assert "imported" in figures["Chip-roofline"].get_suptitle()
    assert roofline.draw(frame[frame["op"] == "Tanh"]) == {}


def test_each_note_is_of_an_operator_in_its_folder_and_ops_tells_it(cli):
    shown = {note for op in BUILT_IN.values() for note in order.notes_on(op)}
    for folder in Path(order.__file__).parent.glob("*/__init__.py"):
        for names, note in import_module(f"{order.__package__}.{folder.parent.name}").NOTES.items():
            assert note in shown
            assert all(fnmatch.filter(BUILT_IN, name) for name in names.split())
    told = cli("ops", "Topk").text
    assert "Shapes: TxV" in told
    assert "limits k to 14,336 in float16" in told
