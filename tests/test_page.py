"""The page of `aclbench report`, as headless Chromium shows it."""

import csv
import getpass
import io
import json
import os
import platform
import re
import shutil
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest

import aclbench
from aclbench.model import Case, Outcome
from aclbench.plots import fonts
from aclbench.render.blocks import Column, Statement, Table
from aclbench.render.html import Page, to_html
from aclbench.textfile import guard_cell
from aclbench.views.columns import BYTES, number
from aclbench.views.pictures import Pictures
from comparisons import HOSTILE, SIZES, swept
from histories import WOBBLE, night, some_cases, week
from stores import case, store_run, timed
from test_plots import system_fonts  # noqa: F401

RESULTS = Path("results")
DESKTOP, PHONE = {"width": 1280, "height": 720}, {"width": 390, "height": 800}
ADDS = ["Add/float16/200", "Add/float16/100000"]
_QUIET = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("no Chromium is on PATH")
    driver = pytest.importorskip("playwright.sync_api", reason="playwright, which drives Chromium, is absent")
    with driver.sync_playwright() as playwright:
        # Chromium refuses to start its sandbox as root.
        yield playwright.chromium.launch(
            executable_path=chromium, args=_QUIET, chromium_sandbox=os.geteuid() != 0
        )


@pytest.fixture(scope="module")
def idle_tabs():
    """By their options. A new one takes longer than most tests."""
    return defaultdict(list)


@pytest.fixture
def visit(browser, idle_tabs):
    """Opens a file. The test fails if the page asks for another, logs an error or opens a dialog."""
    troubles = []

    def open_page(path, fragment="", viewport=DESKTOP, color_scheme="light", **options):
        idle, address = idle_tabs[repr(options)], Path(path).resolve().as_uri()
        page = idle.pop() if idle else browser.new_page(offline=True, **options)
        opened.callback(idle.append, page)
        opened.callback(page.goto, "about:blank")
        listeners = dict.fromkeys(("console", "pageerror", "dialog"), lambda what: troubles.append(what))
        listeners["request"] = lambda r: r.url.startswith((address, "data:")) or troubles.append(r.url)
        for event, listener in listeners.items():
            page.on(event, listener)
            opened.callback(page.remove_listener, event, listener)
        page.set_viewport_size(viewport)
        page.emulate_media(color_scheme=color_scheme)
        page.goto(address + fragment)
        return page

    with ExitStack() as opened:
        yield open_page
    assert troubles == []


@pytest.fixture(scope="module")
def two_socs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    host = {"query_us": 10, "launch_us": 4}
    refused = Outcome(case("Sinh"), "unsupported", "not on this family")
    failed = Outcome(case("Tanh", "float32"), "error", "561103: no kernel was found")
    runs = []
    for soc, fixed_us, gbps, others in (
        ("Ascend910B3", 2, 100, [timed(case("Sinh"), 3)]),
        ("Ascend950PR", 4, 400, [refused, failed]),
    ):
        sweeps = (
            swept(fixed_us, gbps, SIZES, op, dtype, host)
            for op, dtype in (("Tanh", "float16"), ("Tanh", "bfloat16"), ("Hardtanh", "float16"))
        )
        outcomes = [outcome for sweep in sweeps for outcome in sweep] + others
        runs.append(store_run(folder, outcomes, soc=soc, cann="8.5.0", peak_gbps=500, peak_source="user").id)
    return aclbench.write_report(*runs, output=folder / "page.html", results=folder)


@pytest.fixture(scope="module")
def alike(tmp_path_factory):
    """Names that hold each other. On the second SoC, Add in float16 is slower and one Adds is broken."""
    folder, runs = tmp_path_factory.mktemp("alike"), []
    for soc, slowdown in (("Ascend910B3", 1), ("Ascend950PR_9589", 2)):
        outcomes = [
            timed(replace(case("Tanh", dtype, numel), op=op), numel / 100 * factor)
            for op in ("Add", "Addcdiv", "Adds", "InplaceAdd")
            for dtype in ("float16", "bfloat16")
            for factor in [slowdown if (op, dtype) == ("Add", "float16") else 1]
            for numel in (200, 100_000)
        ]
        last = replace(case(), op="Adds")
        outcomes.append(timed(last, 3) if slowdown == 1 else Outcome(last, "error", "made up"))
        runs.append(store_run(folder, outcomes, soc=soc).id)
    return aclbench.write_report(*runs, output=folder / "page.html", results=folder)


