"""The targets of `aclbench compare`, `fit` and `report`: python benchmarks/report.py [PART...]

The runs are made up or come from the stand-in. They time the tool and say nothing about any card.
The part `against` needs an older checkout: ACLBENCH_OLDER=FOLDER python benchmarks/report.py against
"""

import os
import shutil
import statistics
import sys
import time
from dataclasses import replace
from pathlib import Path

import harness
from aclbench.model import Outcome
from aclbench.units import plural
from harness import aclbench, card, report, run

# isort: split
from stores import case, store_run, timed

_SOCS = ("Ascend910B3", "Ascend950PR_9589", "Ascend910_9391", "Ascend310P3", "Ascend910B4", "Ascend910B2")


def _night(results, soc, night):
    """5,040 cases: 40 operators, 3 dtypes, both forms and 21 sizes."""
    outcomes = []
    for op in range(40):
        for dtype, width in (("float16", 4), ("bfloat16", 4), ("float32", 8)):
            for inplace in (False, True):
                for numel in (2**power for power in range(6, 27)):
                    one = replace(case("Tanh", dtype, numel, inplace=inplace), op=f"Operator{op}")
                    us = 2 + _SOCS.index(soc) / 3 + width * numel / (6e5 + 2e4 * op + 1e5 * _SOCS.index(soc))
                    sizes = {"numel": numel, "bytes": width * numel}
                    failed = Outcome(one, "error", "561103: made up")
                    outcomes.append(
                        failed if (op, numel) == (7, 64) else timed(one, us, query_us=9, launch_us=7, **sizes)
                    )
    return store_run(results, outcomes, night, soc, peak_gbps=2000, peak_source="user").id


def _browse(path):
    from playwright.sync_api import sync_playwright

    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--headless", "--no-first-run", *(f"--disable-{name}" for name in quiet)],
            chromium_sandbox=os.geteuid() != 0,
        )
        page = browser.new_page(offline=True)
        began = time.perf_counter()
        page.goto(path.as_uri())
        report("  open the page", f"{time.perf_counter() - began:.1f} s")
        # Reading offsetHeight makes the browser lay the page out before the clock stops.
        filter_ms, sort_ms = page.evaluate(
            """() => {
              const box = document.querySelector("#cases"), input = box.querySelector(".tools input");
              const time = (act) => {
                const began = performance.now();
                act();
                box.offsetHeight;
                return performance.now() - began;
              };
              const type = (text) => { input.value = text; input.dispatchEvent(new Event("input")); };
              const typed = ["o", "operator3", "operator3 fp16", ""];
              return [
                Math.max(...typed.map((text) => time(() => type(text)))),
                Math.max(...[...box.querySelectorAll("th")].map((heading) => time(() => heading.click()))),
              ];
            }"""
        )
        report("  slowest filter", f"{filter_ms:.0f} ms", "< 100 ms", filter_ms < 100)
        report("  slowest sort", f"{sort_ms:.0f} ms")
        began = time.perf_counter()
        with page.expect_download():
            page.locator("#cases .download").first.click()
        report("  download the cases", f"{time.perf_counter() - began:.1f} s")


def _build(what, runs, results, target=True):
    path = harness.scratch() / "report.html"
    seconds = aclbench("report", *runs, "--results", results, "-o", path).seconds
    figure = f"{seconds:.1f} s, {path.stat().st_size / 1e6:.1f} MB"
    report(what, figure, "< 15 s" if target else "", seconds < 15 or not target)
    if shutil.which("chromium"):
        _browse(path)
    else:
        report("  filtering", "no Chromium on PATH")


def page():
    """reports on runs of 5,040 cases"""
    results = harness.scratch()
    runs = [_night(results, soc, 0) for soc in _SOCS]
    _build("one run", runs[:1], results)
    _build("two SoCs", runs[:2], results)
    report("compare, two SoCs", f"{aclbench('compare', *runs[:2], '--results', results).seconds:.1f} s")
    _build("six SoCs", runs, results, target=False)
    nights = [_night(results, _SOCS[0], night) for night in range(1, 30)]
    _build("one run, with 30 nights of history", nights[-1:], results)


def _seconds(checkout, runs, results, compiled):
    """By the clock, and of the processor, which a busy host disturbs less."""
    environment = {
        "PYTHONPATH": str(checkout / "bench"),
        "PYTHONPYCACHEPREFIX": str(compiled),
        "PYTHONDONTWRITEBYTECODE": "",
    }
    before = sum(os.times()[2:4])
    done = harness.timed(
        [sys.executable, "-m", "aclbench", "report", *runs, "--results", results], environment
    )
    return done.seconds, sum(os.times()[2:4]) - before


def against():
    """pages of 5,040 cases, by this checkout and an older one in turns: the median ratio of three rounds"""
    if not (older := os.environ.get("ACLBENCH_OLDER")):
        report("an older checkout", "ACLBENCH_OLDER is not set")
        return
    checkouts = Path(older).resolve(), Path(__file__).resolve().parents[1]
    if not (checkouts[0] / "bench/aclbench").is_dir():
        sys.exit(f"ACLBENCH_OLDER: {older} is no checkout of aclbench")
    results, compiled = harness.scratch(), harness.scratch()
    runs = [_night(results, soc, 0) for soc in _SOCS]
    for checkout in checkouts:  # so that no round compiles Python
        _seconds(checkout, [*runs[:2], "--op", "Operator0"], results, compiled)
    for count in (1, 2, 6):
        rounds = [[_seconds(one, runs[:count], results, compiled) for one in checkouts] for _ in range(3)]
        for clock, name in enumerate(("elapsed", "processor")):
            ratio = statistics.median(new[clock] / old[clock] for old, new in rounds)
            old, new = (statistics.median(times[clock] for times in own) for own in zip(*rounds, strict=True))
            what = f"{plural(count, 'SoC')}, {name}: {new:.1f} s against {old:.1f} s"
            report(what, f"{ratio:.2f}", "<= 0.5", ratio <= 0.5)


def fit():
    """the default sweep's Tanh on two stand-in SoCs, with 1% of jitter"""
    for soc, fixed_us, gbps in (("Ascend910B3", 2.0, 1200), ("Ascend950PR_9589", 3.5, 1500)):
        results = harness.scratch()
        run("Tanh", "--results", results, on=card(soc, fixed_us=fixed_us, hbm_gbps=gbps, jitter=0.01))
        rows = aclbench("fit", "--results", results, "--format", "json").rows
        for name, truth in (("fixed_us", fixed_us), ("gbps", gbps)):
            error = max(abs(row[name] / truth - 1) for row in rows)
            report(f"{soc}: {name}, worst of {len(rows)} curves", f"{error:.2%}", "< 3%", error < 0.03)


if __name__ == "__main__":
    harness.main({"page": page, "against": against, "fit": fit})
