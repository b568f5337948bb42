"""What the rows of `doctor --full` say of the questions that only hardware can answer."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from aclbench.diagnosis.agreement import AGREE, AGREE_US, REPORT, SEE_ABOVE, agree
from aclbench.diagnosis.ladder import usual_dtype
from aclbench.messages import Ready
from aclbench.model import FAILURES, Diagnosis
from aclbench.socs import SOCS, derived_tflops
from aclbench.store.schema import Row, flags_of
from aclbench.units import and_more, plural, significant, tally

Times = Mapping[str, float]
"""`device_us` by the id of the cold, eager case."""

_MOST_NAMED = 3
_ROOF_SHARES = (0.6, 1.02)  # of the listed figure, between which a measured roof is plausible
_WARM_GAIN = 1.25  # the least by which L2 must help a case, for the case to tell warm from cold
_HIT_GAIN = 1.25  # and the executor cache a query


def _flagged(rows: Sequence[Row], flag: str) -> list[Row]:
    return [row for row in rows if flag in flags_of(row)]


def _named(rows: Sequence[Row]) -> str:
    return and_more(list(dict.fromkeys(row["case_id"] for row in rows)), _MOST_NAMED)


def _with_first_reason(rows: Sequence[Row]) -> str:
    return f"{_named(rows)}\n{rows[0]['case_id']}: {(rows[0]['reason'] or '').partition(chr(10))[0]}"


def reach(rows: Sequence[Row], installed: set[str]) -> Diagnosis:
    called = {
        api for row in rows if row["status"] in ("ok", "wrong") for api in (row["api"] or "").split("+")
    }
    detail = f"{len(called & installed):,} of the {len(installed):,} installed entry points were reached"
    return Diagnosis("reach", "info", detail)


def statuses(check: str, rows: Sequence[Row]) -> Iterator[Diagnosis]:
    """Whether the cases ran. `results` says whether they were right."""
    counts = Counter(row["status"] for row in rows)
    detail = f"{plural(len(rows), 'row')}: {tally(counts)}"
    if failed := [row for row in rows if row["status"] in FAILURES and row["status"] != "wrong"]:
        yield Diagnosis(check, "problem", f"{detail}; failed: {_with_first_reason(failed)}", REPORT)
    elif counts["ok"]:
        yield Diagnosis(check, "ok", detail)
    else:
        yield Diagnosis(check, "problem", detail, "check that the kernels package fits this SoC and CANN")
    if skipped := [row for row in rows if row["status"] == "skipped"]:
        remedy = "free the device and the host, or measure these with `aclbench run`"
        yield Diagnosis.unanswered(check, _with_first_reason(skipped), remedy)


def results(rows: Sequence[Row]) -> Diagnosis:
    """Whether the references and the tolerances suit the device's kernels."""
    wrong, imprecise = [row for row in rows if row["status"] == "wrong"], _flagged(rows, "imprecise")
    unchecked = _flagged(rows, "unchecked")
    right = sum(row["status"] == "ok" for row in rows) - len(imprecise) - len(unchecked)
    detail = f"{right:,} within our bounds, {len(imprecise)} imprecise, {len(wrong)} wrong"
    detail += f", {len(unchecked)} unchecked" if unchecked else ""
    if wrong:
        remedy = f"the kernel, our call of it or our reference is wrong; {REPORT}"
        return Diagnosis("results", "problem", f"{detail}: {_with_first_reason(wrong)}", remedy)
    if imprecise:
        remedy = f"our bound may be too tight for this device; {REPORT}"
        return Diagnosis("results", "warning", f"{detail}: {_with_first_reason(imprecise)}", remedy)
    return Diagnosis("results", "ok", detail) if right else _too_few("results", "no result was checked")


def _too_few(check: str, why: str) -> Diagnosis:
    return Diagnosis.unanswered(check, why, SEE_ABOVE)


def clean_samples(rows: Sequence[Row]) -> Diagnosis:
    """Whether the filler keeps a real stream busy."""
    timed, bound = [row for row in rows if row["status"] == "ok"], _flagged(rows, "host_bound")
    if not timed:
        return _too_few("clean samples", "no case was timed")
    detail = f"{len(timed) - len(bound):,} of {plural(len(timed), 'row')} are proved free of host time"
    if not bound:
        return Diagnosis("clean samples", "ok", detail)
    remedy = f"stop other work on the host; if it stays, {REPORT}"
    return Diagnosis("clean samples", "problem", f"{detail}, but not {_named(bound)}", remedy)


