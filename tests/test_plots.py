"""What the latency and bandwidth plots show, on made-up rows."""

from __future__ import annotations

import math
import random
import warnings
from dataclasses import replace
from datetime import datetime, timezone
from itertools import combinations, product

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.text import Text

from aclbench.dtypes import DTYPES, ORDINARY
from aclbench.errors import InputError
from aclbench.model import Outcome
from aclbench.ops.calls import make_case
from aclbench.plots import fonts, roofline, socs, style
from aclbench.store.manifest import Manifest
from aclbench.store.rows import case_columns, make_row
from aclbench.store.schema import to_frame, to_table
from aclbench.units import count_label

CORE = ("Tanh", "Sinh", "Hardtanh", "AddRelu")
FLOATS = ("float16", "bfloat16", "float32")
SIZES = tuple((2**power,) for power in range(8, 23, 2))
PHASES = {"npu": ("query", "launch", "device"), "cuda": ("launch", "device")}


def cases(ops=("Tanh",), dtypes=("float16",), shapes=SIZES, forms=(False,), **others):
    """A shape given as a list has an entry for each input."""
    return [
        make_case(op, dtype.split("+"), shape if isinstance(shape, list) else [shape], inplace, **others)
        for op, dtype, shape, inplace in product(ops, dtypes, shapes, forms)
    ]


def run(planned, day=1, status="ok", cautions=None, figures=None, **fields):
    defaults = {"backend": "npu", "soc": "Ascend910B3", "peak_gbps": 1750, "peak_source": "table"}
    time = datetime(2026, 1, day, tzinfo=timezone.utc)
    manifest = Manifest(run_id=f"run-{day}", time=time, **defaults | fields)
    noise = random.Random(day)
    rows = []
    for case in planned:
        size = case_columns(case, None).get("bytes", 4096)
        rate = (3e6 if case.cache == "warm" else 1.2e6) / (1 if case.layout == "contiguous" else 4)
        typical = {"query": 20, "launch": 9, "device": 1.5 + size / rate}
        times = {}
        for phase in PHASES.get(manifest.backend, ("device",)) if status == "ok" else ():
            us = times[f"{phase}_us"] = typical[phase] * noise.uniform(0.95, 1.1)
            if manifest.source == "measured":
                times |= {f"{phase}_lo_us": us * 0.9, f"{phase}_hi_us": us * 1.15}
        rows.append(make_row(manifest, Outcome(case, status, None, times | (figures or {}), cautions or {})))
    return rows


def frame(*runs):
    return to_frame(to_table(row for rows in runs for row in rows))


LATENCY, BANDWIDTH = "Ascend910B3-latency", "Ascend910B3-bandwidth"
BOTH = (False, True)
SQUARE = (1024, 1024)


def draw(*runs, l2_bytes=None):
    return socs.draw(frame(*runs), l2_bytes)


def panels(figure):
    return {axes.get_title("left"): axes for axes in figure.axes}


def lines(axes):
    return {line.get_label(): line for line in axes.lines if not line.get_label().startswith("_")}


def marks(axes, label):
    return [line for line in axes.lines if line.get_label() == label]


def words(figure):
    return " ".join(" ".join(text.get_text() for text in figure.texts).split())


def legend(figure):
    return [text.get_text() for each in figure.legends for text in each.get_texts()]


