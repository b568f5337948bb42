"""A model's step from its config.json, with the formulas of the llm- presets."""

import json
import math
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import aclbench
from aclbench.errors import InputError
from aclbench.ids import CaseId
from aclbench.ops.calls import resolve
from aclbench.ops.catalogue import BUILT_IN
from aclbench.runner.plan import why_unsupported
from aclbench.sweep import formulas
from aclbench.sweep.arguments import build_sweep
from aclbench.sweep.configs import with_model
from aclbench.sweep.expand import expand, planned_steps
from aclbench.sweep.files import read_sweep
from operators import case_of

DENSE = {
    "hidden_size": 256,
    "num_hidden_layers": 3,
    "vocab_size": 1024,
    "intermediate_size": 512,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 128,
    "hidden_act": "silu",
    "rms_norm_eps": 1e-6,
}
EXPERTS = DENSE | {"num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 128}
LATENT = DENSE | {
    "n_routed_experts": 8,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 128,
    "n_shared_experts": 1,
    "first_k_dense_replace": 1,
    "n_group": 2,
    "topk_group": 1,
    "scoring_func": "sigmoid",
    "kv_lora_rank": 512,
    "q_lora_rank": 128,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
}
SPARSE = LATENT | {"index_topk": 64, "index_n_heads": 8, "index_head_dim": 128}
# All weights and the active ones, as transformers counts them.
COUNTED = {
    "Qwen3-0.6B": (596_049_920, 595_984_384),
    "Meta-Llama-3.1-8B": (8_030_261_248, 7_504_658_432),
    "Qwen3-32B": (32_762_123_264, 31_983_534_080),
    "Qwen3-30B-A3B": (30_532_122_624, 3_041_656_832),
    "DeepSeek-V3": (671_026_404_352, 36_624_596_992),
}
ATTENTION = {"FusedInferAttentionScore", "LatentAttention", "SparseFlashAttention", "LightningIndexer"}


def saved(config, name="model.json"):
    Path(name).write_text(json.dumps(config))
    return name


def plan(model, preset="llm-decode", soc="910B3", **flags):
    return aclbench.run(preset, model=model, dry_run=True, soc=soc, **flags)


def product_flops(rows):
    own = rows[rows["op"].map(lambda op: BUILT_IN[op].cost.product and op not in ATTENTION)]
    return int((own["flops"] * own["calls"]).sum())


@pytest.mark.parametrize("name", COUNTED)
def test_a_steps_products_are_twice_the_active_weights_and_all_cards_add_up(shared, name):
    path, (total, active) = shared / "data/configs" / f"{name}.json", COUNTED[name]
    config = json.loads(path.read_text())
    for quant in ("none", "w8a8"):
        assert product_flops(plan(path, size="B=4", quant=quant)) == pytest.approx(8 * active, rel=1e-6)
    experts = config.get("num_experts") or config.get("n_routed_experts") or 0
    latent = sum(config.get(key) or 0 for key in ("q_lora_rank", "kv_lora_rank", "qk_rope_head_dim"))
    layers, dense = config["num_hidden_layers"], config.get("first_k_dense_replace", 0)
    replicated = config["hidden_size"] * (layers * latent + (layers - dense) * experts)
    for sizes in (["TP=4"], ["TP=4", "EP=4"])[: 1 + bool(experts)]:
        cards = 4 * product_flops(plan(path, size=["B=4", *sizes]))
        assert cards == pytest.approx(8 * (active + 3 * replicated), rel=1e-3)
    assert plan(path, size="B=1", steps=True)["weight_bytes"].item() == pytest.approx(2 * total, rel=1e-3)


def test_no_case_of_a_published_model_breaks_a_limit(shared):
    for name, (total, _) in COUNTED.items():
        path = shared / "data/configs" / f"{name}.json"
        cards = ["TP=8", "EP=16"] if total > 1e11 else ["TP=4", *["EP=4"] * ("A3B" in name)]
        for preset, size, quant in [
            ("llm-decode", ["B=1,64"], "none"),
            ("llm-decode", ["B=16", *cards], "w8a8"),
            ("llm-prefill", ["S=2048", *cards], "w8a8-static"),
            ("llm-prefill", ["S=512", "Skv=2048"], "none"),
        ]:
            cases = expand(build_sweep([preset], {"model": path, "quant": quant, "size": size}))
            whys = {why_unsupported(case, family, False) for case in cases for family in ("A2", "A3", "950")}
            assert whys == {None}


@pytest.mark.parametrize(
    ("config", "preset", "quant"),
    [
        (DENSE, "llm-decode", "w8a8-static"),
        (DENSE, "llm-train", "none"),
        (EXPERTS, "llm-decode", "none"),
        (LATENT, "llm-prefill", "w8a8"),
        (SPARSE, "llm-decode", "w8a8"),
    ],
)
def test_a_small_models_step_is_ok_on_a_cpu(few_rounds, config, preset, quant):
    size = ["S=16"] if preset == "llm-train" else ["B=2", "Skv=160", *["S=32"] * (preset == "llm-prefill")]
    rows = aclbench.run(preset, model=saved(config), quant=quant, size=size, device="cpu", cache="warm")
    assert rows.loc[rows["status"] != "ok", ["case_id", "reason"]].values.tolist() == []
    (step,) = aclbench.steps().to_dict("records")
    assert step["total_us"] == pytest.approx((rows["device_us"] * rows["calls"]).sum())
    assert step["tokens_per_s"] == pytest.approx(1e6 * step["tokens"] / step["total_us"])


def test_a_dry_run_gives_the_floor_first_and_what_does_not_fit(cli):
    model = saved(DENSE | {"num_hidden_layers": 4000})
    told = cli("run", "llm-decode", "--model", model, "--size", "TP=2", "--dry-run", "--soc", "910B3").text
    assert told.startswith("Floor of 4 steps on Ascend910B3: ")
    assert "The weights and the cache do not fit the card in 2 of them." in told
    assert "8,001 AllReduce of 512 B to 32 KiB" in told
    flags = {"size": ["TP=2", "B=4"], "peak_gbps": 1000, "peak_tflops": 1e6}
    rows, (step,) = plan(model, **flags), plan(model, steps=True, **flags).to_dict("records")
    assert step["floor_us"] == pytest.approx((rows["bytes"] * rows["calls"]).sum() / 1e6)
    assert step["cache_bytes"] == 4000 * 4 * 4096 * 2 * 128 * 2
    assert math.isnan(step["total_us"])


def test_the_output_projection_has_the_heads_width():
    rows = aclbench.run("llm-decode", dry_run=True, size=["H=5120", "N=64", "Qkv=10240", "B=1"])
    assert "1x8192+8192x5120" in set(rows["shape"])
    assert "1x5120+5120x5120" not in set(rows["shape"])


def test_relatives_are_read_by_their_keys():
    mixtral = DENSE | {"num_local_experts": 8, "num_experts_per_tok": 2, "sliding_window": None}
    flat = plan(saved(mixtral), size="B=1")
    assert set(flat.loc[flat["op"] == "GroupedMatmul", "shape"]) == {"2x256+8x256x1024", "2x512+8x512x256"}
    nested = plan(saved({"text_config": mixtral, "vision_config": {"depth": 27}}), size="B=1")
    assert nested["case_id"].tolist() == flat["case_id"].tolist()
    Path("folder").mkdir()
    saved(mixtral, "folder/config.json")
    assert plan("folder", size="B=1")["case_id"].tolist() == flat["case_id"].tolist()


def test_heads_of_keys_that_are_fewer_than_the_cards_are_replicated():
    rows = plan(saved(DENSE), size=["B=1", "TP=4"])
    assert "1x256+256x384" in set(rows["shape"])


@pytest.mark.parametrize(
    ("config", "sizes", "told"),
    [
        (
            DENSE | {"layer_types": ["linear_attention"] * 2 + ["full_attention"]},
            [],
            '2 layers of "linear_att',
        ),
        (DENSE | {"sliding_window": 128}, [], 'has "sliding_window", which llm-decode does not describe'),
        (DENSE | {"hidden_act": "gelu"}, [], 'the activation "gelu"'),
        (DENSE | {"mamba_d_state": 16}, [], '"mamba_d_state"'),
        (DENSE | {"hidden_size": "256"}, [], "it must be one whole number"),
        (DENSE | {"num_hidden_layers": 2**30}, [], "the limit is 4,096"),
        ({"n_embd": 768}, [], "has no hidden_size"),
        ([1], [], "holds no keys"),
        (DENSE, ["TP=3"], "TP cannot split the heads; give a TP that divides N (N=4, TP=3)"),
        (DENSE, ["EP=2"], "this model has no experts"),
        (EXPERTS, ["EP=3"], "give an EP that divides E (E=8, EP=3)"),
    ],
)
def test_a_model_that_is_not_described_or_cannot_be_split_is_refused(cli, config, sizes, told):
    flags = [word for size in sizes for word in ("--size", size)]
    result = cli("run", "llm-decode", "--model", saved(config), *flags, "--dry-run")
    assert (result.code, result.out) == (2, "")
    assert told in result.text


def test_of_the_published_others_one_is_read_and_one_refused(cli, shared):
    run = ("run", "llm-decode", "--dry-run", "--model")
    assert "Only its language model" in cli(*run, shared / "data/configs/Qwen3-VL-8B-Instruct.json").text
    refused = cli(*run, shared / "data/configs/Qwen3.5-35B-A3B.json")
    assert refused.code == 2
    assert '30 layers of "linear_attention"' in refused.text


def test_a_configurations_code_is_not_loaded_and_its_quantisation_is_mentioned(cli):
    Path("modelling.py").write_text("open('loaded', 'w')")
    more = {"auto_map": {"AutoConfig": "modelling.Config"}, "quantization_config": {"quant_method": "fp8"}}
    result = cli("run", "llm-decode", "--model", saved(DENSE | more), "--dry-run", "--steps", "--x", "B")
    assert result.code == 0
    assert result.text.count('of the method "fp8", but the step is that of --quant none') == 1
    assert not Path("loaded").exists()


def test_a_user_describes_another_architecture_by_its_keys():
    Path("hybrid.yaml").write_text(
        "extends: llm-decode\n"
        "sizes: {Plain: L - linear_attention}\n"
        "cases: [{op: RecurrentGatedDeltaRule, sizes: {Nk: 2, Nv: linear_heads}, calls: linear_attention}]"
    )
    hybrid = DENSE | {"layer_types": ["linear_attention"] * 2 + ["full_attention"], "linear_heads": 4}
    calls = plan(saved(hybrid), "hybrid.yaml", size="B=1").groupby("op")["calls"].sum()
    assert (calls["RecurrentGatedDeltaRule"], calls["FusedInferAttentionScore"]) == (2, 1)


_JSON = st.one_of(
    st.none(), st.integers(-1, 2**33), st.floats(), st.text(max_size=3), st.lists(st.integers())
)


@given(
    st.dictionaries(st.sampled_from([*SPARSE, "layer_types", "mlp_only_layers", "rope_parameters"]), _JSON)
)
def test_any_values_give_sizes_or_a_message(tmp_path_factory, changes):
    folder = tmp_path_factory.getbasetemp()
    (folder / "sweep.yaml").write_text("sizes: {H: 1}\ncases: [{op: Relu, shape: H}]")
    model = saved(SPARSE | changes, folder / "any.json")
    try:
        (hidden,) = with_model(read_sweep(folder / "sweep.yaml"), model, None).axes.sizes["H"]
    except InputError as error:
        assert str(model) in str(error)  # noqa: PT017
    else:
        assert hidden == (SPARSE | changes)["hidden_size"]


_TERMS = st.recursive(
    st.sampled_from(["A", "Bb", "3", "(A > Bb)"]),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from("+*"), inner)
        | st.builds("max({}, {})".format, inner, inner)
        | st.builds("({} // 2)".format, inner)
    ),
    max_leaves=8,
)