def same_times(check: str, ways: Sequence[Times], how: str, remedy: str) -> Diagnosis:
    """Whether the cases take the same time in each of these ways."""
    times = {one: [way[one] for way in ways] for one in ways[0] if all(way.get(one) for way in ways)}
    if not times:
        return _too_few(check, f"no case was timed {how}")
    apart = [one for one, own in times.items() if not agree(*own)]
    spreads = {one: max(own) / min(own) - 1 for one, own in times.items()}
    detail = (
        f"{len(times) - len(apart)} of {plural(len(times), 'case')} agree within {AGREE:.0%} or "
        f"{AGREE_US} us {how}, and the median difference is {statistics.median(spreads.values()):.1%}"
    )
    if not apart:
        return Diagnosis(check, "ok", detail)
    worst = max(apart, key=spreads.__getitem__)
    detail += f"; furthest apart is {worst}, at {' and '.join(map(significant, times[worst]))} us"
    return Diagnosis(check, "warning", detail, remedy)


def restored_inputs(cold: Times, warm: Times) -> Diagnosis:
    """Whether an in-place input is in L2 once it has been restored. It then is as fast as its twin."""
    twins = {one: one.replace("_/", "/", 1) for one in warm if "_/" in one}
    telling = {
        one: twin
        for one, twin in twins.items()
        if twin in warm and cold.get(twin, 0) > _WARM_GAIN * warm[twin]
    }
    if not telling:
        return _too_few("warm in place", "no case was clearly faster warm than cold")
    missed = [
        one for one, twin in telling.items() if warm[one] > warm[twin] and not agree(warm[one], warm[twin])
    ]
    detail = (
        f"{len(telling) - len(missed)} of {plural(len(telling), 'case')} that L2 helps are as fast "
        "in place as out of place"
    )
    if not missed:
        return Diagnosis("warm in place", "ok", detail)
    remedy = f"a restored input may not be in L2, so trust warm rows only out of place; {REPORT}"
    return Diagnosis("warm in place", "warning", f"{detail}, but not {and_more(missed, _MOST_NAMED)}", remedy)


def executor_cache(rows: Sequence[Row]) -> Diagnosis:
    """Whether direct calls hit CANN's cache of plans, whose source is not public before CANN 8.5."""
    pairs = [
        (row["query_us"], row["query_miss_us"]) for row in rows if row["query_us"] and row["query_miss_us"]
    ]
    if not pairs:
        return _too_few("executor cache", "no query was timed")
    hit_us, miss_us = map(statistics.median, zip(*pairs, strict=True))
    detail = (
        f"the median query takes {significant(hit_us)} us, and {significant(miss_us)} before a first launch"
    )
    if miss_us >= _HIT_GAIN * hit_us:
        return Diagnosis("executor cache", "ok", detail)
    remedy = "direct calls seem not to hit the cache on this CANN, so read query_us as the cost of a miss"
    return Diagnosis("executor cache", "warning", detail, remedy)


def _roof(
    check: str, what: str, measured: float | None, listed: float | None, unit: str, flag: str
) -> Diagnosis:
    if not measured:
        return Diagnosis.unanswered(check, f"{what} could not be timed", f"give {flag} to a run")
    detail = f"{what} reaches {significant(measured)} {unit}"
    if not listed:
        return Diagnosis(check, "info", f"{detail}; no figure is listed for this device")
    detail += f", which is {measured / listed:.0%} of the listed {significant(listed)}"
    if _ROOF_SHARES[0] <= measured / listed <= _ROOF_SHARES[1]:
        return Diagnosis(check, "ok", detail)
    remedy = f"one of the two is not this card's roof; if you know the true one, give it with {flag}"
    return Diagnosis(check, "warning", detail, remedy)


def roofs(ready: Ready) -> Iterator[Diagnosis]:
    if ready.info.backend == "cpu":
        return
    soc, dtype = ready.info.soc, usual_dtype(ready.info.backend)
    listed_gbps = SOCS[soc].peak_gbps if soc in SOCS else None
    yield _roof("memory roof", "a large copy", ready.copy_gbps, listed_gbps, "GB/s", "--peak-gbps")
    measured, listed = ready.product_tflops.get(dtype), derived_tflops(soc).get(dtype)
    yield _roof("compute roof", f"a large Matmul in {dtype}", measured, listed, "TFLOP/s", "--peak-tflops")
