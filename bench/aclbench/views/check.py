"""`check`: findings in groups, each beside what changed when it began, and a test for each case."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

import pandas as pd

from aclbench.analysis.filters import as_flags
from aclbench.analysis.scopes import NEARLY_ALL
from aclbench.errors import FINDING, FINE, NOTHING
from aclbench.gate.outcome import Checked
from aclbench.gate.presence import ACCEPTED_FAILURE
from aclbench.gate.timeline import DEVICE, HOST
from aclbench.gate.verdicts import GATES, VERDICTS
from aclbench.gate.wording import METRIC_NAMES, amount, percent
from aclbench.render.blocks import Block, Column, Conclusion, Note, Statement, Table
from aclbench.render.junit import JunitCase, JunitSuite
from aclbench.store.grouped import split
from aclbench.store.schema import Row, records
from aclbench.units import plural, threshold_text
from aclbench.views.changes import changes_table, what_differs
from aclbench.views.columns import count
from aclbench.views.step import Told, on_device, run_steps, step_blocks

_MOST_FINDINGS = 12  # a pull request's comment holds 65,536 characters


def _side(rows: Sequence[Row], steady: set[tuple[str, str]]) -> str:
    """`steady` has the unchanged pairs of case and metric: only a side that was judged can be cleared."""
    metrics = {row["metric"] for row in rows}
    device, host = DEVICE in metrics, bool(metrics & set(HOST))
    if device == host:
        return "Both the device and the host moved." if device else "The workspace's size moved."
    moved, other, others = ("device", "host", HOST) if device else ("host", "device", (DEVICE,))
    still = sum(any((row["case_id"], metric) in steady for metric in others) for row in rows)
    cleared = still >= NEARLY_ALL * len(rows)
    return f"The {moved} moved" + (f", and the {other} did not." if cleared else ".")


def _findings(checked: Checked) -> Iterator[Statement]:
    days = {run.id: f"{run.manifest.time:%Y-%m-%d}" for run in checked.timeline.runs}
    order = {run_id: place for place, run_id in enumerate(days)}
    unchanged = checked.rows[checked.rows["verdict"] == "unchanged"]
    steady = set(zip(unchanged["case_id"].tolist(), unchanged["metric"].tolist(), strict=True))

    def story(row: Row) -> tuple[str, str | None]:
        vague = row["verdict"] == "unsure" or row["crept"]
        return row["verdict"], None if vague else row["since"]

    def urgency(part: list[Row]) -> tuple[bool, int, int]:
        verdict, since = story(part[0])
        return not any(row["fails"] for row in part), VERDICTS.index(verdict), -order.get(since or "", -1)

    for part in sorted(split(records(checked.shown), story), key=urgency):
        (verdict, since), fails = story(part[0]), any(row["fails"] for row in part)
        title, remarks = verdict.capitalize(), []
        if since:
            title += f" since run {since} ({'this run' if since == checked.run.id else days[since]})"
            remarks.append(what_differs(part))
        elif verdict == "unsure":
            title += ", which fails no gate"
        else:
            began = sorted((row["since"] for row in part), key=order.__getitem__)[len(part) // 2]
            title += f" by a slow creep, past the threshold since about {days[began]}"
        if verdict in ("regressed", "improved"):
            remarks.append(_side(part, steady))
        if verdict == "regressed" and not fails:
            remarks.append(f"This does not fail --gate {checked.gate}.")
        table = changes_table(part, checked.timeline, -1, "baseline", "level")
        yield Statement(title, remarks, table, "failure" if fails else "plain")


def _failing(rows: pd.DataFrame) -> str:
    counts = rows[rows["fails"]].groupby("verdict")["case_id"].nunique()
    return " and ".join(f"{plural(count, 'case')} {verdict}" for verdict, count in counts.items())


def conclusion(checked: Checked) -> str:
    outside = f". Outside the filter, {failing}" if (failing := _failing(checked.outside)) else ""
    if checked.exit_code == FINDING:
        return f"Failed: {_failing(checked.rows)}{outside}"
    if checked.exit_code != FINE:
        return f"No verdict: {checked.shortfall}{outside}"
    accepted = int(checked.rows["note"].dropna().astype(str).str.startswith(ACCEPTED_FAILURE).sum())
    rest = [checked.coverage.unjudged, plural(accepted, "accepted failure") * bool(accepted)]
    told = "; ".join(filter(None, (str(checked.coverage), *rest)))
    return f"Passed{' for the chosen cases' * bool(outside)}: {told}{outside}"


def _accept_command(checked: Checked) -> str:
    """It takes what this check shows, and no more."""
    words = [shlex.quote(checked.run.id), as_flags(checked.filters)]
    words += [f"--threshold {100 * checked.threshold:g}"] * (checked.threshold != 0.05)
    words += [f"--gate {checked.gate}"] * (checked.gate != "device")
    return f'aclbench accept {" ".join(filter(None, words))} --reason "..."'


def _about(checked: Checked) -> Iterator[Note]:
    earlier = plural(len(checked.timeline.runs) - 1, "earlier run")
    yield Note(
        f"Run {checked.run.id} on {checked.timeline.key}, against {earlier}; "
        f"threshold {threshold_text(checked.threshold)}, gate {checked.gate}."
    )
    if checked.confirmations:
        confirmed = checked.rows.dropna(subset="confirmed").groupby("case_id")["confirmed"].any()
        again, suspects = (
            ", ".join(run.id for run in checked.confirmations),
            plural(len(confirmed), "suspect"),
        )
        yield Note(f"Run {again} measured {suspects} again: {confirmed.sum():,} repeated.")


def _tally(rows: pd.DataFrame) -> Table:
    counts = {metric: Counter(rows["verdict"][rows["metric"] == metric]) for metric in METRIC_NAMES}
    found = [count(verdict, verdict) for verdict in VERDICTS if any(own[verdict] for own in counts.values())]
    lines = [
        {"metric": METRIC_NAMES[metric], **{verdict: own[verdict] for verdict in VERDICTS}}
        for metric, own in counts.items()
        if own
    ]
    return Table([Column("metric", "metric"), *found], lines, "Cases by verdict")


def _step(checked: Checked) -> list[Block]:
    """Until there are baselines, the run's own step."""
    run, remarks = checked.run.manifest, []
    if (checked.rows["slow_card"].notna() & checked.rows["step_delta_us"].notna()).any():
        remarks.append("Some of this run's times are from a slow card, and are summed as they were measured.")
    names, headings = ("the baseline", "this run"), ("baseline", "this run")
    steps = checked.steps if any(step.summed for step in checked.steps) else []
    return list(step_blocks(Told(steps, on_device(run), names, remarks, headings))) or run_steps(
        checked.chosen
    )


