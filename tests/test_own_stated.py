"""Operator files that state their arguments: lists, sizes, fills, versions, and results that shrink."""

import json
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import aclbench
from aclbench.cluster.userfiles import UserFiles
from aclbench.errors import InputError
from aclbench.measure import verify
from aclbench.measure.data import make_storages, view
from aclbench.ops.calls import make_case, resolve
from aclbench.ops.operator import Typed
from aclbench.ops.rules import broken_rule
from aclbench.own.build import catalogue_of
from aclbench.own.definition import digest
from aclbench.own.opsfile import read_operators
from aclbench.store.differences import code_changes
from aclbench.sweep.arguments import build_sweep
from aclbench.sweep.expand import expand
from standin import Stub
from stores import manifest

EXAMPLE = Path(__file__).parents[1] / "examples/operators/model_ops.yaml"
JSON = "--no-plots", "--format", "json"


def defined(text):
    Path("ops.yaml").write_text(text)
    return read_operators(Path("ops.yaml"))


def planned(text, **flags):
    defined(text)
    sweep = build_sweep([], {"ops_file": "ops.yaml", "dtype": "first", **flags})
    return expand(sweep)[0], sweep.catalogue


def inputs_of(call):
    return list(map(view, make_storages(call, 0), call.inputs))


def test_the_example_runs_on_a_cpu_with_true_bytes_and_flops(few_rounds):
    sizes = {"Skv": 40, "P": 16, "N": 4, "Nkv": 2, "D": 16, "V": 1000, "K": 8}
    rows = aclbench.run(
        ops_file=EXAMPLE, device="cpu", dtype="float16", shape="small", size=sizes, attr="spread=skewed"
    )

    assert rows.set_index("case_id")[["status", "checked_share", "bytes"]].T.to_dict("list") == {
        "MyCat/float16/16x256+16x64": ["ok", 1, 2 * 2 * 16 * 320],
        "MyEmbedding/float16/1000x1024+16": ["ok", 1, 2 * 2 * 16 * 1024 + 8 * 16],
        "MyPagedAttention/float16/B=1,Skv=40,N=4,Nkv=2,D=16,P=16": ["ok", 1, 2 * 2 * (64 + 40 * 32) + 4 * 3],
        "MyGroupedMatmul/float16/T=16,E=8,K=8,N=4/spread=skewed": ["ok", 1, 2 * (128 + 256 + 64) + 8 * 8],
    }
    assert list(rows["flops"][2:]) == [4 * 4 * 40 * 16, 2 * 16 * 8 * 4]


def test_the_examples_paged_attention_is_attention():
    catalogue = catalogue_of(read_operators(EXAMPLE))
    sizes = ("B", 2), ("Skv", 40), ("N", 4), ("Nkv", 2), ("D", 16), ("P", 16)
    call = resolve(
        make_case("MyPagedAttention", ["float16"], (), catalogue=catalogue, sizes=sizes), catalogue
    )
    query, key, value, table = inputs = inputs_of(call)

    keys, values = (t[table.long()].view(2, 48, 2, 16)[:, :40].transpose(1, 2).double() for t in (key, value))
    attention = torch.nn.functional.scaled_dot_product_attention
    theirs = attention(query.view(2, 4, 1, 16).double(), keys, values, enable_gqa=True).view(2, 1, 64).half()

    assert sorted(table.flatten().tolist()) == list(range(6))
    assert verify.mismatch(call, inputs, theirs) is None
    assert verify.mismatch(call, inputs, theirs.flip(0))


