"""Verdicts on two installs from rounds that were taken in pairs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from aclbench.analysis.compare import METRICS
from aclbench.analysis.ratios import Ratio
from aclbench.analysis.statuses import BAD_RESULTS, State, meaning, state_of
from aclbench.model import Outcome
from aclbench.stats import estimate

_LEAST_PAIRS = 6  # the fewest with a 95% interval of ranks


@dataclass(frozen=True)
class Verdict:
    case_id: str
    metric: str
    verdict: str
    base: float | None = None
    new: float | None = None
    ratio: float | None = None
    ratio_lo: float | None = None
    ratio_hi: float | None = None
    pairs: int | None = None
    confirmed: bool | None = None
    reason: str | None = None
    fails: bool = False
    """By its statuses. A regression fails too, if its metric is gated."""
    bad_result: bool = False
    """B's result fails the check where A's does not, which no second measurement clears."""

    @property
    def is_worse(self) -> bool:
        return self.fails or self.verdict == "regressed"

    @property
    def wants_confirming(self) -> bool:
        return self.is_worse or (self.verdict in ("improved", "unsure") and self.pairs is not None)


def _judge_times(a: Outcome, b: Outcome, metric: str, threshold: float) -> Verdict:
    """By the median of the rounds' ratios."""
    levels = Verdict(a.case.id, metric, "unsure", a.figures[metric], b.figures[metric])
    logs = [math.log(y / x) for x, y in zip(a.rounds[metric], b.rounds[metric], strict=False) if x and y]
    if a.figures.get("device_us") == b.figures.get("device_us") == 0 and metric == "device_us":
        return replace(levels, verdict="unchanged")
    if len(logs) < _LEAST_PAIRS:
        return replace(levels, pairs=len(logs), reason="too few rounds were undisturbed on both sides")
    level = estimate(logs)
    ratio, low, high = (math.exp(value or 0) for value in (level.value, level.lo, level.hi))
    verdict = Ratio(ratio, low, high).verdict(threshold)
    return replace(levels, verdict=verdict, ratio=ratio, ratio_lo=low, ratio_hi=high, pairs=len(logs))


def _state(outcome: Outcome) -> State:
    return state_of({"status": outcome.status, "reason": outcome.reason, "flags": ",".join(outcome.cautions)})


def judge(a: Outcome, b: Outcome, threshold: float) -> Iterator[Verdict]:
    """For each metric that both sides timed, or one verdict if either failed. `threshold` is a share."""
    if (said := meaning(_state(a), _state(b))) is None:
        shared = (m for m in METRICS if a.figures.get(m) is not None and b.figures.get(m) is not None)
        yield from (_judge_times(a, b, metric, threshold) for metric in shared)
        return
    reason = "; ".join(
        f"{_state(o).word} in {side}: {o.cautions.get('imprecise') or o.reason}"
        for side, o in (("A", a), ("B", b))
        if _state(o) != State.OK
    )
    times = a.figures.get("device_us"), b.figures.get("device_us")
    bad_result = said.fails and _state(b) in BAD_RESULTS
    yield Verdict(
        a.case.id, "device_us", said.verdict, *times, reason=reason, fails=said.fails, bad_result=bad_result
    )


def confirm(first: Verdict, again: Mapping[tuple[str, str], Verdict]) -> Verdict:
    """A change stands only if fresh workers show it too, since a process can be slow for all its life.

    Only a second measurement that goes well can clear B. One that fails, or says nothing, does not.
    """
    second = again.get((first.case_id, first.metric))
    if not first.wants_confirming or second is None:
        return first
    if second.verdict == first.verdict:
        return first if first.verdict == "unsure" else replace(first, confirmed=True)
    if first.verdict == "unsure" and second.verdict == "unchanged":
        return second
    told = f"{first.verdict} at first and {second.verdict} in fresh workers"
    reason = "; ".join(filter(None, (told, first.reason, second.reason)))
    if first.bad_result or second.bad_result:
        return replace(first, verdict="broken", confirmed=second.is_worse, reason=reason, fails=True)
    if second.is_worse and (first.is_worse or (second.fails and (first.ratio or 1) > 1)):
        return replace(first, verdict=second.verdict, confirmed=True, reason=reason, fails=True)
    if first.is_worse and (second.new is None or (second.ratio is None and not first.fails)):
        return replace(first, reason=reason)
    return replace(first, verdict="unsure", confirmed=False, reason=reason, fails=False)
