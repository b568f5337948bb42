"""Named sizes in frames, plots, tables and imports, on made-up rows."""

from pathlib import Path

import pytest

import aclbench
from aclbench.model import Case
from aclbench.ops.calls import make_case
from aclbench.ops.sizes import Template
from aclbench.plots import socs
from stores import case, store_run, timed
from test_plots import BANDWIDTH, LATENCY, assert_readable, cases, frame, legend, lines, notes, run, ticks

TOKENS = (1, 4, 16, 64, 256)


def shaped(op, shape, dtype="bfloat16", **sizes):
    template = Template.of(shape)
    named = tuple((name, sizes[name]) for name in template.names)
    return make_case(op, [dtype], template.filled(named), sizes=named)


def attention(**sizes):
    named = {"B": 1, "S": 1, "Skv": 1024, "N": 32, "Nkv": 8, "D": 128} | sizes
    return Case("SomeAttentionWithALongName", ("bfloat16",), (), sizes=tuple(named.items()))


PRODUCTS = [shaped("Matmul", "Mx512+512xN", M=m, N=n) for m in (*TOKENS, 512) for n in (512, 2048)]
DECODE = [
    *(
        shaped("Matmul", shape, T=t, H=4096, I=14336, V=128256)
        for shape in ("TxH+HxH", "TxH+HxI", "TxI+IxH", "TxH+HxV")
        for t in TOKENS
    ),
    *(shaped(op, "TxH", T=t, H=4096) for op in ("RmsNorm", "AddRmsNorm", "Add", "Cast") for t in TOKENS),
    *(shaped(op, "TxI", T=t, I=14336) for op in ("Silu", "Mul") for t in TOKENS),
    *(shaped(op, "BxV", B=b, V=128256) for op in ("Softmax", "LogSoftmax") for b in TOKENS[:4]),
    *(attention(B=b, Skv=skv) for b in TOKENS[:4] for skv in (1024, 8192)),
]


def drawn(planned, x=None):
    return socs.draw(frame(run(planned, backend="cpu")), x=x)


def xs(axes):
    return {label.split(", ", 1)[1]: list(line.get_xdata()) for label, line in lines(axes).items()}


def test_frames_have_a_column_for_each_name_and_csv_has_none(cli):
    planned = aclbench.run("Matmul", shape="Mx8+8xN", size={"M": "1..2", "N": 4}, dtype="f32", dry_run=True)
    assert (list(planned["size_M"]), list(planned["size_N"])) == ([1, 2], [4, 4])
    store_run("results", [timed(one, 5) for one in (PRODUCTS[2], case())])
    rows = aclbench.load()
    assert (rows["size_M"].dtype, rows["size_M"].fillna(0).tolist()) == ("Int64", [4, 0])
    assert "size_M" not in cli("show", "--format", "csv").out
    assert aclbench.compare(rows, "latest")["sizes"][0] == "M=4,N=512"


def test_plots_run_along_the_size_that_varies_most():
    figures = drawn(PRODUCTS)
    for name in (LATENCY, BANDWIDTH):
        (axes,) = figures[name].axes
        assert axes.get_xlabel() == "M"
        assert xs(axes) == {"N=512, cold": [*TOKENS, 512], "N=2048, cold": [*TOKENS, 512]}
    assert not any("L2" in note for note in notes(axes))


def test_x_chooses_another_and_cases_without_it_keep_their_own():
    product, tanh = drawn([*PRODUCTS, *cases()], "N")[LATENCY].axes
    assert (product.get_xlabel(), tanh.get_xlabel()) == ("N", "elements")
    assert xs(product) == {f"M={m}, cold": [512, 2048] for m in (*TOKENS, 512)}


def test_a_size_that_follows_the_axis_breaks_no_line():
    (axes,) = drawn([attention(S=s, Skv=s) for s in (1, 128, 512)])[LATENCY].axes
    assert axes.get_xlabel() == "S, at B=1, Skv=S, N=32, Nkv=8, D=128"
    assert list(xs(axes).values()) == [[1, 128, 512]]


def test_shapes_with_the_same_sizes_get_a_line_each():
    planned = [shaped("Matmul", s, M=m) for s in ("Mx64+64x8", "Mx16+16x8") for m in (8, 16, 64)]
    (axes,) = drawn(planned)[LATENCY].axes
    assert xs(axes) == {"Mx16+16x8, cold": [8, 16, 64], "Mx64+64x8, cold": [8, 16, 64]}


