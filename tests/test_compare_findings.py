"""What `compare` says of the shape of a difference, and telling a constant from a ratio."""

import numpy as np
import pytest

from aclbench.analysis.ratios import constant_us
from aclbench.model import Outcome
from aclbench.ops.calls import make_case
from comparisons import SIZES, swept
from histories import DTYPES, OPS
from stores import case, store_run, timed


@pytest.fixture
def compare(cli):
    def compare(base, new, *flags, **fields):
        runs = store_run("results", base, soc="Old", **fields), store_run("results", new, 1, "New", **fields)
        return cli("compare", *(run.id for run in runs), *flags)

    return compare


def scaled(outcomes, factor):
    return [timed(one.case, one.figures["device_us"] * factor(one.case)) for one in outcomes]


def sweep(fixed_us=2, gbps=1000, ops=OPS, **axes):
    return [one for op in ops for dtype in DTYPES for one in swept(fixed_us, gbps, SIZES, op, dtype, **axes)]


@pytest.mark.parametrize(
    ("new", "told"),
    [
        (
            (4, 1450),
            "11% to 100% more device time than Old up to 1Mi elements (fixed cost), "
            "and 17% to 30% less time from 4Mi elements (bandwidth).",
        ),
        (
            (2.5, 1000),
            "8% to 25% more device time than Old up to 1Mi elements (fixed cost, a constant +0.50 us).",
        ),
        ((2, 2000), "6% to 50% less device time than Old from 64Ki elements (bandwidth)."),
        ((4, 500), "2.00 times the device time of Old at every size (fixed cost and bandwidth)."),
        ((2.02, 990), "the same device time as Old, within 5%, in the 10 cases compared."),
    ],
)
def test_the_finding_is_the_shape_of_the_difference(compare, new, told):
    assert f"New takes {told}" in compare(swept(2, 1000), swept(*new)).text


def test_a_bump_has_no_cause_and_scattered_cases_are_not_made_a_range(compare):
    base = swept(2, 1000)
    bump = scaled(base, lambda one: 1.3 if one.shapes[0][0] in (2**18, 2**20) else 1)
    assert "30.0% more device time than Old from 256Ki to 1Mi elements." in compare(base, bump).text
    scattered = scaled(base, lambda one: 1.3 if one.shapes[0][0] in (2**10, 2**22) else 1)
    assert (
        "30.0% more device time than Old at 1Ki elements, and 30.0% more time at 4Mi elements"
        in compare(base, scattered).text
    )


def test_one_size_and_noise_say_no_more_than_they_show(compare):
    one = compare([timed(case(), 10)], [timed(case(), 12)]).text
    assert "20.0% more device time than Old at the one size, 1Ki elements." in one
    noisy = compare([timed(case(), 10, 0.2)], [timed(case(), 12, 0.2)]).text
    assert "New does not differ from Old beyond the noise, in" in noisy


def test_operators_that_disagree_are_named_with_their_way(compare):
    new = [*sweep(2, 700, ["Tanh"]), *sweep(1, 1000, ["Sinh"]), *sweep(ops=OPS[2:])]
    text = compare(sweep(), new).text
    assert (
        "New takes 5.4% less device time than Old, as the geometric mean of 80 cases of 4 operators." in text
    )
    assert "Tanh: " in text
    assert (
        "Sinh: 5% to 50% less time in 15 of 16 cases up to 4Mi elements (fixed cost, a constant -1.0 us)."
        in text
    )
    assert "No difference for Hardtanh and AddRelu, in 40 cases." in text
    assert "sizes of Sinh, the fixed cost is 1.00 us against 2.00" in text


def test_a_change_in_one_dtype_is_not_laid_on_the_operator(compare):
    new = scaled(sweep(), lambda one: 1.2 if one.id.startswith("Tanh/float16") else 1)
    text = compare(sweep(), new).text
    assert "For Tanh (float16), New takes 20.0% more device time than Old at every size" in text


