"""Candidates as a sweep file that says what it covers and what it leaves out."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence

from aclbench.errors import legible
from aclbench.importers.cases.candidates import Candidate
from aclbench.model import Case, StepCoverage
from aclbench.store.grouped import grouped
from aclbench.units import format_bytes, plural, significant

_MOST_NAMED = _MOST_REMARKS = 8
_WIDTH = 108


def _time_us(candidates: Iterable[Candidate]) -> float:
    return sum(candidate.total_us or 0 for candidate in candidates)


def _amount(group: Sequence[Candidate], whole_us: float, unit: str = "case") -> str:
    """A share of the time for a profile's kernels, a count for the vendor's cases and for recorded calls."""
    parts = []
    if any(candidate.total_us is not None for candidate in group):
        share = _time_us(group) / whole_us if whole_us else 0
        parts.append(f"{share:.1%}" if share >= 0.0005 else "<0.1%")
    if untimed := sum(candidate.count for candidate in group if candidate.total_us is None):
        parts.append(plural(untimed, unit))
    return " and ".join(parts)


def _by_remark(
    candidates: Iterable[Candidate], whole_us: float, lead: str, most_named: int | None, unit: str = "case"
) -> list[str]:
    lines, groups = [], grouped((one for one in candidates if one.remark), lambda one: one.remark).items()
    for remark, own in sorted(groups, key=lambda item: (-_time_us(item[1]), -sum(c.count for c in item[1]))):
        ranked = sorted(grouped(own, lambda one: one.name).items(), key=lambda item: -_time_us(item[1]))
        named = [f"{name} {_amount(group, whole_us, unit)}" for name, group in ranked[:most_named]]
        more = f" and {len(ranked) - len(named)} more" if len(ranked) > len(named) else ""
        names = ", ".join(named) if len(ranked) > 1 else ranked[0][0]
        lines.append(f"{lead}, {_amount(own, whole_us, unit)}: {remark} ({names}{more})")
    return lines


def summary(candidates: Sequence[Candidate], most_named: int | None = _MOST_NAMED) -> list[str]:
    """What the cases cover, how they differ from their source, and what is left out and why."""
    kept = [candidate for candidate in candidates if candidate.case]
    whole_us = _time_us(candidates)
    first = plural(len(kept), "case")
    if whole_us:
        first += f", covering {_time_us(kept) / whole_us:.1%} of {whole_us / 1000:,.3f} ms of compute time"
    if untimed := [candidate.count for candidate in kept if candidate.total_us is None]:
        duplicates = plural(sum(untimed) - len(untimed), "duplicate")
        first += f", from {sum(untimed):,} of the vendor's ({duplicates} merged)"
    lines = [first]
    if whole_us and kept:
        lines.append("A profile does not record scalars, so attributes have their defaults")
    return lines + remarks(candidates, most_named)


def remarks(candidates: Sequence[Candidate], most_named: int | None = _MOST_NAMED) -> list[str]:
    """With `most_named`, which is for a terminal, only the first few of each kind."""
    lines, whole_us = [], _time_us(candidates)
    for lead, kept in (("Included", True), ("Left out", False)):
        own = _by_remark((one for one in candidates if bool(one.case) == kept), whole_us, lead, most_named)
        if most_named and len(own) > _MOST_REMARKS + 1:
            own[_MOST_REMARKS:] = [
                f"{lead}, for {len(own) - _MOST_REMARKS} more reasons, which the sweep lists"
            ]
        lines += own
    return lines


def _flops_text(flops: float) -> str:
    return f"{significant(flops / 1e9)} GFLOP" if flops >= 1e6 else plural(round(flops), "flop")


def recorded_summary(
    candidates: Sequence[Candidate],
    step: StepCoverage,
    flops: int,
    size: int,
    most_named: int | None = _MOST_NAMED,
) -> list[str]:
    """As `summary`. `flops` and `size` are those of all the recorded calls."""
    if not candidates:
        return ["No call of torch did any work"]
    kept = [one for one in candidates if one.case]
    left_out = sorted((one for one in candidates if not one.case), key=lambda one: -one.count)
    shares = {
        f"{_flops_text(flops)} of products": step.share,
        f"{format_bytes(size)} of tensors": step.bytes_share,
    }
    covered = " and ".join(f"{share:.1%} of {whole}" for whole, share in shares.items() if share is not None)
    spaces = {one.case.op.partition(".")[0] for one in kept if one.case and "." in one.case.op} - {
        "aten",
        "npu",
    }
    return [
        plural(len({one.case for one in kept}), "case") + f", covering {covered}" * bool(covered),
        *(f"Run it with --import and the module that registers torch.ops.{name}" for name in sorted(spaces)),
        *_by_remark(kept, 0, "Included", most_named, "call"),
        *_by_remark(left_out, 0, "Left out", most_named, "call"),
    ]


def _comment(text: str) -> list[str]:
    """A name from a file must not end the comment."""
    plain = "".join(character if character.isprintable() else " " for character in legible(text))
    return textwrap.wrap(plain, _WIDTH, initial_indent="# ", subsequent_indent="#   ", break_on_hyphens=False)


def _step(step: StepCoverage) -> str:
    parts = [] if step.share is None else [f"covers: {step.share:.1%}", f"of: {step.of}"]
    if step.bytes_share is not None:
        parts.append(f"bytes: {step.bytes_share:.1%}")
    if step.lacks:
        parts.append(f"lacks: {json.dumps(step.lacks, ensure_ascii=False)}")
    if step.communication_us:
        parts.append(f"communication_us: {step.communication_us:.0f}")
    return f"step: {{{', '.join(parts)}}}"


def _quoted(value: object) -> str:
    return str(value) if re.fullmatch(r"(?!null$)[\w.+-]+", str(value), re.IGNORECASE) else json.dumps(value)


def _entry(case: Case, spelled: Mapping[str, str]) -> str:
    shape = f'"{case.shape_text}"' if case.shape_text.startswith("0x") else case.shape_text  # not hexadecimal
    sizes = ", ".join(f"{name}: {value}" for name, value in case.sizes)
    parts = [
        f"op: {case.op}",
        f"dtype: {case.dtype_text}",
    ]
    if case.shapes:
        parts.append(f"shape: {spelled.get('shape', shape)}")
    if sizes and (not case.shapes or "shape" in spelled):
        parts.append(f"sizes: {{{sizes}}}")
    if case.inplace:
        parts.append("inplace: yes")
    if case.layout != "contiguous":
        parts.append(f"layout: {_quoted(case.layout)}")
    if case.attrs:
        parts.append(f"attrs: {{{', '.join(f'{name}: {_quoted(value)}' for name, value in case.attrs)}}}")
    if case.cache != "cold":
        parts.append(f"cache: {case.cache}")
    if case.mode != "eager":
        parts.append(f"mode: {case.mode}")
    if case.impl:
        parts.append(f"impl: {json.dumps(spelled.get('impl', case.impl), ensure_ascii=False)}")
    if case.calls:
        parts.append(f"calls: {case.calls}")
    return f"  - {{{', '.join(parts)}}}"


def sweep_text(
    candidates: Sequence[Candidate],
    told: Sequence[str],
    operator_files: Sequence[str] = (),
    step: StepCoverage | None = None,
) -> str:
    """`told` opens the file as comments."""
    whole_us = _time_us(candidates)
    lines = [*(line for text in told for line in _comment(text))]
    if operator_files:
        lines.append(f"operators: {json.dumps(list(operator_files), ensure_ascii=False)}")
    if step:
        lines.append(_step(step))
    lines.append("cases:")
    for candidate in candidates:
        if candidate.case:
            timed = candidate.total_us is not None
            weight = f"{_amount([candidate], whole_us)}, {plural(candidate.count, 'kernel')}" if timed else ""
            notes = "; ".join(filter(None, (weight, candidate.remark and "see above")))
            lines.append(_entry(candidate.case, candidate.spelled) + (f"  # {notes}" if notes else ""))
    return "\n".join(lines) + "\n"
