"""The compute roof: where it comes from, which roof binds a case, and what shows it."""

import json
from pathlib import Path
from unittest import mock

import pytest

import aclbench
from aclbench.errors import InputError
from aclbench.model import Outcome
from aclbench.ops.calls import make_case
from aclbench.ops.catalogue import BUILT_IN
from aclbench.options import parse_options
from aclbench.plots import comparison, roofline
from aclbench.plots.sheets import sheets
from aclbench.runner.products import product_tflops
from aclbench.runner.supervisor import Supervisor
from aclbench.socs import derived_tflops
from aclbench.store.manifest import compute_roofs
from aclbench.store.roofs import COLUMNS, names_a_product, product_dtypes
from aclbench.store.rows import make_row
from aclbench.sweep.shards import Shard
from profiles import kernel, write_kernels
from standin import Stub
from stores import case, manifest, store_run, timed
from test_plots import assert_readable, frame, legend, marks

ROOFS = {
    "peak_gbps": 1000,
    "peak_source": "user",
    "compute_roofs": compute_roofs({"float16": 100}, "measured"),
}
SMALL = {"shape": "small", "inplace": "no"}


def product(m, dtype="float16", **axes):
    return make_case("Matmul", dtype.split("+"), [(m, 4096), (4096, 4096)], **axes)


def at_tflops(m, rate, **axes):
    return timed(product(m, **axes), 2 * m * 4096**2 / rate / 1e6)


def row_of(outcome, **fields):
    return make_row(manifest(**ROOFS | fields), outcome)


def test_the_lower_roof_binds():
    wide, thin = row_of(at_tflops(4096, 80)), row_of(at_tflops(1, 0.5))
    assert (wide["bound"], wide["roof_share"], wide["peak_tflops"]) == ("compute", pytest.approx(0.8), 100)
    assert wide["peak_share"] == pytest.approx(wide["gbps"] / 1000)
    assert (thin["bound"], thin["roof_share"]) == ("memory", pytest.approx(0.5, rel=0.001))


def test_a_norm_is_judged_by_memory_and_a_product_with_no_roof_of_its_dtype_by_nothing():
    every = compute_roofs({"all": 1e-9}, "user")
    norm = row_of(timed(make_case("RmsNorm", ["float16"], [(64, 4096)]), 10), compute_roofs=every)
    assert (norm["bound"], norm["roof_share"], norm["peak_tflops"]) == ("memory", norm["peak_share"], None)
    for row in (row_of(at_tflops(1, 0.1, dtype="float32")), row_of(at_tflops(4096, 80), peak_gbps=None)):
        assert (row["bound"], row["roof_share"]) == (None, None)


def test_the_dtype_is_the_one_that_is_multiplied():
    lowered = product(8, "float32", attrs={"cube_math_type": 1})
    cases = [product(8, "float16+float32"), lowered, product(8, "bfloat16"), case(dtype="float16")]
    assert product_dtypes(cases, BUILT_IN) == ["bfloat16", "float32", "float32/cube_math_type=1"]


def test_a_product_is_one_by_its_record_and_a_kernel_by_its_name():
    groups = {op.groups[0] for op in BUILT_IN.values() if op.cost.product}
    assert groups == {"matrix", "attention", "products", "vision"}
    others = {
        op.name
        for op in BUILT_IN.values()
        if op.cost.flops and not op.cost.product and op.groups[0] in groups
    }
    assert all(name.endswith("DeltaRule") for name in others)
    assert all(map(names_a_product, ("MatMulV3", "Conv2DBackpropInput", "FlashAttentionScoreGrad")))
    assert not any(map(names_a_product, ("Digamma", "ConvertWeightToINT4Pack", None)))


def test_passing_the_compute_roof_is_flagged_even_when_warm():
    row = row_of(at_tflops(4096, 110, cache="warm"))
    assert (row["flags"], "--peak-tflops" in row["reason"]) == ("above_roof", True)
    assert row_of(at_tflops(4096, 101))["flags"] == ""


def test_derived_rates():
    rates = derived_tflops("Ascend910B3")
    assert (round(rates["bfloat16"], 1), round(rates["int8"]), "float32" in rates) == (294.9, 590, False)
    assert {dtype: round(rate) for dtype, rate in derived_tflops("Ascend310P3").items()} == {
        "float16": 69,
        "int8": 139,
    }
    assert derived_tflops("Ascend910A") == {}


@pytest.mark.parametrize(
    ("tflops", "sides"), [(0.0002, [128]), (0.05, [128, 1024]), (200, [128, 2048, 4096])]
)
def test_the_probe_grows_as_far_as_a_call_stays_short(tflops, sides):
    asked = []

    def time_us(probe):
        asked.append(probe.shapes[0][0])
        return 3 + 2 * asked[-1] ** 3 / tflops / 1e6

    assert product_tflops("float16", time_us) == pytest.approx(tflops, rel=0.01)
    assert asked == sides


