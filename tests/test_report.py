"""`aclbench report`: the file, and the page as headless Chromium shows it."""

import os
import random
import shutil
from pathlib import Path

import pytest

import aclbench
from aclbench.model import Case, Outcome
from comparisons import HOSTILE, SIZES, store_profile, swept
from stores import case, store_run, timed

RESULTS = Path("results")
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

    def open_page(path, **options):
        contexts.append(browser.new_context(offline=True, **options))
        page, address = contexts[-1].new_page(), Path(path).resolve().as_uri()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: troubles.append(what))
        page.on("request", lambda r: r.url == address or r.url.startswith("data:") or troubles.append(r.url))
        page.goto(address)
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


def table(page, title):
    return page.locator(".table", has=page.locator("h3", has_text=title))


def column(box, number):
    return box.locator(f"tbody td:nth-child({number})").all_text_contents()


def test_the_page_leads_with_findings_and_needs_no_other_file(visit, two_socs):
    page = visit(two_socs)
    assert page.locator("h2").all_text_contents() == [
        *("Findings", "Plots", "Comparison", "Fixed cost and bandwidth"),
        *("Cases", "Failures", "How each number was taken"),
    ]
    findings = page.inner_text("#findings")
    lead = page.locator(".lead").first.inner_text()
    assert lead.startswith("Ascend950PR takes")
    assert "from 256Ki elements (bandwidth)" in lead
    assert "fixed cost is 4.00 us against 2.00" in findings
    assert "Failed cases: 1 on Ascend950PR." in findings
    assert "1 case timed only on Ascend910B3" in findings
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


def test_a_phone_needs_no_sideways_scrolling(visit, two_socs):
    page = visit(two_socs, viewport={"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 400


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
    assert page.get_attribute("img", "alt").startswith("Speed-up of Ascend910B3 over")


def test_a_cpu_run_is_never_called_an_npus(cli):
    store_run(RESULTS, swept(2, 20), soc="Some Xeon", backend="cpu")
    done = cli("report", "-o", "new/folder/page.html")
    assert (done.code, done.out) == (0, "new/folder/page.html\n")
    text = Path(done.out.strip()).read_text()
    assert "On CPU Some Xeon the fixed cost of a call is 2.00 us" in text
    assert "say nothing about an NPU" in text
    assert "GetWorkspaceSize" not in text
    assert not Path("plots").exists()


def test_a_run_in_which_everything_failed_still_has_a_report():
    store_run(RESULTS, [Outcome(case(), "crashed", "SIGSEGV")])
    text = aclbench.write_report().read_text()
    assert "0 timed cases; 1 failed." in text
    assert "SIGSEGV" in text


@pytest.mark.parametrize(
    ("arguments", "code", "told"),
    [
        (("-o", "results"), 2, "is a folder"),
        (("-o", "precious.csv"), 2, "end it in .html"),
        (("-o", "precious.csv/page.html"), 2, "cannot write"),
        (("-o", "x" * 300 + ".html"), 2, "cannot write"),
        (("nonesuch",), 2, 'no run "nonesuch"'),
        (("--op", "Sinh"), 3, "no row"),
    ],
)
def test_bad_input_writes_nothing(cli, arguments, code, told):
    store_run(RESULTS, [Outcome(case(), "skipped")])
    Path("precious.csv").write_text("kept")
    done = cli("report", *arguments)
    assert (done.code, done.out) == (code, "")
    assert told in done.err
    assert sorted(os.listdir()) == ["precious.csv", "results"]
    assert Path("precious.csv").read_text() == "kept"


def test_a_profile_says_where_its_time_goes():
    store_profile(RESULTS, "kernels", [("Cast", 2, 50), ("MatMul", 100, 3)])
    store_profile(RESULTS, "later", [("Cast", 2, 50), ("MatMul", 100, 3)])
    text = aclbench.write_report().read_text()
    assert 'id="history"' not in text
    assert "MatMul 75.0%, Cast 25.0%" in text
    assert 'alt="Share of kernel time' in text
    assert "not an aclnn call" in text


def test_a_real_profile_has_a_page(cli, shared, visit):
    assert cli("import", shared / "data/profiles/910b_2025-01_level1_ascend_pt", "--soc", "910B3").code == 0
    page = visit(aclbench.write_report(op="Cast,Add,Mul"))
    assert sorted(column(table(page, "Kernel types"), 1)) == ["Add", "Cast", "Mul"]
    assert "includes host time" not in page.inner_text("#findings")


def test_history_is_shown_when_the_series_has_earlier_runs():
    noise = random.Random(1)
    nights = [
        store_run(RESULTS, [timed(case(), us * noise.gauss(1, 0.003))], night, cann=cann).id
        for night, (us, cann) in enumerate([(10, "8.5")] * 10 + [(13, "9.0")] * 10)
    ]
    text = aclbench.write_report().read_text()
    assert "1 change of more than 5% among 1 case in 20 runs" in text
    assert "The latest is on 2026-01-11 (CANN 8.5 -&gt; 9.0)" in text
    assert 'alt="Cases over time' in text
    assert "no change of more than 5% among 1 case in 9 runs" in aclbench.write_report(nights[8]).read_text()
    assert 'id="history"' not in aclbench.write_report(*nights[:2]).read_text()