KINDS = """\
- name: Step
  arguments: ["inout[] ps", "input[] gs", inout count:int64, aclScalarList rates, "output[] norms"]
  tensors: {gs: ps, norms: {shape: scalar, count: len(ps)}, count: {shape: scalar, fill: 7}}
  values: {rates: {value: "repeat(0.5, len(ps))", dtype: float32}}
  shapes: 8+3x4
  reference: refs:step
- name: Twice
  arguments: ["input[] xs", "output[] ys"]
  output: xs
  inplace: both
  shapes: 8+4
  reference: refs:twice
- name: Cache
  arguments: [input cache, input slots:int32, input rows, output same, output unused]
  sizes: {T: 4, S: 16}
  tensors:
    cache: {shape: Sx8, read: 0, written: T * 8}
    slots: {shape: T, fill: distinct(S)}
    rows: Tx8
    same: {same: cache}
    unused: empty
  reference: refs:cache
- name: Positives
  arguments: [input x, output y, output noise]
  tensors: {y: {shape: numel(x), shrinks: yes, written: numel(x) / 2}, noise: {shape: x, check: none}}
  shapes: 4x8
  reference: refs:positives
- name: Dequant
  arguments: [input w:int4, input e:e4m3, input s, input bias, output y, output q:int8]
  choices: [bool biased = false]
  sizes: {K: 20}
  tensors:
    w: {shape: Kx64, format: nz}
    e: {shape: w, layout: transposed}
    s: {shape: 64, fill: scales}
    bias: {shape: 64, when: biased}
    q: {check: step}
  output: w
  reference: refs:dequant
- name: Count
  arguments: [int64_t n, output y]
  sizes: {Len: 9}
  values: {n: Len}
  output: Len
  reference: refs:count
- &gradient
  name: Gradient
  arguments: [input y, output dx]
  output: y
  shapes: 64
  prepare: forward:tanh
  reference: refs:gradient
- {<<: *gradient, name: Unready, prepare: "forward:misnamed"}
- {<<: *gradient, name: Unjudged, tensors: {dx: {check: none}}}
- {<<: *gradient, name: Lazy, reference: "refs:nothing"}
"""
REFERENCES = """\
import torch
def step(ps, gs, count, rates):
    assert rates == (0.5, 0.5) and count >= 7
    return [p - r * g for p, g, r in zip(ps, gs, rates)], count + 1, [g.norm() for g in gs]
def twice(xs):
    return [2 * x for x in xs]
def cache(cache, slots, rows):
    return cache.index_copy_(0, slots.long(), rows)
def positives(x):
    return x[x > 0], None
def dequant(w, e, s, bias, biased):
    assert bias is None
    return w * s + e.to(s.dtype), (e.to(s.dtype) * 9.3).round()
def count(n):
    return torch.arange(n)
def gradient(y):
    assert y.abs().max() <= 1
    return 1 - y * y
def nothing(y):
    return None
"""


@pytest.fixture
def kinds(tmp_path):
    (tmp_path / "refs.py").write_text(REFERENCES)
    (tmp_path / "forward.py").write_text(
        "def tanh(y):\n    return {'y': y.tanh()}\ndef misnamed(y):\n    return {'z': y}\n"
    )
    return defined(KINDS)


def test_every_kind_of_argument_is_measured_and_judged_on_a_cpu(kinds, few_rounds):
    rows = aclbench.run(ops_file="ops.yaml", device="cpu", dtype="float32").set_index("case_id")

    failed, ok = rows[rows["status"] != "ok"], rows[rows["status"] == "ok"]
    assert list(failed["op"]) == ["Unready", "Lazy"], list(failed["reason"])
    assert '"forward:misnamed": ValueError: it gave "z", which is no input' in failed["reason"].iloc[0]
    assert "gave None for dx; return its values, or give it `check: none`" in failed["reason"].iloc[1]
    assert ok["bytes"].to_dict() == {
        "Step/float32/8+3x4": 3 * 80 + 2 * 8 + 8,
        "Twice/float32/8+4": 96,
        "Twice_/float32/8+4": 96,
        "Cache/float32/T=4,S=16": 16 + 2 * 128,
        "Positives/float32/4x8": 128 + 64 + 128,
        "Dequant/float32/K=20": 640 + 1280 + 256 + 5 * 1280,
        "Count/float32/Len=9": 36,
        "Gradient/float32/64": 512,
        "Unjudged/float32/64": 512,
    }
    assert list(ok[ok["checked_share"].fillna(0) != 1]["op"]) == ["Unjudged"]
    assert "no output of Unjudged is checked" in ok.loc["Unjudged/float32/64", "reason"]


