"""`aclbench.record`, on small models."""

import contextlib
import json
import logging
import subprocess
import sys

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import aclbench
import standin
from aclbench.cann.headers import spell
from aclbench.ops.catalogue import BUILT_IN
from aclbench.ops.signature import in_c
from forkserver import WITH_TORCH


def counts(recording):
    return dict(recording.cases.dropna(subset="case_id")[["case_id", "count"]].itertuples(index=False))


def left_out(recording):
    rows = recording.cases[recording.cases["case_id"].isna()]
    return {row.op: (row.count, row.reason) for row in rows.itertuples()}


def recorded(function, *inputs):
    with aclbench.record() as recording:
        function(*inputs)
    return recording


def planned(sweep):
    return aclbench.run(sweep, dry_run=True)


def encoder():
    layer = nn.TransformerEncoderLayer(16, 2, 32, dropout=0.25, activation="gelu", batch_first=True)
    return nn.Sequential(nn.Embedding(50, 16), layer, nn.Linear(16, 50)), torch.randint(50, (2, 6))


def convnet():
    model = nn.Sequential(
        *(nn.Conv2d(3, 8, 3, 2, 1, bias=False), nn.BatchNorm2d(8), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)),
        *(nn.Conv2d(8, 4, (1, 3)), nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(16, 5)),
    )
    return model, torch.randn(2, 3, 20, 20)


def train(model, x):
    logits = model(x).flatten(0, -2)
    loss = F.cross_entropy(logits, torch.zeros(len(logits), dtype=torch.long, device=x.device))
    loss.backward()
    return loss


X, Y = torch.ones(4, 6), torch.ones(4, 6)
CUBE, INDEX = torch.ones(2, 3, 4, 5), torch.zeros(3, dtype=torch.long)
HALF, WIDE, SCALAR = X.half(), torch.ones(4, 12), torch.tensor(2.0)
MASK, ROW = X > 0, torch.ones(6)


@pytest.mark.parametrize(
    ("call", "case"),
    [
        (lambda: X.add(Y, alpha=3), "Add/float32/4x6/alpha=3"),
        (lambda: X.mul_(Y), "Mul_/float32/4x6"),
        (lambda: X + 0.5, "Adds/float32/4x6/other=0.5"),
        (lambda: 3 - X, "Rsubs/float32/4x6/other=3"),
        (lambda: 3**X, "PowScalarTensor/float32/4x6/base=3"),
        (lambda: torch.add(X, X, out=torch.empty(4, 6)), "Add/float32/4x6"),
        (lambda: HALF * SCALAR, "Mul/float16/4x6+scalar"),
        (lambda: X * ROW.expand(4, 6), "Mul/float32/4x6+1x6"),
        (lambda: WIDE[:, ::2].tanh(), "Tanh/float32/4x6/strided"),
        (lambda: X @ Y.T, "Mm/float32/4x6+6x4/contiguous+transposed"),
        (lambda: X.sum(), "ReduceSum/float32/4x6/dim=all"),
        (lambda: CUBE.mean((-1, -2), True), "Mean/float32/2x3x4x5/dim=2+3,keepdim=1"),
        (lambda: X.softmax(1), "Softmax/float32/4x6"),
        (lambda: X.softmax(0), "Softmax/float32/4x6/dim=0"),
        (lambda: X.clamp(min=2), "ClampMin/float32/4x6/min=2"),
        (lambda: torch.where(MASK, X, Y), "SWhere/float32/4x6"),
        (lambda: X.bfloat16(), "Cast/float32/4x6/out=bfloat16"),
        (lambda: X.T.clone(), "Copy_/float32/4x6"),
        (lambda: X.T.contiguous(), "Copy_/float32/6x4/transposed"),
        (lambda: CUBE.permute(1, 2, 0, 3).contiguous(), "CopyPermute_/float32/2x3x4x5/dims=1+2+0"),
        (lambda: CUBE[:, :2, :, :3].contiguous(), "CopySlice_/float32/2x3x4x5+2x2x4x3"),
        (lambda: torch.full((3,), 7.0), "FillScalar_/float32/3/value=7"),
        (lambda: torch.cat([X, WIDE], 1), "Cat/float32/4x6+4x12"),
        (lambda: torch.stack([X, Y]), "Cat/float32/1x4x6+1x4x6/dim=0"),
        (lambda: X[:, INDEX], "Index/float32/4x6+3/dim=1"),
        (lambda: F.layer_norm(X, (6,), ROW, ROW, 1e-3), "LayerNorm/float32/4x6+6+6/eps=0.001"),
        (lambda: F.rms_norm(X, (6,), ROW, 1e-3), "RmsNorm/float32/4x6+6/eps=0.001"),
        (lambda: torch._foreach_mul_([X, Y], 1), "ForeachMulScalar_/float32/4x6+4x6/scalar=1"),
    ],
)
def test_a_call_becomes_its_case(call, case):
    assert counts(recorded(call)) == {case: 1}


