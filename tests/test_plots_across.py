"""The plots that compare SoCs, on made-up rows."""

from pathlib import Path

import pytest

import aclbench
from aclbench.model import Case
from aclbench.plots import comparison, impls, socs
from aclbench.plots.canvas import WHOLE, Room
from aclbench.plots.sheets import sheets
from comparisons import HOSTILE, store_profile, swept
from stores import store_run, timed
from test_plots import (
    SIZES,
    assert_readable,
    called,
    cases,
    frame,
    legend,
    lines,
    marks,
    notes,
    panels,
    run,
    shows,
    ticks,
    words,
)

SOCS = ("Ascend910B3", "Ascend310P3", "Ascend910_9391", "Ascend950PR_9589", "Ascend910B4", "Ascend950DT_9581")


def draw(*runs, room=WHOLE):
    return comparison.draw({rows[0]["soc"]: sheets(frame(rows))[0] for rows in runs}, room)


def flat(soc, device_us, planned=None, **fields):
    return run(planned or cases(), soc=soc, figures={"device_us": device_us}, **fields)


def test_each_soc_has_its_line_and_its_own_roof():
    figures = draw(flat("A", 10, peak_gbps=1000), flat("B", 5, peak_gbps=2000), flat("C", 4, peak_gbps=None))
    (times,), (rates,), (shares,) = (
        figures[f"compare-{name}"].axes for name in ("latency", "bandwidth", "share")
    )
    assert {name: set(line.get_ydata()) for name, line in lines(times).items()} == {
        "A": {10},
        "B": {5},
        "C": {4},
    }
    assert [line.get_ydata()[0] for line in marks(rates, "_roof")] == [1000, 2000]
    assert [line.get_color() for line in marks(rates, "_roof")] == [lines(rates)[s].get_color() for s in "AB"]
    assert [line.get_ydata()[-1] for line in marks(times, "_roof")] == pytest.approx([16.777216, 8.388608])
    assert "C: no roof known" in legend(figures["compare-bandwidth"])
    assert ticks(shares.yaxis) == ["Tanh/float16/4194304"]
    assert [list(lines(shares)[soc].get_xdata()) for soc in "ABC"] == [[pytest.approx(1.6777216)]] * 2 + [[]]
    assert shares.get_xlim()[1] > 1.68


def test_the_map_gives_new_over_base_for_the_cases_that_both_have():
    small, large, both = (
        cases(shapes=[(256,)]),
        cases(shapes=[(4096,)]),
        cases(shapes=[(4096,)], forms=[True]),
    )
    base = flat("A", 8, small + large + both + cases(["Sinh"]))
    figure = draw(base, flat("B", 16, small) + flat("B", 1, large) + flat("B", 4, both))["compare-speedup-B"]
    (axes,) = figure.axes
    assert [label.get_text() for label in axes.get_xticklabels()] == ["256", "4Ki"]
    assert (ticks(axes.yaxis), notes(axes)) == (["Tanh float16"], ["2.000", "0.250"])
    assert "on B over that on A, so below 1, B is faster" in words(figure)
    colours = [key.get_facecolor() for key in figure.legends[0].legend_handles]
    by_label = dict(zip(legend(figure), colours, strict=True))
    slower, faster = map(tuple, axes.collections[0].get_array().reshape(2, 4))
    assert (slower, faster) == (by_label["2 or more: slower"], by_label["0.5 or less: faster"])
    assert "8 cases that only one of them timed" in words(figure)


def test_warm_is_kept_from_cold_and_from_the_share_of_the_roof():
    planned = cases() + cases(cache="warm", shapes=[(2**23,), (2**24,)])
    figures = draw(run(planned, soc="A"), run(planned, soc="B", source="table"))
    assert set(panels(figures["compare-latency"])) == {"Tanh, float16", "Tanh, float16, warm"}
    assert ticks(figures["compare-share"].axes[0].yaxis) == ["Tanh/float16/4194304"]
    assert all("Measured on NPU: A. Imported from a table: B." in words(one) for one in figures.values())


def test_the_map_never_averages_cold_with_warm():
    cold, warm = (cases(shapes=SIZES[:1], cache=cache) for cache in ("cold", "warm"))
    figure = draw(flat("A", 8, cold + warm), flat("B", 10, cold) + flat("B", 4, warm))["compare-speedup-B"]
    (axes,) = figure.axes
    assert (ticks(axes.yaxis), notes(axes)) == (["Tanh float16, warm", "Tanh float16"], ["0.500", "1.250"])


