"""Every mark of every kind of plot says what it stands for, and lies where it is drawn."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

import aclbench
from aclbench.model import PlannedStep
from aclbench.plots import targets
from aclbench.views import pictures
from profiles import kernel, write_kernels
from stores import case, store_run, timed
from test_plots import cases, frame, run


def drawn_points(figure):
    """In shares of the picture, from its upper left corner."""
    for axes in figure.axes:
        for line in axes.lines:
            if line.get_marker() not in ("None", "none") and line.get_zorder() > 2.5:
                places = (axes.transData + figure.transFigure.inverted()).transform(line.get_xydata())
                yield from ((x, 1 - y) for x, y in places.round(6) if np.isfinite(x + y))


def assert_every_point_answers(figure):
    found = list(targets.of(figure))
    points = sorted({(round(one.left, 6), round(one.top, 6)) for one in found if not one.width})
    assert found
    assert np.allclose(points, sorted(set(drawn_points(figure))), atol=2e-6)
    assert all(one.about.members and one.about.figures for one in found)


def test_curves_rankings_rooflines_and_comparisons():
    products = cases(["Matmul"], shapes=[[(m, 64), (64, 64)] for m in (8, 64)])
    planned = cases(shapes=[(0,), (256,), (4096,)]) + cases(["Sinh"], shapes=[(8,)]) + products
    figures = aclbench.plot(frame(run(planned, backend="cpu"), run(planned, 2, soc="B", backend="cpu")))
    kinds = {figure.get_suptitle().split()[0] for figure in figures}
    assert kinds == {"Latency", "Bandwidth", "Roofline", "Time", "Share"}
    for figure in figures:
        assert_every_point_answers(figure)


def test_a_cell_of_several_cases_is_their_mean_and_names_the_furthest():
    planned = cases(shapes=[(1000,), (1001,)])
    base = run(planned, figures={"device_us": 4.0}, soc="A", backend="cpu")
    new = [row | {"soc": "B", "device_us": us} for row, us in zip(base, (2.0, 32.0), strict=True)]
    (figure,) = (
        one for one in aclbench.plot(frame(base, new)) if one.get_suptitle().startswith("Time ratio")
    )
    (cell,) = targets.of(figure)
    assert cell.about.members == tuple(one.id for one in planned)
    assert cell.about.figures == (
        "ratio 2.000, the geometric mean of 2 cases",
        "their ratios: 0.500 to 8.000",
        "furthest from 1: Tanh/float16/1001",
    )


def test_a_steps_point_has_the_cases_that_it_sums():
    planned = [
        replace(one, sizes=(("B", batch),), calls=calls)
        for batch in (1, 16)
        for op, calls in (("Tanh", 4), ("Sinh", 2))
        for one in cases([op], shapes=[(batch, 256)])
    ]
    steps = [
        PlannedStep(
            f"B={batch}", "float16", {one.id: one.calls for one in planned if one.shapes[0][0] == batch}
        )
        for batch in (1, 16)
    ]
    store_run("results", [timed(one, 3 + us) for us, one in enumerate(planned)], sweep={"steps": steps})
    rows = aclbench.load().set_index("case_id")
    (figure,) = (one for one in aclbench.plot() if one.get_suptitle().startswith("Device time of a step"))
    assert_every_point_answers(figure)
    ys = {about.members: y for marked in figure.marked.values() for about, (_, y), _ in marked}
    assert sorted(map(len, ys)) == [1, 1, 1, 1, 2, 2]
    for members, y in ys.items():
        assert y == pytest.approx(rows.loc[list(members), "total_us"].sum())


def test_a_page_of_many_cases_draws_the_head_of_each_plot_and_says_so(monkeypatch):
    monkeypatch.setattr(pictures, "_MANY_CASES", 20)
    store_run(
        "results", [timed(replace(case(numel=n), op=f"Op{op}"), n) for op in range(13) for n in (8, 64)]
    )
    text = aclbench.write_report().read_text()
    assert text.count("<figure") == 1
    assert "Only the first pages of a long plot are here, and the tables have every case." in text
    assert text.count(">Op12/float16/64<") == 1


def test_a_kernel_that_no_case_meets_still_leads_to_a_row(monkeypatch):
    monkeypatch.setattr(pictures.style, "to_png", lambda figure: b"")
    kernels = write_kernels("k.csv", [kernel("Tanh", us, shape) for us, shape in ((20, "8"), (80, "64"))])
    profile = aclbench.import_runs(kernels, soc="Ascend910B3")["run_id"][0]
    alone = store_run("results", [timed(case("Tanh", "float32", 8), 25)]).id
    text = aclbench.write_report(profile, alone).read_text()
    tips = [tip for data in re.findall("data-spots='(.*?)'", text) for tip in json.loads(data)["tips"]]
    assert "Tanh/float32/64" in {lines[0] for lines, _ in tips}
    assert all(rows for _, rows in tips)