def test_views_allocations_and_metadata_are_not_counted():
    def free():
        X.view(-1)[2:].unsqueeze(0).expand(3, -1).t().detach().split(2)
        return (
            torch.empty_like(X).t_(),
            X.contiguous(),
            SCALAR.item(),
            X[:0] + 1,
            F.dropout(X, training=False),
        )

    for mode in (contextlib.nullcontext, torch.inference_mode):
        with mode():
            assert recorded(free).summary == "No call of torch did any work"


_HEADS = torch.ones(2, 8, 4, 16).transpose(1, 2)
_IMAGE = torch.ones(2, 3, 8, 8).contiguous(memory_format=torch.channels_last)
_ROWS = torch.tensor([1, 2, 0, 3])
AS_THEY_WERE = [
    (lambda: X.tril(1), "aten.tril/float32/4x6/diagonal=1"),
    (lambda: X.div(Y, rounding_mode="trunc"), "aten.div.Tensor_mode/float32/4x6/rounding_mode=trunc"),
    (
        lambda: X.div(2.0, rounding_mode="trunc"),
        "aten.div.Scalar_mode/float32/4x6/other=2.0,rounding_mode=trunc",
    ),
    (lambda: WIDE[:, :6].tanh(), "aten.tanh/float32/4x6/strides:12:1"),
    (
        lambda: F.layer_norm(X, (6,), None, ROW),
        "aten.native_layer_norm/float32/4x6+6/bias=1,eps=1e-05,normalized_shape=6,weight=none",
    ),
    (lambda: F.pad(X, (1, 2), value=3), "aten.constant_pad_nd/float32/4x6/pad=1+2,value=3.0"),
    (lambda: X.sort(), "aten.sort/float32/4x6"),
    (lambda: torch.repeat_interleave(_ROWS), "aten.repeat_interleave.Tensor/int64/4/contents=1:2:0:3"),
    (lambda: X[INDEX, INDEX], "aten.index.Tensor/float32+int64+int64/4x6+3+3"),
    (lambda: torch.arange(5), "aten.arange/int64/end=5"),
    (lambda: torch._int_mm(_BYTES, _BYTES), "aten._int_mm/int8/32x32/contents=any+1..1"),
    (
        lambda: F.avg_pool2d(_IMAGE, 2),
        "aten.avg_pool2d/float32/2x3x8x8/channels_last/kernel_size=2+2",
    ),
    (
        lambda: F.scaled_dot_product_attention(_HEADS, _HEADS, _HEADS, _SEEN, 0.5),
        "aten.scaled_dot_product_attention/float32+float32+float32+bool/2x4x8x16+2x4x8x16+2x4x8x16+8x8/"
        + "strides:512:16:64:1+" * 3
        + "contiguous/dropout_p=0.5",
    ),
]
_BYTES, _SEEN = torch.ones(32, 32, dtype=torch.int8), torch.ones(8, 8, dtype=torch.bool)


def test_a_call_that_no_catalogue_case_is_the_same_work_as_stays_as_it_was(tmp_path, few_rounds):
    with aclbench.record(tmp_path / "m.yaml") as recording:
        for call, _ in AS_THEY_WERE:
            call()
    assert list(counts(recording)) == [case for _, case in AS_THEY_WERE]
    assert "Included" not in recording.summary
    rows = aclbench.run(tmp_path / "m.yaml", device="cpu")
    assert dict(zip(rows["case_id"], rows["status"], strict=True)) == dict.fromkeys(counts(recording), "ok")