def test_formats_types_and_steps_reach_the_call(kinds):
    catalogue = catalogue_of(kinds)
    step = resolve(make_case("Step", ["float16"], [(8,)], catalogue=catalogue), catalogue)
    call = resolve(make_case("Dequant", ["float32"], (), catalogue=catalogue), catalogue)
    w, e, s = inputs = inputs_of(call)
    y, q = w * s + e.float(), (e.float() * 9.3).round().to(torch.int8)

    assert step.value("rates") == (Typed(0.5, "float32"),)
    assert (call.specs.w.format, call.specs.w.storage_shape) == ("FRACTAL_NZ", (1, 2, 16, 64))
    assert (call.specs.e.dtype, call.specs.e.strides, call.specs.bias) == ("float8_e4m3fn", (1, 20), None)
    assert verify.mismatch(call, inputs, (y, q + 1)) is None
    assert "elements of q differ" in verify.mismatch(call, inputs, (y, q + 3))


def test_a_second_reference_excuses_what_the_dtype_itself_loses(tmp_path):
    (tmp_path / "sums.py").write_text("def lossy(x):\n    return (x + 512) - 512\n")
    text = (
        "{name: Mine, arguments: [input x, output y], output: x, reference: 'sums:lossy', two_references: %s}"
    )
    for setting, excused in (("yes", True), ("no", False)):
        call = resolve(*planned(text % setting))
        (x,) = inputs = inputs_of(call)
        assert (verify.mismatch(call, inputs, (x + 512) - 512) is None) == excused
        assert verify.mismatch(call, inputs, (x + 8192) - 8192)


def test_a_function_for_the_inputs_travels_to_a_node(kinds):
    with UserFiles.pack(kinds).unpacked() as catalogue:
        folder = Path(catalogue.definitions[0]["folder"])
        assert sorted(path.name for path in folder.iterdir()) == ["forward.py", "refs.py"]


FILLED = "{name: Mine, arguments: [input x:int32, output y], sizes: {N: 4}, output: x, tensors: {x: %s}}"


@pytest.mark.parametrize(
    ("shape", "fill", "holds"),
    [
        ("999", "indices(N)", lambda x: set(x.tolist()) == {0, 1, 2, 3}),
        ("99", "permutation", lambda x: x.tolist() != sorted(x.tolist()) == list(range(99))),
        ("9xN", "block_table(40)", lambda x: len(x.unique()) == 36 and x.max() < 40),
        ("99xN", "distinct_along(N)", lambda x: (x.sort().values == torch.arange(4)).all()),
        ("\uff12\u00d72", "causal", lambda x: x.tolist() == [[0, 1], [0, 0]]),
        ("N", "cumulative(repeat(5, N))", lambda x: x.tolist() == [5, 10, 15, 20]),
        ("N", "groups(100, N)", lambda x: x.tolist() == [25] * 4),
        ("N", "groups(100, N, skewed)", lambda x: x.tolist() == [48, 24, 16, 12]),
        ("2x2", "N / 2", lambda x: x.tolist() == [[2, 2], [2, 2]]),
    ],
)
def test_fills(shape, fill, holds):
    (x,) = inputs_of(resolve(*planned(FILLED % json.dumps({"shape": shape, "fill": fill}))))
    assert holds(x)


@pytest.mark.parametrize(
    ("parts", "told"),
    [
        ("{shape: 5, fill: distinct(N)}", "x: there are no 5 distinct indices below 4"),
        ("{shape: 5, fill: indices(2^40)}", "int32 cannot hold"),
        ("{shape: 5, fill: [1, 2]}", "2 values do not fill a row of 5"),
        ("{shape: 5, fill: N / 8}", "0.5 is not a whole number"),
        ("{shape: N, format: nz}", "FRACTAL_NZ needs a matrix"),
        ("{shape: N, when: N > 4}", "x is absent in this case"),
        ("N / 3", "in `N / 3`: 4 must be a multiple of 3"),
        ("N}, rules: [N % 8 == 0], range: {x: 0..1", "Mine needs N % 8 == 0"),
    ],
)
def test_a_case_that_the_file_cannot_serve_is_told_why(parts, told):
    case, catalogue = planned(FILLED % parts)
    assert told in broken_rule(case, None, catalogue)


def test_flops_and_rules_leave_a_plain_operator_its_ids_and_digest():
    plain = "name: Mine\narguments: [input x, input w, output y]\noutput: x @ w\nshapes: 4x4\n"
    before = planned(plain)[0], digest(defined(plain)[0])
    case, catalogue = planned(text := f"{plain}flops: 2 * numel(y) * w[0]\nrules: len(x) == 2")

    assert (case, digest(defined(text)[0])) == before
    assert resolve(case, catalogue).flops == 128
    assert "needs len(x) == 2" in broken_rule(planned(text, shape="2x4x4")[0], None, catalogue)