def test_a_size_of_zero_is_drawn_where_it_can_be():
    figures = drawn([shaped("Matmul", "8xK+Kx8", K=k) for k in (0, 16, 256)])
    assert ticks(figures[LATENCY].axes[0].xaxis)[0] == "0"
    assert list(xs(figures[BANDWIDTH].axes[0]).values()) == [[16, 256]]


def test_a_models_sweep_is_readable():
    figure = drawn(DECODE)[LATENCY]
    titles = {axes.get_title("left"): axes.get_xlabel() for axes in figure.axes}
    assert (titles["Matmul: device"], titles["Softmax: device"]) == ("T, at H=4096", "B, at V=128256")
    assert {"V=128256, cold", "Skv=8192, cold", "I=14336, Tx14336+14336x4096, cold"} <= set(legend(figure))
    assert_readable(figure)


def test_runs_that_are_compared_share_an_axis(cli):
    store_run("results", [timed(one, 8) for one in PRODUCTS], soc="Ascend910B3")
    store_run("results", [timed(one, 4) for one in PRODUCTS[:2]], 1, soc="Ascend910B4")
    figures = {one.get_suptitle(): one for one in aclbench.plot("latest~1", "latest")}
    assert [axes.get_xlabel() for axes in figures["Latency compared"].axes] == ["M, at N=512", "M, at N=2048"]
    (axes,) = figures["Time ratio of Ascend910B4 over Ascend910B3"].axes
    assert ticks(axes.yaxis) == ["Matmul bfloat16 by M, N=512", "Matmul bfloat16 by M, N=2048"]


@pytest.mark.parametrize(
    "command",
    [
        ("run", "Matmul", "--shape", "Mx8+8xN", "--size", "M=1,N=2", "--device", "cpu"),
        ("run", "--resume"),
        ("plot",),
        ("compare", "latest", "latest"),
        ("report",),
    ],
)
def test_an_unknown_x_exits_2_before_any_work(cli, command):
    store_run("results", [timed(one, 5) for one in PRODUCTS])
    result = cli(*command, "--x", "Q")
    assert (result.code, result.out, len(aclbench.runs())) == (2, "", 1)
    assert '--x: unknown size "Q"; use one of M, N' in result.text


@pytest.mark.parametrize("form", ["csv", "json", "frame"])
def test_sizes_in_place_of_a_shape_survive_export(cli, form):
    store_run("results", [timed(one, 5, checked_share=0.5) for one in (attention(), PRODUCTS[0])])
    text = aclbench.load().to_csv(index=False) if form == "frame" else cli("show", "--format", form).out
    Path("rows.txt").write_text(text)
    result = cli("import", "rows.txt", "--results", "other")
    assert result.code == 0, result.err
    assert cli("show", "--results", "other", "--format", "json").rows == cli("show", "--format", "json").rows


def test_a_table_may_give_sizes_as_the_shape(cli):
    Path("t.csv").write_text('op,dtype,shape,device_us\nMine,fp16,"B=2, S=8",5\nMine,fp16,B=1..4,5\n')
    assert "t.csv:3: column shape" in cli("import", "t.csv", "--soc", "910B3").err
    Path("t.csv").write_text('op,dtype,shape,device_us\nMine,fp16,"B=2, S=8",5\n')
    cli("import", "t.csv", "--soc", "910B3")
    assert aclbench.load()[["case_id", "size_S"]].to_numpy().tolist() == [["Mine/float16/B=2,S=8", 8]]


def test_long_ids_fit_80_columns(cli):
    roofs = {"peak_gbps": 1000, "peak_source": "user"}
    for night, us in enumerate((1234.5, 1234.5, 1234.5, 23456.7)):
        outcomes = [timed(one, us, query_us=123.4, launch_us=12.3) for one in DECODE]
        store_run("results", outcomes, night, **roofs)
    for command in (("show",), ("compare", "latest~1", "latest"), ("fit",), ("check",)):
        assert 0 < max(map(len, cli(*command).out.splitlines())) <= 80, command


def test_a_group_is_named_by_its_sizes(cli):
    planned = [attention(B=b, Skv=skv) for b in (1, 4, 16) for skv in (1024, 4096, 8192)]
    for night in range(8):
        slow = [1.2 if night == 7 and "Skv=1024" not in one.id else 1 for one in planned]
        store_run(
            "results", (timed(one, 10 * factor) for one, factor in zip(planned, slow, strict=True)), night
        )
    assert (
        "SomeAttentionWithALongName, from Skv=4096 | device | +20% | 6" in cli("check", "--format", "md").out
    )