@given(_TERMS, st.integers(0, 99), st.integers(0, 99))
def test_a_formula_is_worked_out_as_python_would(text, a, b):
    assert formulas.worked_out(text, {"A": a, "Bb": b}) == eval(text, {"A": a, "Bb": b})


def sweep_of(text):
    Path("sweep.yaml").write_text(text)
    return read_sweep(Path("sweep.yaml"))


def test_formulas_follow_the_sizes_that_they_come_from():
    sweep = sweep_of(
        "dtypes: float32\nsizes: {B: [1, 2], W: 8 * B}\n"
        "cases: [{op: Relu, shape: BxW, calls: 3 * B}, {op: Tanh, shape: W, calls: B - 1}]"
    )
    calls = [{CaseId.of(id).op: count for id, count in step.calls.items()} for step in planned_steps(sweep)]
    assert calls == [{"Relu": 3}, {"Relu": 6, "Tanh": 1}]
    assert [case.shapes for case in expand(sweep)] == [((1, 8),), ((2, 16),), ((16,),)]


@pytest.mark.parametrize(
    ("sizes", "told"),
    [
        ("{A: 7, W: A / 2}", "A=7"),
        ("{A: 7, W: A - 9}", "is -2"),
        ("{A: W + 1, W: A + 1}", "follow one another"),
        ("{W: Unknown * 2}", "Unknown"),
        ("{A: 9, W: A ** A ** A}", "range"),
        ("{A: 9, W: 'A.__class__'}", "__class__"),
    ],
)
def test_a_formula_with_no_whole_value_is_refused(sizes, told):
    with pytest.raises(InputError, match=told):
        expand(sweep_of(f"sizes: {sizes}\ncases: [{{op: Relu, shape: W}}]"))


def test_a_random_spread_reads_only_the_experts_that_are_hit():
    def experts_read(spread):
        call = resolve(
            case_of("GroupedMatmul", "bfloat16", "128x1024+128x1024x1024", f"spread={spread}"), BUILT_IN
        )
        return call.bytes // 2**21

    assert experts_read("even") == 128
    assert 76 <= experts_read("random") <= 88