def test_shapes_that_do_not_fit_the_template_are_refused():
    catalogue = catalogue_of(read_operators(EXAMPLE))
    case = make_case("MyEmbedding", ["float16"], [(9,), (4,)], catalogue=catalogue)
    assert broken_rule(case, None, catalogue) == "MyEmbedding takes shapes like VxH+T"


def test_an_edited_fill_and_the_library_of_a_version_are_named_as_changes():
    runs = []
    for night, fill in enumerate(["causal", "permutation"]):
        text = FILLED % f"{{shape: NxN, fill: {fill}}}}}, versions: {{OtherV2: all"
        runs.append(manifest(sweep={"operators": defined(text)}, libraries={"aclnnOtherV2": f"{night}.so"}))

    assert list(map(str, code_changes(*runs, "Mine"))) == [
        "library 0.so -> 1.so",
        "definition of Mine (tensors) x fill causal -> x fill permutation",
    ]


@pytest.mark.parametrize(
    ("line", "text", "told"),
    [
        (2, "arguments: [input x, absent int k, output y]", "cannot be NULL; remove `absent`"),
        (2, "arguments: [input x:int8, int k, output y:int8]", "no tensor takes the dtype"),
        (3, "sizes: {n: 4}", "begin it with a capital"),
        (3, "sizes: {N: M}", 'unknown size "M"'),
        (3, "sizes: {N: M, M: N}", "follow one another"),
        (3, "sizes: {N: 4.5}", '"4.5" is not a size'),
        (5, "  z: N", 'unknown tensor "z"'),
        (5, "  x: NxM", 'unknown name "M"'),
        (5, "  x: y", "depends on itself"),
        (5, "  x: {fill: 1}", "give it one under `tensors`"),
        (5, "  x: {shape: N, N}", "put that in quotes"),
        (5, "  x: {shape: N, fill: indexes(N)}", 'did you mean "indices"'),
        (5, "  x: {shape: N, fill: indices}", "write it like indices(LENGTH)"),
        (5, "  x: {shape: N, fill: 0..9}", "under the operator's key `range`"),
        (5, "  x: {shape: N, fill: 'groups(8, N, skew)'}", 'did you mean "skewed"'),
        (5, "  x: {shape: N, format: NCWH}", 'did you mean "NCHW"'),
        (5, "  x: {shape: N, read: 0.5 * N}", '"0.5" is not a whole number'),
        (5, "  x: {shape: N, check: none}", "has no `check`"),
        (6, "  y: {shape: x, shrinks: yes}", "add `written`"),
        (6, "  y: {shape: x, shrinks: maybe}", "neither yes nor no"),
        (6, "  y: {same: z}", 'unknown input "z"'),
        (7, "values: {k: sqroot(N)}", 'did you mean "sqrt"'),
        (7, "values: {k: k + 1}", "depends on itself"),
        (7, "values: {k: __import__('os')}", "unknown function"),
        (8, "rules: [N = 4]", "is not a condition"),
        (8, "rules: [max(N, 2) > 1]", "put it in quotes"),
        (8, "flops: x", "is not a whole number"),
        (8, "shapes: 4", "no input takes a case's shapes"),
        (8, "choices: [input z]", "is no attribute"),
        (8, "versions: {MineV2: [x, z]}", 'unknown argument "z"'),
        (8, "versions: {MineV2: [x, y]}", 'no version takes "k"'),
        (8, "prepare: nowhere:f", 'the function "nowhere:f" cannot be loaded'),
    ],
)
def test_a_mistake_is_told_with_file_line_and_remedy(line, text, told):
    lines = ["name: Mine", "arguments: [input x, int k, output y]", "sizes: {N: 4}", "tensors:", "  x: N"]
    lines += ["  y: x", "values: {k: N}", ""]
    lines[line - 1] = text

    with pytest.raises(InputError, match=f"^ops.yaml:{line}: ") as caught:
        planned("\n".join(lines))

    assert told in str(caught.value)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=200)
