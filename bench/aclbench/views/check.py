"""`check` and `history` for a person: findings in groups, each beside what changed when it began."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median

import pandas as pd

from aclbench.analysis.statuses import NEARLY_ALL
from aclbench.errors import FINDING, FINE
from aclbench.gate.confirmation import is_suspect
from aclbench.gate.groups import Group, Row, name_groups, split
from aclbench.gate.outcome import Checked
from aclbench.gate.timeline import CASE_COLUMNS, DEVICE, HOST, Timeline
from aclbench.gate.verdicts import GATES, VERDICTS
from aclbench.gate.wording import METRIC_NAMES, amount, percent
from aclbench.render.formats import markdown_text, to_markdown
from aclbench.render.terminal import print_table, say
from aclbench.store.schema import records
from aclbench.units import plural

_MOST_SECTIONS, _MOST_LINES, _LONGEST_NOTE = 12, 15, 200  # a pull request's comment holds 65,536 characters
_FIGURES = ("what", "metric", "change", "cases", "note")


@dataclass
class Section:
    title: str
    style: str = "bold"
    remarks: list[str] = field(default_factory=list)
    lines: list[list[str]] = field(default_factory=list)  # of _FIGURES


def _short(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _LONGEST_NOTE else f"{text[: _LONGEST_NOTE - 3]}..."


def _line(group: Group, old: str, new: str) -> list[str]:
    rows, first = group.rows, group.rows[0]
    notes = Counter(row.get("note") for row in rows)
    note, times = notes.most_common(1)[0]
    note = _short(note or "") + (f" ({times:,} of them)" if note and times < len(rows) else "")
    if first[old] is None or first[new] is None:
        return [group.name, "", "", f"{len(rows):,}", note]
    changes = [row["change"] for row in rows if row["change"] is not None]
    metric = first["metric"]
    if len({(row[old], row[new]) for row in rows}) == 1 and not note:
        note = f"{amount(first[old], metric)} -> {amount(first[new], metric)}"
    if all(row.get("confirmed") for row in rows):
        note = ", ".join(filter(None, (note, "repeated")))
    return [
        group.name,
        METRIC_NAMES[metric],
        percent(median(changes) if changes else None),
        f"{len(rows):,}",
        note,
    ]


def _lines(rows: Sequence[Row], peers: Mapping[str, Sequence[Row]], old: str, new: str) -> list[list[str]]:
    def course(row: Row) -> tuple[object, ...]:
        if row[old] is None or row[new] is None:
            return row["metric"], (row.get("note") or "").partition(":")[0]
        return row["metric"], (row["change"] or 1) > 0, row.get("slow_card")

    groups = [group for part in split(rows, course) for group in name_groups(part, peers[part[0]["metric"]])]
    order = list(METRIC_NAMES)
    groups.sort(
        key=lambda g: (order.index(g.rows[0]["metric"]), -len(g.rows), -abs(g.rows[0]["change"] or 0))
    )
    lines = [_line(group, old, new) for group in groups[:_MOST_LINES]]
    if rest := groups[_MOST_LINES:]:
        cases = len({row["case_id"] for group in rest for row in group.rows})
        lines.append([f"... and {plural(len(rest), 'more group')}", "", "", f"{cases:,}", ""])
    return lines


def _what_differs(rows: Sequence[Row]) -> str:
    parts = dict.fromkeys(part for row in rows for part in (row["differences"] or "").split("; ") if part)
    if not parts:
        return "Nothing in the manifest differs from the run before."
    return (
        f"Differs from the run before: {'; '.join(map(_short, list(parts)[:8]))}{'; ...' * (len(parts) > 8)}."
    )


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


def _cut(sections: list[Section]) -> list[Section]:
    more = len(sections) - _MOST_SECTIONS
    rest = Section(f"... and {plural(more, 'more section')}; --format csv has every row", "")
    return sections[:_MOST_SECTIONS] + [rest] * (more > 0)


def _worth_telling(rows: pd.DataFrame, gate: str) -> pd.Series[bool]:
    """Every night has a few noisy cases past the threshold; listing them would teach people not to read."""
    doubts = (is_suspect(rows) | rows["note"].notna()) & rows["metric"].isin(GATES[gate])
    unsure = rows["verdict"] == "unsure"
    return (rows["verdict"] != "unchanged") & (~unsure | doubts | rows["confirmed"].notna())


def _findings(checked: Checked) -> Iterator[Section]:
    days = {run.id: f"{run.manifest.time:%Y-%m-%d}" for run in checked.timeline.runs}
    order = {run_id: place for place, run_id in enumerate(days)}
    comparable = checked.rows[checked.rows["verdict"] != "new"]
    unchanged = comparable[comparable["verdict"] == "unchanged"]
    steady = set(zip(unchanged["case_id"].tolist(), unchanged["metric"].tolist(), strict=True))
    told = list(records(comparable[_worth_telling(comparable, checked.gate)]))
    peers = {
        metric: list(records(comparable.loc[comparable["metric"] == metric, CASE_COLUMNS]))
        for metric in {row["metric"] for row in told}
    }

    def story(row: Row) -> tuple[str, str | None]:
        vague = row["verdict"] == "unsure" or row["crept"]
        return row["verdict"], None if vague else row["since"]

    def urgency(part: list[Row]) -> tuple[bool, int, int]:
        verdict, since = story(part[0])
        return not any(row["fails"] for row in part), VERDICTS.index(verdict), -order.get(since or "", -1)

    for part in sorted(split(told, story), key=urgency):
        (verdict, since), fails = story(part[0]), any(row["fails"] for row in part)
        title, remarks = verdict.capitalize(), []
        if since:
            title += f" since run {since} ({'this run' if since == checked.run.id else days[since]})"
            remarks.append(_what_differs(part))
        elif verdict == "unsure":
            title += ", which fails no gate"
        else:
            began = sorted((row["since"] for row in part), key=order.__getitem__)[len(part) // 2]
            title += f" by a slow creep, past the threshold since about {days[began]}"
        if verdict in ("regressed", "improved"):
            remarks.append(_side(part, steady))
        if verdict == "regressed" and not fails:
            remarks.append(f"This does not fail --gate {checked.gate}.")
        yield Section(
            title, "bold red" if fails else "bold", remarks, _lines(part, peers, "baseline", "level")
        )


def conclusion(checked: Checked) -> str:
    if checked.exit_code == FINE:
        return f"Passed: {checked.coverage}"
    if checked.exit_code != FINDING:
        return f"No verdict: {checked.shortfall}"
    failing = checked.rows[checked.rows["fails"]].groupby("verdict")["case_id"].nunique()
    return "Failed: " + " and ".join(
        f"{plural(count, 'case')} {verdict}" for verdict, count in failing.items()
    )


def _about(checked: Checked) -> list[str]:
    earlier = plural(len(checked.timeline.runs) - 1, "earlier run")
    text = (
        f"Run {checked.run.id} on {checked.timeline.key}, against {earlier}; "
        f"threshold {100 * checked.threshold:g}%, gate {checked.gate}."
    )
    if not checked.confirmations:
        return [text]
    confirmed = checked.rows.dropna(subset="confirmed").groupby("case_id")["confirmed"].any()
    again = ", ".join(run.id for run in checked.confirmations)
    return [
        text,
        f"Run {again} measured {plural(len(confirmed), 'suspect')} again: {confirmed.sum():,} repeated.",
    ]


def _tally(checked: Checked) -> pd.DataFrame:
    counts = Counter(zip(checked.rows["metric"].tolist(), checked.rows["verdict"].tolist(), strict=True))
    metrics, verdicts = (
        [x for x in every if any(x in pair for pair in counts)] for every in (METRIC_NAMES, VERDICTS)
    )
    table = [[METRIC_NAMES[metric], *(counts[metric, verdict] for verdict in verdicts)] for metric in metrics]
    return pd.DataFrame(table, columns=["metric", *verdicts])


def _advice(checked: Checked) -> str:
    return f'If this is the new normal: aclbench accept {checked.run.id} --reason "..."'


def _print_sections(sections: list[Section]) -> None:
    for section in sections:
        say()
        say(section.title, section.style)
        for remark in section.remarks:
            say(remark)
        if section.lines:
            print_table(_FIGURES, section.lines, right=(2, 3), whole=(1,))


def print_check(checked: Checked) -> None:
    for line in _about(checked):
        say(line)
    _print_sections(_cut(list(_findings(checked))))
    say()
    if len(tally := _tally(checked)):
        print_table(
            list(tally.columns), tally.astype(str).to_numpy().tolist(), right=range(1, tally.shape[1])
        )
        say()
    say(conclusion(checked) + ".", "bold")
    if checked.exit_code == FINDING:
        say(_advice(checked))


def check_markdown(checked: Checked) -> str:
    blocks = [f"## aclbench: {markdown_text(conclusion(checked))}", markdown_text(" ".join(_about(checked)))]
    for section in _cut(list(_findings(checked))):
        blocks += [f"### {markdown_text(section.title)}", markdown_text(" ".join(section.remarks))]
        if section.lines:
            table = pd.DataFrame(section.lines, columns=_FIGURES)
            blocks.append(to_markdown(table.loc[:, (table != "").any()]))
    if len(tally := _tally(checked)):
        blocks += ["### Cases by verdict", to_markdown(tally)]
    if checked.exit_code == FINDING:
        blocks.append(markdown_text(_advice(checked)))
    return "\n\n".join(block.strip() for block in blocks if block) + "\n"


def print_history(series: Sequence[tuple[Timeline, pd.DataFrame]], threshold: float) -> None:
    for index, (timeline, changes) in enumerate(series):
        if index:
            say()
        found = plural(len(changes), "change") if len(changes) else "no change"
        extent = f"{plural(len(timeline.cases), 'case')} in {plural(len(timeline.runs), 'run')}"
        say(f"{timeline.key}: {found} of more than {100 * threshold:g}% among {extent}", "bold")
        peers = dict.fromkeys(METRIC_NAMES, tuple(records(timeline.cases)))
        sections = []
        for part in split(records(changes), lambda row: row["kind"] == "step" and row["run_id"]):
            first, last = part[0]["time"][:10], part[-1]["time"][:10]
            if part[0]["kind"] == "step":
                section = Section(f"{first}, run {part[0]['run_id']}", remarks=[_what_differs(part)])
            else:
                section = Section(
                    f"Slow drifts, past the threshold {first}" + f" to {last}" * (last != first)
                )
                part = [rows[-1] for rows in split(part, lambda row: (row["case_id"], row["metric"]))]
            section.lines = _lines(part, peers, "before", "after")
            sections.append(section)
        _print_sections(sections)


def print_accepted(frame: pd.DataFrame) -> None:
    rows = list(records(frame))
    lines = [
        [row["case_id"], row["verdict"]]
        + (
            ["", "", ""]
            if row["level"] is None
            else [METRIC_NAMES[row["metric"]], percent(row["change"]), amount(row["level"], row["metric"])]
        )
        for row in rows[: 2 * _MOST_LINES]
    ]
    print_table(["case", "was", "metric", "change", "new normal"], lines, right=(3, 4), whole=(1, 2))
    if len(rows) > len(lines):
        say(f"... and {len(rows) - len(lines):,} more")