def test_the_products_of_experts_and_nonzero_are_the_catalogues():
    x, weights = (torch.ones(shape, dtype=torch.bfloat16, device="meta") for shape in [(32, 16), (4, 16, 64)])
    ends = torch.zeros(4, dtype=torch.int32, device="meta")
    assert counts(recorded(torch._grouped_mm, x, weights, ends)) == {
        "GroupedMatmul/bfloat16/32x16+4x16x64": 1
    }
    assert counts(recorded(X.nonzero)) == {"Nonzero/float32/4x6": 1}


def test_what_is_left_out_is_weighed_and_named_wherever_the_step_is_shown(tmp_path, caplog, cli, few_rounds):
    sparse = X.to_sparse()
    with caplog.at_level(logging.INFO), aclbench.record(tmp_path / "m.yaml") as recording:
        X @ Y.T, X @ Y.T, X @ Y.T, sparse @ Y.T
    assert left_out(recording) == {
        "mm": (1, "a sparse or nested tensor, or a subclass that makes its own calls")
    }
    assert recording.summary.startswith("1 case, covering 75.0% of 768 flops of products and 75.0% of 1 KiB")
    assert recording.summary in caplog.text
    assert (
        'step: {covers: 75.0%, of: flops, bytes: 75.0%, lacks: ["mm"]}' in (tmp_path / "m.yaml").read_text()
    )
    for command in (["run", "m.yaml", "--device", "cpu", "--no-plots"], ["show", "--steps"]):
        text = " ".join(cli(*command).text.split())
        assert "of the model's recorded flops and 75" in text
        assert "The recording left out mm." in text


@pytest.mark.parametrize("build", [encoder, convnet])
def test_a_training_step_is_covered_alike_on_meta_and_unchanged(build, tmp_path):
    results = []
    for watch in (contextlib.nullcontext(), on_cpu := aclbench.record(tmp_path / "m.yaml")):
        torch.manual_seed(0)
        model, x = build()
        with watch:
            loss = train(model, x)
        results.append([loss, *(p.grad for p in model.parameters())])
    assert all(map(torch.equal, *results))
    assert not left_out(on_cpu)
    rows = planned(tmp_path / "m.yaml")
    assert dict(zip(rows["case_id"], rows["calls"], strict=True)) == counts(on_cpu)
    assert set(rows["status"]) == {"planned"}

    def heavy(recording):  # torch lays some results out otherwise on meta, and then copies them
        return {case: count for case, count in counts(recording).items() if not case.startswith("Copy")}

    with torch.device("meta"):
        model, x = build()
    assert heavy(recorded(train, model, x)) == heavy(on_cpu)


def test_flops_are_those_that_torch_counts(tmp_path):
    model, x = convnet()
    with aclbench.record(tmp_path / "m.yaml"):
        train(model, x)
    with FlopCounterMode(display=False) as counter:
        train(model, x)
    rows = planned(tmp_path / "m.yaml").query("op in ('Convolution', 'ConvolutionBackward', 'Addmm', 'Mm')")
    assert (rows["calls"] * rows["flops"]).sum() == counter.get_total_flops() > 0


@pytest.mark.parametrize("build", [encoder, convnet])
def test_inference_mode_gives_the_cases_and_results_of_no_grad(build):
    (model, x), found, results = build(), [], []
    model.eval()
    for mode in (torch.no_grad, torch.inference_mode):
        with mode(), aclbench.record() as recording:
            results.append(model(x))
        found.append(counts(recording))
        assert not left_out(recording)
    assert found[0] == found[1]
    assert torch.equal(*results)


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize("dropout", [0, 0.5])
def test_attention_is_one_case_each_way(device, dropout):
    query, key, value = (torch.ones(2, n, 8, 16, device=device, requires_grad=True) for n in (4, 2, 2))
    gradient = torch.ones_like(query)
    with aclbench.record() as recording:
        out = F.scaled_dot_product_attention(query, key, value, None, dropout, True, enable_gqa=True)
        torch.autograd.grad(out, (query, key, value), gradient)
    both = [f"FlashAttentionScore{way}/float32/B=2,S=8,Skv=8,N=4,Nkv=2,D=16" for way in ("", "Grad")]
    if dropout:
        call = "aten.scaled_dot_product_attention/float32/2x4x8x16+2x2x8x16+2x2x8x16"
        both = [
            f"{call}/{way}dropout_p=0.5,enable_gqa=1,is_causal=1" for way in ("", "backward=query+key+value,")
        ]
    assert counts(recording) == dict.fromkeys(both, 1)


