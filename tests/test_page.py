"""The page of `aclbench report`, as headless Chromium shows it."""

import csv
import io
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import aclbench
from aclbench.model import Case, Outcome
from aclbench.render.blocks import Column, Statement, Table
from aclbench.render.html import Page, to_html
from aclbench.textfile import guard_cell
from aclbench.views.columns import BYTES, number
from comparisons import HOSTILE, SIZES, swept
from stores import case, store_run, timed

RESULTS = Path("results")
PHONE = {"width": 390, "height": 800}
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


@pytest.fixture
def visit(browser):
    """Opens a file. The test fails if the page asks for another, logs an error or opens a dialog."""
    troubles, contexts = [], []

    def open_page(path, fragment="", **options):
        contexts.append(browser.new_context(offline=True, **options))
        page, address = contexts[-1].new_page(), Path(path).resolve().as_uri()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: troubles.append(what))
        page.on("request", lambda r: r.url.startswith((address, "data:")) or troubles.append(r.url))
        page.goto(address + fragment)
        return page

    yield open_page
    for context in contexts:
        context.close()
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
    page = visit(aclbench.write_report(base.id, new.id, title="</title>" + HOSTILE))
    shown = HOSTILE.replace("\x1b", " ")
    assert page.text_content("h1") == "</title>" + shown
    assert column(table(page, "Failed cases"), 4) == [shown]
    assert f"{shown}={shown}" in page.text_content("#method")
    assert page.locator("script").count() == 1
    assert page.locator("img:not([src^='data:']), [onerror]").count() == 0
    assert page.get_attribute("img", "alt").startswith("Time ratio of Ascend910B3 over")


def test_a_real_profile_has_a_page(cli, shared, visit):
    assert cli("import", shared / "data/profiles/910b_2025-01_level1_ascend_pt", "--soc", "910B3").code == 0
    page = visit(aclbench.write_report(op="Cast,Add,Mul"))
    assert sorted(column(table(page, "Kernel types"), 1)) == ["Add", "Cast", "Mul"]
    assert "includes host time" not in page.inner_text("#findings")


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
    assert (times, times[0]) == (sorted(times, reverse=True), 2686)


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
def test_a_phone_shows_the_key_columns_and_readable_pictures(visit, alike, scripts):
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
    natural = image.evaluate("image => image.naturalWidth")
    assert 0.65 * natural < image.bounding_box()["width"] < natural
    (figure.locator(".picture") if scripts else figure.get_by_label("Enlarge")).click()
    assert image.bounding_box()["width"] > natural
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