def test_a_small_product_never_stands_in_for_one_that_failed():
    assert product_tflops("float16", lambda probe: 3 if probe.shapes[0][0] == 128 else None) is None
    assert product_tflops("int8", lambda probe: pytest.fail("aclnnMatmul takes no int8")) is None


def test_the_flag_takes_one_rate_or_one_for_each_dtype():
    assert parse_options({"peak_tflops": "350"}) == {"peak_tflops": 350}
    for given in ("fp16=350, int8=700", {"float16": 350, "int8": 700}):
        assert parse_options({"peak_tflops": given}) == {"peak_tflops": {"float16": 350, "int8": 700}}
    for bad in ("0", "fast", "float16=", "float17=3", "350,int8=700", "nan"):
        with pytest.raises(InputError, match="--peak-tflops"):
            parse_options({"peak_tflops": bad})


@pytest.mark.usefixtures("few_rounds")
def test_a_run_measures_only_the_roofs_that_it_needs_and_a_resumed_one_none(make_card, monkeypatch):
    make_card("Ascend910B3", l2_bytes=2**24)
    probed = []
    monkeypatch.setattr(Supervisor, "_time_us", lambda self, c: probed.append(c.dtype_text) or 1e5)
    aclbench.run("Tanh", "RmsNorm", dtype="float32", device="npu", **SMALL)
    assert probed == []

    with (
        mock.patch("aclbench.execution.loop.execute", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        aclbench.run("Mm", dtype="float32,bfloat16", peak_tflops="bf16=7", device="npu", **SMALL)
    assert set(probed) == {"float32"}
    probed.clear()
    run_id = aclbench.run(resume=True)["run_id"].iloc[0]
    assert probed == []
    stored = json.loads(Path("results", run_id, "manifest.json").read_text())["compute_roofs"]
    assert (stored["float32"]["source"], stored["bfloat16"]) == ("measured", {"tflops": 7, "source": "user"})


MATMUL = "const aclTensor* self, const aclTensor* mat2, aclTensor* out, int8_t cubeMathType"


@pytest.mark.usefixtures("few_rounds")
@pytest.mark.parametrize("stubs", [[], [Stub("aclnnMatmul", MATMUL)]], ids=["absent", "wrong"])
def test_without_a_sound_matmul_the_roof_is_the_derived_one(make_card, stubs):
    card = make_card("Ascend910B3", l2_bytes=2**24)
    if stubs:
        card.add_stubs(stubs)
    rows = aclbench.run("Mm", "Tanh", dtype="float16", device="npu", **SMALL).set_index("op")
    assert rows.loc["Tanh", "status"] == "ok"
    (path,) = Path("results").glob("*/manifest.json")
    roof = json.loads(path.read_text())["compute_roofs"]["float16"]
    assert roof == {"tflops": pytest.approx(294.912), "source": "derived"}


def test_merged_shards_have_one_roof_of_each_kind():
    whole = [product(m) for m in range(4090, 4100)]
    for index, (gbps, tflops) in enumerate([(900, 50), (1000, 100)], 1):
        shard = Shard(index, 2)
        own = [at_tflops(one.shapes[0][0], 80) for one in whole if shard.holds(one)]
        roofs = ROOFS | {"peak_gbps": gbps, "compute_roofs": compute_roofs({"float16": tflops}, "measured")}
        store_run("results", own, index / 100, shard=shard.describe(whole), **roofs)
    assert "above_roof" in set(aclbench.load("latest~1")["flags"])
    rows = aclbench.merge("latest", "latest~1")
    assert (set(rows["peak_gbps"]), set(rows["peak_tflops"]), set(rows["flags"])) == ({1000}, {100}, {""})
    assert list(rows["roof_share"]) == pytest.approx([0.8] * 10)
    assert rows["reason"].isna().all()


def test_the_table_shows_the_share_of_the_lower_roof_and_what_was_checked_in_part(cli):
    partly = Outcome(product(1), "ok", figures=at_tflops(1, 0.5).figures | {"checked_share": 0.125})
    store_run("results", [at_tflops(4096, 80), partly], **ROOFS)
    shown = cli("show")
    assert " 80 comp " in shown.text
    assert " 50 mem " in shown.text
    assert "The compute roof is 100 TFLOP/s (measured product) in float16" in shown.text
    assert "1 case, down to 12% of the result of Matmul/float16/1x4096+4096x4096" in shown.text


@pytest.mark.parametrize("form", ["csv", "json"])
def test_the_roofs_survive_export(cli, form):
    store_run("results", [at_tflops(4096, 110), at_tflops(1, 0.1, dtype="bfloat16")], **ROOFS)
    Path(f"rows.{form}").write_text(cli("show", "--format", form).out)
    assert cli("import", f"rows.{form}", "--results", "other").code == 0
    assert cli("show", "--results", "other", "--format", "json").rows == cli("show", "--format", "json").rows


def test_a_run_from_before_the_columns_has_nulls_and_keeps_its_share_in_tables(cli):
    old = str(Path(__file__).parent / "fixtures/format-1/20261225-142834-cpu-417cac")
    rows = aclbench.load(old)
    assert rows[list(COLUMNS)].isna().all(axis=None)
    assert f" {100 * rows['peak_share'].max():,.0f} " in cli("show", old).text


def test_a_table_gets_the_derived_roof_or_its_own(cli):
    lines = ("Matmul,float16,4096x4096,400,", "MyGemm,float16,8,2,50,80000000,8")
    Path("t.csv").write_text("\n".join(["op,dtype,shape,device_us,peak_tflops,flops,bytes", *lines]))
    assert (
        "1 case above its compute roof of 295 TFLOP/s (derived"
        in cli("import", "t.csv", "--soc", "910B3").text
    )
    rows = aclbench.load()
    assert list(rows["peak_tflops_source"]) == ["derived", "user"]
    assert list(rows["roof_share"]) == pytest.approx([2 * 4096**3 / 400e6 / 294.912, 0.8])


@pytest.mark.parametrize(
    ("kind", "shapes", "out", "flops"),
    [
        ("MatMulV3", "4096,1024;4096,2048", "1024,2048", 2 * 1024 * 4096 * 2048),
        ("MatMulV2", "8,4,16,16;2,8,16,16", "2,4,16,16", 2 * 64 * 128 * 32),
        ("BatchMatMulV2", "3,50,8;3,20,50", "3,8,20", 2 * 3 * 8 * 50 * 20),
        ("BatchMatMulV2", "5,8,4,16,16;5,8,4,16,16", "5,4,4,16,16", None),
        ("FlashAttentionScore", "4,64,128;4,64,128", "4,64,128", None),
    ],
)
def test_a_profiles_product_has_flops_where_its_shapes_settle_them(cli, kind, shapes, out, flops):
    write_kernels("kernel_details.csv", [kernel(kind, 100, shapes, "FLOAT16;FLOAT16", (out, "FLOAT16"))])
    cli("import", "kernel_details.csv", "--soc", "910B4")
    (row,) = cli("show", "--format", "json").rows
    assert (row["flops"], row["bound"] is None) == (flops, flops is None)


def test_a_real_profiles_products_are_set_against_the_compute_roof(cli, shared):
    text = cli("import", shared / "data/profiles/910b_cann8.3_llm_ascend_pt", "--soc", "910B4").text
    row = aclbench.hotspots().set_index("op").loc["MatMulV3"]
    assert (row["bound"], round(row["peak_share"], 2)) == ("compute", 0.34)
    assert round(row["roof_share"], 2) == 0.75
    assert row["saveable_us"] == pytest.approx(row["total_us"] * (1 - row["roof_share"]))
    assert "246 TFLOP/s (derived from cores and clock) in bfloat16" in text


def test_the_roofline_has_both_roofs_and_they_meet():
    (figure,) = roofline.draw(frame([row_of(at_tflops(4096, 80)), row_of(at_tflops(1, 0.5))])).values()
    (axes,) = figure.axes
    (memory,), (compute,) = marks(axes, "_roof"), marks(axes, "_compute")
    assert memory.get_xydata()[-1].tolist() == compute.get_xydata()[0].tolist() == [100, 100]
    assert (marks(axes, "_best"), axes.get_ylim()[1] > 100) == ([], True)
    assert "float16 roof: 100 TFLOP/s (measured product)" in legend(figure)
    assert_readable(figure)


def test_the_plot_of_shares_takes_the_lower_roof():
    named = {soc: sheets(frame([row_of(at_tflops(4096, rate))]))[0] for soc, rate in (("A", 80), ("B", 40))}
    figure = comparison.draw(named)["compare-share"]
    assert [line.get_xdata()[0] for line in marks(figure.axes[0], "_compute")] == pytest.approx([0.8, 0.4])


def test_a_fit_of_bandwidth_leaves_out_what_compute_bounds():
    thin = [make_case("Matmul", ["float16"], [(1, 2**k), (2**k, 2**k)]) for k in range(6, 14)]
    outcomes = [timed(one, 2 + 2 * (2 * 2**k + 4**k) / 800e3) for k, one in enumerate(thin, 6)]
    store_run("results", [*outcomes, at_tflops(16384, 80)], **ROOFS)
    assert aclbench.fit()["gbps"].dropna().item() == pytest.approx(800)