def test_a_residual_around_a_whole_function_keeps_its_one_sum_of_gradients():
    x, weight = torch.ones(4, 6, requires_grad=True), torch.ones(6, requires_grad=True)
    recording = recorded(lambda: torch.autograd.grad(x + F.rms_norm(x, (6,), weight), (x, weight), Y))
    assert counts(recording) == {
        "RmsNorm/float32/4x6+6": 1,
        "RmsNormGrad/float32/4x6+6": 1,
        "Add/float32/4x6": 2,
    }


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_counts_its_forward_calls_twice(reentrant):
    def block(x):
        return F.dropout(F.scaled_dot_product_attention(x, x, x).tanh())

    x = torch.ones(1, 2, 4, 8, device="meta", requires_grad=True)
    recording = recorded(lambda: checkpoint(block, x, use_reentrant=reentrant).sum().backward())
    by_op = recording.cases.groupby("op")["count"].sum()
    assert by_op[["FlashAttentionScore", "Tanh", "FlashAttentionScoreGrad"]].tolist() == [2, 2, 1]


def test_autocast_gives_its_casts_and_dtypes():
    layer, query = nn.Linear(6, 2), torch.ones(1, 2, 4, 8)
    with torch.autocast("cpu", torch.bfloat16), aclbench.record() as recording:
        layer(X), F.scaled_dot_product_attention(query, query, query)
    assert counts(recording) == {
        **{f"Cast/float32/{shape}/out=bfloat16": 1 for shape in ("2", "2x6", "4x6")},
        "Addmm/bfloat16/2+4x6+6x2/contiguous+contiguous+transposed": 1,
        "Cast/float32/1x2x4x8/out=bfloat16": 3,
        "FlashAttentionScore/bfloat16/B=1,S=4,Skv=4,N=2,Nkv=2,D=8/causal=0": 1,
    }


@pytest.mark.parametrize(
    ("options", "op", "calls"),
    [
        ({}, "Addcdiv", 60),
        ({"foreach": True}, "ForeachAddcdivScalarList", 2),
        ({"fused": True}, "ApplyAdamWV2", 60),
    ],
)
def test_an_optimisers_step(options, op, calls):
    weights = [nn.Parameter(torch.ones(3)) for _ in range(60)]
    for weight in weights:
        weight.grad = torch.ones(3)
    recording = recorded(torch.optim.AdamW(weights, **options).step)
    assert not left_out(recording)
    assert recording.cases.query("op == @op")["count"].sum() == calls


def test_the_hosts_own_calls_are_left_out_beside_a_model_elsewhere():
    recording = recorded(lambda: (X.to("meta").tanh(), ROW.exp()))
    assert counts(recording) == {"Tanh/float32/4x6": 1}
    assert left_out(recording) == {
        "_to_copy": (1, "a copy between devices"),
        "exp": (1, "on the host, beside a model on meta"),
    }


def test_a_recorded_sweep_runs_on_the_cpu(tmp_path, few_rounds):
    layer, x = nn.MultiheadAttention(16, 2, batch_first=True), torch.ones(2, 4, 16)
    with torch.no_grad(), aclbench.record(tmp_path / "m.yaml"):
        layer(x, x, x, need_weights=False)
    rows = aclbench.run(tmp_path / "m.yaml", device="cpu", cache="warm")
    assert "aten.scaled_dot_product_attention" in set(rows["op"])
    assert set(rows["status"]) == {"ok"}
    assert (rows["total_us"] > 0).all()


ON_NPU = """
import json, torch, aclbench
from torch.nn import functional as F
from aclbench.backends.npu import NpuBackend
from aclbench.ops.catalogue import BUILT_IN
from aclbench.options import Options

NpuBackend(0, Options(), BUILT_IN)
npu, shapes = torch.ops.npu, [(2, 8, 64), (64, 64), (64,), (2, 8, 4, 16)]
x, weight, gamma, query = (torch.empty(s, dtype=torch.half, device="npu", requires_grad=True) for s in shapes)
table = torch.empty(1, 8, 1, 16, dtype=torch.half, device="npu")
with aclbench.record() as recording:
    for result, inputs in [
        (x @ weight, (x, weight)),
        (npu.npu_rms_norm(x, gamma)[0], (x, gamma)),
        (npu.npu_swiglu(x), x),
        (npu.npu_rotary_mul(query, table, table), query),
        (npu.npu_fusion_attention(x, x.detach(), x.detach(), 4, "BSH", scale=0.25)[0], x),
        (F.scaled_dot_product_attention(query, query.detach(), query.detach()), query),
    ]:
        torch.autograd.grad(result, inputs, torch.empty_like(result))
rows = recording.cases
names = rows["case_id"].fillna(rows["op"])
print(json.dumps(dict(zip(names, rows["count"].tolist()))))
"""