@pytest.fixture
def no_pictures(monkeypatch):
    """They take most of the time."""
    monkeypatch.setattr(Pictures, "plots", lambda self: [])
    monkeypatch.setattr(Pictures, "images", lambda *given: [])


def table(page, title):
    return page.locator(".table", has=page.locator("h3", has_text=title))


def column(box, place):
    return box.locator(f"tbody td:nth-child({place})").all_text_contents()


def page_of(*blocks):
    """A page whose findings are `blocks`, with the details folded."""
    method = {"sources": [], "backends": set(), "threshold": None}
    page = Page("Made up", "", blocks, True, {}, method, Table([Column("fact", 0)], [["none"]]))
    Path("page.html").write_text(to_html(page), encoding="utf-8")
    return "page.html"


def downloaded(box):
    with box.page.expect_download() as caught:
        box.get_by_role("button", name="Download CSV").click()
    data = Path(caught.value.path()).read_bytes()
    assert data.startswith(b"\xef\xbb\xbf")
    return list(csv.reader(io.StringIO(data.decode("utf-8-sig"), newline="")))


def in_sight(locator):
    box = locator.bounding_box()
    return bool(box) and box["x"] >= 0 and box["x"] + box["width"] <= locator.page.viewport_size["width"]


def style(locator, name, pseudo=None):
    return locator.evaluate("(e, [name, pseudo]) => getComputedStyle(e, pseudo)[name]", [name, pseudo])


def picture(page, title):
    return page.locator("figure", has=page.locator(f"img[alt^='{title}']"))


def marks(figure):
    """The lines of each mark's tip, and its middle in shares of the picture."""
    data = json.loads(figure.get_attribute("data-spots"))
    return [
        (data["tips"][told][0], ((x + w / 2) / data["parts"], (y + h / 2) / data["parts"]))
        for told, x, y, w, h in data["spots"]
    ]


def reach(figure, *lines):
    """Scrolls to the first mark whose tip has these lines, and gives its place in the window."""
    x, y = next(place for told, place in marks(figure) if set(lines) <= set(told))
    return figure.locator("img").evaluate(
        """(image, [x, y]) => {
          scrollBy(0, image.getBoundingClientRect().top + y * image.getBoundingClientRect().height - 300);
          const { left, top, width, height } = image.getBoundingClientRect();
          return [left + x * width, top + y * height];
        }""",
        [x, y],
    )


def colours(figure, places):
    """What the browser has decoded at these places of a picture."""
    return figure.locator("img").evaluate(
        """(image, places) => {
          const whole = new OffscreenCanvas(image.naturalWidth, image.naturalHeight);
          const canvas = whole.getContext("2d", { willReadFrequently: true });
          canvas.drawImage(image, 0, 0);
          return places.map(([x, y]) => {
            const [r, g, b] = canvas.getImageData(x * image.naturalWidth, y * image.naturalHeight, 1, 1).data;
            return "#" + [r, g, b].map((part) => part.toString(16).padStart(2, "0")).join("");
          });
        }""",
        places,
    )


def led_to(page):
    page.wait_for_selector(".table:focus .only:visible")
    return page.locator(f"#{page.get_attribute('.table:focus', 'id')}")


def test_the_page_leads_with_findings_and_needs_no_other_file(visit, two_socs):
    page = visit(two_socs)
    assert page.locator("h2").all_text_contents() == [
        *("Findings", "Plots", "Comparison", "Fixed cost and bandwidth"),
        *("Cases", "Failures", "How each number was taken"),
    ]
    findings = page.inner_text("#findings")
    lead = page.locator(".lead").first.inner_text()
    assert re.match(r"Ascend950PR (fails|is wrong).* in 1 case", lead)
    assert "from 256Ki elements (bandwidth)" in findings
    assert "fixed cost is 4.00 us against 2.00" in findings
    assert "Ascend950PR cannot run 1 case" in findings
    assert page.text_content("h1") == "Ascend950PR against Ascend910B3"
    widths = page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)")
    assert len(widths) == 4
    assert min(widths) > 1000
    assert column(table(page, "Failed cases"), 4) == ["561103: no kernel was found"]
    assert column(table(page, "Unsupported"), 4) == ["not on this family"]
    method = page.inner_text("#method")
    assert "GetWorkspaceSize" in method
    assert "8.5.0" in method
    assert "On a CPU" not in method
    for link in page.locator("nav a").all():
        assert page.locator(link.get_attribute("href")).count() == 1