def test_stray_cases_do_not_displace_the_finding(compare):
    strays = {"Sinh/float16/1024": 0.93, "Sinh/float32/1048576": 0.93}
    new = scaled(sweep(), lambda one: 1.2 if one.op == "Tanh" else strays.get(one.id, 1))
    text = compare(sweep(), new).text
    assert "For Tanh, New takes 20.0% more device time than Old at every size" in text
    assert "Sinh: 7.0% less time for float16 at 1Ki elements" in text


def test_a_product_differs_in_compute_along_its_named_size(compare):
    def products(tflops):
        shapes = {m: [(m, 4096), (4096, 4096)] for m in (1, 4, 16, 1024, 4096, 16384)}
        return [
            timed(
                make_case("Matmul", ["float16"], own, sizes=(("M", m),)), 30 + 2 * m * 4096**2 / tflops / 1e6
            )
            for m, own in shapes.items()
        ]

    roofs = {
        "peak_gbps": 1600,
        "peak_source": "user",
        "compute_roofs": {"float16": {"tflops": 300, "source": "user"}},
    }
    assert "from M=1024 (compute)." in compare(products(200), products(280), **roofs).text


def test_cold_and_warm_are_never_averaged(cli):
    base = [*swept(2, 1000), *swept(2, 1000, cache="warm")]
    for night, (soc, cold, warm) in enumerate((("Old", 1, 1), ("New", 2, 0.5), ("Third", 1.5, 1.5))):
        store_run("results", scaled(base, lambda c, f=(cold, warm): f[c.cache == "warm"]), night, soc)
    text = cli("compare", "latest~2", "latest~1", "latest", "--by", "all").text
    assert "all cold 10 0 10 2.000 all warm 10 10 0 0.500" in text
    assert "Cold cache: For Tanh, New takes 2.00 times" in text
    assert "Warm cache: For Tanh, New takes 50.0% less" in text
    assert "Old 1.000, Third 1.500, New 2.000." in text
    assert "New 0.500, Old 1.000, Third 1.500." in text


def test_a_large_comparison_is_short_in_a_terminal_and_whole_in_markdown(compare):
    base, new = sweep(), sweep(4, 1450)
    new[10:20] = [Outcome(one.case, "error", "561103") for one in new[10:20]]
    done = compare(base, new)
    assert len(done.out.splitlines()) <= 50
    assert done.out.split("\n\n")[-2].startswith(
        "New fails (error) in 10 cases: Tanh, float32, at every size."
    )
    assert "--format md or csv has all 80 cases" in done.text
    assert "... and 6 more" in done.text
    assert all(f"\n{op}/" in done.out for op in OPS)
    markdown = compare(base, new, "--format", "md").out
    assert markdown.startswith("**New fails")
    assert all(f"| {one.case.id} |" in markdown for one in base)


def constants(moved, cases, noise, longest=8, trials=300):
    random, found = np.random.default_rng(cases), []
    for _ in range(trials):
        level = np.exp(random.uniform(np.log(2), np.log(longest), cases))
        before, after = (us * np.exp(random.normal(0, noise, cases)) for us in (level, moved(level)))
        found.append(constant_us(list(zip(before, after, strict=True))))
    return [us for us in found if us is not None]


@pytest.mark.parametrize("cases", [3, 5, 12, 200])
@pytest.mark.parametrize("longest", [2.2, 4, 200])
def test_a_ratio_is_not_called_a_constant(cases, longest):
    assert len(constants(lambda us: us * 1.1, cases, 0.02, longest)) <= 3


@pytest.mark.parametrize("cases", [12, 200])
@pytest.mark.parametrize("time_us", [0.5, -0.5])
def test_a_constant_is_found_in_noise(cases, time_us):
    found = constants(lambda us: us + time_us, cases, 0.01)
    assert len(found) >= 285
    assert found == pytest.approx([time_us] * len(found), rel=0.15)


def test_a_constant_on_top_of_a_ratio_is_no_constant():
    assert not constants(lambda us: 1.1 * us + 0.5, 200, 0.01)