@pytest.mark.parametrize(("calls", "order"), [(None, ["Tanh", "Sinh", "Abs"]), (50, ["Sinh", "Tanh", "Abs"])])
def test_the_largest_difference_comes_first(calls, order):
    planned = {op: called(op, calls if op == "Sinh" else calls and 1) for op in ("Abs", "Sinh", "Tanh")}
    new = [row for op, us in (("Abs", 10), ("Sinh", 12), ("Tanh", 5)) for row in flat("B", us, planned[op])]
    figures = draw(flat("A", 10, [case for own in planned.values() for case in own]), new)
    assert ticks(figures["compare-speedup-B"].axes[0].yaxis) == [f"{op} float16" for op in order]
    assert list(panels(figures["compare-latency"])) == [f"{op}, float16" for op in order]


def test_a_case_of_one_size_is_in_the_map_and_has_no_panel():
    planned = cases() + cases(["Sinh"], shapes=SIZES[:1])
    figures = draw(flat("A", 8, planned), flat("B", 8, planned))
    assert "Sinh float16" in ticks(figures["compare-speedup-B"].axes[0].yaxis)
    (axes,) = figures["compare-latency"].axes
    assert "Left to the map of ratios: 2 rows" in words(axes.figure)
    assert all(shows(axes, line.get_color()) for line in lines(axes).values())


def test_implementations_of_lone_cases_are_ranked_by_their_difference():
    def one(op, impl, us):
        return flat("A", us, cases([op], shapes=SIZES[:1], impl=impl))

    rows = (
        one("Abs", "aclnn", 10) + one("Abs", "torch", 11) + one("Tanh", "aclnn", 10) + one("Tanh", "torch", 5)
    )
    figure = impls.draw(sheets(frame(rows)))["A-impls"]
    (axes,) = figure.axes
    assert ticks(axes.yaxis) == ["Tanh/float16/256", "Abs/float16/256"]
    assert notes(axes) == ["over aclnn: torch 0.500", "over aclnn: torch 1.100"]
    assert list(lines(axes)["torch"].get_xdata()) == [5, 11]
    assert_readable(figure)


def test_six_socs_and_forty_operators_stay_readable():
    planned = [Case(f"SomeOperator{n}", ("float16",), ((4**p + 1,),)) for n in range(40) for p in (4, 8, 12)]
    runs = [run(planned, day, soc=soc) for day, soc in enumerate(SOCS, 1)]
    for row in (row for rows in runs for row in rows):
        row.update(
            bytes=4 * int(row["shape"]), gbps=int(row["shape"]) / row["device_us"] / 250, peak_share=0.5
        )
    figures = draw(*runs, room=Room(pages=1))
    assert len(figures) == 5 + 3
    assert figures["compare-latency"].get_suptitle().endswith("page 1 of 4")
    for name in (f"speedup-{SOCS[1]}", "bandwidth", "share"):
        assert_readable(figures[f"compare-{name}"])
    drawn = lines(figures["compare-latency"].axes[0]).values()
    assert len({line.get_color() for line in drawn}) == len({line.get_marker() for line in drawn}) == 6


def test_hostile_and_alike_names_get_files_of_their_own():
    planned = [Case(HOSTILE * 3, ("float16",), ((8,),))]
    figures = draw(*(run(planned, soc=soc) for soc in (HOSTILE * 3, "../x", "X")))
    assert list(figures)[:2] == ["compare-speedup-x", "compare-speedup-X_"]
    for figure in figures.values():
        assert_readable(figure)


def test_one_soc_is_compared_with_nothing():
    figures = socs.draw(frame(run(cases()), run(cases(), 2)))
    assert list(figures) == ["Ascend910B3-latency", "Ascend910B3-bandwidth"]


def test_plot_takes_the_first_run_named_as_the_base(cli):
    store_run("results", swept(2, 1000), soc="Ascend910B3")
    store_run("results", swept(1, 2000), 1, soc="Ascend950PR", peak_gbps=2500, peak_source="user")
    done = cli("plot", "soc:Ascend950PR", "soc:Ascend910B3", "--image-format", "svg")
    assert [Path(line).name for line in done.out.splitlines()][4:] == [
        f"compare-{name}.svg" for name in ("speedup-Ascend910B3", "latency", "bandwidth", "share")
    ]


def test_compare_draws_two_runs_of_one_soc_apart(cli):
    for night, cann in enumerate(("8.5", "9.0")):
        store_run("results", [timed(cases()[0], 2 + night)], night, cann=cann)
    assert cli("compare", "latest~1", "latest", "--plots", "drawn", "--image-format", "pdf").code == 0
    assert Path("drawn/compare-speedup-Ascend910B3-CANN-9-0.pdf").read_bytes().startswith(b"%PDF")


def test_a_profile_with_no_shapes_is_drawn_by_share_of_time():
    store_profile(Path("results"), "kernels", [("Cast", 2, 50), *((f"Op{n}", 10, 1) for n in range(30))])
    (figure,) = aclbench.plot()
    (axes,) = figure.axes
    shares = dict(zip(ticks(axes.yaxis), notes(axes), strict=True))
    assert (shares["Cast"], shares["11 other types"], len(shares)) == ("25.0%", "27.5%", 21)
    assert_readable(figure)