def test_columns_sort_as_numbers_over_all_rows_with_blanks_last(visit, two_socs):
    cases = table(visit(two_socs), "Timed cases")
    cases.get_by_role("button", name="device").click()
    assert column(cases, 3)[0] == "2.01"
    cases.get_by_role("button", name="device").click()
    assert column(cases, 3)[:4] == ["2,686", "2,686", "2,686", "675"]
    cases.get_by_role("button", name="Show more rows").click()
    assert not cases.get_by_text("Show more rows").is_visible()
    cases.get_by_role("button", name="bytes").click()
    assert list(dict.fromkeys(column(cases, 8)))[3:6] == ["64 KiB", "256 KiB", "1 MiB"]
    for _ in ("ascending", "descending"):
        cases.get_by_role("button", name="query").click()
        assert column(cases, 6) == ["10.0"] * 60 + [""]
    assert cases.locator("th[aria-sort]").count() == 1


def test_the_filter_keeps_rows_that_have_every_word(visit, two_socs):
    cases = table(visit(two_socs), "Timed cases")
    search = cases.get_by_role("searchbox")
    search.fill("TANH float16 950")
    assert column(cases, 2) == [f"Tanh/float16/{numel}" for numel in SIZES]
    assert cases.locator("output").inner_text() == "61 rows, 10 matching, 10 shown"
    search.fill("(.*[")
    assert column(cases, 2) == []
    search.fill("")
    assert len(column(cases, 2)) == 25


def test_every_row_can_be_read_without_scripts(visit, two_socs):
    cases = table(visit(two_socs, java_script_enabled=False), "Timed cases")
    assert cases.locator("tbody tr:visible").count() == 61
    assert cases.locator("input:visible, button:enabled:visible").count() == 0


def test_users_text_stays_text(visit):
    foreign = Case(HOSTILE, ("float16",), ((8,),))
    text = {"soc": '"' + HOSTILE, "labels": {HOSTILE: HOSTILE}, "cann": HOSTILE, "host": {"name": HOSTILE}}
    base = store_run(RESULTS, [timed(foreign, 5), Outcome(case(), "error", HOSTILE)], **text)
    new = store_run(RESULTS, [timed(foreign, 9)], 1)
    page = visit(aclbench.write_report(base.id, new.id, title="</title>" + HOSTILE, keep_names=True))
    shown = HOSTILE.replace("\x1b", " ")
    assert page.text_content("h1") == "</title>" + shown
    assert column(table(page, "Failed cases"), 4) == [shown]
    assert f"{shown}={shown}" in page.text_content("#method")
    assert page.locator("script").count() == 1
    assert page.locator("img:not([src^='data:']), [onerror]").count() == 0
    assert page.get_attribute("img", "alt").startswith("Time ratio of Ascend910B3 over")
    page.locator(".picture").first.press("ArrowRight")
    assert page.text_content(".tip:visible strong") == foreign.id.replace("\x1b", " ")
    assert page.locator(".tip img").count() == 0


def test_a_real_profile_explains_its_heaviest_kernel_and_has_every_pipe(cli, shared, visit, monkeypatch):
    monkeypatch.setattr(Pictures, "plots", lambda self: [])
    assert cli("import", shared / "data/profiles/910b_cann8.3_llm_ascend_pt", "--soc", "910B3").code == 0
    page = visit(aclbench.write_report())
    assert "includes host time" not in page.inner_text("#findings")
    told = page.get_by_text("Its busiest pipe is fixpipe 63%: the unit that converts and stores")
    assert told.bounding_box()["y"] < 720
    kernels = table(page, "Kernels, the heaviest first")
    header, *lines = downloaded(kernels)
    assert (header[-1], len(lines), lines[0][-1]) == ("busiest pipe", 109, "fixpipe 63%")
    assert all(line[-1] for line in lines)
    assert sum(float(line[header.index("share %")]) for line in lines) == pytest.approx(100)
    assert "MTE2 loads" in kernels.locator(".note").inner_text()
    bars = picture(page, "Share of kernel time")
    page.mouse.move(*reach(bars, "MatMulV3"))
    assert bars.locator(".tip").inner_text().splitlines()[2:] == [
        "20.8% of kernel time",
        "280 kernels, 48.0 ms",
    ]
    page.mouse.click(*reach(bars, "15 other types"))
    assert len(column(led_to(page), 1)) == 15