def check_view(checked: Checked) -> Iterator[Block]:
    yield from _about(checked)
    findings = list(_findings(checked))
    yield from findings[:_MOST_FINDINGS]
    if (more := len(findings) - _MOST_FINDINGS) > 0:
        yield Note(f"... and {plural(more, 'more section')}; --format csv has every row")
    yield _tally(checked.rows)
    yield from _step(checked)
    yield Conclusion(f"{conclusion(checked)}.")
    if checked.exit_code == FINDING:
        yield Note(f"If this is the new normal: {_accept_command(checked)}")


def _told(row: Row) -> str:
    text = f"{row['verdict']}"
    if row["baseline"] is not None and row["level"] is not None:
        figures = " -> ".join(amount(row[name], row["metric"]) for name in ("baseline", "value"))
        text = f"{row['metric']} {text}: {percent(row['change'])} ({figures})"
    since = row["since"] and f"since run {row['since']}"
    return "; ".join(filter(None, (text, since, row["note"], row["differences"])))


def _test(rows: Sequence[Row], gate: str) -> JunitCase:
    test = partial(JunitCase, f"aclbench.{rows[0]['op']}", rows[0]["case_id"])
    details = "\n".join(map(_told, rows))
    gated = [row for row in rows if row["metric"] in GATES[gate]]
    if failing := [row for row in rows if row["fails"]]:
        return test("failure", _told(failing[0]), details, failing[0]["verdict"])
    if not any(row["verdict"] in ("unchanged", "improved") and row["value"] is not None for row in gated):
        return test("skipped", _told(gated[0]) if gated else f"no figure for --gate {gate}")
    return (
        test("system-out", details=details) if any(row["verdict"] != "unchanged" for row in rows) else test()
    )


def check_suite(checked: Checked) -> JunitSuite:
    tests = [_test(rows, checked.gate) for rows in split(records(checked.rows), lambda row: row["case_id"])]
    if checked.exit_code == NOTHING:  # a report of skipped tests alone would show as a pass
        tests.append(JunitCase("aclbench", "gate", "error", conclusion(checked)))
    properties = {
        "run_id": checked.run.id,
        "gate": checked.gate,
        "threshold": threshold_text(checked.threshold),
    }
    name = f"aclbench check: {checked.timeline.key}"
    return JunitSuite(name, checked.run.manifest.time, properties, tests, check_view(checked))