def test_torch_npus_own_calls_become_cases(make_card):
    names = ("Matmul", "RmsNorm", "SwiGlu", "RotaryPositionEmbedding", "FlashAttentionScore")
    ops = [op for op in BUILT_IN.values() if op.name.removesuffix("Grad") in names]
    entries = [entry for op in ops for entry in op.entry_points]
    make_card().add_stubs([standin.Stub(e.api, spell(in_c(e.parameters)[:-2])[1:-1]) for e in entries])
    command = [sys.executable, "-c", WITH_TORCH + ON_NPU]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    attention = (
        "float16/B=2,S=8,Skv=8,N=4,Nkv=4,D=16/causal=0,input_layout=BSH",
        "float16/B=2,S=4,Skv=4,N=8,Nkv=8,D=16/causal=0",
    )
    assert json.loads(done.stdout.splitlines()[-1]) == {
        "Matmul/float16/2x8x64+64x64": 1,
        "Matmul/float16/2x8x64+64x64/contiguous+transposed": 1,
        "Matmul/float16/64x16+16x64/transposed+contiguous": 1,
        **{f"RmsNorm{way}/float16/2x8x64+64": 1 for way in ("", "Grad")},
        "Cast/float32/64": 1,  # the weight's gradient comes in float32
        **{f"SwiGlu{way}/float16/2x8x64": 1 for way in ("", "Grad")},
        **{f"RotaryPositionEmbedding{way}/float16/2x8x4x16+1x8x1x16": 1 for way in ("", "Grad")},
        **{f"FlashAttentionScore{way}/{sizes}": 1 for way in ("", "Grad") for sizes in attention},
    }


def test_an_exception_arrives_as_it_was_and_the_old_file_stays(tmp_path):
    (sweep := tmp_path / "out" / "m.yaml").parent.mkdir()
    sweep.write_text("old")
    error = KeyError("the user's")

    def fail():
        X.tanh()
        raise error

    with pytest.raises(KeyError) as caught, aclbench.record(sweep) as recording:
        fail()
    assert caught.value is error
    with pytest.raises(RuntimeError, match="cannot be multiplied"), aclbench.record(sweep):
        X @ X
    with (
        pytest.raises(aclbench.NothingToDo, match=r"(?s)no sweep is written.*to_sparse"),
        aclbench.record(sweep),
    ):
        X.to_sparse()
    assert [(file.name, file.read_text()) for file in sweep.parent.iterdir()] == [("m.yaml", "old")]
    with pytest.raises(aclbench.NothingToDo, match="not complete"):
        _ = recording.cases
    assert not torch._C._len_torch_dispatch_stack() + torch._C._len_torch_function_stack()


def test_a_bad_path_is_refused_before_the_model_runs(tmp_path):
    (tmp_path / "folder.yaml").mkdir()
    (tmp_path / "file").touch()
    for path, words in [
        (tmp_path / "m.txt", "end it in .yaml"),
        (tmp_path / "folder.yaml", "is a folder"),
        (tmp_path / "file" / "m.yaml", "cannot write"),
        (nn.ReLU(), "not a ReLU"),
    ]:
        with pytest.raises(aclbench.InputError, match=words):
            aclbench.record(path)


def test_a_failing_reader_leaves_its_call_as_it_was(monkeypatch):
    monkeypatch.setitem(BUILT_IN["Copy"].aliases.recorded, "clone", lambda op, call: call["gone"])
    recording = recorded(lambda: X.clone().tanh())
    assert counts(recording) == {"aten.clone/float32/4x6": 1, "Tanh/float32/4x6": 1}


def test_only_entering_a_recording_loads_torch():
    code = "import sys, aclbench; aclbench.record(); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