def test_an_operator_or_dtype_matches_whole_and_other_words_in_part(visit, alike):
    paired = table(visit(alike), "Device time:")
    for typed, found in {
        "add float16": ADDS,
        "FP16 Add": ADDS,
        "add/float16": ADDS,
        "slower": ADDS,
        "cdiv bf16 200": ["Addcdiv/bfloat16/200"],
        "add adds half 200": ["Add/float16/200", "Adds/float16/200"],
        "add fp32": [],
        "constructor": [],
    }.items():
        paired.get_by_role("searchbox").fill(typed)
        assert column(paired, 1) == found, typed


def test_rows_that_are_only_text_filter_alike(visit):
    ids = [f"{op}/{dtype}/8" for op in ("Add", "Add_", "Adds") for dtype in ("float16", "bfloat16")]
    bare = Table([Column("case", 0)], [[one] for one in ids + ["Mul/int8/8"] * 7], "Bare")
    box = table(visit(page_of(bare, Table([Column("operator", "op")], [{"op": "Add"}]))), "Bare")
    box.get_by_role("searchbox").fill("add fp16")
    assert column(box, 1) == ["Add/float16/8", "Add_/float16/8"]


def test_pickers_narrow_by_operator_dtype_soc_and_verdict(visit, alike):
    page = visit(alike)
    cases, paired = table(page, "Timed cases"), table(page, "Device time:")
    for name, value in {"operator": "Add", "dtype": "float16", "SoC": "Ascend950PR_9589"}.items():
        cases.get_by_role("combobox", name=name).select_option(value)
    assert (column(cases, 2), column(cases, 3)) == (ADDS, ["4.00", "2,000"])
    verdict = paired.get_by_role("combobox", name="verdict")
    assert verdict.locator("option").all_text_contents() == ["Any verdict", "slower", "unchanged"]
    verdict.select_option("slower")
    assert column(paired, 1) == ADDS
    assert paired.get_by_role("combobox", name="SoC").count() == 0


def test_the_view_survives_a_reload_back_and_being_sent(visit, alike):
    def view(page):
        cases = table(page, "Timed cases")
        controls = cases.locator(".tools input, select[name=SoC]").all()
        sorted_by = cases.locator("[aria-sort=descending]").all_text_contents()
        return [control.input_value() for control in controls], sorted_by, column(cases, 2)

    def scrolled_to(page, selector):
        page.wait_for_selector(f"{selector}:focus")
        return page.evaluate("scrollY") > 0 and 0 <= round(page.locator(selector).bounding_box()["y"]) < 720

    page = visit(alike)
    cases, untouched = table(page, "Timed cases"), view(page)
    cases.get_by_role("searchbox").fill("add fp16")
    cases.get_by_role("combobox", name="SoC").select_option("Ascend910B3")
    cases.get_by_role("button", name="device").click(click_count=2)
    wanted = (["add fp16", "Ascend910B3"], ["device\nus"], ADDS[::-1])
    assert view(page) == wanted
    sent = visit(alike, "#" + page.url.partition("#")[2])
    assert view(sent) == wanted
    assert scrolled_to(sent, "#cases-1")
    page.reload()
    assert view(page) == wanted
    page.goto("about:blank")
    page.go_back()
    assert view(page) == wanted
    page.locator("nav").get_by_text("Comparison").click()
    assert scrolled_to(page, "#comparison")
    page.reload()
    assert view(page) == wanted
    page.goto(page.url.partition("#")[0] + "#cases")
    assert scrolled_to(page, "#cases")
    assert view(page) == untouched
    page.go_back()
    page.wait_for_selector("#cases [aria-sort]")
    assert view(page) == wanted


