"""A profile as a run, with a row for the kernels of each type, shapes and dtypes."""

from __future__ import annotations

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import reduce
from statistics import median

import numpy as np

from aclbench.errors import quote
from aclbench.importers.profile.captures import Profile
from aclbench.importers.profile.hosttimes import HostCall
from aclbench.importers.profile.origins import origins_text
from aclbench.importers.profile.pipes import busy_shares
from aclbench.importers.profile.tally import Launches
from aclbench.importers.storage import ImportedRun, chip_facts, digest
from aclbench.model import Case, Cautions, Outcome
from aclbench.store.grouped import grouped
from aclbench.store.manifest import Manifest, now, slug
from aclbench.store.rows import make_row
from aclbench.store.schema import PIPES, Row
from aclbench.units import plural, significant

UNKNOWN_SOC = "unknown"

# A kernel is no call of the catalogue's, so every column of its case is given among the figures.
_NO_CASE = Case("", (), ())
_NOT_KNOWN: Row = dict.fromkeys(("inplace", "dtype", "shape", "layout", "cache")) | {"attrs": ""}
# Columns that later releases work out stay out of the id, so that a profile is still stored only once.
_NOT_IN_ID = {"flops", "product_dtype", "launched_by", "core", "outer_us", *PIPES}


class _HostTimes:
    """Ties kernels to the API table."""

    def __init__(self, profile: Profile) -> None:
        self.times = profile.host_times
        self._kernels: Counter[str | None] = Counter()
        self._device_us: dict[str | None, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for group in profile.launches:
            api = self.api_of(group)
            self._kernels[api] += len(group.durations_us)
            self._device_us[api][group.signature.type] += group.total_us

    def api_of(self, group: Launches) -> str | None:
        """Some in-place calls name their kernels after the plain form, and fused ones after no call."""
        if not self.times:
            return group.api
        name = group.api.removeprefix("aclnn") if group.api else group.signature.type
        spellings = (f"aclnn{form}{name}" for form in ("", "Inplace", "Inner"))
        return next((api for api in spellings if api in self.times), group.api)

    def call_device_us(self, api: str, kind: str, kernel_us: float) -> float:
        """That of a whole call with this kernel in it: a short Cast in a long Matmul waits for no host."""
        calls = self.times[api].calls
        others_us = sum(us for other, us in self._device_us[api].items() if other != kind)
        return kernel_us + (others_us / calls if self._kernels[api] > calls else 0)


def _device_figures(groups: Sequence[Launches]) -> Row:
    # The profilers print at most six decimals; rounding takes away only what summing floats added.
    if stated := [group.stated for group in groups if group.stated]:
        calls, total_us = sum(s.calls for s in stated), round(math.fsum(s.total_us for s in stated), 6)
        least = min((s.least_us for s in stated if s.least_us is not None), default=None)
        usual_us, busy = round(total_us / calls, 7), {}
    else:
        times, busy_us = array("d"), [group.busy_us for group in groups if group.busy_us is not None]
        for group in groups:
            times.extend(group.durations_us)
        calls, total_us, least = len(times), round(math.fsum(times), 6), min(times)
        usual_us = round(median(times), 7)
        busy = busy_shares(reduce(np.add, busy_us).tolist()) if busy_us else {}
    return {"calls": calls, "total_us": total_us, "device_us": usual_us, "device_min_us": least, **busy}


def _own_host_times(calls: Collection[HostCall]) -> tuple[Row, str | None]:
    """Medians over the calls that launched a row's kernels, and why they are host-bound, if they are."""
    queries = [call.query_us for call in calls if call.query_us is not None]
    figures = {
        "query_us": round(median(queries), 4) if queries else None,
        "launch_us": round(median(call.launch_us for call in calls), 4),
    }
    call_us = median(call.launch_us + (call.query_us or 0) for call in calls)
    why = f"a call with these shapes takes the host {significant(call_us)} us, longer than its kernels run"
    return figures, why if call_us > median(call.kernels_us for call in calls) else None


def _kernel_outcome(groups: Sequence[Launches], host: _HostTimes, columns: Row) -> Outcome:
    by_api = grouped(groups, host.api_of)
    api = max(by_api, key=lambda name: (sum(group.total_us for group in by_api[name]), name or ""))
    figures = {**_NOT_KNOWN, **columns, "api": api, **_device_figures(groups)}
    figures.update(groups[0].signature.product_columns())
    if any(group.signature.bytes != columns["bytes"] for group in groups[1:]):
        figures["bytes"] = None
    figures["launched_by"] = origins_text(groups)
    figures["core"] = max(groups, key=lambda group: group.total_us).core
    if outer_us := [us for group in groups for us in group.outer_us]:
        figures["outer_us"] = round(math.fsum(outer_us) / figures["calls"], 7)
    cautions: Cautions = {}
    if 2 * sum(group.total_us for group in groups if group.core == "AI_CPU") > figures["total_us"]:
        cautions["ai_cpu"] = "ran on the AI CPU; another dtype may have an AI Core kernel"
    if calls := {call for group in by_api[api] for call in group.host_calls}:
        times, why = _own_host_times(calls)
        figures.update(times)
        if why:
            cautions["host_bound"] = why
    elif api and (timed := host.times.get(api)):
        figures.update(query_us=timed.query_us, launch_us=timed.launch_us)
        if timed.call_us > host.call_device_us(api, columns["op"], figures["device_us"]):
            cautions["host_bound"] = (
                f"a call of {api} takes the host {significant(timed.call_us)} us, a mean over all its "
                "shapes, which is longer than its kernels run"
            )
    return Outcome(_NO_CASE, "ok", figures=figures, cautions=cautions)


def _kernel_outcomes(profile: Profile) -> list[Outcome]:
    """Heaviest first. An id names formats only where nothing else tells two kernels apart."""
    host, outcomes = _HostTimes(profile), []
    described = ((group, group.signature.columns()) for group in profile.launches)
    for alike in grouped(described, lambda pair: pair[1]["case_id"]).values():
        by_formats = grouped((group for group, _ in alike), lambda group: group.signature.formats)
        for groups in by_formats.values():
            columns = groups[0].signature.columns(with_formats=True) if len(by_formats) > 1 else alike[0][1]
            outcomes.append(_kernel_outcome(groups, host, columns))
    return sorted(outcomes, key=lambda outcome: (-outcome.figures["total_us"], outcome.figures["case_id"]))


def _api_outcomes(profile: Profile) -> list[Outcome]:
    """An API table with no kernel file beside it still has the host's times."""
    return [
        Outcome(
            _NO_CASE,
            "skipped",
            "the API table has no device times; import the folder that holds the kernel file too",
            {**_NOT_KNOWN, "case_id": f"api:{api}", "op": api.removeprefix("aclnn") or api, "api": api}
            | {"query_us": timed.query_us, "launch_us": timed.launch_us, "calls": timed.calls},
        )
        for api, timed in sorted(profile.host_times.items())
    ]


def _notes(profile: Profile, rows: int) -> list[str]:
    path, notes = profile.capture.path, []
    if profile.launches:
        kernels = sum(len(group.durations_us) for group in profile.launches)
        notes.append(
            f"{path}: {plural(kernels, 'kernel')} in {plural(rows, 'row')}; "
            f"left out {plural(profile.communication_rows, 'communication row')}"
        )
    if profile.capture.form == "statistic":
        notes.append("op_statistic.csv has no shapes; import the kernel file or the database for them")
    if profile.host_times:
        notes.append("Query and launch times come from the API table: they are means per API, not per shape")
    return notes


def _soc_cautions(chip: str | None, soc: str | None) -> list[str]:
    if soc is None and chip:
        return [
            f"the database says {quote(chip)}, which is the profiler's name for a whole generation of cards, "
            "so the SoC is stored as unknown; give --soc"
        ]
    if soc == chip == "Ascend910B":
        return [
            "--soc: Ascend910B is a first-generation SoC, but in a database it stands for any A2 card; "
            "give the name that npu-smi shows, such as Ascend910B3"
        ]
    return [] if soc else ["a profile does not name its SoC, so it is stored as unknown; give --soc"]


def profile_run(profile: Profile, soc: str | None) -> ImportedRun:
    outcomes = _kernel_outcomes(profile) or _api_outcomes(profile)
    name = soc or UNKNOWN_SOC
    content = [{k: v for k, v in o.figures.items() if k not in _NOT_IN_ID} for o in outcomes]
    devices = [text.strip() for text in profile.devices]
    manifest = Manifest.model_validate(
        {
            **chip_facts(name),
            **profile.versions,
            "run_id": f"profile-{slug(name)}-{digest([name, content])}",
            "time": profile.began or now(),
            "source": "profile",
            "backend": "npu",
            "device": devices[0] if len(devices) == 1 and devices[0] in map(str, range(1024)) else None,
            "complete": True,
            "imported": {
                "from": profile.capture.path.name,
                "communication_rows": profile.communication_rows,
                "communication_us": round(profile.communication_us, 3),
                "form": profile.capture.form,
                "dated": profile.began is not None,
                "steps": profile.steps,
            },
        }
    )
    rows, path = [make_row(manifest, outcome) for outcome in outcomes], profile.capture.path
    cautions = _soc_cautions(profile.chip, soc)
    return ImportedRun(path, manifest, rows, notes=_notes(profile, len(rows)), cautions=cautions)