def ticks(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def notes(axes):
    return [text.get_text() for text in axes.texts]


def assert_readable(figure):
    """No text leaves the figure or touches another, and every point is inside its axes."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    texts = [text for text in figure.findobj(Text) if text.get_visible() and text.get_text()]
    boxes = {text: text.get_window_extent(canvas.get_renderer()) for text in texts}
    for text, box in boxes.items():
        assert all(figure.bbox.contains(*corner) for corner in box.corners()), text
    for (first, a), (second, b) in combinations(boxes.items(), 2):
        assert not (a.x0 < b.x1 and b.x0 < a.x1 and a.y0 < b.y1 and b.y0 < a.y1), (first, second)
    for axes in figure.axes:
        for line in lines(axes).values():
            assert all(axes.bbox.contains(*at) for at in axes.transData.transform(line.get_xydata()))


@pytest.fixture(scope="module")
def quick():
    rows = frame(run(cases(CORE, FLOATS, SIZES, BOTH)))
    return rows, socs.draw(rows)


def test_the_default_sweep_has_a_panel_for_each_operator_and_phase(quick):
    _, figures = quick
    assert list(figures) == [LATENCY, BANDWIDTH]
    assert list(panels(figures[LATENCY])) == [f"{op}: {p}" for op in CORE for p in PHASES["npu"]]
    assert list(panels(figures[BANDWIDTH])) == list(CORE)
    for figure in figures.values():
        assert "(NPU): Ascend910B3" in words(figure)
        assert "Run run-1. Source: measured." in words(figure)
        assert {*FLOATS, "in place", "out of place", "95% interval"} <= set(legend(figure))
        assert len({(axes.get_xlim(), axes.get_ylim()) for axes in figure.axes}) == 1
        assert_readable(figure)


def test_lines_hold_the_stored_figures(quick):
    rows, figures = quick
    own = rows[(rows["op"] == "Sinh") & (rows["dtype"] == "float16") & ~rows["inplace"]]
    for phase in PHASES["npu"]:
        axes = panels(figures[LATENCY])[f"Sinh: {phase}"]
        line = lines(axes)["float16, 1-D, cold"]
        assert line.get_xydata().tolist() == own[["numel", f"{phase}_us"]].to_numpy().tolist()
        bars = marks(axes, "_interval")[0].get_ydata()
        assert (bars[0::3], bars[1::3]) == (list(own[f"{phase}_lo_us"]), list(own[f"{phase}_hi_us"]))
    axes = panels(figures[BANDWIDTH])["Sinh"]
    line = lines(axes)["float16, 1-D, cold"]
    assert line.get_xydata().tolist() == own[["bytes", "gbps"]].to_numpy().tolist()
    assert marks(axes, "_interval")[0].get_ydata()[0::3] == pytest.approx(list(own["gbps"] / 1.15))


def test_colour_is_the_dtype_and_in_place_is_dashed(quick):
    for axes in (axes for figure in quick[1].values() for axes in figure.axes):
        assert len(lines(axes)) == 6
        for label, line in lines(axes).items():
            assert line.get_color() == style.dtype_colour(label.split(",")[0])
            assert line.is_dashed() == ("in place" in label)


def test_axes_are_logarithmic_in_readable_units(quick):
    latency, bandwidth = (figure.axes[0] for figure in quick[1].values())
    assert {latency.get_xscale(), latency.get_yscale(), bandwidth.get_xscale(), bandwidth.get_yscale()} == {
        "log"
    }
    assert "1Mi" in ticks(latency.xaxis)
    assert "10 us" in ticks(latency.yaxis)
    assert "1 MiB" in ticks(bandwidth.xaxis)
    assert "1,000 GB/s" in ticks(bandwidth.yaxis)


def test_labels():
    assert list(map(style.time_label, (0.05, 1, 200, 1500, 2e6))) == [
        "0.05 us",
        "1 us",
        "200 us",
        "1.5 ms",
        "2 s",
    ]
    assert list(map(count_label, (1, 1024, 3 * 2**20, 1000003))) == ["1", "1Ki", "3Mi", "1,000,003"]


@pytest.mark.parametrize("values", [(7.3,), (850, 990), (1, 40), (0.002, 5e7), (1e-9, 1e18)])
def test_any_range_has_some_ticks_and_not_too_many(values):
    assert 2 <= len(style.decimal_ticks(*style.padded(values, least=1.3))) <= 8


def test_every_dtype_has_a_colour_of_its_own():
    names = [*DTYPES, "float32+bfloat16", "float32+float16", "int32+int8", "tf32", "浮点"]
    assert len(set(map(style.dtype_colour, names))) == len(names)


def test_the_roof_and_the_cache_are_marked(quick):
    for axes in quick[1][BANDWIDTH].axes:
        assert notes(axes) == ["roof 1,750 GB/s (table peak)", "L2 192 MiB"]
        assert marks(axes, "_roof")[0].get_ydata()[0] == 1750 < axes.get_ylim()[1]
        assert marks(axes, "_cache")[0].get_xdata()[0] == 192 * 2**20 < axes.get_xlim()[1]


def test_the_manifests_cache_size_comes_before_the_tables():
    assert "L2 96 MiB" in notes(draw(run(cases()), l2_bytes={"Ascend910B3": 96 * 2**20})[BANDWIDTH].axes[0])


def test_a_cpu_has_device_time_and_a_last_level_cache():
    rows = run(cases(), backend="cpu", soc="Xeon(R) @ 2GHz", peak_gbps=11.26, peak_source="measured")
    figures = draw(rows, l2_bytes={"Xeon(R) @ 2GHz": 2**25})
    assert list(panels(figures["Xeon-latency"])) == ["Tanh: device"]
    assert "(CPU): Xeon(R) @ 2GHz" in words(figures["Xeon-latency"])
    assert notes(figures["Xeon-bandwidth"].axes[0]) == [
        "roof 11.3 GB/s (measured copy)",
        "last-level cache 32 MiB",
    ]


def test_cuda_has_no_query_and_an_unknown_cache_is_not_marked():
    figures = draw(run(cases(), backend="cuda", soc="H100"))
    assert list(panels(figures["H100-latency"])) == ["Tanh: launch", "Tanh: device"]
    assert not marks(figures["H100-bandwidth"].axes[0], "_cache")


def test_an_import_never_shares_a_figure_with_measurements():
    figures = draw(run(cases()), run(cases(), day=2, source="table", backend=None, peak_gbps=None))
    assert list(figures) == [LATENCY, BANDWIDTH, "Ascend910B3-table-latency", "Ascend910B3-table-bandwidth"]
    assert "Run run-1. Source: measured." in words(figures[LATENCY])
    imported = figures["Ascend910B3-table-bandwidth"]
    assert "(imported): Ascend910B3" in words(imported)
    assert "Run run-2. Source: imported from a timings table." in words(imported)
    assert "No roof is known" in words(imported)
    assert "95% interval" not in legend(imported)


def test_an_operator_outside_the_catalogue_is_sized_by_its_shape():
    figures = draw(run(cases(["MatMul"], shapes=[[(8, 16), (16, 4)], [(80, 16), (16, 4)]]), source="profile"))
    assert list(figures) == [LATENCY]
    (line,) = lines(figures[LATENCY].axes[0]).values()
    assert list(line.get_xdata()) == [128, 1280]


def test_socs_with_one_slug_get_different_stems():
    names = ("Xeon @ 2GHz", "Xeon @ 3GHz", "xeon", "昇腾", "鲲鹏")
    figures = draw(*(run(cases(["Unknown"], shapes=SIZES[:1]), backend="cpu", soc=name) for name in names))
    assert len({stem.lower() for stem in figures if not stem.startswith("compare-")}) == len(names)


def test_the_latest_run_wins_whatever_the_order_of_rows():
    figures = draw(
        run(cases(shapes=SIZES[:1]), day=4, status="skipped"),
        run(cases(shapes=SIZES[3:4]), day=3, status="wrong"),
        run(cases(shapes=SIZES[1:2]), day=2, figures={"device_us": 77.0}, peak_gbps=1500),
        run(cases(shapes=SIZES[:4]), day=1, figures={"device_us": 5.0}),
    )
    (line,) = lines(panels(figures[LATENCY])["Tanh: device"]).values()
    assert list(line.get_ydata()) == [5, 77, 5]
    assert "4 runs; the latest run wins" in words(figures[LATENCY])
    assert "Not drawn, of 4 cases: 1 wrong." in words(figures[LATENCY])
    assert "roof 1,500 GB/s (table peak)" in notes(figures[BANDWIDTH].axes[0])


def test_a_line_joins_only_cases_that_differ_in_size():
    flat, square = [(4096,), (65536,)], [(64, 64), (256, 256)]
    planned = [
        *cases(["AddRelu"], shapes=flat + square),
        *cases(["AddRelu"], shapes=flat, cache="warm"),
        *cases(["AddRelu"], shapes=flat, attrs={"alpha": 1.2}),
        *cases(["AddRelu"], shapes=square, layout="transposed"),
        *cases(["AddRelu"], shapes=[[shape, shape[1:]] for shape in square]),
        *cases(["AddRelu"], shapes=[[shape, (shape[0], 1)] for shape in square]),
    ]
    figure = draw(run(planned, backend="cpu"))[LATENCY]
    drawn = lines(figure.axes[0])
    variants = {label.removeprefix("float16, ") for label in drawn}
    cold = ("1-D", "2-D", "1-D, alpha=1.2", "2-D, transposed", "AxB+B", "AxB+Ax1")
    assert variants == {"1-D, warm", *(f"{name}, cold" for name in cold)}
    assert variants <= set(legend(figure))
    assert len({line.get_marker() for line in drawn.values()}) == len(drawn)
    assert all(list(line.get_xdata()) == [4096, 65536] for line in drawn.values())


@pytest.mark.parametrize("other", [SQUARE, (3, 400_000)])
def test_shapes_of_another_aspect_are_not_joined(other):
    figure = draw(run(cases(shapes=[(64, 4096), (256, 4096), other]), backend="cpu"))[LATENCY]
    sizes = {label: len(line.get_xdata()) for label, line in lines(figure.axes[0]).items()}
    assert sizes == {"float16, Nx4096, cold": 2, f"float16, {other[0]}x{other[1]}, cold": 1}


def test_very_many_shapes_are_a_cloud():
    shapes = [(2**power, 2 ** (total - power)) for total in (16, 20) for power in range(14)]
    (line,) = lines(draw(run(cases(shapes=shapes), backend="cpu"))[LATENCY].axes[0]).values()
    assert (len(line.get_xdata()), line.get_linestyle()) == (len(shapes), "None")


def test_cases_of_a_single_size_stand_side_by_side():
    figures = draw(
        run(cases(dtypes=FLOATS, shapes=[SQUARE], forms=BOTH)), l2_bytes={"Ascend910B3": 6 * 2**20}
    )
    for figure in figures.values():
        assert len({line.get_xdata()[0] for line in lines(figure.axes[0]).values()}) == 6
        assert_readable(figure)
    assert ticks(figures[LATENCY].axes[0].xaxis) == ["1Mi"]
    axes = figures[BANDWIDTH].axes[0]
    assert ticks(axes.xaxis) == ["4 MiB", "8 MiB"]
    cache = marks(axes, "_cache")[0].get_xdata()[0]
    assert all((line.get_xdata()[0] > cache) == ("float32" in name) for name, line in lines(axes).items())


def test_an_empty_tensor_stands_apart_at_a_tick_of_0():
    figures = draw(run(cases(shapes=[(0,), (), *SIZES])))
    axes = figures[LATENCY].axes[0]
    assert ticks(axes.xaxis)[0] == "0"
    assert list(lines(axes)["float16, empty, cold"].get_xdata()) == [axes.get_xticks()[0]]
    assert "1 empty" in words(figures[BANDWIDTH])
    assert_readable(figures[LATENCY])
    (alone,) = draw(run(cases(shapes=[(0, 16)]))).values()
    assert ticks(alone.axes[0].yaxis) == ["Tanh/float16/0x16"]


def test_flagged_rows_have_a_halo():
    figures = draw(run(cases(shapes=SIZES[1:])) + run(cases(shapes=SIZES[:1]), cautions={"noisy": "why"}))
    assert "flagged: noisy" in legend(figures[LATENCY])
    (halos,) = marks(panels(figures[LATENCY])["Tanh: device"], "_flagged")
    assert list(halos.get_xdata()) == [256]


@pytest.mark.parametrize("time", [0.0, -0.1, math.nan, math.inf, None])
def test_a_time_that_no_log_axis_can_show_is_counted(time):
    bad = run(cases(shapes=SIZES[:1]), backend="cpu", figures={"device_us": time})
    figures = draw(bad + run(cases(shapes=SIZES[1:]), backend="cpu"))
    assert all("Not drawn, of 8 cases: 1 " in words(figure) for figure in figures.values())
    assert draw(bad) == {}


def test_a_wild_interval_does_not_flatten_the_lines():
    figure = draw(run(cases(), backend="cpu", figures={"device_lo_us": -1.0, "device_hi_us": 1e9}))[LATENCY]
    assert figure.axes[0].get_ylim()[1] < 100
    assert_readable(figure)


def test_nothing_to_draw():
    assert draw() == draw(run(cases(), status="unsupported")) == socs.draw(pd.DataFrame()) == {}


def test_a_crowd_at_one_size_gets_a_panel_with_the_plain_case_to_compare():
    planned = cases(dtypes=FLOATS, forms=BOTH)
    for layout in ("contiguous", "transposed", "strided"):
        planned += cases(dtypes=FLOATS, shapes=[SQUARE], forms=BOTH, layout=layout)
    figure = draw(run(planned))[BANDWIDTH]
    assert {name: len(lines(axes)) for name, axes in panels(figure).items()} == {
        "Tanh": 6,
        "Tanh (at 1Mi)": 24,
    }
    assert_readable(figure)


def test_a_large_sweep_loses_no_case_and_crowds_no_panel():
    planned = [
        case
        for cache, layout in product(("cold", "warm"), ("contiguous", "strided"))
        for case in cases(dtypes=ORDINARY, forms=BOTH, cache=cache, layout=layout)
    ]
    figure = draw(run(planned, backend="cpu"))[LATENCY]
    assert max(len(lines(axes)) for axes in figure.axes) <= 12
    assert sum(len(line.get_xdata()) for axes in figure.axes for line in lines(axes).values()) == len(planned)
    assert_readable(figure)


def test_no_page_has_two_variants_with_one_marker():
    planned = [case for alpha in range(2, 17) for case in cases(["AddRelu"], attrs={"alpha": alpha})]
    figures = [figure for stem, figure in draw(run(planned, backend="cpu")).items() if "latency" in stem]
    used = [[line.get_marker() for axes in f.axes for line in lines(axes).values()] for f in figures]
    assert sum(len(set(markers)) for markers in used) == 15


def test_forty_operators_take_several_pages():
    names = [f"Op{number:02}" for number in range(40)]
    figures = draw(run(cases(names, shapes=SIZES[:2]), backend=None, source="profile"))
    assert list(figures) == [LATENCY, *(f"{LATENCY}-{page}" for page in (2, 3, 4))]
    assert [title for figure in figures.values() for title in panels(figure)] == [
        f"{n}: device" for n in names
    ]
    assert "page 4 of 4" in words(figures[f"{LATENCY}-4"])


def called(op, calls, shapes=SIZES[:2]):
    return [replace(case, calls=calls) for case in cases([op], shapes=shapes)]


def test_with_calls_the_most_total_time_comes_first():
    planned = called("Abs", 1) + called("Tanh", 9) + called("Sinh", 5)
    figures = draw(run(planned, backend="cpu", figures={"device_us": 4.0}))
    assert list(panels(figures[BANDWIDTH])) == ["Tanh", "Sinh", "Abs"]


@pytest.mark.parametrize(("calls", "ranking_page"), [(5000, LATENCY), (50, f"{LATENCY}-2")])
def test_a_profile_ranks_its_lone_and_its_slight_kernels(calls, ranking_page):
    planned = called("Slight", 1) + called("Heavy", 500) + called("Lone", calls, SIZES[:1])
    figures = draw(run(planned, backend=None, source="profile", figures={"device_us": 4.0}))
    assert list(figures) == ["Ascend910B3-time", LATENCY, f"{LATENCY}-2"]
    (ranked,) = figures.pop(ranking_page).axes
    assert [name.split("/")[0] for name in ticks(ranked.yaxis)] == ["Lone", "Slight", "Slight"]
    assert notes(ranked)[0] == f"4.00 us, {calls:,} calls"
    assert list(panels(list(figures.values())[1])) == ["Heavy: device"]


def test_a_single_case_is_a_ranking_of_one():
    (row,) = rows = run(cases(shapes=SIZES[-1:]))
    figures = draw(rows)
    assert list(figures) == [LATENCY, BANDWIDTH]
    (times,), (rates,) = (figure.axes for figure in figures.values())
    assert ticks(times.yaxis) == ticks(rates.yaxis) == [row["case_id"]]
    assert {phase: list(line.get_xdata()) for phase, line in lines(times).items()} == {
        phase: [row[f"{phase}_us"]] for phase in PHASES["npu"]
    }
    assert list(lines(rates)["case"].get_xdata()) == [row["gbps"]]
    assert marks(rates, "_rule")[0].get_xdata()[0] == 1750
    for figure in figures.values():
        assert_readable(figure)


def test_many_operators_of_one_dot_are_one_page_with_the_slowest():
    planned = cases([f"Op{number}" for number in range(300)], shapes=SIZES[:1], forms=BOTH)
    rows = run(planned, backend="cpu")
    (figure,) = draw(rows).values()
    slowest = sorted(rows, key=lambda row: -row["device_us"])[:40]
    assert ticks(figure.axes[0].yaxis) == [row["case_id"] for row in slowest]
    assert "the first 40 of 600 cases" in words(figure)
    assert_readable(figure)


def test_operators_of_one_dot_share_a_panel_of_the_roofline():
    square = [[(size, size)] * 2 for size in (64, 128)]
    planned = (
        cases(["Mm"], shapes=square)
        + cases(["Matmul"], shapes=square[:1])
        + cases(["Softmax"], shapes=[SQUARE])
    )
    (figure,) = roofline.draw(frame(run(planned))).values()
    assert list(panels(figure)) == ["Mm", "2 operators of one size"]
    assert {"Matmul", "Softmax"} <= set(legend(figure))
    assert len({line.get_marker() for line in marks(figure.axes[1], "float16")}) == 2


def shows(axes, colour):
    """Whether the picture has the colour inside the axes."""
    canvas = FigureCanvasAgg(axes.figure)
    canvas.draw()
    (left, bottom), (right, top) = axes.bbox.get_points().astype(int)
    pixels = np.asarray(canvas.buffer_rgba())[::-1][bottom:top, left:right, :3] / 255
    return (np.abs(pixels - to_rgb(colour)).max(axis=2) < 0.1).sum() > (right - left) / 2


def test_lines_that_coincide_all_show_where_they_are():
    planned = cases(dtypes=FLOATS, forms=BOTH)
    figures = draw(run(planned, backend="cpu", source="table", figures={"device_us": 4.0}))
    (axes,) = figures[LATENCY].axes
    assert all(shows(axes, style.dtype_colour(dtype)) for dtype in FLOATS)
    assert {y for line in lines(axes).values() for y in line.get_ydata()} == {4}
    forms = (lines(axes)[f"float32{form}, 1-D, cold"] for form in ("", ", in place"))
    assert [line.get_markevery() for line in forms] == [[0, 2, 4, 6], [1, 3, 5, 7]]


def test_lines_that_lie_apart_are_equally_wide():
    rows = [
        row
        for us, dtype in enumerate(FLOATS, 1)
        for row in run(cases(dtypes=[dtype]), backend="cpu", figures={"device_us": us})
    ]
    assert len({line.get_linewidth() for line in lines(draw(rows)[LATENCY].axes[0]).values()}) == 1


@pytest.fixture
def system_fonts(monkeypatch):
    """The paths of the system's fonts, at first none."""
    paths = []
    monkeypatch.setattr(fonts.font_manager, "findSystemFonts", lambda: paths)
    monkeypatch.setattr(fonts.fontManager, "ttflist", list(fonts.fontManager.ttflist))
    caches = fonts._installed, fonts._register, fonts._family_of, fonts._warn_once
    for cached in caches:
        cached.cache_clear()
    yield paths
    for cached in caches:
        cached.cache_clear()


def test_labels_that_no_font_has_get_one_warning(system_fonts, caplog, tmp_path):
    style.save(draw(run(cases(shapes=SIZES[:1]), soc="Größe")), tmp_path)
    assert not caplog.messages
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        style.save(draw(run(cases(shapes=SIZES[:1]), soc="昇腾")), tmp_path)
    (message,) = caplog.messages
    assert "apt install fonts-noto-cjk" in message


def test_a_font_that_matplotlib_has_not_listed_is_found(system_fonts, caplog, tmp_path):
    """STIX comes with matplotlib, and has a hiragana letter that DejaVu lacks."""
    (tmp_path / "damaged.ttf").write_text("no font")
    listed = fonts.fontManager.ttflist
    system_fonts += [
        str(tmp_path / "damaged.ttf"),
        *(one.fname for one in listed if one.name == "STIXGeneral"),
    ]
    listed[:] = [one for one in listed if one.name != "STIXGeneral"]
    figure = draw(run(cases(shapes=SIZES[:1]), soc="Aの"))["A-latency"]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        style.to_png(figure)
        figure.texts[0].get_window_extent()  # outside a drawing, a missing glyph warns
    assert figure.texts[0].get_fontfamily() == ["DejaVu Sans", "STIXGeneral"]
    assert not caplog.messages


@pytest.mark.parametrize("format", style.FORMATS)
def test_users_text_stays_text(tmp_path, format):
    odd = r"$\nope{$ 算子"
    figures = draw(run(cases([odd], [f"_{odd}"], attrs={"k": odd}), backend="cpu", soc=f"../{odd}"))
    (figure,) = figures.values()
    assert list(panels(figure)) == [f"{odd}: device"]
    assert f"_{odd}" in legend(figure)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        (path,) = style.save(figures, tmp_path / "new", format)
        assert figure._repr_png_().startswith(b"\x89PNG")
    assert list((tmp_path / "new").iterdir()) == [path]
    assert path.name == f"nope-latency.{format}"
    assert path.read_bytes().startswith({"png": b"\x89PNG", "svg": b"<?xml", "pdf": b"%PDF"}[format])


def test_long_names_are_cut_to_fit():
    long = "FusedInferAttentionScore" * 12
    planned = cases([f"{long}V2", f"{long}V3"], [long, "float16"], attrs={"k": long})
    (figure,) = draw(run(planned, soc=long)).values()
    assert len(panels(figure)) == 6
    assert_readable(figure)


def test_drawing_changes_neither_the_frame_nor_matplotlibs_settings(tmp_path):
    rows = frame(run(cases(["Unknown"]), backend="cpu"))
    before, settings = rows.copy(), matplotlib.rcParams.copy()
    style.save(socs.draw(rows), tmp_path)
    pd.testing.assert_frame_equal(rows, before)
    assert dict.items(matplotlib.rcParams) == dict.items(settings)


def test_saving_explains_what_it_cannot_do(tmp_path):
    figures = {"a": style.Picture(figsize=(1, 1))}
    with pytest.raises(InputError, match='unknown picture format "gif"'):
        style.save(figures, tmp_path, "gif")
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="a file has that name"):
        style.save(figures, tmp_path / "file")
    (tmp_path / "a.png").mkdir()
    with pytest.raises(InputError, match=r"--plots: cannot write .*a\.png"):
        style.save(figures, tmp_path)
    assert style.save({}, tmp_path / "unused") == []
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.png", "file"]