def test_a_link_opens_the_details_and_ignores_what_does_not_apply(visit):
    rows = [{"op": op, "n": n} for op in ("Add", "Mul") for n in range(20)]
    path = page_of(
        Statement("Folded", table=Table([Column("op", "op"), number("n", "n", str)], rows, "Inner"))
    )
    settings = ("filter=19", "operator=Gone", "sort=99", "rows=x", "%=%")
    box = table(visit(path, "#nowhere" + "".join(f"&findings-1.{one}" for one in settings)), "Inner")
    assert box.locator("tbody tr:visible").count() == 2
    assert box.locator("option:checked").text_content() == "Any operator"


def test_the_download_has_every_filtered_row_in_order(visit, two_socs):
    cases = table(visit(two_socs), "Timed cases")
    cases.get_by_role("searchbox").fill("tanh")
    cases.get_by_role("button", name="device").click(click_count=2)
    header, *lines = downloaded(cases)
    assert header[:3] == ["run", "case", "device us"]
    assert len(lines) == 40
    assert [line[1] for line in lines[:25]] == column(cases, 2)
    times = [float(line[2]) for line in lines]
    assert (times, times[0]) == (sorted(times, reverse=True), 2 + 2**28 / 100_000)


def test_the_download_keeps_numbers_as_numbers_and_text_as_text(visit):
    texts = ["=1+1", " @x", "'-1", "-5", '算子, "甲"\n乙']
    figures = ["-1,234.5", "+15%", "0.940 -", "*2.01", "=error"]
    rows = [{"text": t, "figure": f, "bytes": 1_234_567} for t, f in zip(texts, figures, strict=True)]
    columns = [Column("=name", "text"), number("host\nratio", "figure", str), BYTES]
    box = table(visit(page_of(Table(columns, rows, "Odd"))), "Odd")
    assert list(zip(*downloaded(box), strict=True)) == [
        ("'=name", *map(guard_cell, texts)),
        ("host ratio", "-1234.5", "15%", "0.940", "2.01", ""),
        ("host ratio note", "", "", "'-", "*", "'=error"),
        ("bytes", *["1234567"] * 5),
    ]


@pytest.mark.parametrize("scripts", [True, False])
def test_a_phone_shows_the_key_columns_and_whole_pictures(visit, alike, scripts):
    page = visit(alike, viewport=PHONE, java_script_enabled=scripts)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    for title, wanted in {"Device time:": "case ratio verdict", "Timed cases": "run case device"}.items():
        headings = [one for one in table(page, title).locator("th").all() if in_sight(one)]
        assert [heading.text_content().split()[0] for heading in headings] == wanted.split()
    paired = table(page, "Device time:")
    assert paired.locator("td").first.locator("wbr").count() == (2 if scripts else 0)
    paired.get_by_label("All columns").check()
    assert paired.locator("th:visible").count() == paired.locator("th").count() > 3
    figure = page.locator("figure").first
    image = figure.locator("img")
    assert all(map(in_sight, page.locator("img").all()))
    figure.get_by_label("Enlarge").click()
    assert image.bounding_box()["width"] > 2 * PHONE["width"]
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_a_phone_keeps_the_columns_that_tell_two_ratios_apart(visit):
    columns = [Column("case", 0), *(number(name, 1) for name in ("a", "b", "ratio", "c", "ratio"))]
    page = visit(page_of(Table(columns, [["Add/int8/8", 1]], "Three")), viewport=PHONE)
    assert table(page, "Three").locator("th:visible").count() == len(columns)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_slower_and_broken_rows_stand_out_legibly_in_the_systems_theme(visit, alike, scheme):
    def luminance(locator, name):
        red, green, blue = ((int(part) / 255) ** 2.2 for part in re.findall(r"\d+", style(locator, name)))
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue

    page = visit(alike, color_scheme=scheme)
    assert (luminance(page.locator("body"), "backgroundColor") < 0.1) == (scheme == "dark")
    assert ("brightness" in style(page.locator("img").first, "filter")) == (scheme == "dark")
    signs = set()
    for title, word in (("Device time:", "slower"), ("Not timed", "broken"), ("Device time:", "unchanged")):
        cell = table(page, title).locator("td", has_text=word).first
        signs.add(style(cell, "content", "::before"))
        assert (style(cell, "fontWeight") == "400") == (word == "unchanged")
        ground = page.locator("body") if word == "unchanged" else cell.locator("..")
        dark, light = sorted((luminance(cell, "color"), luminance(ground, "backgroundColor")))
        assert (light + 0.05) / (dark + 0.05) > 4.5
    assert len(signs) == 3