@given(st.data())
def test_a_damaged_file_is_planned_or_refused_by_name(data):
    whole = "".join(line for line in KINDS.splitlines(True) if "refs:" not in line).split("- &")[0]
    text = "- name" + data.draw(st.sampled_from(whole.split("- name")[1:]))
    start = data.draw(st.integers(0, len(text)))
    patch = data.draw(st.text("[]{}():,-=*/?'\" \nxKT0+", max_size=2))
    Path("ops.yaml").write_text(text[:start] + patch + text[start + data.draw(st.integers(0, 6)) :])

    try:
        told = str(len(aclbench.run(ops_file="ops.yaml", dry_run=True, dtype="first")))
    except InputError as error:
        told = str(error)

    assert told.startswith("ops.yaml:") or int(told) > 0


UNARY = "const aclTensor* x, aclTensor* y"
ON_CARD = """\
- {name: Listed, arguments: ["input[] xs", "aclScalarList ks = 1+2", "output[] ys"], output: xs, shapes: 8+4}
- {name: Edits, arguments: ["input[] xs", input w, output y], output: w, shapes: 8+8+4}
- &shrinks
  name: Shrinks
  arguments: [input x, output y]
  versions: {Head: all}
  tensors: {y: {shape: x, shrinks: yes, written: 8}}
  shapes: 64
  reference: heads:eight
- {<<: *shrinks, name: Longer, reference: "heads:nine"}
- name: Versioned
  arguments: [input x, int64_t mode = 0, output y]
  versions: {NewV3: all, NewV2: [x, y], New: [x, y]}
  output: x
  shapes: 64
- {name: Pause, arguments: [aclIntArray cycles], sizes: {N: 5}, values: {cycles: N}}
"""


def test_lists_edited_descriptors_shrinking_results_and_versions_on_the_stand_in(make_card, cli, few_rounds):
    card = make_card()
    card.add_stubs(
        [
            Stub("aclnnListed", "const aclTensorList* xs, const aclScalarList* ks, aclTensorList* ys"),
            Stub("aclnnEdits", f"const aclTensorList* xs, {UNARY}", edits=[("xs", 2), ("x", 3)]),
            Stub("aclnnHead", UNARY, runs="aclnnTanh(x, y)", edits=[("x", 8), ("y", 8)]),
            Stub("aclnnNewV2", UNARY, runs="aclnnTanh(x, y)"),
            Stub("aclnnNew", UNARY, runs="aclnnTanh(x, y)"),
            Stub("aclnnPause", "const aclIntArray* cycles"),
        ]
    )
    Path("heads.py").write_text(
        "def eight(x):\n    return x[:8].tanh()\ndef nine(x):\n    return x[:9].tanh()\n"
    )
    defined(ON_CARD)

    rows = cli("run", "--ops-file", "ops.yaml", "--dtype", "float32", "--attr", "mode=0,1", *JSON).by_case

    assert {case: (row["status"], row["api"]) for case, row in rows.items()} == {
        "Listed/float32/8+4": ("ok", "aclnnListed"),
        "Edits/float32/8+8+4": ("ok", "aclnnEdits"),
        "Shrinks/float32/64": ("ok", "aclnnHead"),
        "Longer/float32/64": ("wrong", "aclnnHead"),
        "Versioned/float32/64": ("ok", "aclnnNewV2"),
        "Versioned/float32/64/mode=1": ("unsupported", "aclnnNewV3"),
        "Pause/float32/N=5": ("ok", "aclnnPause"),
    }, [row["reason"] for row in rows.values()]
    assert rows["Shrinks/float32/64"]["checked_share"] == 1
    assert rows["Longer/float32/64"]["reason"] == "the result has the shape 8, not 9"
    assert card.violations() == []
    report = max(card.reports(), key=lambda one: one.calls["aclCreateTensorList"])
    assert (report.live, report.calls["aclGetViewShape"] >= 2) == ({}, True)
    for kind in ("TensorList", "ScalarList"):
        assert report.calls[f"aclCreate{kind}"] == report.calls[f"aclDestroy{kind}"] > 16
    recorded = card.recorded()
    edited = [call.arguments for call in recorded if call.api == "aclnnEdits"]
    assert len(edited) > 16
    assert {(xs["members"][0]["shape"][0], w["shape"][0]) for xs, w, _ in edited} == {(8, 4)}
    assert "aclnnNew" not in {call.api for call in recorded}