def test_the_keyboard_filters_and_sorts_and_headings_show_how(visit, alike):
    page = visit(alike)
    paired = table(page, "Device time:")
    paired.get_by_role("searchbox").focus()
    page.keyboard.type("add")
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    page.keyboard.type("f")
    for _ in ("verdict", "download", "case", "base"):
        page.keyboard.press("Tab")
    for sign, order in (("↕", ADDS), ("↑", ADDS), ("↓", ADDS[::-1]), ("↕", ADDS)):
        assert sign in style(page.locator("th :focus"), "content", "::after")
        assert column(paired, 1) == order
        page.keyboard.press("Enter")


def test_a_point_or_cell_tells_its_case_and_leads_to_its_row(visit, two_socs):
    page, tanh = visit(two_socs), "Tanh/bfloat16/4194304"
    latency = picture(page, "Latency compared")
    page.mouse.move(*(place := reach(latency, tanh, "Ascend950PR")))
    told = latency.locator(".tip").inner_text().splitlines()
    assert told[:3] == [tanh, "Ascend950PR", "device 45.9 us (95%: 45.7 us to 46.2 us)"]
    assert "4Mi elements, 16 MiB" in told
    before = page.evaluate("scrollY")
    page.mouse.click(*place)
    assert [column(led_to(page), place) for place in (1, 2, 3)] == [["Ascend950PR"], [tanh], ["45.9"]]
    page.go_back()
    page.wait_for_function(f"() => scrollY === {before}")
    ratios = picture(page, "Time ratio")
    page.mouse.move(*(place := reach(ratios, tanh)))
    told = ratios.locator(".tip").inner_text().splitlines()
    assert told[1:] == [
        "Ascend950PR over Ascend910B3",
        "ratio 0.271",
        "Ascend910B3: 170 us",
        "Ascend950PR: 45.9 us",
    ]
    page.mouse.click(*place)
    paired = led_to(page)
    assert (column(paired, 1), column(paired, 4)) == ([tanh], ["0.271"])
    paired.get_by_role("button", name="Show all rows").click()
    assert len(column(paired, 1)) == 25
    ratios.locator(".picture").press("ArrowLeft")
    name = ratios.locator(".tip strong").text_content()
    page.keyboard.press("Enter")
    assert column(led_to(page), 1) == [name]


def test_a_tap_tells_a_point_also_in_an_enlarged_picture(visit, two_socs):
    page, tanh = visit(two_socs, viewport=PHONE, has_touch=True), "Tanh/float16/4194304"
    figure = picture(page, "Bandwidth compared")
    page.touchscreen.tap(*reach(figure, tanh, "Ascend950PR"))
    assert in_sight(figure.locator(".tip"))
    assert "365 GB/s, 73% of the memory roof" in figure.locator(".tip").inner_text()
    figure.get_by_label("Enlarge").check()
    assert not figure.locator(".tip").is_visible()
    figure.locator(".picture").evaluate("(frame, x) => frame.scrollBy(x - 200, 0)", reach(figure, tanh)[0])
    page.touchscreen.tap(*reach(figure, tanh, "Ascend910B3"))
    figure.get_by_role("link", name="Show its row").tap()
    assert (column(led_to(page), 1), column(led_to(page), 2)) == (["Ascend910B3"], [tanh])


def test_the_filter_knows_the_axis_entry_points_and_verdicts_and_the_download_its_socs(visit, two_socs):
    page, tanh = visit(two_socs), "Tanh/float16/4194304"
    paired, cases = table(page, "Device time:"), table(page, "Timed cases")
    for typed, found in {
        "tanh fp16 4Mi": [tanh] * 2,
        "aclnnTanh fp16 16 MiB": [tanh] * 2,
        "aclnnTanhGetWorkspaceSize half 4,194,304 950": [tanh],
        "aclnnInplaceTanh": [],
        "slower hardtanh": [f"Hardtanh/float16/{numel}" for numel in SIZES[:4]],
    }.items():
        cases.get_by_role("searchbox").fill(typed)
        assert column(cases, 2) == found, typed
    paired.get_by_role("searchbox").fill("aclnntanh fp16 4Mi improved")
    (saved,) = (dict(zip(header, line, strict=True)) for header, line in [downloaded(paired)])
    base, new = 2 + 2**24 / 100_000, 4 + 2**24 / 400_000
    assert saved == {
        "case": tanh,
        "Ascend910B3 us": repr(base),
        "Ascend950PR us": repr(new),
        "Ascend950PR over Ascend910B3": repr(new / base),
        "verdict": "faster",
        **{f"{phase} ratio": "1.0" for phase in ("query", "launch")},
        **{f"{phase} ratio verdict": "unchanged" for phase in ("query", "launch")},
    }


def test_three_socs_each_have_their_verdict_and_sort_by_value(visit, no_pictures):
    cases, times = some_cases(16), [99.96, 100.1, 100.0, 100.2] + [10] * 12
    factors = {"Ascend910B2": [1] * 16, "Ascend950PR_9589": [2] * 16, "Ascend910_9391": [1] * 16}
    factors["Ascend950PR_9589"][4], factors["Ascend910_9391"][5:7] = 0.5, (0.5, None)
    runs = [
        store_run(
            RESULTS,
            [
                timed(c, us * by) if by else Outcome(c, "error")
                for c, us, by in zip(cases, times, own, strict=True)
            ],
            soc=soc,
        ).id
        for soc, own in factors.items()
    ]
    page = visit(aclbench.write_report(*runs))
    assert page.text_content("h1") == "Ascend950PR_9589 and Ascend910_9391 against Ascend910B2"
    box = table(page, "Device time:")
    verdict = box.get_by_role("combobox", name="verdict")
    for word, found in {"faster": [4, 5], "faster on Ascend910_9391": [5], "broken": [6]}.items():
        verdict.select_option(word)
        assert column(box, 1) == [cases[place].id for place in found]
    verdict.select_option("")
    assert all(word in box.locator(".note").inner_text() for word in ("slower", "faster", "unchanged"))
    assert (box.locator("tr.slower").count(), box.locator("tr.broken").count()) == (0, 1)
    weights = [
        style(box.locator("tbody tr").first.locator("td").nth(place), "fontWeight") for place in (3, 5)
    ]
    assert weights == ["600", "400"]
    box.get_by_role("button", name="Ascend910B2").click(click_count=2)
    assert column(box, 2)[:4] == ["100"] * 4
    assert column(box, 1)[:4] == [cases[place].id for place in (3, 1, 2, 0)]
    header, *lines = downloaded(box)
    assert header[3:5] == [f"Ascend950PR_9589 over Ascend910B2{end}" for end in ("", " verdict")]
    assert lines[3][1:5] == ["99.96", "199.92", "2.0", "slower"]

    page.set_viewport_size(PHONE)
    name, *_, status = box.locator("tr.broken td").all()
    assert (status.inner_text(), in_sight(name), in_sight(status)) == ("error", True, True)
    box.get_by_label("All columns").check()
    box.locator(".scroll").evaluate("frame => frame.scrollBy(1000, 0)")
    assert in_sight(name)
    assert in_sight(status)


def test_history_begins_with_what_fails_and_marks_the_nights_without_a_time(visit, monkeypatch):
    monkeypatch.setattr(Pictures, "plots", lambda self: [])
    monkeypatch.setattr("aclbench.plots.trends._operators", lambda *given: None)
    *old, crashing, slower, broken = cases = some_cases(40)
    for day in range(18):
        changed = dict.fromkeys(old, 10 if day < 6 else 7) | ({crashing: "crashed"} if 7 <= day < 14 else {})
        night(
            day,
            changed | ({slower: 13, broken: "error"} if day == 17 else {}),
            cases,
            labels={"series": "main"},
        )
    page = visit(aclbench.write_report())
    assert page.text_content("h1") == "Ascend910B3, series main, 2026-01-18"
    figure = page.locator("#history figure").first
    assert list(dict.fromkeys(told[0] for told, _ in marks(figure)))[:3] == [
        broken.id,
        slower.id,
        crashing.id,
    ]
    own = sorted((place, told) for told, place in marks(figure) if told[0] == crashing.id)
    lost = [place for place, told in own if told[2] == "crashed"]
    assert [told[1][-2:] for _, told in own if told[2] == "crashed"] == [f"{day:02}" for day in range(8, 15)]
    assert colours(figure, lost) == ["#b3261e"] * 7
    top, bottom = min(y for (_, y), _ in own), lost[0][1]
    across_the_gap = [(lost[3][0], top + (bottom - top) * step / 200) for step in range(180)]
    assert all(colour[1:3] == colour[5:] for colour in colours(figure, across_the_gap))
    page.mouse.click(*reach(figure, slower.id, f"device {13 * WOBBLE[17 % 7]:.1f} us"))
    assert (column(led_to(page), 1), column(led_to(page), 5)) == ([slower.id], ["regressed"])


def test_an_implementation_has_one_colour_and_a_tuned_one_a_map(visit, system_fonts, caplog):  # noqa: F811
    """STIX stands for a Chinese font: it has a letter that DejaVu lacks, and here no bold face."""
    listed = fonts.fontManager.ttflist
    system_fonts += [one.fname for one in listed if one.fname.endswith("STIXGeneral.ttf")]
    listed[:] = [one for one in listed if one.name != "STIXGeneral"]
    impls = {"": 1, "fused": 2, **{f"tiled[BLOCK={2**power}]": 4 + abs(power - 6) for power in range(10)}}
    outcomes = [
        timed(case("Tanh", dtype, numel, impl=impl), by * numel / 100)
        for dtype in ("float16", "float32")
        for numel in (256, 4096)
        for impl, by in impls.items()
    ]
    store_run(RESULTS, outcomes, soc="の")
    page = visit(aclbench.write_report())
    assert not caplog.messages
    for title in ("Implementations", "Latency", "Bandwidth"):
        points = marks(figure := picture(page, title))
        names = [told[0].partition("impl=")[2] for told, _ in points]
        assert set(zip(names, colours(figure, [place for _, place in points]), strict=True)) == {
            *(("", "#0072b2"), ("fused", "#d55e00"), ("tiled[BLOCK=64]", "#009e73")),
        }
    figure, worst = picture(page, "Tuning").first, "Tanh/float16/256/impl=tiled[BLOCK=1]"
    assert len(marks(figure)) == 20
    page.mouse.click(*reach(figure, worst, "2.500 times the time of tiled[BLOCK=64]"))
    assert column(led_to(page), 1) == [worst]
    assert page.inner_text("#implementations").count("BLOCK=1]") == 0


def test_the_page_names_no_host_user_or_home_unless_asked(cli, visit, no_pictures, monkeypatch):
    monkeypatch.setenv("LOGNAME", "times")
    monkeypatch.setenv("HOME", "/srv/people/wei")
    here, names = platform.node(), ["lab-7", "10.1.2.3", "zhang", "/home/", "/srv/people", "liu"]
    fields = {"environment": {"ASCEND_CUSTOM_OPP_PATH": "/home/zhang/opp"}, "labels": {"series": "lab-7"}}
    week(host={"name": "lab-7.example.org"}, **fields)
    night(7, {case(): 20}, host={"name": "lab-7.example.org"}, **fields)
    aclbench.accept("latest", reason="as in /home/liu/notes, says liu")
    reason = f'File "/srv/people/wei/k.py": {getpass.getuser()}@{here} wrote /tmp/zhang-1/10.log'
    outcomes = [timed(case(), 40), Outcome(case("Sinh"), "error", reason)]
    fields["environment"] = {"ASCEND_CUSTOM_OPP_PATH": "/home/zhang/new"}
    store_run(RESULTS, outcomes, 8, host={"name": "10.1.2.3"}, **fields)
    page = visit(aclbench.write_report())
    assert [name for name in names if name in Path("report.html").read_text()] == []
    assert column(table(page, "Failed cases"), 3) == ['File "~/k.py": USER@HOST wrote /tmp/USER-1/10.log']
    assert "host HOST1 -> HOST2; ASCEND_CUSTOM_OPP_PATH ~/opp -> ~/new" in page.inner_text("#findings")
    assert "The shortest times set" in page.inner_text("#method")
    aclbench.write_report("latest~1", "latest")
    assert [name for name in names if name in Path("report.html").read_text()] == []
    assert cli("report", "--keep-names").code == 0
    assert all(name in Path("report.html").read_text() for name in names)
